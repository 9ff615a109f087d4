"""Finding the run that a person means."""

import bisect
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from orchestrator.errors import InputError, Place, Problem, did_you_mean
from orchestrator.options import as_list
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.metric_names import common_monitor
from orchestrator.workspace.published import all_receipts
from orchestrator.workspace.records import (
    RECORD,
    Record,
    RunRecord,
    SweepRecord,
    all_runs,
    all_sweeps,
    read_run,
    read_sweep,
)
from orchestrator.workspace.standings import VALIDATION_TAG, Merit, TrialScores, chosen


class UnknownRun(InputError):
    """Nothing in this workspace has the name, though a tracking server may."""


def existing_workspace(path: Path) -> Workspace:
    """For commands that review one, and must not make an empty one where a path is mistyped."""
    workspace = Workspace.at(path)
    if not workspace.exists():
        fix = "name the folder with --workspace, or train first: run pipeline=mytask"
        raise InputError(Problem(f"there is no workspace in {workspace.root}", fix))
    return workspace


def read_record(workspace: Workspace, key: str) -> RunRecord | SweepRecord | None:
    return read_run(workspace, key) or read_sweep(workspace, key)


def all_records(workspace: Workspace) -> list[RunRecord | SweepRecord]:
    """Runs before sweeps, which is the order to publish them in, since a sweep names its winner's id."""
    return [*all_runs(workspace), *all_sweeps(workspace)]


def damaged_records(workspace: Workspace) -> list[Problem]:
    """Those that `all_records` leaves out."""
    paths = (*workspace.runs.glob(f"*/{RECORD}"), *workspace.sweeps.glob(f"*/{RECORD}"))
    fix = "give its `run` command again, which trains nothing twice; or delete its folder, to give the run up"
    return [
        Problem("this record is damaged", fix, Place(path))
        for path in paths
        if not read_record(workspace, path.parent.name)
    ]


def _ids(workspace: Workspace, record: Record) -> list[str]:
    return [*(receipt.run_id for receipt in all_receipts(workspace, record)), record.key]


def run_id(workspace: Workspace, record: Record) -> str:
    """Its id in MLflow; for a run that no store has yet, its key, which `find_run` also takes."""
    return _ids(workspace, record)[0]


def find_run(workspace: Workspace, name: str) -> RunRecord:
    """By a pipeline's name, or by an id or its beginning. A sweep stands for its winner."""
    return RunIndex.of(workspace).find(name)


def pipeline_name(text: str) -> str:
    """A pipeline may be given as its file."""
    return Path(text).stem if text.endswith((".yaml", ".yml")) else text


def mark_reported(workspace: Workspace, record: RunRecord | SweepRecord) -> None:
    """Makes its pipeline's name mean this finished record, as it would in a fresh workspace."""
    others = (other for other in all_records(workspace) if other.pipeline == record.pipeline)
    if any(other.last_shown > record.last_shown for other in others):
        record.reported = time.time()
        record.save(workspace)


def best_trial(runs: Sequence[RunRecord]) -> RunRecord:
    """Of one sweep's finished trials, as the sweep itself would choose. The last if none has a score."""
    monitor = common_monitor(run.monitor for run in runs)
    merit = Merit(monitor, next(run.maximise for run in runs if run.monitor == monitor))
    in_order = sorted(runs, key=lambda run: run.started)
    trials = (TrialScores(run, run.trial or run.name, run.tags.get(VALIDATION_TAG), run.metrics) for run in in_order)
    return chosen(trials, merit) or runs[-1]


class RunIndex:
    """For many questions about one reading of the records."""

    def __init__(self, workspace: Workspace, records: Iterable[RunRecord | SweepRecord]) -> None:
        self._workspace = workspace
        self._by_key = {record.key: record for record in records}
        self._usable: dict[str, list[RunRecord | SweepRecord]] = defaultdict(list)
        with_trials = set()
        for record in sorted(self._by_key.values(), key=lambda record: record.last_shown):
            if isinstance(record, RunRecord):
                usable = record.status == "finished"
                with_trials |= {(record.sweep, record.pipeline)} if usable else set()
            else:  # A sweep ends after its trials. Its winner counts even though another trial failed.
                is_unranked = record.status == "finished" and (record.key, record.pipeline) in with_trials
                usable = record.winner in self._by_key or is_unranked
            self._usable[record.pipeline] += [record] * usable

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        return cls(workspace, all_records(workspace))

    @cached_property
    def _ids(self) -> list[tuple[str, str]]:
        return sorted((id_, key) for key, record in self._by_key.items() for id_ in _ids(self._workspace, record))

    def find(self, name: str, when: float = math.inf) -> RunRecord:
        """`when` asks what a pipeline's name meant at that time."""
        if (pipeline := pipeline_name(name)) in self._usable:
            return self._latest(pipeline, when)
        first, end = (bisect.bisect_left(self._ids, (start,)) for start in (name, f"{name}~"))
        found = [self._by_key[key] for key in dict.fromkeys(key for _, key in self._ids[first:end]) if name]
        if len(found) > 1:
            listed = ", ".join(run_id(self._workspace, record)[:12] for record in found[:10])
            message = f"{len(found)} runs have an id that begins with `{name}`"
            raise InputError(Problem(message, f"use one of: {listed}"))
        if found:
            return self._run_of(found[0])
        if self._by_key:
            fix = f"`orchestrator runs` lists the ids; for a pipeline, {did_you_mean(pipeline, sorted(self._usable))}"
        else:
            fix = "that workspace has no runs: train first, or name another with --workspace"
        raise UnknownRun(Problem(f"no run or pipeline in {self._workspace.root} is called `{pipeline}`", fix))

    def started_from(self, run: RunRecord) -> dict[str, RunRecord]:
        """The runs that its `network.weights` meant. Release 1.0 recorded only what was written."""
        found = {name: self._run_of(self._by_key[key]) for name, key in run.started_from.items() if key in self._by_key}
        written = as_list(run.settings.get("network", {}).get("weights") or [])
        for name in (name for name in written if name not in run.started_from and "/" not in name):
            with suppress(InputError):
                found[name] = self.find(name, run.started)
        return found

    def _latest(self, pipeline: str, when: float) -> RunRecord:
        usable = self._usable[pipeline]
        if not (count := bisect.bisect_right(usable, when, key=lambda record: record.last_shown)):
            fix = "give its `run` command again to finish it, or name a run by its id, from `orchestrator runs`"
            raise InputError(Problem(f"the pipeline `{pipeline}` has no finished run in {self._workspace.root}", fix))
        latest = usable[count - 1]
        sweep = latest.sweep if isinstance(latest, RunRecord) else latest.winner not in self._by_key and latest.key
        if not sweep:
            return self._run_of(latest)
        # It was cut off, left unranked, or won by another pipeline. The last trial is no choice, so take the best.
        return best_trial([run for run in usable[:count] if isinstance(run, RunRecord) and run.sweep == sweep])

    def _run_of(self, record: RunRecord | SweepRecord) -> RunRecord:
        run = self._by_key.get(record.winner or "") if isinstance(record, SweepRecord) else record
        if isinstance(run, RunRecord):
            return run
        fix = "name one of its trials, from `orchestrator runs`"
        fix = fix if record.status == "finished" else f"give its command again to finish it, or {fix}"
        raise InputError(Problem(f"the sweep `{record.name}` has no winner", fix))
