"""Transform, forward, backward and update, on every replica, for a block of iterations, as one compiled function."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orchestrator.inference.devices import Devices
from orchestrator.inference.feed import batch_spec, graph_inputs
from orchestrator.network.build import check_batch_norm
from orchestrator.network.executor import run_graph
from orchestrator.network.graph import Blob, Graph
from orchestrator.randomness import Randomness
from orchestrator.tf import Tensor, set_determinism, tf
from orchestrator.training.blocks import IterationBlock, Shares, local_shares
from orchestrator.training.job import TrainingJob
from orchestrator.training.mixup import blend, blended_tallies, partner_share
from orchestrator.training.state import Pace, apply_update, make_replicas, trained_names
from orchestrator.workspace.snapshots import Snapshot

_FIRST_SCALE = 2.0**15
_GROWTH_INTERVAL = 2000
Tensors = dict[str, Tensor]
_WORTH_FUSING = 1 << 21
"""Parameters. XLA makes one pass over them of a rule's six or more, but takes half a second to compile."""


def compute_dtype(precision: str, device_kind: str) -> str:
    """Under mixed precision, the short type to compute in."""
    if precision == "float32":
        return "float32"
    return "float16" if device_kind == "gpu" else "bfloat16"


@dataclass
class LossScale:
    """Keeps small float16 gradients from rounding to 0: halved on an overflow, doubled after a calm stretch."""

    active: bool
    value: float = _FIRST_SCALE
    calm: int = 0

    @classmethod
    def resumed(cls, dtype: str, notes: dict[str, Any]) -> "LossScale":
        return cls(dtype == "float16", *notes.get("loss_scale", ()))

    def notes(self) -> dict[str, Any]:
        return {"loss_scale": [self.value, self.calm]} if self.active else {}

    def adapt(self, gradients_finite: bool) -> None:
        self.calm = self.calm + 1 if gradients_finite else 0
        if not gradients_finite:
            self.value = max(1.0, self.value / 2)
        elif self.active and self.calm == _GROWTH_INTERVAL:
            self.value, self.calm = self.value * 2, 0


@dataclass(frozen=True)
class Outcome:
    outputs: list[dict[str, float]]
    """For each iteration, the graph's losses and metrics before the update, averaged over `iter_size` batches."""
    stop_signal: int
    """Not 0 if any worker was told to stop."""


