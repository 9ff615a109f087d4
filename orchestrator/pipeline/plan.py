"""The validated file bound to its data: shapes, classes, defaults, and the keys of the stages."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestrator.config.document import Document
from orchestrator.config.schema import Pipeline
from orchestrator.data.findings import merged, needing_no_action, ranked
from orchestrator.data.manifest import Manifest
from orchestrator.data.mean import given_mean
from orchestrator.data.scan import Scan, scan
from orchestrator.errors import Finding, InputError, Problem, printable
from orchestrator.inference.scoring import metrics_of
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network
from orchestrator.options import Shape, each_text
from orchestrator.passwords import hide_passwords
from orchestrator.pipeline.checking import check, check_fitted
from orchestrator.pipeline.examples import with_examples
from orchestrator.pipeline.input_scale import InputCheck
from orchestrator.pipeline.keeping import Keeping, keeping
from orchestrator.pipeline.leaks import decoded_leaks, inherited_leaks
from orchestrator.pipeline.stages.stage import TRAIN, data_stages, stage_table
from orchestrator.pipeline.start import Start, resolve_start
from orchestrator.tasks.task import LOSS, Task, task_of
from orchestrator.training.depths import parameter_depths
from orchestrator.training.range_test import RangeTest
from orchestrator.training.schedule import Schedule
from orchestrator.workspace.files import content_key
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import RunIndex, pipeline_name
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import FinalWeights, all_runs


@dataclass(frozen=True)
class Plan:
    document: Document
    workspace: Workspace
    pipeline: Pipeline
    scan: Scan
    network: Network
    start: Start
    counts: Mapping[str, int]
    """The samples of each split. Final only after conversion, which may leave unreadable ones out."""
    skipped: int
    data_findings: tuple[Finding, ...]
    pictures: Mapping[str, Shape]
    """The fields that move with the image."""
    other_training: str | None = None
    """The key of the train folder, where that is not `train_key`: `force=train` trains beside the earlier runs."""
    data_keys: Mapping[str, str] = field(default_factory=dict)
    """Of the stages before training. They are settled once, since a file may change during the run."""
    range_test: RangeTest | None = None
    """Under `base_lr: auto`, once it has run. The schedule, and so the train folder, then have its rate."""
    trained: FinalWeights | None = None
    deep_findings: tuple[Finding, ...] = ()
    """Of the audit stage, and after scoring also of the network's own predictions."""
    title: str = ""
    """The run's name, once it has been placed among the others."""
    is_trial: bool = False
    may_tune: bool = True

    def key(self, stage: str) -> str:
        return self.data_keys.get(stage) or stage_table()[stage].key(self)

    def folder(self, stage: str) -> Path:
        return self.workspace.stage(stage, self.key(stage))

    @property
    def final(self) -> FinalWeights:
        """For the stages after training."""
        assert self.trained is not None
        return self.trained

    def with_final_weights(self, trained: FinalWeights | None) -> "Plan":
        plan = replace(self, trained=trained)
        vars(plan).update(vars(self) | vars(plan))  # No cached property depends on it.
        return plan

    @functools.cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The costliest first."""
        folder = self.folder("convert")
        inherited = inherited_leaks(self.workspace, self.start.runs.values(), self.scan, folder)
        found = [*self.data_findings, *decoded_leaks(self.scan, folder), *inherited, *self.deep_findings]
        return tuple(ranked(merged(found), self.notes))

    @property
    def tunes(self) -> bool:
        """Whether the model's thresholds are chosen on validation."""
        return self.may_tune and self.task.has_thresholds and "val" in self.counts

    @property
    def notes(self) -> frozenset[str]:
        """The kinds of finding that call for no action."""
        return needing_no_action(shuffles=self.pipeline.solver.shuffle or self.pipeline.solver.balance)

    @property
    def name(self) -> str:
        return self.document.name

    @property
    def manifest(self) -> Manifest:
        return self.scan.manifest

    @property
    def labels(self) -> LabelMap:
        return self.manifest.labels

    @property
    def task(self) -> Task:
        return task_of(self.labels)

    @property
    def maximise(self) -> bool:
        """Whether more of the monitored metric is better."""
        return metrics_of(self.network, self.task).get(self.monitor.partition("/")[2], LOSS).rises

    @property
    def monitor(self) -> str:
        assert self.pipeline.solver.monitor is not None
        return self.pipeline.solver.monitor

    @property
    def validation(self) -> str | None:
        return self.scan.validation

    @property
    def experiment(self) -> str:
        return hide_passwords(self.pipeline.tracking.experiment or self.name)

    @property
    def run_name(self) -> str | None:
        return (name := self.pipeline.tracking.run_name) and hide_passwords(name)

    @functools.cached_property
    def schedule(self) -> Schedule:
        chosen = {"base_lr": self.range_test.rate} if self.range_test else {}
        return Schedule.of(self.pipeline.solver.model_copy(update=chosen), self.counts["train"])

    @functools.cached_property
    def keeping(self) -> Keeping:
        return keeping(self.network, self.pipeline.transform, self.pipeline.mean, self.pictures, self.scan)

    @functools.cached_property
    def depths(self) -> dict[str, int]:
        """Of each trained parameter below the head. Empty unless the solver goes by them."""
        fresh = set(self.start.pretrained.fresh if self.start.pretrained else ())
        return parameter_depths(self.network, fresh) if self.pipeline.solver.goes_by_depth else {}

    @functools.cached_property
    def lineage(self) -> str:
        """The same for runs that differ only in their length."""
        return content_key(*stage_table()[TRAIN].key_parts(self))

    @property
    def train_key(self) -> str:
        return content_key(self.lineage, self.schedule.max_iter if self.schedule.spans_run else None)

    @property
    def stage_keys(self) -> dict[str, str]:
        """Those that are known before training."""
        return {**self.data_keys, TRAIN: self.key(TRAIN)}

    @property
    def train_folder(self) -> Path:
        return self.folder(TRAIN)

    @property
    def stop_key(self) -> str:
        """What decides where in a train folder this run ends, and which snapshot is its best."""
        solver = self.pipeline.solver
        stopping = [solver.early_stop, self.schedule.test_interval] if solver.follows_validation else None
        return content_key(self.schedule.max_iter, self.monitor, stopping)

    @property
    def run_identity(self) -> list[Any]:
        """The same for two commands that are the same run, whether or not its rate has been chosen yet."""
        asked = replace(self, range_test=None) if self.range_test else self
        naming = [self.name, self.experiment, self.run_name]
        best = ["best"] * self.pipeline.solver.ends_with_best
        return [asked.train_key, self.stop_key, self.key("convert"), self.labels.in_key(), naming, *best]

    def inputs(self, *, images: bool) -> Iterator[Path | str]:
        """The files that it reads. `images` adds those that its lists and folders name."""
        pipeline = self.pipeline
        yield from {place.file for place in self.document.places.values() if isinstance(place.file, Path)}
        named = (pipeline.data.classes, pipeline.mean.file, pipeline.network.prototxt, pipeline.solver.solverstate)
        yield from (path for path in (*named, *self.start.files) if isinstance(path, Path))
        for samples in self.manifest.sources.values():
            yield from samples.files(images=images)

    def settings(self) -> dict[str, Any]:
        """The pipeline file with every default written out, which gives this run again."""
        settings: dict[str, Any] = {"seed": self.pipeline.seed} | {
            name: section.model_dump(mode="json", exclude_none=True)
            for name, section in self.pipeline
            if name != "seed"
        }
        solver, schedule = settings["solver"], self.schedule
        length = {} if "epochs" in solver else {"max_iter": schedule.max_iter}
        intervals = {
            "test_interval": schedule.test_interval,
            "display": schedule.display,
            "snapshot": schedule.snapshot,
        }
        solver["base_lr"] = schedule.solver.base_lr
        settings["solver"] = solver | length | {key: value for key, value in intervals.items() if key not in solver}
        settings["tracking"] = each_text(settings["tracking"] | {"experiment": self.experiment}, hide_passwords)
        return each_text(settings, printable)


