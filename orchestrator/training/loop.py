"""The outer loop: when to validate, log, save and stop."""

import math
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, nullcontext, suppress
from statistics import fmean
from typing import Any

import numpy as np

from orchestrator.errors import Interrupted
from orchestrator.inference.devices import Devices
from orchestrator.inference.scoring import Scorer, graph_metrics
from orchestrator.signals import deferred_signals
from orchestrator.tf import tf
from orchestrator.training.blocks import Blocks, IterationBlock
from orchestrator.training.checkpoints import Checkpoints
from orchestrator.training.failures import diverged, explaining_device_errors
from orchestrator.training.job import TrainingJob
from orchestrator.training.schedule import due
from orchestrator.training.step import Outcome, Step
from orchestrator.workspace.journal import Event
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import Snapshot


class _ValidationAbandoned(Exception):
    """A signal came; the resumed run validates again."""


def train(
    job: TrainingJob,
    devices: Devices,
    start: Snapshot,
    checkpoints: Checkpoints | None,
    observer: Observer,
    step: Step | None = None,
) -> Snapshot | None:
    """Trains from `start`, and returns the final state. Only the chief has checkpoints; other workers get None.

    A `step` that is already compiled for this network and solver is not compiled again.
    """
    solver = job.solver
    with explaining_device_errors(solver.batch_size, solver.iter_size, devices.cluster.workers):
        if step:
            step.restart(job, start)
        loop = _Loop(job, devices, start, checkpoints, step or Step(job, devices, start))
        if checkpoints:
            checkpoints.settle(devices, loop.step.dtype)
        if loop.step.dtype != "float32":
            observer.note_once(f"Precision: {loop.step.dtype}, with the weights and the validation in float32.")
        elif solver.precision == "mixed":
            observer.note_once("Precision: float32, since `mixed` needs a GPU or a processor with bfloat16.")
        blocks = loop.blocks.stream(start.iteration)
        with closing(blocks), observer.training(start.iteration, job.schedule.max_iter) as reached:
            return loop.run(blocks, reached, observer)