class Step:
    def __init__(self, job: TrainingJob, devices: Devices, start: Snapshot) -> None:
        solver, on_gpu = job.solver, devices.kind == "gpu"
        deterministic = not on_gpu and not solver.xla if solver.deterministic is None else solver.deterministic
        set_determinism(deterministic)
        self._job, self._devices, self._shares = job, devices, local_shares(solver.batch_size, devices)
        check_batch_norm(job.network, solver.batch_size // devices.replicas)
        self._xla = on_gpu and not deterministic if solver.xla is None else solver.xla
        self._dtype = compute_dtype(solver.precision, devices.kind)
        self.loss_scale = LossScale.resumed(self._dtype, start.notes)
        self.replicas = make_replicas(job.network, solver, start, devices)
        self._traced: dict[tuple[str, ...], Any] = {}
        self._compile(self._learning_at(start.iteration))

    def restart(self, job: TrainingJob, start: Snapshot) -> None:
        """Makes it as a new one would be, without tracing again. The job may differ only in its rates and lengths."""
        self._job, self.loss_scale = job, LossScale.resumed(self._dtype, start.notes)
        for replica in self.replicas:
            replica.restore(start)
        self._compile(self._learning_at(start.iteration))

    def _learning_at(self, iteration: int) -> list[str]:
        names = trained_names(self._job.network)
        if iteration < self._job.schedule.head_first:
            return [name for name in names if not self._job.depths.get(name)]
        return names

    def _compile(self, learning: list[str]) -> None:
        """For these parameters alone, so that the backward pass ends at the lowest of them."""
        self._learning = learning
        if (names := tuple(learning)) not in self._traced:
            self._traced[names] = self._trace()
        self.compiled = self._traced[names]

    def _trace(self) -> Any:
        job, learning = self._job, self._learning
        size = sum(math.prod(job.network.parameters[name].shape) for name in learning)
        self._fuses_update = self._xla or (self._devices.kind == "cpu" and size >= _WORTH_FUSING)
        partners = 1 if job.preprocessing.options.mixup else 0
        specs = [batch_spec(job.train.fields, None, len(share) + partners) for share in self._shares]
        numbers = tf.TensorSpec((None,), tf.float64)
        return tf.function(self._block, autograph=False).get_concrete_function(specs, numbers)

    def run(self, block: IterationBlock, stop_signal: int = 0) -> Outcome:
        first = block.iterations.start
        if first == self._job.schedule.head_first and (learning := self._learning_at(first)) != self._learning:
            self._compile(learning)
        paces = (number for iteration in block.iterations for number in self._pace(iteration))
        numbers = np.array([first, self.loss_scale.value, stop_signal, *paces], np.float64)
        rows = self.compiled(block.shares, numbers).numpy().tolist()
        *_, signals, finite = rows[-1]
        self.loss_scale.adapt(bool(finite))
        blobs = self._job.network.train.tallied
        return Outcome([dict(zip(blobs, row[:-2], strict=True)) for row in rows], round(signals))

    def _pace(self, iteration: int) -> Pace:
        schedule, alpha = self._job.schedule, self._job.preprocessing.options.mixup
        return Pace(
            rate=schedule.learning_rate(iteration),
            count=iteration + 1,
            late_rate=schedule.late_rate(iteration),
            late_count=iteration + 1 - schedule.head_first,
            average_share=1 - schedule.ema_decay(iteration),
            partner_share=partner_share(self._job.seed, alpha, iteration) if alpha else 0,
        )

    def _block(self, shares: Shares, numbers: Tensor) -> Tensor:
        """A row for each iteration: the graph's outputs, the stop signal, and whether the gradients were finite."""
        solver, width = self._job.solver, len(self._job.network.train.tallied) + 2
        first, singles = tf.cast(numbers[0], tf.int64), tf.cast(numbers, tf.float32)
        loss_scale, stop_signal, paces = singles[1], singles[2], tf.reshape(singles[3:], (-1, len(Pace._fields)))

        def iteration(number: Tensor) -> Tensor:
            pace = Pace(*tf.unstack(paces[number]))

            def batch(part: Tensor) -> Tensor:
                row = number * solver.iter_size + part
                position = (first * solver.iter_size + row) * solver.batch_size
                return self._everywhere(self._learn, shares, row, position, stop_signal, pace, loss_scale)

            if solver.iter_size == 1:
                return batch(0)
            means = tf.reduce_mean(_repeated(batch, solver.iter_size, width), axis=0)
            return tf.concat([means[:-1], [self._everywhere(self._apply_sums, pace, loss_scale)]], axis=0)

        return _repeated(iteration, tf.shape(paces, tf.int64)[0], width)

    def _everywhere(self, on_replica: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """Runs `on_replica(local index, ...)` under the strategy. All replicas give the same result."""
        strategy = self._devices.strategy

        def one() -> Tensor:
            replica = tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group)
            return on_replica(int(replica) - self._devices.first_replica, *arguments)

        return strategy.experimental_local_results(strategy.run(tf.autograph.experimental.do_not_convert(one)))[0]

    def _learn(
        self, index: int, shares: Shares, row: Tensor, position: Tensor, stop_signal: Tensor, pace: Pace, scale: Tensor
    ) -> Tensor:
        samples = {name: values[row] for name, values in shares[index].items()}
        job, replica, graph = self._job, self.replicas[index], self._job.network.train
        weights = {name: variable.read_value() for name, variable in replica.weights.items()}
        trained = {name: weights[name] for name in self._learning}

        def forward(weights: Tensors, batch: Tensors, position: Tensor, share: Tensor) -> tuple[Tensors, ...]:
            randomness = Randomness(job.seed, position)
            inputs = graph_inputs(batch, job.preprocessing, randomness)
            own, partners = blend(job, inputs, share) if job.preprocessing.options.mixup else (inputs, {})
            done = run_graph(graph, weights, own, randomness, self._dtype)
            tallies = blended_tallies(graph, done, partners, share) if partners else done.tallies
            totals = {blob: tally.total for blob, tally in tallies.items()}
            return totals, {blob: tally.count for blob, tally in tallies.items()}, dict(done.updates)

        if self._xla:
            graph = _stopping_below(graph, self._learning)
            forward = tf.function(forward, jit_compile=True, autograph=False)
        totals, counts, statistics = forward(weights, samples, position + self._shares[index].start, pace.partner_share)
        # Each replica divides by the whole batch's count, so the gradients need only be added.
        counts = {blob: tf.stop_gradient(tf.maximum(count, 1)) for blob, count in self._summed(counts).items()}
        loss = sum(weight * totals[blob] / counts[blob] for blob, weight in graph.loss_weights.items())
        found = tf.gradients(
            loss * scale if self.loss_scale.active else loss,
            list(trained.values()),
            # Two at a time: the order in which AddN adds three gradients depends on the threads' timing.
            aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE,
            unconnected_gradients="zero",
        )
        gradients = dict(zip(trained, map(tf.convert_to_tensor, found), strict=True))
        gradients, totals, statistics, signals = self._summed((gradients, totals, statistics, tf.identity(stop_signal)))

        for name, values in statistics.items():
            replica.weights[name].assign(values / self._devices.replicas, read_value=False)
        finite = tf.constant(1.0)
        if job.solver.iter_size > 1:
            for name, gradient in gradients.items():
                replica.sums[name].assign_add(gradient, read_value=False)
        else:
            finite = self._update(index, gradients, pace, scale)
        return tf.stack([*(totals[blob] / counts[blob] for blob in graph.tallied), signals, finite])

    def _apply_sums(self, index: int, pace: Pace, scale: Tensor) -> Tensor:
        sums = {name: self.replicas[index].sums[name] for name in self._learning}
        finite = self._update(index, {name: total.read_value() for name, total in sums.items()}, pace, scale)
        for total in sums.values():
            total.assign(tf.zeros_like(total), read_value=False)
        return finite

    def _update(self, index: int, gradients: Mapping[str, Tensor], pace: Pace, scale: Tensor) -> Tensor:
        """Returns 1, or 0 where scaled gradients overflowed and the update was left out."""
        update: Any = functools.partial(apply_update, self.replicas[index], self._job)
        if self._fuses_update:
            plain = update
            update = tf.function(lambda *arguments: plain(*arguments), jit_compile=True, autograph=False)
        if not self.loss_scale.active:
            update(gradients, pace)
            return tf.constant(1.0)
        finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(gradient)) for gradient in gradients.values()])
        unscaled = {name: gradient / scale for name, gradient in gradients.items()}
        tf.cond(finite, lambda: update(unscaled, pace), lambda: None)
        return tf.cast(finite, tf.float32)

    def _summed(self, tensors: Any) -> Any:
        if self._devices.replicas == 1:
            return tensors
        return tf.distribute.get_replica_context().all_reduce("SUM", tensors)


