"""Many trials as one job: checked first, then run, ranked and recorded under one parent."""

import time
from dataclasses import dataclass

from orchestrator.errors import InputError, Place, Problem
from orchestrator.inference.devices import Cluster
from orchestrator.pipeline.plan import placed
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.stages.stage import TRAIN
from orchestrator.sweeps.conclusion import conclude, failures
from orchestrator.sweeps.console import tell_ranking, tell_trials
from orchestrator.sweeps.grid import GridSweep
from orchestrator.sweeps.launch import Launch
from orchestrator.sweeps.observers import Unrepeated
from orchestrator.sweeps.planning import Planner
from orchestrator.sweeps.running import DataStages, TrialRunner
from orchestrator.sweeps.search import Search
from orchestrator.sweeps.trials import Result, Space, SweepCommand
from orchestrator.tracking.publish import publish
from orchestrator.tracking.store import Store
from orchestrator.workspace.files import explaining_full_disk
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.locks import holding
from orchestrator.workspace.metric_names import common_monitor
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import SweepRecord, read_sweep, record_lock

_PARAMETERS = ("folds", "trials")
"""Those of the command's own keys that say what the sweep is."""


@dataclass(frozen=True)
class SweepOutcome:
    results: list[Result]
    """In the order of the trials."""
    failures: list[Problem]
    """Those that fail the command."""
    record: SweepRecord | None = None
    """None if it ended before training."""


def run_sweep(space: Space, typed: list[str], launch: Launch, console: Observer) -> SweepOutcome:
    """`typed` are the command's overrides, with no password in them. A failed trial is a result, not an error."""
    options = space.options
    if Cluster.from_environment().workers > 1 and not options.dry_run:
        fix = "give each trial on its own; or unset it, and share out trials with hydra/launcher=submitit_slurm"
        raise InputError(Problem("a sweep cannot train each trial on several machines", fix, Place("TF_CONFIG")))
    observer = Unrepeated(console)
    with explaining_full_disk(Workspace.at(options.workspace).root):
        trials = (Search if space.is_search else GridSweep)(space, Planner(options, observer, launch.is_elsewhere))
        if options.dry_run or not options.reaches(TRAIN):
            return _stop_short(trials, options, observer)
        return _train(trials, SweepCommand(space, typed, launch.overrides), launch, observer)


def _stop_short(trials: GridSweep | Search, options: RunOptions, observer: Observer) -> SweepOutcome:
    """A dry run, or one that ends before training: there are no runs, and so no parent."""
    data, told = DataStages(trials.key, options), Observer() if options.dry_run else observer
    results = [(trial.candidate, data.run(trial, data.options_of(trial), told)) for trial in trials.first_trials()]
    tell_trials(results, observer)
    return SweepOutcome(results, [])


def _train(trials: GridSweep | Search, command: SweepCommand, launch: Launch, observer: Unrepeated) -> SweepOutcome:
    plan, options = trials.plan, command.space.options
    workspace = Workspace.at(options.workspace)
    try:
        store = Store.resolve(workspace, plan.uri)
        store.check()
    except InputError as error:
        raise placed(error, plan.trials[0].candidate.document) from None
    with holding(record_lock(workspace, trials.key), "the same sweep", observer):
        record = read_sweep(workspace, trials.key) or _new_record(trials, command)
        if plan.tags.keys() - record.tags.keys():
            record.tags = plan.tags | record.tags
            record.save(workspace)
        try:
            results = trials.run(TrialRunner(DataStages(trials.key, options), record, store, launch, observer))
            if record.status == "running":  # It has done work, perhaps for a higher `trials`.
                record.overrides = _overrides(command)
            ranking = conclude(workspace, record, results, command)
        except BaseException as error:
            killed = isinstance(error, KeyboardInterrupt)
            if record.status == "running" and record.folder(workspace).exists():  # Else no trial had begun.
                record.status, record.ended = "killed" if killed else "failed", time.time()
                record.reason = "interrupted" if killed else str(error).partition("\n")[0]
                record.save(workspace)
            raise
        finally:
            parent = publish(store, record.key, observer)
    tell_ranking(ranking, record, command, store, parent, observer)
    failed = failures(results, command.space.is_search)
    return SweepOutcome(
        results, [Problem(f"The trial {each.name} failed: {end.reason}") for each, end in failed], record
    )


def _new_record(trials: GridSweep | Search, command: SweepCommand) -> SweepRecord:
    plan = trials.plan
    name, monitor = plan.trials[0].candidate.document.name, common_monitor(trial.monitor for trial in plan.trials)
    return SweepRecord(
        key=trials.key,
        pipeline=name,
        experiment=plan.experiment,
        name=plan.run_name or f"{name} {trials.name}",
        tags=plan.tags,
        monitor=monitor,
        maximise=next(trial.maximise for trial in plan.trials if trial.monitor == monitor),
        overrides=_overrides(command),
    )


def _overrides(command: SweepCommand) -> list[str]:
    own = RunOptions.model_fields.keys() - _PARAMETERS
    return [text for text in command.typed if text.partition("=")[0] not in own]
