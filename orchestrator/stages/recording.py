"""The run's record in the workspace, from which MLflow is kept up to date."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

import yaml

from orchestrator.engine.metrics import higher_is_better
from orchestrator.model.folder import Model
from orchestrator.pipeline.plan import Plan
from orchestrator.stages.mean import preprocessing_of
from orchestrator.stages.provenance import provenance
from orchestrator.stages.summary import Trial
from orchestrator.workspace.files import content_key, write_text
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import RunRecord, all_runs, read_run
from orchestrator.workspace.snapshots import list_snapshots


def run_key(plan: Plan, trial: Trial | None) -> str:
    return content_key(plan.run_identity, trial and [trial.sweep, trial.name])


def open_record(plan: Plan, trial: Trial | None, observer: Observer, *, afresh: bool, trains: bool) -> RunRecord:
    """The record that this command made before, else a new one. The caller holds its lock."""
    workspace, key, tracking = plan.workspace, run_key(plan, trial), plan.pipeline.tracking
    if afresh:
        shutil.rmtree(workspace.runs / key, ignore_errors=True)
    if record := read_run(workspace, key):
        if trains:  # Perhaps with another `display` than it began with.
            record.settings = plan.settings()
        if trains or not tracking.tags.items() <= record.tags.items():
            record.tags |= tracking.tags
            _save(record, plan)
        return record

    record = RunRecord(
        key=key,
        pipeline=plan.name,
        experiment=plan.experiment,
        name=trial.name if trial else tracking.run_name or _name_from_overrides(plan),
        tags=provenance(plan) | tracking.tags,
        monitor=plan.monitor,
        maximise=higher_is_better(plan.monitor),
        settings=plan.settings(),
        stages={**plan.data_keys, "train": plan.train_key},
        max_iter=plan.schedule.max_iter,
        lineage=plan.lineage,
        sweep=trial.sweep if trial else None,
        continued_from=None if afresh else _continued_from(plan, observer),
    )
    _save(record, plan)
    return record


def _save(record: RunRecord, plan: Plan) -> None:
    folder = record.folder(plan.workspace)
    write_text(folder / "pipeline.yaml", yaml.safe_dump(record.settings, sort_keys=False, allow_unicode=True))
    Model(plan.network, preprocessing_of(plan), plan.labels, {}).describe(folder)
    record.save(plan.workspace)


def _name_from_overrides(plan: Plan) -> str:
    """Such as `mytask base_lr=0.1`, so that runs can be told apart in a list."""
    settings = plan.settings()
    keys = sorted(key for key in plan.document.overridden if len(key) == 2 and key[0] not in ("data", "tracking"))
    values = ((key, settings.get(str(section), {}).get(key)) for section, key in keys)
    said = [f"{key}={value}" for key, value in values if isinstance(value, int | float | str) and "/" not in str(value)]
    return " ".join([plan.name, *said])[:120]


def _continued_from(plan: Plan, observer: Observer) -> str | None:
    max_iter = plan.schedule.max_iter
    shorter = [
        run
        for run in all_runs(plan.workspace)
        if run.lineage == plan.lineage and run.max_iter < max_iter and run.iterations is not None
    ]
    if not shorter:
        return None
    longest = max(shorter, key=lambda run: run.iterations or 0)
    if plan.schedule.spans_run:
        observer.note(
            f"lr_policy {plan.pipeline.solver.lr_policy} spreads the rate over max_iter, so this run starts over "
            f"instead of going on from the earlier one of {longest.max_iter:,} iterations."
        )
        return None
    return longest.key if list_snapshots(plan.workspace.stage("train", plan.train_key)) else None


@contextmanager
def at_work(record: RunRecord, workspace: Workspace) -> Iterator[None]:
    """Marks the record as running, and then with how the block ended."""
    record.status, record.reason, record.ended = "running", None, None
    record.save(workspace)
    try:
        yield
        record.status = "finished"
    except KeyboardInterrupt:
        record.status, record.reason = "killed", "interrupted"
        raise
    except Exception as error:
        record.status, record.reason = "failed", str(error).partition("\n")[0] or type(error).__name__
        raise
    finally:
        record.ended = time.time()
        record.save(workspace)
