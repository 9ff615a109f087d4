"""Takes a pipeline through its stages, doing only what is not done yet."""

import itertools
import re
import time
import uuid
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from orchestrator.engine.devices import Cluster, open_devices
from orchestrator.errors import InputError, RunError
from orchestrator.model.folder import FILES
from orchestrator.pipeline.description import describe, doubts, tell_findings
from orchestrator.pipeline.document import Document
from orchestrator.pipeline.needs import require_memory
from orchestrator.pipeline.plan import Plan, make_plan, placed
from orchestrator.pipeline.schema import RunOptions
from orchestrator.stages import convert, evaluate, export, mean, scan, train
from orchestrator.stages.closing import tell_next_steps, tell_result
from orchestrator.stages.dry_run import dry_run
from orchestrator.stages.endings import RESULTS, Trained, finished
from orchestrator.stages.recording import at_work, open_record, place_run, used_by
from orchestrator.stages.summary import RunFailed, StageSummary, Summary, Trial
from orchestrator.tracking.contents import id_of
from orchestrator.tracking.publish import following, publish
from orchestrator.tracking.store import Store
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.claims import claiming
from orchestrator.workspace.disk import explaining_full_disk, require_space
from orchestrator.workspace.journal import JOURNAL, damaged_lines, latest_metrics, read_events
from orchestrator.workspace.layout import KEY, Stage, Workspace
from orchestrator.workspace.locks import holding
from orchestrator.workspace.lookup import mark_reported
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.outputs import refuse_replacing
from orchestrator.workspace.records import RunRecord, record_lock

_ROOM_FOR_MLFLOW = 10**7
_SUMMARY_START = re.compile(rb'[\[\s]*\{\s*"format": \d+,\s*"pipeline"')


def run_pipeline(
    document: Document, options: RunOptions, observer: Observer, trial: Trial | None = None, plan: Plan | None = None
) -> Summary:
    """A caller that has made the document's plan gives it, so that the data is not looked at twice."""
    workspace = Workspace.at(options.workspace)
    summary = Summary(pipeline=document.name, status="finished" if options.reaches("export") else "stopped")
    try:
        with explaining_full_disk(workspace.root):
            plan = plan or make_plan(document, workspace, observer, not options.dry_run, options.forces("scan"))
            check_summary(options.summary, plan)
            attempt = trial.attempt if trial else uuid.uuid4().hex
            plan, key = place_run(plan, trial, attempt if options.forces("train") else None)
            if not trial:
                describe(plan, observer, in_full=options.dry_run)
            run = _Run(plan, key, options, observer, trial, summary)
            if options.dry_run:
                dry_run(plan, options, observer, summary)
            else:
                with claiming(workspace, {*plan.stage_keys.values(), *used_by(plan)}, observer):
                    run.all_stages()
    except InputError as error:
        raise placed(error, document) from None
    except RunError as error:
        summary.status, summary.reason = "failed", error.problems[0].message
        raise RunFailed(summary, *error.problems) from error
    return summary


def check_summary(path: Path | None, plan: Plan) -> None:
    """Refuses a `summary=` that is one of the run's inputs, or a file that the workspace keeps."""
    if path is None or not path.is_file():
        return
    with path.open("rb") as file:
        if _SUMMARY_START.match(file.read(100)):
            return
    workspace, real = plan.workspace, path.resolve()
    kept = [path] if real.is_relative_to(workspace.root) and any(map(KEY.fullmatch, real.parts)) else []
    models = [weights.with_name(name) for weights in plan.start.files for name in FILES]
    read = itertools.chain([workspace.mlflow_database, *kept, *models], plan.inputs(images=True))
    refuse_replacing([path], read, "give `summary=` a name of its own, such as summary.json")