class _Loop:
    def __init__(
        self, job: TrainingJob, devices: Devices, start: Snapshot, checkpoints: Checkpoints | None, step: Step
    ) -> None:
        self.step, self.blocks = step, Blocks(job, devices)
        self._job, self._devices, self._first, self._checkpoints = job, devices, start.iteration, checkpoints
        self._scorer = Scorer(job.network, job.val_preprocessing or job.preprocessing, xla=step.xla)
        self._meter = Meter(job, start.notes)

    def run(
        self, blocks: Iterator[IterationBlock], reached: Callable[[int], None], observer: Observer
    ) -> Snapshot | None:
        """The weights after i updates are saved only once step i has shown their loss to be finite.

        So the last pass goes a step beyond the end, for its loss alone, as Caffe does.
        """
        schedule, checkpoints, alone = self._job.schedule, self._checkpoints, self._devices.cluster.workers == 1
        iteration, agreed_signal = self._first, 0
        with deferred_signals(observer.signal_effects()) as request:
            while True:
                last = iteration == schedule.max_iter
                if self._validates_at(iteration):
                    with suppress(_ValidationAbandoned):
                        last |= self._validate(iteration, lambda: alone and request.signal_number != 0)
                observer.weights(iteration, self.step.replicas[0].model_weights)
                # Workers stop together, one step after any of them has had a signal.
                stopping = request.signal_number if alone else agreed_signal
                lasting = request.take_snapshot() or last or (iteration > 0 and due(iteration, schedule.snapshot))
                saving = checkpoints and (
                    lasting or stopping or checkpoints.is_best(iteration) or checkpoints.is_at_risk()
                )
                state = self._capture(iteration) if saving else None

                compiles = iteration in (self._first, schedule.head_first)
                with observer.working("Compiling the training step") if compiles else nullcontext():
                    outcome = self._learn(blocks, request.signal_number, is_timed=not compiles)
                for done, outputs in enumerate(outcome.outputs[: 1 if last or stopping else None], iteration):
                    self._require_finite(done, outputs, "the loss")
                    self._meter.add(outputs)
                    if checkpoints and (last or due(done, schedule.display)):
                        checkpoints.record(self._meter.event(done))
                    if checkpoints and state and done == iteration:
                        checkpoints.save(state, lasting=lasting)
                reached(done)
                if stopping:
                    message = f"Stopped at iteration {iteration}, with a snapshot. Give the same command to go on."
                    raise Interrupted(request.signal_number or signal.SIGTERM, message)
                if last:
                    return state
                iteration, agreed_signal = done + 1, outcome.stop_signal

    def _learn(self, blocks: Iterator[IterationBlock], stop_signal: int, *, is_timed: bool) -> Outcome:
        began = time.perf_counter()
        block = next(blocks)
        loaded = time.perf_counter()
        outcome = self.step.run(block, stop_signal)
        seconds, steps = time.perf_counter() - began, len(block.iterations)
        if is_timed:
            self._meter.add_time(steps, seconds, loaded - began)
            # Workers must cut alike, and a loss scale adapts after every step.
            if self._devices.cluster.workers == 1 and not self.step.loss_scale.active:
                self.blocks.pace(seconds / steps)
        return outcome

    def _validates_at(self, iteration: int) -> bool:
        schedule = self._job.schedule
        if self._job.val is None:
            return False
        if iteration == 0:
            return schedule.solver.test_initialization
        return iteration in (schedule.max_iter, *self._job.checks) or due(iteration, schedule.test_interval)

    def _validate(self, iteration: int, is_told_to_stop: Callable[[], bool]) -> bool:
        """Returns whether to stop early."""
        job, devices, checkpoints = self._job, self._devices, self._checkpoints
        assert job.val is not None

        def advance(done: int) -> None:
            if is_told_to_stop():
                raise _ValidationAbandoned

        event = checkpoints.validation(iteration) if checkpoints else None
        if devices.from_chief(event is None):
            batch_size = job.solver.test_batch_size or -(-job.solver.batch_size // devices.replicas)
            with tf.device(devices.local[0]):
                weights = self.step.replicas[0].model_weights
                scored = self._scorer.score(
                    weights, job.task, job.val, batch_size, keep_rows=False, devices=devices, advance=advance
                )
            self._require_finite(iteration, scored.metrics, "the validation loss")
            event = Event("val", iteration, {f"val/{name}": v for name, v in scored.metrics.items()}, scored.outputs)
        if checkpoints and event:
            checkpoints.record(event)
        return devices.from_chief(checkpoints is not None and checkpoints.ends_at(iteration))

    def _capture(self, iteration: int) -> Snapshot:
        state = self.step.replicas[0].snapshot(iteration, self._meter.notes() | self.step.loss_scale.notes())
        # ReLU and max pooling can turn NaN into 0, so a finite loss does not vouch for the weights.
        for name, values in (*state.weights.items(), *state.raw.items()):
            if not np.isfinite(values).all():
                raise diverged(self._job, iteration, f"the weights `{name}` are not finite")
        return state

    def _require_finite(self, iteration: int, values: Mapping[str, float], what: str) -> None:
        for value in values.values():
            if not math.isfinite(value):
                raise diverged(self._job, iteration, f"{what} is not finite ({value})")


class Meter:
    """The running figures behind a `train` event."""

    def __init__(self, job: TrainingJob, notes: dict[str, Any]) -> None:
        self._job = job
        self._recent: deque[dict[str, float]] = deque(notes.get("recent", ()), job.schedule.average_loss)
        self._steps, self._seconds, self._waited = 0, 0.0, 0.0

    def notes(self) -> dict[str, Any]:
        """What a snapshot needs for the resumed curve to equal an unbroken one."""
        return {"recent": list(self._recent)}

    def add(self, outputs: dict[str, float]) -> None:
        self._recent.append(outputs)

    def add_time(self, steps: int, seconds: float, waited: float) -> None:
        self._steps += steps
        self._seconds += seconds
        self._waited += waited

    def event(self, iteration: int) -> Event:
        job, last = self._job, self._recent[-1]
        means = {blob: fmean(outputs[blob] for outputs in self._recent) for blob in last}
        metrics = {f"train/{name}": value for name, value in graph_metrics(job.network.train, means).items()}
        metrics["lr"] = job.schedule.learning_rate(iteration)
        if self._steps:
            metrics["samples_per_second"] = self._steps * job.solver.batch_size * job.solver.iter_size / self._seconds
            metrics["input_wait"] = self._waited / self._seconds
        self._steps, self._seconds, self._waited = 0, 0.0, 0.0
        return Event("train", iteration, metrics, last)
