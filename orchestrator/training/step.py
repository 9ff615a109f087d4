"""Transform, forward, backward and update, on every replica, for a block of iterations, as one compiled function."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from orchestrator.inference.devices import Devices
from orchestrator.inference.feed import batch_spec, graph_inputs
from orchestrator.network.build import check_batch_norm
from orchestrator.network.executor import run_graph
from orchestrator.network.layer import Kernels, Tally
from orchestrator.randomness import Randomness
from orchestrator.tf import Tensor, compiled, set_determinism, tensor_float_32, tf
from orchestrator.training.blocks import IterationBlock, Shares, local_shares
from orchestrator.training.job import TrainingJob
from orchestrator.training.mixup import blend, blended_tallies, partner_share
from orchestrator.training.precision import LossScale, compute_dtype
from orchestrator.training.state import Pace, Replica, apply_update, make_replicas, trained_names
from orchestrator.workspace.snapshots import Snapshot

Tensors = dict[str, Tensor]
_WORTH_FUSING = 1 << 18
"""Parameters. XLA makes one pass over them of a rule's six or more, but takes a quarter of a second to compile."""


class Lesson(NamedTuple):
    """What a batch gives. The parts of all replicas add up to the whole batch's."""

    gradients: Tensors
    outputs: Tensor
    """The graph's losses and metrics."""
    statistics: Tensors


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
        self.xla = on_gpu and not deterministic if solver.xla is None else solver.xla
        self._kernels: Kernels = "gpu" if self.xla else devices.kind
        self.dtype = compute_dtype(solver.precision, job.network.train, devices.agreed(), self._kernels)
        self.loss_scale = LossScale.resumed(self.dtype, start.notes)
        self.replicas = make_replicas(job.network, solver, start, devices)
        self._traced: dict[tuple[str, ...], Any] = {}
        self._compile(self._learning_at(start.iteration))

    def restart(self, job: TrainingJob, start: Snapshot) -> None:
        """Makes it as a new one would be, without tracing again. The job may differ only in its rates and lengths."""
        self._job, self.loss_scale = job, LossScale.resumed(self.dtype, start.notes)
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
        self._fuses_update = self.xla or (self._devices.kind == "cpu" and size >= _WORTH_FUSING)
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
        with tensor_float_32(self._job.solver.precision != "float32"):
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
                position = (first * solver.iter_size + tf.cast(row, tf.int64)) * solver.batch_size
                return self._everywhere(self._batch, shares, row, position, stop_signal, pace, loss_scale)

            if solver.iter_size == 1:
                return batch(0)
            means = tf.reduce_mean(self._repeated(batch, solver.iter_size, width), axis=0)
            return tf.concat([means[:-1], [self._everywhere(self._apply_sums, pace, loss_scale)]], axis=0)

        return self._repeated(iteration, tf.shape(paces)[0], width)

    def _repeated(self, body: Callable[[Tensor], Tensor], times: Tensor | int, width: int) -> Tensor:
        """The rows that `body` gives for 0, 1, 2..., strictly in turn."""
        # oneDNN takes over a gradient only if it has met the forward operation first. An inlined loop is a cycle,
        # which it enters at a place that depends on memory addresses, so some processes would run other kernels.
        attributes = {"_noinline": True} if self._devices.kind == "cpu" else None
        step = tf.function(lambda number: body(number), autograph=False, experimental_attributes=attributes)
        return tf.while_loop(
            lambda number, rows: number < times,
            lambda number, rows: (number + 1, tf.concat([rows, [step(number)]], axis=0)),
            # int32 stays on the host. An int64 would live on a GPU, and the host would wait for it in every iteration.
            (tf.constant(0, tf.int32), tf.zeros((0, width))),
            shape_invariants=(tf.TensorShape(()), tf.TensorShape((None, width))),
            parallel_iterations=1,
        )[1]

    def _everywhere(self, on_replica: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """Runs `on_replica(local index, ...)` under the strategy. All replicas give the same result."""
        strategy = self._devices.strategy

        def one() -> Tensor:
            replica = tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group)
            return on_replica(int(replica) - self._devices.first_replica, *arguments)

        return strategy.experimental_local_results(strategy.run(tf.autograph.experimental.do_not_convert(one)))[0]

    def _batch(
        self, index: int, shares: Shares, row: Tensor, position: Tensor, stop_signal: Tensor, pace: Pace, scale: Tensor
    ) -> Tensor:
        samples = {name: values[row] for name, values in shares[index].items()}
        learn: Callable[..., Tensor] = functools.partial(self.learn, self.replicas[index])
        if self.xla and self._devices.replicas == 1:  # Nothing need be exchanged, so it is one program.
            learn = compiled(learn)
        return learn(samples, position + self._shares[index].start, stop_signal, pace, scale)

    def learn(
        self, replica: Replica, samples: Tensors, position: Tensor, stop_signal: Tensor, pace: Pace, scale: Tensor
    ) -> Tensor:
        """One batch's row."""
        forward = functools.partial(self._forward, samples, position, pace.partner_share)
        weights = {name: variable.read_value() for name, variable in replica.weights.items()}
        if self.xla and self._devices.replicas > 1:
            # Replicas cannot talk inside XLA. Of a forward pass for the counts alone, it keeps what they depend on.
            counts = self._summed(compiled(lambda weights: _counts(forward(weights)[0]))(weights))
            lesson = compiled(lambda weights: self._lesson(forward, weights, scale, lambda _: counts))(weights)
        else:
            lesson = self._lesson(forward, weights, scale, self._summed)
        lesson, signals = self._summed((lesson, tf.identity(stop_signal)))
        finite = self._fused(functools.partial(self._take_in, replica))(lesson, pace, scale)
        return tf.concat([lesson.outputs, [signals, finite]], axis=0)

    def _forward(
        self, samples: Tensors, position: Tensor, share: Tensor, weights: Tensors
    ) -> tuple[dict[str, Tally], Tensors]:
        """The tallies, and BatchNorm's new statistics."""
        job, graph, randomness = self._job, self._job.network.train, Randomness(self._job.seed, position)
        inputs = graph_inputs(samples, job.preprocessing, randomness)
        own, partners = blend(job, inputs, share) if job.preprocessing.options.mixup else (inputs, {})
        done = run_graph(graph, weights, own, randomness, self.dtype, self._kernels)
        return blended_tallies(graph, done, partners, share) if partners else done.tallies, dict(done.updates)

    def _lesson(
        self,
        forward: Callable[[Tensors], tuple[dict[str, Tally], Tensors]],
        weights: Tensors,
        scale: Tensor,
        of_all_replicas: Callable[[Tensors], Tensors],
    ) -> Lesson:
        """Both passes in one graph, so that the backward one ends at the lowest weights that learn."""
        graph, (tallies, statistics) = self._job.network.train, forward(weights)
        # Each replica divides by the whole batch's count, so the gradients need only be added.
        counts = of_all_replicas(_counts(tallies))
        means = {blob: tallies[blob].total / tf.stop_gradient(tf.maximum(counts[blob], 1)) for blob in graph.tallied}
        loss = sum(weight * means[blob] for blob, weight in graph.loss_weights.items())
        found = tf.gradients(
            loss * scale if self.loss_scale.active else loss,
            [weights[name] for name in self._learning],
            # Two at a time: the order in which AddN adds three gradients depends on the threads' timing.
            aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE,
            unconnected_gradients="zero",
        )
        gradients = dict(zip(self._learning, map(tf.convert_to_tensor, found), strict=True))
        return Lesson(gradients, tf.stack(list(means.values())), statistics)

    def _take_in(self, replica: Replica, lesson: Lesson, pace: Pace, scale: Tensor) -> Tensor:
        for name, values in lesson.statistics.items():
            replica.weights[name].assign(values / self._devices.replicas, read_value=False)
        if self._job.solver.iter_size == 1:
            return self._update(replica, lesson.gradients, pace, scale)
        for name, gradient in lesson.gradients.items():
            replica.sums[name].assign_add(gradient, read_value=False)
        return tf.constant(1.0)

    def _apply_sums(self, index: int, pace: Pace, scale: Tensor) -> Tensor:
        replica = self.replicas[index]

        def apply(pace: Pace, scale: Tensor) -> Tensor:
            sums = {name: replica.sums[name] for name in self._learning}
            finite = self._update(replica, {name: total.read_value() for name, total in sums.items()}, pace, scale)
            for total in sums.values():
                total.assign(tf.zeros_like(total), read_value=False)
            return finite

        return self._fused(apply)(pace, scale)

    def _fused(self, update: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return compiled(update) if self._fuses_update else update

    def _update(self, replica: Replica, gradients: Mapping[str, Tensor], pace: Pace, scale: Tensor) -> Tensor:
        """Returns 1, or 0 where scaled gradients overflowed and the update was left out."""
        if not self.loss_scale.active:
            apply_update(replica, self._job, gradients, pace)
            return tf.constant(1.0)
        finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(gradient)) for gradient in gradients.values()])
        unscaled = {name: gradient / scale for name, gradient in gradients.items()}
        tf.cond(finite, lambda: apply_update(replica, self._job, unscaled, pace), lambda: None)
        return tf.cast(finite, tf.float32)

    def _summed(self, tensors: Any) -> Any:
        if self._devices.replicas == 1:
            return tensors
        return tf.distribute.get_replica_context().all_reduce("SUM", tensors)


def _counts(tallies: Mapping[str, Tally]) -> Tensors:
    return {blob: tally.count for blob, tally in tallies.items()}
