"""Running checked trials: their data converted once, then launched, unless an earlier command has ended them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.runner import run_pipeline
from orchestrator.pipeline.stages.stage import stage_table
from orchestrator.pipeline.summary import StageSummary, Summary, Trial
from orchestrator.sweeps.job import TrialJob
from orchestrator.sweeps.launch import Launch
from orchestrator.sweeps.observers import Unrepeated
from orchestrator.sweeps.planning import Planned
from orchestrator.sweeps.trials import Result
from orchestrator.tracking.publish import publish
from orchestrator.tracking.store import Store
from orchestrator.training.job import Pruner
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import SweepRecord


@dataclass(frozen=True)
class NumberedTrial:
    """A trial, with its place in the sweep."""

    planned: Planned
    number: int
    title: str
    pruner: Pruner | None = None


class DataStages:
    """The stages before training. A folder that trials share is made, and forced, by the first of them only."""

    def __init__(self, sweep: str, options: RunOptions) -> None:
        self.trial, self._options = Trial(sweep, ""), options
        self._redone: set[tuple[str, str]] = set()

    def prepare(self, trial: Planned, observer: Observer) -> dict[str, StageSummary]:
        """Those that this trial is the first to need."""
        force, workspace = self._forced(trial), Workspace.at(self._options.workspace)
        if not force and all(is_whole(workspace.stage(stage, key)) for stage, key in trial.keys.items()):
            return {}
        options = self._options.model_copy(update={"until": list(trial.keys)[-1], "force": force})
        return {name: stage for name, stage in self.run(trial, options, observer).stages.items() if not stage.cached}

    def options_of(self, trial: Planned) -> RunOptions:
        later = (stage for stage in stage_table() if stage not in trial.keys and self._options.forces(stage))
        return self._options.model_copy(update={"force": self._forced(trial) or next(later, None)})

    def run(self, trial: Planned, options: RunOptions, observer: Observer) -> Summary:
        candidate = trial.candidate
        return run_pipeline(candidate.document, options, observer, replace(self.trial, name=candidate.name))

    def _forced(self, trial: Planned) -> str | None:
        forced = [(stage, key) for stage, key in trial.keys.items() if self._options.forces(stage)]
        fresh = [stage for stage, key in forced if (stage, key) not in self._redone]
        self._redone.update(forced)
        return next(iter(fresh), None)


@dataclass(frozen=True)
class TrialRunner:
    """The caller holds the record's lock."""

    data: DataStages
    record: SweepRecord
    store: Store
    launch: Launch
    observer: Unrepeated

    def run(
        self,
        entries: Sequence[NumberedTrial],
        total: int,
        is_final: Callable[[TrialJob], bool] = lambda job: False,
        side_by_side: int | None = None,
    ) -> list[Result]:
        """A job that `is_final` has ended without a model, and is not tried again.

        `side_by_side` is how many trials the machine is shared out for, where these are not all of them.
        """
        prepared = [self.data.prepare(entry.planned, self.observer) for entry in entries]
        jobs = [self._job(entry, total) for entry in entries]
        ended = {job: self._shown_again(job) for job in jobs if is_final(job)}
        self._work([job for job in jobs if job not in ended], side_by_side)
        results = []
        for entry, job, stages in zip(entries, jobs, prepared, strict=True):
            summary = (
                ended.get(job) or job.summary() or job.failure("it was stopped before its end, or its process died")
            )
            summary.stages |= stages
            results.append((entry.planned.candidate, summary))
        return results

    def _job(self, entry: NumberedTrial, total: int) -> TrialJob:
        planned, candidate = entry.planned, entry.planned.candidate
        outcome = self.record.folder(self.store.workspace) / "trials" / f"{planned.identity}.json"
        trial = replace(self.data.trial, name=candidate.name, title=entry.title, pruner=entry.pruner)
        options = self.data.options_of(planned)
        return TrialJob(entry.number, total, trial, candidate.document, options, outcome, candidate.varied)

    def _shown_again(self, job: TrialJob) -> Summary:
        summary = job.summary()
        assert summary is not None and summary.run_key is not None
        summary.run_id = publish(self.store, summary.run_key, self.observer) or summary.run_id
        folder = self.store.workspace.stage  # The workspace may have moved.
        summary.stages = {
            name: StageSummary(cached=True, path=stage.path and str(folder(name, Path(stage.path).name)))
            for name, stage in summary.stages.items()
        }
        return summary

    def _is_done(self, job: TrialJob) -> bool:
        """Far enough for this process to take it to its end, though it may lack the trials' device."""
        return not job.options.force and job.has_finished() and (not self.launch.is_elsewhere or job.is_cached())

    def _work(self, jobs: list[TrialJob], side_by_side: int | None) -> None:
        record, workspace = self.record, self.store.workspace
        pending = [job for job in jobs if not self._is_done(job)]
        if pending:
            record.status, record.reason, record.ended = "running", None, None
            record.save(workspace)
            publish(self.store, record.key, self.observer)
        for job in jobs:
            if job in pending:
                job.outcome.unlink(missing_ok=True)
            else:  # Only a check, and a copy to MLflow if that lacks one: not worth a place in a queue.
                job.run(self.observer)
        if pending:
            folder = record.folder(workspace) / "launcher"
            folder.mkdir(exist_ok=True)
            pending = [replace(job, told=frozenset(self.observer.told)) for job in pending]
            self.launch(pending, folder, self.observer, side_by_side or len(pending))
