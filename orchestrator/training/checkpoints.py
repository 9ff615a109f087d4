"""A train folder's state: the journal, which snapshots stay, where to resume, and when to stop early."""

import functools
import time
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.inference.devices import Devices
from orchestrator.system import patiently
from orchestrator.training.environment import settle_environment
from orchestrator.training.job import Pruner
from orchestrator.training.schedule import Schedule, due
from orchestrator.workspace.files import PARTIAL
from orchestrator.workspace.journal import Event, Journal
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import Snapshot, list_snapshots, read_snapshot, snapshot_path, write_snapshot

_SECONDS_AT_RISK = 600


@dataclass(frozen=True)
class Best:
    iteration: int
    value: float


class Checkpoints:
    """Only the chief has one. Runs of other lengths share the folder, so nothing here looks past the run's progress.

    The folder is listed once, so that a snapshot costs the same however many came before it.
    """

    def __init__(
        self,
        folder: Path,
        schedule: Schedule,
        monitor: str,
        maximise: bool,
        observer: Observer,
        spared: Collection[int] = (),
        pruner: Pruner | None = None,
    ) -> None:
        """`spared` are the snapshots of other runs here."""
        self._spared, self._sign = spared, 1 if maximise else -1
        self._folder, self._schedule, self._monitor, self._observer = folder, schedule, monitor, observer
        self._journal, self._pruner = Journal(folder), pruner
        self.is_behind = False
        """Whether the pruner has ended the training."""
        self._saved_at, self._has_resumed = time.monotonic(), False
        self._scores = {
            iteration: event.metrics[monitor]
            for (kind, iteration), event in self._journal.events.items()
            if kind == "val" and monitor in event.metrics and self._competes(iteration)
        }
        self._best: int | None = None
        self._best_kept: int | None = None
        """They differ only while a run trains again up to a best whose snapshot is gone."""
        for leftover in folder.glob(f"snapshots/*{PARTIAL}"):
            patiently(leftover.unlink)
        self._present = list_snapshots(folder)
        self._ahead = deque(self._present)
        self._prunable: set[int] = set()

    def _competes(self, iteration: int) -> bool:
        """Where validations decide the result, those that only another run in this folder made must not."""
        schedule = self._schedule
        is_own = due(iteration, schedule.test_interval) or iteration == schedule.max_iter
        return iteration > 0 and (is_own or not schedule.solver.follows_validation)

    def _better(self, best: int | None, iteration: int | None) -> int | None:
        """The earlier, among equals."""
        if best is None or iteration is None:
            return iteration or best
        return max(best, iteration, key=lambda each: (self._sign * self._scores[each], -each))

    def _best_of(self, iterations: Iterable[int]) -> int | None:
        return functools.reduce(self._better, iterations, None)

    def resume(self) -> Snapshot | None:
        """The latest sound snapshot that this run would have passed."""
        reach = self._reach()
        best = self._best_of(i for i in self._scores if i <= reach)
        if best is not None and self._read(best) is None:  # A longer run has pruned this one's best.
            reach = best
        earlier = [iteration for iteration in self._present if iteration <= reach]
        if snapshot := next(filter(None, map(self._read, reversed(earlier))), None):
            passed = [iteration for iteration in self._scores if iteration <= snapshot.iteration]
            self._best, self._best_kept = self._best_of(passed), self._best_of(self._present.keys() & passed)
            self._has_resumed = True
        return snapshot

    def settle(self, devices: Devices, dtype: str) -> None:
        settle_environment(self._folder, devices, dtype, self._has_resumed, self._observer)

    def _read(self, iteration: int) -> Snapshot | None:
        try:
            return read_snapshot(self._present[iteration]) if iteration in self._present else None
        except InputError:
            self._observer.warn(f"The snapshot at iteration {iteration} is damaged, so it is made again.")
            patiently(self._present.pop(iteration).unlink)
            return None

    def _reach(self) -> int:
        """A run may not skip the point where it stops, nor a validation that could stop it or be its best."""
        schedule, best = self._schedule, None
        if schedule.solver.follows_validation and schedule.test_interval:
            for iteration in range(schedule.test_interval, schedule.max_iter, schedule.test_interval):
                if iteration not in self._scores or self._stalls(iteration, best := self._better(best, iteration)):
                    return iteration
        return schedule.max_iter

    def validation(self, iteration: int) -> Event | None:
        return self._journal.events.get(("val", iteration))

    def record(self, event: Event) -> None:
        self._journal.append(event)
        if event.kind == "val" and self._monitor in event.metrics and self._competes(event.iteration):
            self._scores.setdefault(event.iteration, event.metrics[self._monitor])
            self._best = self._better(self._best, event.iteration)
            self._best_kept = self._better(self._best_kept, event.iteration)
        self._observer.event(event)

    @property
    def best(self) -> Best | None:
        """So far. The loop saves each new one."""
        return None if self._best_kept is None else Best(self._best_kept, self._scores[self._best_kept])

    def is_best(self, iteration: int) -> bool:
        return iteration == self._best_kept

    def ends_at(self, iteration: int) -> bool:
        """After a validation: whether it has stalled, or fallen behind the other trials of a search."""
        if self._stalls(iteration, self._best):
            return True
        if self._pruner and iteration in self._pruner.checks(max_iter := self._schedule.max_iter):
            so_far = (event for event in self._journal.events.values() if event.iteration <= iteration)
            self.is_behind = self._pruner.is_behind(max_iter, so_far)
        return self.is_behind

    def _stalls(self, iteration: int, best: int | None) -> bool:
        patience, interval = self._schedule.solver.early_stop, self._schedule.test_interval
        if not patience or not due(iteration, interval):
            return False
        return best is not None and iteration - best >= patience * interval

    def is_at_risk(self) -> bool:
        """Whether a kill would now lose more than ten minutes."""
        return time.monotonic() - self._saved_at > _SECONDS_AT_RISK

    def save(self, snapshot: Snapshot, *, lasting: bool) -> None:
        """A snapshot that is not `lasting` stays only while it is the latest or the best."""
        iteration = snapshot.iteration
        if self._read(iteration) is None:
            write_snapshot(self._folder, snapshot)
            self._present[iteration] = snapshot_path(self._folder, iteration)
        if lasting:
            self.record(Event("snapshot", iteration))
        self._saved_at = time.monotonic()
        self._prunable.add(iteration)
        self.prune(iteration)

    def prune(self, latest: int) -> None:
        while self._ahead and self._ahead[0] <= latest:
            self._prunable |= self._present.keys() & {self._ahead.popleft()}
        most = self._schedule.solver.keep_snapshots
        lasting = {iteration for iteration in self._prunable if ("snapshot", iteration) in self._journal.events}
        wanted = sorted({*lasting, latest})[-(most or 0) :]
        for iteration in self._prunable - {*wanted, self._best_kept}:
            self._prunable.remove(iteration)
            if iteration not in self._spared:
                patiently(self._present.pop(iteration).unlink)
        if not most:  # They stay for good.
            self._prunable -= lasting