def make_plan(
    document: Document, workspace: Workspace, observer: Observer, writable: bool, afresh: bool = False
) -> Plan:
    """Unless `writable`, it leaves nothing on disk. It imports neither TensorFlow nor MLflow.

    `afresh` reads every file again, whatever is remembered of it.
    """
    try:
        with with_examples(document, workspace, observer, writable and not document.problems) as resolved:
            return _bind(resolved, workspace, FileHashes(workspace, writable, afresh), observer, writable)
    except InputError as error:
        raise placed(error, document) from None


def placed(error: InputError, document: Document) -> InputError:
    """The error with each problem at its line: those of the pipeline first, file by file and in their order."""
    files = {place.file for place in document.places.values()}

    def position(problem: Problem) -> tuple[bool, str, int]:
        if (place := problem.place) is None or place.file not in files:
            return True, "", 0
        return False, str(place.file) if isinstance(place.file, Path) else "", place.line or 0

    return InputError(*sorted(dict.fromkeys(map(document.place, error.problems)), key=position))


def _bind(document: Document, workspace: Workspace, hashes: FileHashes, observer: Observer, writable: bool) -> Plan:
    with observer.working("Reading the data"):
        checked = check(document, hashes, observer)

    def start_with(pinned: Mapping[str, str]) -> Start:
        labels = checked.manifest.labels
        assert checked.network
        return resolve_start(checked.pipeline, checked.network, labels, workspace, hashes, pinned, writable)

    # Where the shapes are settled, its mistakes come before the wait for the data.
    is_settled = checked.manifest.is_settled
    start = start_with(document.pinned_runs) if is_settled else None
    with observer.working("Checking the data"):
        scanned = scan(checked.manifest, hashes, observer)
        if scanned.unforeseen:
            checked = check(document, hashes, Observer(), scanned.unforeseen)
            scanned = scan(checked.manifest, hashes, Observer())
        hashes.save()
    if not is_settled or scanned.manifest.task != checked.manifest.task:
        checked = check_fitted(document, scanned.manifest)
    start = start or start_with(document.pinned_runs)
    assert checked.network
    plan = Plan(
        document,
        workspace,
        checked.pipeline,
        scanned,
        checked.network,
        start,
        counts=scanned.counts,
        skipped=0,
        data_findings=tuple(scanned.findings),
        pictures=checked.pictures,
    )
    plan = _with_data_keys(plan)
    plan = plan if document.pinned_runs else _as_first_given(plan, start_with)
    start.require_within(plan.schedule.max_iter)
    if not plan.train_folder.exists():  # These read samples, so a training that has begun is not checked again.
        _check_samples(plan)
    return plan


