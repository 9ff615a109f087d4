"""Checking every trial before the first one starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.config.document import Document
from orchestrator.errors import InputError, Problem
from orchestrator.network.plugins import using_plugins
from orchestrator.pipeline.description import describe, doubts, tell_findings
from orchestrator.pipeline.plan import Plan, make_plan
from orchestrator.pipeline.recording import provenance
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.runner import check_summary
from orchestrator.pipeline.stages.stage import stage_table
from orchestrator.sweeps.trials import Candidate
from orchestrator.workspace.files import content_key
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer


@dataclass(frozen=True)
class Planned:
    """The little that a sweep needs of a trial's plan, which holds the whole list of samples."""

    candidate: Candidate
    identity: str
    keys: Mapping[str, str]
    """Of the stages before train that the sweep does for its trials."""
    monitor: str
    maximise: bool
    seed: int
    validation: str | None
    """The same for trials that are validated on the same samples."""


@dataclass(frozen=True)
class SweepPlan:
    trials: list[Planned]
    experiment: str
    run_name: str | None
    uri: str | None
    tags: dict[str, str]

    @property
    def key(self) -> str:
        """The same for the same trials in any order, so that a command given again keeps its parent run."""
        return content_key(sorted(trial.identity for trial in self.trials))


class Planner:
    def __init__(self, options: RunOptions, observer: Observer, elsewhere: bool = False) -> None:
        """Where the trials run `elsewhere`, the stages that need their device are left to them."""
        self._options, self.observer, self._elsewhere = options, observer, elsewhere
        self._experiment: object = None
        self._pinned: dict[str, str] = {}  # Else a pipeline's own name would come to mean the trial before.

    def check(self, candidates: Sequence[Candidate], headline: str) -> SweepPlan:
        """Raises the mistakes of them all. Else it describes the first, under the headline."""
        self._experiment = _experiment(candidates)
        trials: list[Planned] = []
        mistaken: dict[Problem, list[Candidate]] = {}
        first = None
        for candidate in candidates:
            try:
                trial, plan = self._bound(candidate)
            except InputError as error:
                for problem in error.problems:
                    mistaken.setdefault(problem, []).append(candidate)
                continue
            first = first or plan
            if plan.pipeline.tracking.uri != first.pipeline.tracking.uri:
                message, fix = "the trials name different MLflow stores", "give one for all: tracking.uri=..."
                mistaken.setdefault(candidate.document.place(Problem(message, fix, key=("tracking", "uri"))), [])
            trials.append(trial)
        if mistaken or first is None:
            raise InputError(*(_naming_trials(problem, some, len(candidates)) for problem, some in mistaken.items()))
        self.observer.note(headline)
        describe(first, self.observer, in_full=self._options.dry_run)
        tracking, tags = first.pipeline.tracking, provenance(first) | first.settings()["tracking"]["tags"]
        return SweepPlan(trials, first.experiment, tracking.run_name, tracking.uri, tags)

    def plan(self, candidate: Candidate) -> Planned:
        """A further trial, after `check`."""
        return self._bound(candidate)[0]

    def _bound(self, candidate: Candidate) -> tuple[Planned, Plan]:
        options, observer = self._options, self.observer
        document = replace(with_tracking(candidate.document, "experiment", self._experiment), pinned_runs=self._pinned)
        with using_plugins(options.plugins):
            plan = make_plan(document, Workspace.at(options.workspace), observer, writable=not options.dry_run)
        check_summary(options, plan)
        self._pinned |= plan.start.run_keys
        tell_findings(plan.findings, plan, observer, in_full=options.dry_run)
        for doubt in doubts(plan):
            observer.warn(doubt)
        identity = content_key(plan.run_identity, candidate.name)
        left = {each.name for each in stage_table().values() if each.trains or (self._elsewhere and each.uses_device)}
        keys = {name: key for name, key in plan.data_keys.items() if name not in left}
        return Planned(
            replace(candidate, document=document),
            identity,
            keys,
            plan.monitor,
            plan.maximise,
            plan.pipeline.seed,
            plan.validation,
        ), plan


def with_tracking(document: Document, key: str, value: object) -> Document:
    tracking = document.content.get("tracking", {})
    if not isinstance(tracking, dict):  # For the plan to report.
        return document
    tracking = {name: item for name, item in (tracking | {key: value}).items() if item is not None}
    return replace(document, content=document.content | {"tracking": tracking})


def _experiment(candidates: Sequence[Candidate]) -> object:
    """MLflow shows children under their parent only within one experiment, so all take the first trial's."""
    document = candidates[0].document
    tracking = document.content.get("tracking")
    return tracking.get("experiment", document.name) if isinstance(tracking, dict) else document.name


def _naming_trials(problem: Problem, trials: list[Candidate], total: int) -> Problem:
    """A mistake of only some trials says what those have in common, unless its place already does."""
    if len(trials) in {0, total}:
        return problem
    shared = [str(each) for each in trials[0].varied if all(each in trial.varied for trial in trials)]
    if shared == [str(problem.place)]:
        return problem
    return replace(problem, message=f"{problem.message} (with {' '.join(shared) or trials[0].name})")