class _Run:
    def __init__(
        self, plan: Plan, key: str, options: RunOptions, observer: Observer, trial: Trial | None, summary: Summary
    ) -> None:
        self._key, self._options, self._observer, self._trial, self._summary = key, options, observer, trial, summary
        self._adopt(plan)
        for doubt in doubts(plan):
            observer.warn(doubt)

    def _adopt(self, plan: Plan) -> None:
        self._plan, summary = plan, self._summary
        tell_findings((finding for finding in plan.findings if finding not in summary.findings), self._observer)
        summary.classes, summary.findings = list(plan.labels.names), list(plan.findings)
        summary.samples = {"train": 0, "val": 0, **plan.counts, "skipped": plan.skipped}
        summary.monitor, summary.maximise = plan.monitor, plan.maximise

    def all_stages(self) -> None:
        options, is_chief = self._options, Cluster.from_environment().is_chief
        store = Store.resolve(self._plan.workspace, self._plan.pipeline.tracking.uri)
        if options.reaches("train") and is_chief:  # Learn of these before a long conversion, not after it.
            store.check()
            if Cluster.from_environment().workers == 1 and not self._plan.train_folder.exists():
                require_memory(self._plan, on_cpu=options.device.startswith("cpu"))
            if options.device.startswith("gpu"):
                open_devices(options.device)

        data_stages: dict[Stage, Callable[[Plan, Observer, bool], bool]] = {
            "scan": scan.run,
            "convert": convert.run,
            "mean": mean.run,
        }
        for stage, work in data_stages.items():
            if options.reaches(stage):
                began = time.perf_counter()
                cached = work(self._plan, self._observer, options.forces(stage) and is_chief)
                self._done(stage, self._plan.data_keys[stage], cached, began)
                if stage == "convert":
                    self._adopt(self._plan.after_conversion())
        if options.reaches("train") and is_chief:
            self._tracked(store)
        elif options.reaches("train"):
            train.assist(self._plan, options.device, self._observer)

    def _tracked(self, store: Store) -> None:
        plan, options, observer, summary = self._plan, self._options, self._observer, self._summary
        summary.run_key = key = self._key
        with (
            holding(record_lock(plan.workspace, key), "the same run", observer),
            holding(plan.workspace.lock(f"train-{plan.train_folder.name}"), "the same training", observer),
        ):
            earlier = finished(plan, needs_weights=options.force is not None)
            record = open_record(plan, key, self._trial, observer, trains=not earlier)
            idle = earlier is not None and self._is_complete(record, earlier)
            try:
                with (
                    nullcontext() if idle else at_work(record, plan.workspace, trains=not earlier),
                    nullcontext() if earlier else following(store, key, observer),
                ):
                    self._results(record, self._trained(record, earlier))
                if earlier and not self._trial:
                    mark_reported(plan.workspace, record)
            finally:
                published = publish(store, key, observer)
                summary.run_id = published or id_of(store, key)
        if store.is_local and not published:
            require_space(plan.workspace.root, _ROOM_FOR_MLFLOW, "MLflow's store")
        tell_result(summary, observer)
        if not self._trial:
            tell_next_steps(summary, store, observer)

    def _result_keys(self, trained: Trained) -> dict[Stage, str]:
        reached = filter(self._options.reaches, RESULTS)
        return {stage: self._plan.result_key(stage, trained.sha256) for stage in reached}

    def _is_complete(self, record: RunRecord, trained: Trained) -> bool:
        workspace, forces = self._plan.workspace, self._options.forces
        return record.status == "finished" and all(
            record.stages.get(stage) == key and is_whole(workspace.stage(stage, key)) and not forces(stage)
            for stage, key in self._result_keys(trained).items()
        )

    def _trained(self, record: RunRecord, earlier: Trained | None) -> Trained:
        plan, device, observer, summary = self._plan, self._options.device, self._observer, self._summary
        began, folder = time.perf_counter(), plan.train_folder
        prunes = not earlier or plan.pipeline.solver.keep_snapshots
        spared = train.snapshots_of_others(plan, record.key) if prunes else set()
        if earlier:
            train.reuse(plan, earlier.ending, device, spared, observer)
        trained = earlier or train.run(plan, device, spared, observer)
        self._done("train", folder.name, earlier is not None, began)
        ending = trained.ending
        for name, value in ending.model_dump(include=set(Summary.model_fields)).items():
            setattr(summary, name, value)
        summary.weights_sha256, summary.final_iteration = trained.sha256, trained.iteration
        record.iterations, record.best_iteration = ending.iterations, ending.best_iteration
        record.final_iteration = trained.iteration if trained.iteration < ending.iterations else None
        if ending.iterations < plan.schedule.max_iter:
            patience = plan.pipeline.solver.early_stop
            record.reason = summary.reason = f"stopped early: no better {plan.monitor} in {patience} validations"
        if damaged := damaged_lines(folder):
            observer.warn(f"The curves lack {damaged} damaged lines of {folder / JOURNAL}.")
        summary.metrics = latest_metrics(read_events(folder, trained.iteration))
        return trained

    def _results(self, record: RunRecord, trained: Trained) -> None:
        plan, options, observer = self._plan, self._options, self._observer
        for stage, key in self._result_keys(trained).items():
            began, record.stages[stage] = time.perf_counter(), key
            if stage == "evaluate":
                cached = evaluate.run(plan, trained, options.device, observer, options.forces(stage))
                self._summary.metrics |= evaluate.read_metrics(plan.workspace.stage(stage, key))
            else:
                cached = export.run(plan, trained, observer, options.forces(stage))
            self._done(stage, key, cached, began)
        record.metrics |= self._summary.metrics

    def _done(self, stage: Stage, key: str, cached: bool, began: float) -> None:
        seconds = round(time.perf_counter() - began, 3)
        path = self._plan.workspace.stage(stage, key)
        self._summary.stages[stage] = StageSummary(cached=cached, seconds=seconds, path=str(path))
        if not (cached and self._trial):
            self._observer.note(f"{stage}: cached" if cached else f"{stage}: done in {seconds:.1f} s")
