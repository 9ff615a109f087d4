"""Many trials as one job: checked first, their data converted once, then launched, ranked and recorded."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.errors import InputError, Place, Problem
from orchestrator.inference.devices import Cluster, open_devices
from orchestrator.pipeline.plan import placed
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.runner import run_pipeline
from orchestrator.pipeline.stages.stage import TRAIN, stage_table
from orchestrator.pipeline.summary import StageSummary, Summary, Trial
from orchestrator.sweeps.conclusion import conclude
from orchestrator.sweeps.job import TrialJob
from orchestrator.sweeps.observers import Unrepeated
from orchestrator.sweeps.planning import Planned, SweepPlan, plan_sweep
from orchestrator.sweeps.ranking import tell_ranking, tell_trials
from orchestrator.sweeps.trials import Candidate, Result, SweepCommand
from orchestrator.tracking.publish import publish
from orchestrator.tracking.store import Store
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.files import explaining_full_disk
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.locks import holding
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import SweepRecord, common_monitor, read_sweep, record_lock

Launch = Callable[[Sequence[TrialJob], Path, Observer], None]
"""Runs the jobs, anywhere and in any order. The folder is for its own files."""


def run_sweep(
    candidates: Sequence[Candidate],
    command: SweepCommand,
    launch: Launch,
    console: Observer,
    *,
    elsewhere: bool = False,
) -> list[Result]:
    """A failed trial is a result, not an error.

    Where the trials run `elsewhere`, this machine may lack their device."""
    if Cluster.from_environment().workers > 1 and not candidates[0].options.dry_run:
        fix = "give each trial on its own; or unset it, and share out trials with hydra/launcher=submitit_slurm"
        raise InputError(Problem("a sweep cannot train each trial on several machines", fix, Place("TF_CONFIG")))
    observer = Unrepeated(console)
    with explaining_full_disk(Workspace.at(candidates[0].options.workspace).root):
        sweep = _Sweep(plan_sweep(candidates, observer, elsewhere), command, observer)
        options = candidates[0].options
        return sweep.train(launch) if options.reaches(TRAIN) and not options.dry_run else sweep.stop_short()


def in_turn(jobs: Sequence[TrialJob], folder: Path, observer: Observer) -> None:
    """The `Launch` that needs no Hydra."""
    require_gpu(jobs[0].options.device)
    for job in jobs:
        job.run(observer)


def require_gpu(device: str) -> None:
    """For trials in this process: a missing GPU is one mistake, not a failure of each."""
    if device.startswith("gpu"):
        open_devices(device)


def failures(results: Sequence[Result]) -> list[Problem]:
    failed = [(candidate, summary) for candidate, summary in results if summary.status == "failed"]
    return [Problem(f"The trial {candidate.name} failed: {summary.reason}") for candidate, summary in failed]


class _Sweep:
    def __init__(self, plan: SweepPlan, command: SweepCommand, observer: Unrepeated) -> None:
        self._plan, self._command, self._observer = plan, command, observer
        self._options = plan.trials[0].candidate.options
        self._workspace = Workspace.at(self._options.workspace)
        self._redone: set[tuple[str, str]] = set()
        self._trial = Trial(plan.key, "")

    def stop_short(self) -> list[Result]:
        """A dry run, or one that ends before training: there are no runs, and so no parent."""
        observer = Observer() if self._options.dry_run else self._observer
        results = [(trial.candidate, self._run(trial, self._forcing(trial), observer)) for trial in self._plan.trials]
        tell_trials(results, self._observer)
        return results

    def train(self, launch: Launch) -> list[Result]:
        plan, workspace = self._plan, self._workspace
        try:
            store = Store.resolve(workspace, plan.uri)
            store.check()
        except InputError as error:
            raise placed(error, plan.trials[0].candidate.document) from None
        with holding(record_lock(workspace, plan.key), "the same sweep", self._observer):
            prepared = [self._prepare(trial) for trial in plan.trials]
            record = read_sweep(workspace, plan.key) or self._new_record()
            jobs = [self._job(number, trial, record) for number, trial in enumerate(plan.trials, 1)]
            try:
                self._work(jobs, record, store, launch)
                results = [self._result(*each) for each in zip(plan.trials, jobs, prepared, strict=True)]
                ranking = conclude(workspace, record, results, self._command)
            except BaseException as error:
                killed = isinstance(error, KeyboardInterrupt)
                if record.status == "running":
                    record.status, record.ended = "killed" if killed else "failed", time.time()
                    record.reason = "interrupted" if killed else str(error).partition("\n")[0]
                    record.save(workspace)
                raise
            finally:
                parent = publish(store, record.key, self._observer)
        tell_ranking(ranking, record, self._command, store, parent, self._observer)
        return results

    def _work(self, jobs: list[TrialJob], record: SweepRecord, store: Store, launch: Launch) -> None:
        pending = [job for job in jobs if job.options.force or not job.has_finished()]
        if pending:
            record.status, record.reason, record.ended = "running", None, None
            record.save(self._workspace)
            publish(store, record.key, self._observer)
        for job in jobs:
            if job in pending:
                job.outcome.unlink(missing_ok=True)
            else:  # Only a check, and a copy to MLflow if that lacks one: not worth a place in a queue.
                job.run(self._observer)
        if pending:
            folder = record.folder(self._workspace) / "launcher"
            folder.mkdir(exist_ok=True)
            launch([replace(job, told=frozenset(self._observer.told)) for job in pending], folder, self._observer)

    def _prepare(self, trial: Planned) -> dict[str, StageSummary]:
        """The data stages that this trial is the first to need."""
        force = self._forced_data_stage(trial)
        if not force and all(is_whole(self._workspace.stage(stage, key)) for stage, key in trial.keys.items()):
            return {}
        options = self._options.model_copy(update={"until": list(trial.keys)[-1], "force": force})
        return {
            name: stage for name, stage in self._run(trial, options, self._observer).stages.items() if not stage.cached
        }

    def _forced_data_stage(self, trial: Planned) -> str | None:
        """A folder that trials share is forced by the first of them only."""
        forced = [(stage, key) for stage, key in trial.keys.items() if self._options.forces(stage)]
        fresh = [stage for stage, key in forced if (stage, key) not in self._redone]
        self._redone.update(forced)
        return next(iter(fresh), None)

    def _forcing(self, trial: Planned) -> RunOptions:
        later = (stage for stage in stage_table() if stage not in trial.keys and self._options.forces(stage))
        return self._options.model_copy(update={"force": self._forced_data_stage(trial) or next(later, None)})

    def _run(self, trial: Planned, options: RunOptions, observer: Observer) -> Summary:
        candidate = trial.candidate
        return run_pipeline(candidate.document, options, observer, replace(self._trial, name=candidate.name))

    def _job(self, number: int, trial: Planned, record: SweepRecord) -> TrialJob:
        candidate, total = trial.candidate, len(self._plan.trials)
        outcome = record.folder(self._workspace) / "trials" / f"{trial.identity}.json"
        named = replace(self._trial, name=candidate.name)
        return TrialJob(number, total, named, candidate.document, self._forcing(trial), outcome)

    def _new_record(self) -> SweepRecord:
        plan, first = self._plan, self._plan.trials[0]
        swept = ", ".join(each.key.rpartition(".")[2] for each in first.candidate.varied)
        name, monitor = first.candidate.document.name, common_monitor(trial.monitor for trial in plan.trials)
        return SweepRecord(
            key=plan.key,
            pipeline=name,
            experiment=plan.experiment,
            name=plan.run_name or f"{name} sweep of {swept or 'one trial'}",
            tags=plan.tags,
            monitor=monitor,
            maximise=next(trial.maximise for trial in plan.trials if trial.monitor == monitor),
            overrides=[text for text in self._command.typed if text.partition("=")[0] not in RunOptions.model_fields],
        )

    def _result(self, trial: Planned, job: TrialJob, prepared: dict[str, StageSummary]) -> Result:
        summary = job.summary() or job.failure("it was stopped before its end, or its process died")
        summary.stages |= prepared
        return trial.candidate, summary
