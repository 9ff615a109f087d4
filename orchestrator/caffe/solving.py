"""A training as Caffe shows it: the journal's events as its log lines, and the snapshots as its files."""

import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from orchestrator.caffe.bench import SideTest
from orchestrator.caffe.log import Log, output_text
from orchestrator.caffe.project import Project
from orchestrator.caffe.snapshots import KINDS, SnapshotFiles
from orchestrator.caffe.tools import Train
from orchestrator.network.graph import Graph
from orchestrator.pipeline.final_weights import finished
from orchestrator.pipeline.plan import Plan
from orchestrator.signals import SignalEffect
from orchestrator.system import HANG_UP_SIGNALS
from orchestrator.training.schedule import due
from orchestrator.workspace.journal import Event, read_events
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.outputs import refuse_replacing
from orchestrator.workspace.snapshots import list_snapshots, read_snapshot, snapshot_path

Tests = dict[int, Event]
"""By the test net's number."""


class Solving(Observer):
    def __init__(
        self, project: Project, plan: Plan, sides: Mapping[int, SideTest], files: SnapshotFiles, flags: Train, log: Log
    ) -> None:
        assert project.solver
        self._project, self._plan, self._sides, self._files = project, plan, sides, files
        self._flags, self._log, self._solver = flags, log, project.solver.message
        self._schedule, self._folder = plan.schedule, plan.train_folder
        self._net_name = project.train.selection.net.message.name
        self._pending: list[Event] = []
        self._pending_tests: dict[int, Tests] = {}
        self._clock = 0.0
        """The time of the last line, which no later line goes back from."""
        self._displayed_at = 0.0
        self._reached: int | None = None
        self._written: int | None = None

    def note(self, text: str) -> None:
        self._log.note(text)

    def warn(self, text: str) -> None:
        self._log.warn(text)

    def progress(self, title: str, total: int) -> Any:
        return self._log.progress(title, total)

    def signal_effects(self) -> Mapping[int, SignalEffect]:
        flags = self._flags
        chosen = {signal.SIGINT: flags.sigint_effect, **dict.fromkeys(HANG_UP_SIGNALS, flags.sighup_effect)}
        return {**super().signal_effects(), **chosen}

    @contextmanager
    def training(self, first: int, last: int) -> Iterator[Callable[[int], None]]:
        self._replay(first)
        yield self._reach

    def event(self, event: Event) -> None:
        self._pending.append(event)

    def weights(self, iteration: int, variables: Mapping[str, Any]) -> None:
        if self._tests_at(iteration):
            tests = {number: side.score(iteration, variables) for number, side in self._sides.items()}
            self._pending_tests[iteration] = tests

    def finish(self) -> None:
        if not self._clock:
            self._replay(self._schedule.max_iter + 1)
        self._log.line("solver.cpp:315", "Optimization Done.")
        self._log.line("caffe.cpp:259", "Optimization Done.")

    def stop(self) -> None:
        """After a signal, on which the loop has saved its work."""
        if self._reached is not None and self._reached < self._schedule.max_iter:
            if self._reached != self._written and self._reached in list_snapshots(self._folder):
                self._snapshot(self._reached, time.time())
            self._log.line("solver.cpp:295", "Optimization stopped early.")

    def check_files(self) -> None:
        """Caffe would replace the weights that it started from, so that the same command gave another result."""
        scheduled = (at for at in self._files.iterations() if at <= self._schedule.max_iter and self._snapshots_at(at))
        self._spare_inputs(scheduled)

    def _spare_inputs(self, iterations: Iterable[int]) -> None:
        written = [self._files.path(iteration, kind) for iteration in iterations for kind in KINDS]
        fix = "give the solver another `snapshot_prefix`, or start from a copy of this file"
        refuse_replacing(written, self._plan.inputs(images=False), fix)

    def can_replay(self) -> bool:
        """Whether the workspace has all that this solver asks for, up to where training would go on from."""
        kept, events = list_snapshots(self._folder), read_events(self._folder)
        last = self._schedule.max_iter
        end = last + 1 if finished(self._plan) else max((each for each in kept if each <= last), default=0)
        wanted = {
            self._snapshots_at: [set(kept)],
            self._displays_at: [{each.iteration for each in events if each.kind == "train"}],
            self._tests_at: [set(side.events()) for side in self._sides.values()],
        }
        if self._project.val:
            wanted[self._tests_at].append({each.iteration for each in events if each.kind == "val"})
        iterations = range(self._plan.start.iteration, end)
        return all(at in have for when, sets in wanted.items() for at in filter(when, iterations) for have in sets)

    def _tests_at(self, iteration: int) -> bool:
        if not self._schedule.test_interval:
            return iteration == self._schedule.max_iter
        return due(iteration, self._schedule.test_interval) and (iteration > 0 or self._solver.test_initialization)

    def _displays_at(self, iteration: int) -> bool:
        return due(iteration, self._schedule.display)

    def _snapshots_at(self, iteration: int) -> bool:
        is_final = iteration == self._schedule.max_iter and self._solver.snapshot_after_train
        return iteration > self._plan.start.iteration and (is_final or due(iteration, self._schedule.snapshot))

    def _replay(self, end: int) -> None:
        """What earlier commands did before `end`, with the times that it had then."""
        events = read_events(self._folder, end - 1)
        sides = {number: side.events() for number, side in self._sides.items()}
        self._clock = self._displayed_at = events[0].time if events else time.time()
        self._line("solver.cpp:272", f"Solving {self._net_name}", self._clock)
        self._line("solver.cpp:273", f"Learning Rate Policy: {self._solver.lr_policy}", self._clock)
        found = _by_iteration(events)
        for iteration in sorted({*found, *(at for side in sides.values() for at in side if at < end)}):
            tests = {number: side[iteration] for number, side in sides.items() if iteration in side}
            self._show(iteration, found.get(iteration, {}), tests, self._snapshots_at(iteration))

    def _reach(self, reached: int) -> None:
        """Several iterations may have passed since the last call."""
        self._reached, found, tests = reached, _by_iteration(self._pending), self._pending_tests
        self._pending, self._pending_tests = [], {}
        for iteration in sorted({*found, *tests}):
            events = found.get(iteration, {})
            # A snapshot that is not on the schedule was asked for with a signal.
            asked = "snapshot" in events and self._plan.start.iteration < iteration < self._schedule.max_iter
            self._show(iteration, events, tests.get(iteration, {}), asked or self._snapshots_at(iteration))

    def _show(self, iteration: int, events: Mapping[str, Event], tests: Tests, snapshot: bool) -> None:
        """In Caffe's order, which differs after the last update."""
        if snapshot:
            self._snapshot(iteration, min((event.time for event in events.values()), default=self._clock))
        is_last = iteration == self._schedule.max_iter
        trained = events.get("train") if self._displays_at(iteration) else None
        if trained and is_last:
            self._line(
                "solver.cpp:310", f"Iteration {iteration}, loss = {trained.metrics['train/loss']:g}", trained.time
            )
        if self._project.val_number is not None and "val" in events:
            tests = {self._project.val_number: events["val"], **tests}
        for number, event in sorted(tests.items()) if self._tests_at(iteration) else ():
            self._line("solver.cpp:330", f"Iteration {iteration}, Testing net (#{number})", event.time)
            graph = self._sides[number].graph if number in self._sides else self._plan.network.test
            if self._solver.test_compute_loss:
                loss = sum(weight * event.outputs[name] for name, weight in graph.loss_weights.items())
                self._line("solver.cpp:384", f"Test loss: {loss:g}", event.time)
            self._outputs("solver.cpp:397", "Test", graph, event)
        if trained and not is_last:
            self._display(trained)

    def _display(self, event: Event) -> None:
        iteration, display = event.iteration, self._schedule.display
        seconds, self._displayed_at = max(0.0, event.time - self._displayed_at), event.time
        rate = display / seconds if seconds and iteration > self._plan.start.iteration else 0
        pace = f"({rate:g} iter/s, {seconds:g}s/{display} iters)"
        self._line(
            "solver.cpp:218", f"Iteration {iteration} {pace}, loss = {event.metrics['train/loss']:g}", event.time
        )
        self._outputs("solver.cpp:237", "Train", self._plan.network.train, event)
        self._line("sgd_solver.cpp:105", f"Iteration {iteration}, lr = {event.metrics['lr']:g}", event.time)

    def _outputs(self, source: str, phase: str, graph: Graph, event: Event) -> None:
        for number, name in enumerate(name for name in graph.outputs if name in event.outputs):
            text = output_text(name, event.outputs[name], graph.loss_weights)
            self._line(source, f"    {phase} net output #{number}: {text}", event.time)

    def _snapshot(self, iteration: int, at: float) -> None:
        files = self._files
        self._spare_inputs([iteration])  # A signal can ask for any iteration.
        files.write(self._plan, read_snapshot(snapshot_path(self._folder, iteration)), self._net_name)
        self._written, form = iteration, "HDF5" if files.hdf5 else "binary proto"
        self._line("solver.cpp:447", f"Snapshotting to {form} file {files.path(iteration, 'caffemodel')}", at)
        state = files.path(iteration, "solverstate")
        self._line("sgd_solver.cpp:273", f"Snapshotting solver state to {form} file {state}", at)

    def _line(self, source: str, text: str, at: float) -> None:
        self._clock = max(self._clock, at)
        self._log.line(source, text, at=self._clock)


def _by_iteration(events: Iterable[Event]) -> dict[int, dict[str, Event]]:
    """And then by kind."""
    found: dict[int, dict[str, Event]] = {}
    for event in events:
        found.setdefault(event.iteration, {})[event.kind] = event
    return found
