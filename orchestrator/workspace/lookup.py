"""Finding the run that a person means."""

from pathlib import Path

from orchestrator.errors import InputError, Place, Problem, did_you_mean
from orchestrator.workspace.layout import Workspace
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


class UnknownRun(InputError):
    """Nothing in this workspace has the name, though a tracking server may."""


def existing_workspace(path: Path) -> Workspace:
    """For commands that review one, and must not make an empty one where a path is mistyped."""
    workspace = Workspace.at(path)
    if not any((workspace.root / name).exists() for name in ("locks", "runs", "mlflow.db")):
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
    records = all_records(workspace)
    if of_pipeline := [record for record in records if record.pipeline == name]:
        return _latest(workspace, name, of_pipeline)
    found = [record for record in records if name and any(id_.startswith(name) for id_ in _ids(workspace, record))]
    if len(found) > 1:
        listed = ", ".join(run_id(workspace, record)[:12] for record in found[:10])
        raise InputError(Problem(f"{len(found)} runs have an id that begins with `{name}`", f"use one of: {listed}"))
    if found:
        return _winner(workspace, found[0]) if isinstance(found[0], SweepRecord) else found[0]
    if records:
        pipelines = did_you_mean(name, sorted({record.pipeline for record in records}))
        fix = f"`orchestrator runs` lists the ids; for a pipeline, {pipelines}"
    else:
        fix = "that workspace has no runs: train first, or name another with --workspace"
    raise UnknownRun(Problem(f"no run or pipeline in {workspace.root} is called `{name}`", fix))


def _latest(workspace: Workspace, name: str, records: list[RunRecord | SweepRecord]) -> RunRecord:
    # A sweep ends after its trials, so it comes first. Its winner counts even though another trial failed.
    for record in sorted(records, key=lambda record: record.ended or record.started, reverse=True):
        if isinstance(record, RunRecord) and record.status == "finished":
            return record
        if isinstance(record, SweepRecord) and record.winner and (winner := read_run(workspace, record.winner)):
            return winner
    fix = "give its `run` command again to finish it, or name a run by its id, from `orchestrator runs`"
    raise InputError(Problem(f"the pipeline `{name}` has no finished run in {workspace.root}", fix))


def _winner(workspace: Workspace, sweep: SweepRecord) -> RunRecord:
    if sweep.winner and (winner := read_run(workspace, sweep.winner)):
        return winner
    fix = "give its command again to finish it, or name one of its trials, from `orchestrator runs`"
    raise InputError(Problem(f"the sweep `{sweep.name}` has no winner", fix))