def _with_data_keys(plan: Plan) -> Plan:
    """And with what the stages that are already done have found."""
    for stage in data_stages():
        if not stage.applies(plan):
            continue
        plan = replace(plan, data_keys={**plan.data_keys, stage.name: stage.key(plan)})
        plan = stage.adopt(plan) if stage.is_done(plan) else plan
    return plan


def _check_samples(plan: Plan) -> None:
    network, pipeline, kind = plan.network, plan.pipeline, plan.manifest.kinds["data"]
    graphs, splits = {"train": network.train, "val": network.test}, plan.scan.splits
    plan.task.check_labels(network, [(graphs[name], split) for name, split in splits.items() if name in graphs])
    expected = plan.start.pretrained and plan.start.pretrained.expects
    has_preset_mean = pipeline.network.preset and pipeline.mean.values and "mean" not in plan.document.content
    is_doubtful = has_preset_mean and kind.dtype != "uint8"
    train = splits["train"]
    kind = plan.manifest.fitted_kinds("train")["data"] if expected or is_doubtful else kind
    if (expected or is_doubtful) and len(sample := kind.sample(train.samples.columns["data"], train.rows)):
        given = given_mean(pipeline.mean, kind.output)
        inputs = InputCheck(kind.transform(sample), kind.bits, given, pipeline.mean.std, pipeline.transform.scale)
        if is_doubtful:
            inputs.require_preset_mean_to_fit()
        if expected:
            inputs.require(expected)


def _as_first_given(plan: Plan, start_with: Callable[[Mapping[str, str]], Start]) -> Plan:
    """A pipeline that starts from its own name: given again, it is the same run, and not one more from its result."""
    own = {name: run for name, run in plan.start.runs.items() if pipeline_name(name) == plan.name}
    starts = {name: RunIndex.of(plan.workspace).started_from(run).get(name) for name, run in own.items()}
    if earlier := {name: run.key for name, run in starts.items() if run}:
        with suppress(InputError):  # That run is gone.
            again = _with_data_keys(replace(plan, start=start_with(earlier), range_test=None))
            if any(run.lineage == again.lineage for run in all_runs(plan.workspace)):
                return again
    return plan
