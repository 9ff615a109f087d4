"""One iteration as one compiled function: transform, forward, backward and update, on every replica."""

import functools
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.data.order import sample_indices
from orchestrator.engine.devices import Devices
from orchestrator.engine.executor import run_graph
from orchestrator.engine.feed import batch_spec, graph_inputs
from orchestrator.errors import InputError, Problem
from orchestrator.randomness import Randomness, stream_key
from orchestrator.tf import Tensor, set_determinism, tf
from orchestrator.training.job import Job
from orchestrator.training.precision import LossScale, compute_dtype
from orchestrator.training.state import apply_update, make_replicas, trained_names
from orchestrator.workspace.snapshots import Snapshot

Shares = list[dict[str, Tensor]]
"""A batch, as each local device's part of it."""
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Outcome:
    outputs: dict[str, float]
    """The graph's losses and metrics before the update, averaged over `iter_size` batches."""
    stop_signal: int
    """Not 0 if any worker was told to stop."""


class Step:
    def __init__(self, job: Job, devices: Devices, start: Snapshot) -> None:
        solver = job.solver
        if solver.batch_size < devices.replicas:
            message = f"a batch of {solver.batch_size} cannot be shared between {devices.replicas} devices"
            raise InputError(Problem(message, "raise it: it is the batch of all devices", key=("solver", "batch_size")))
        deterministic = (
            devices.kind == "cpu" and not solver.xla if solver.deterministic is None else solver.deterministic
        )
        set_determinism(deterministic)
        self._job, self._devices = job, devices
        self._xla = devices.kind == "gpu" and not deterministic if solver.xla is None else solver.xla
        self._dtype = compute_dtype(solver.precision, devices.kind)
        self.loss_scale = LossScale.resumed(self._dtype, start.notes)
        self.replicas = make_replicas(job.network, solver, start, devices)
        self._indices = sample_indices(
            len(job.train), job.seed, solver.shuffle, job.train_labels if solver.balance else None
        )
        self._skipped = stream_key(job.seed, "rand_skip") % max(1, solver.rand_skip)
        cuts = [solver.batch_size * replica // devices.replicas for replica in range(devices.replicas + 1)]
        self._first_replica = devices.cluster.index * len(devices.local)
        self._shares = list(itertools.pairwise(cuts))[self._first_replica :][: len(devices.local)]
        self._blobs: list[str] = []

        specs = [batch_spec(job.train.fields, end - begin) for begin, end in self._shares]
        position, numbers = tf.TensorSpec((), tf.int64), tf.TensorSpec((4,), tf.float32)
        self.compiled = self._everywhere(self._learn, specs, position, numbers)
        self._take_sums = self._everywhere(self._apply_sums, numbers) if solver.iter_size > 1 else None

    def load(self, iteration: int) -> list[Shares]:
        """This worker's samples for an iteration, on its devices."""
        return [self._load_batch(position) for position in self._positions(iteration)]

    def run(self, iteration: int, batches: list[Shares], stop_signal: int = 0) -> Outcome:
        rate = self._job.schedule.learning_rate(iteration)
        with np.errstate(over="ignore"):
            numbers = np.array([rate, iteration + 1, self.loss_scale.value, stop_signal], np.float32)
        positions = self._positions(iteration)
        results = [self.compiled(*call, numbers).numpy() for call in zip(batches, positions, strict=True)]
        *values, signals, finite = np.mean(results, axis=0, dtype=np.float64).tolist()
        self.loss_scale.adapt(bool(self._take_sums(numbers) if self._take_sums else finite))
        return Outcome(dict(zip(self._blobs, values, strict=True)), round(signals))

    def _positions(self, iteration: int) -> list[np.int64]:
        solver = self._job.solver
        first = iteration * solver.iter_size
        return [np.int64(batch * solver.batch_size) for batch in range(first, first + solver.iter_size)]

    def _load_batch(self, position: np.int64) -> Shares:
        shares = []
        for (begin, end), device in zip(self._shares, self._devices.local, strict=True):
            batch = self._job.train.take(self._indices(self._skipped + int(position) + begin, end - begin))
            if self._devices.kind == "gpu":
                with tf.device(device):
                    batch = {name: tf.identity(values) for name, values in batch.items()}
            shares.append(batch)
        return shares

    def _everywhere(self, on_replica: Callable[..., Tensor], *specs: Any) -> Any:
        """Runs `on_replica(local index, ...)` under the strategy. All replicas give the same result."""
        strategy = self._devices.strategy

        def everywhere(*arguments: Any) -> Tensor:
            def one() -> Tensor:
                replica = tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group)
                return on_replica(int(replica) - self._first_replica, *arguments)

            return strategy.experimental_local_results(strategy.run(tf.autograph.experimental.do_not_convert(one)))[0]

        return tf.function(everywhere, autograph=False).get_concrete_function(*specs)

    def _learn(self, index: int, shares: Shares, position: Tensor, numbers: Tensor) -> Tensor:
        """Returns the graph's outputs, the stop signal, and whether the gradients were finite."""
        job, replica, graph = self._job, self.replicas[index], self._job.network.train
        rate, count, loss_scale, stop_signal = tf.unstack(numbers)
        weights = {name: variable.read_value() for name, variable in replica.weights.items()}
        trained = {name: weights[name] for name in trained_names(job.network)}

        def forward(weights: Tensors, batch: Tensors, position: Tensor) -> tuple[Tensors, Tensors, Tensors]:
            randomness = Randomness(job.seed, position)
            done = run_graph(
                graph, weights, graph_inputs(batch, job.preprocessing, randomness), randomness, self._dtype
            )
            totals = {blob: tally.total for blob, tally in done.tallies.items()}
            return totals, {blob: tally.count for blob, tally in done.tallies.items()}, dict(done.updates)

        if self._xla:
            forward = tf.function(forward, jit_compile=True, autograph=False)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trained)
            totals, counts, statistics = forward(weights, shares[index], position + self._shares[index][0])
            # Each replica divides by the whole batch's count, so the gradients need only be added.
            with tape.stop_recording():
                counts = {blob: tf.maximum(count, 1) for blob, count in self._summed(counts).items()}
            loss = tf.add_n([weight * totals[blob] / counts[blob] for blob, weight in graph.loss_weights.items()])
            scaled_loss = loss * loss_scale if self.loss_scale.active else loss
        gradients = tape.gradient(scaled_loss, trained, unconnected_gradients="zero")
        gradients = {name: tf.convert_to_tensor(gradient) for name, gradient in gradients.items()}
        gradients, totals, statistics, signals = self._summed((gradients, totals, statistics, stop_signal))

        for name, values in statistics.items():
            replica.weights[name].assign(values / self._devices.replicas, read_value=False)
        finite = tf.constant(1.0)
        if job.solver.iter_size > 1:
            for name, gradient in gradients.items():
                replica.sums[name].assign_add(gradient, read_value=False)
        else:
            finite = self._update(index, gradients, rate, count, loss_scale)
        self._blobs = list(totals)
        return tf.stack([*(totals[blob] / counts[blob] for blob in totals), signals, finite])

    def _apply_sums(self, index: int, numbers: Tensor) -> Tensor:
        sums = self.replicas[index].sums
        finite = self._update(
            index, {name: total.read_value() for name, total in sums.items()}, *tf.unstack(numbers)[:3]
        )
        for total in sums.values():
            total.assign(tf.zeros_like(total), read_value=False)
        return finite

    def _update(
        self, index: int, gradients: Mapping[str, Tensor], rate: Tensor, count: Tensor, scale: Tensor
    ) -> Tensor:
        """Returns 1, or 0 where scaled gradients overflowed and the update was left out."""
        update = functools.partial(
            apply_update, self.replicas[index], network=self._job.network, solver=self._job.solver
        )
        # XLA makes one pass over each parameter of the rule's six or more.
        fused = tf.function(lambda *arguments: update(*arguments), jit_compile=True, autograph=False)
        if not self.loss_scale.active:
            fused(gradients, rate, count)
            return tf.constant(1.0)
        finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(gradient)) for gradient in gradients.values()])
        unscaled = {name: gradient / scale for name, gradient in gradients.items()}
        tf.cond(finite, lambda: fused(unscaled, rate, count), lambda: None)
        return tf.cast(finite, tf.float32)

    def _summed(self, tensors: Any) -> Any:
        if self._devices.replicas == 1:
            return tensors
        return tf.distribute.get_replica_context().all_reduce("SUM", tensors)