def _stopping_below(graph: Graph, learning: Collection[str]) -> Graph:
    """With no gradient into what depends on none of these parameters.

    A compiled function's backward pass is made for all of its inputs, whichever of them are asked for."""
    live: set[Blob] = set()
    nodes, names = [], set(learning)
    for node in graph.nodes:
        if live.intersection(node.inputs) or names.intersection(node.parameters):
            live.update(node.outputs)
            asked = itertools.cycle(node.layer.propagate_down)
            flows = tuple(flow and blob in live for blob, flow in zip(node.inputs, asked, strict=False))
            node = replace(node, layer=node.layer.model_copy(update={"propagate_down": flows}))
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))


def _repeated(body: Callable[[Tensor], Tensor], times: Tensor | int, width: int) -> Tensor:
    """The rows that `body` gives for 0, 1, 2..., strictly in turn."""
    # oneDNN takes over a gradient only if it has met the forward operation first. A loop that is inlined is a cycle,
    # which it enters at a place that depends on memory addresses, so some processes would run other kernels.
    step = tf.function(lambda number: body(number), autograph=False, experimental_attributes={"_noinline": True})
    return tf.while_loop(
        lambda number, rows: number < times,
        lambda number, rows: (number + 1, tf.concat([rows, [step(number)]], axis=0)),
        (tf.constant(0, tf.int64), tf.zeros((0, width))),
        shape_invariants=(tf.TensorShape(()), tf.TensorShape((None, width))),
        parallel_iterations=1,
    )[1]
