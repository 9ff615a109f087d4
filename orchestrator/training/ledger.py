"""A train folder's books: the journal, which snapshots stay, where to resume, and when to stop early."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from orchestrator.engine.metrics import higher_is_better
from orchestrator.errors import InputError
from orchestrator.training.schedule import Schedule, due
from orchestrator.workspace.files import PARTIAL
from orchestrator.workspace.journal import Event, Journal
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import Snapshot, list_snapshots, read_snapshot, write_snapshot

_SECONDS_AT_RISK = 600


@dataclass(frozen=True)
class Best:
    iteration: int
    value: float


class Ledger:
    """Only the chief has one. Runs of other lengths share the folder, so nothing here looks past `iteration`."""

    def __init__(
        self, folder: Path, schedule: Schedule, monitor: str, observer: Observer, spared: Collection[int] = ()
    ) -> None:
        """`spared` are the best snapshots of other runs here, which only `keep_snapshots` may remove."""
        self._spared = spared
        self._folder, self._schedule, self._monitor, self._observer = folder, schedule, monitor, observer
        self._journal = Journal(folder)
        self._saved_at = time.monotonic()
        self._scores = {
            iteration: event.metrics[monitor]
            for (kind, iteration), event in self._journal.events.items()
            if kind == "val" and monitor in event.metrics
        }
        for leftover in folder.glob(f"snapshots/*{PARTIAL}"):
            leftover.unlink()

    def latest_snapshot(self) -> Snapshot | None:
        """The latest sound one that this run would have passed."""
        reach = self._reach()
        best = self._best_of([i for i in self._scores if 0 < i <= reach])
        if best is not None and best not in list_snapshots(self._folder):  # A longer run has pruned this one's best.
            reach = best
        for iteration, path in reversed(list_snapshots(self._folder).items()):
            if iteration <= reach:
                try:
                    return read_snapshot(path)
                except InputError:
                    self._observer.warn(f"The snapshot at iteration {iteration} is damaged, so it is made again.")
                    path.unlink()
        return None

    def _reach(self) -> int:
        """With `early_stop`, a run may not skip the point where it stops, nor a validation that could stop it."""
        schedule = self._schedule
        if schedule.solver.early_stop and schedule.test_interval:
            for iteration in range(schedule.test_interval, schedule.max_iter, schedule.test_interval):
                if iteration not in self._scores or self.has_stalled(iteration):
                    return iteration
        return schedule.max_iter

    def validation(self, iteration: int) -> Event | None:
        return self._journal.events.get(("val", iteration))

    def record(self, event: Event) -> None:
        self._journal.append(event)
        if event.kind == "val" and self._monitor in event.metrics:
            self._scores.setdefault(event.iteration, event.metrics[self._monitor])
        self._observer.event(event)

    def _best_of(self, iterations: list[int]) -> int | None:
        """The earliest, among equals."""
        pick = max if higher_is_better(self._monitor) else min
        return pick(sorted(iterations), key=self._scores.__getitem__, default=None)

    def is_best(self, iteration: int) -> bool:
        return iteration in self._scores and self._best_of([i for i in self._scores if 0 < i <= iteration]) == iteration

    def best_kept(self, iteration: int) -> Best | None:
        kept = list_snapshots(self._folder)
        best = self._best_of([i for i in self._scores if i <= iteration and i in kept])
        return None if best is None else Best(best, self._scores[best])

    def has_stalled(self, iteration: int) -> bool:
        patience, interval = self._schedule.solver.early_stop, self._schedule.test_interval
        if not patience or not due(iteration, interval):
            return False
        best = self._best_of([i for i in self._scores if 0 < i <= iteration and due(i, interval)])
        return best is not None and iteration - best >= patience * interval

    def is_at_risk(self) -> bool:
        """Whether a kill would now lose more than ten minutes."""
        return time.monotonic() - self._saved_at > _SECONDS_AT_RISK

    def save(self, snapshot: Snapshot, *, lasting: bool) -> None:
        """A snapshot that is not `lasting` stays only while it is the latest or the best."""
        if snapshot.iteration not in list_snapshots(self._folder):
            write_snapshot(self._folder, snapshot)
        if lasting:
            self.record(Event("snapshot", snapshot.iteration))
        self._saved_at = time.monotonic()
        self.prune(snapshot.iteration)

    def prune(self, latest: int) -> None:
        present = {i: path for i, path in list_snapshots(self._folder).items() if i <= latest}
        wanted = [i for i in present if i == latest or ("snapshot", i) in self._journal.events]
        if most := self._schedule.solver.keep_snapshots:
            wanted = wanted[-most:]
        else:
            wanted += self._spared
        best = self.best_kept(latest)
        for iteration in present.keys() - {*wanted, best.iteration if best else latest}:
            present[iteration].unlink()
