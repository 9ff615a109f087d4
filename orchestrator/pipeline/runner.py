"""Takes a pipeline through its stages, doing only what is not done yet."""

import itertools
import re
import time
import uuid
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any

from rich.filesize import decimal

from orchestrator.config.document import Document
from orchestrator.errors import InputError, RunError, listing
from orchestrator.inference.devices import Cluster, open_devices
from orchestrator.inference.model import FILES
from orchestrator.network.plugins import using_plugins
from orchestrator.network.plugins.classes import layers_of
from orchestrator.network.plugins.code import Plugin
from orchestrator.network.plugins.faults import explaining_plugins
from orchestrator.network.plugins.records import plugins_in
from orchestrator.options import as_number
from orchestrator.pipeline.description import describe, doubts, tell_findings, tell_next_steps, tell_result
from orchestrator.pipeline.estimates import require_memory
from orchestrator.pipeline.final_weights import finished
from orchestrator.pipeline.plan import Plan, make_plan, placed
from orchestrator.pipeline.recording import at_work, open_record, place_run, used_by, was_begun_before_requeue
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.stages.stage import TRAIN, Context, Stage, data_stages, result_stages, stage_table
from orchestrator.pipeline.stages.train import assist
from orchestrator.pipeline.summary import RunFailed, StageSummary, Summary, Trial
from orchestrator.tracking.contents import id_of
from orchestrator.tracking.publish import following, publish, starting
from orchestrator.tracking.store import Store
from orchestrator.training.failures import Diverged, Pruned
from orchestrator.workspace.files import explaining_full_disk, free_bytes, require_space
from orchestrator.workspace.journal import latest_metrics, read_events
from orchestrator.workspace.layout import KEY, Workspace
from orchestrator.workspace.locks import claiming, holding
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
    summary = Summary(pipeline=document.name, trial=trial.name if trial else None, status=options.outcome)
    try:
        with explaining_full_disk(workspace.root), using_plugins(options.plugins), explaining_plugins():
            plan = plan or make_plan(document, workspace, observer, not options.dry_run, options.forces("scan"))
            check_summary(options, plan)
            if options.force and was_begun_before_requeue(plan, trial):
                observer.note("This job has been requeued, so the run goes on, and `force` does not apply again.")
                options = options.model_copy(update={"force": None})
            attempt = (trial.attempt if trial else uuid.uuid4().hex) if options.forces(TRAIN) else None
            plan, key = place_run(plan, trial, attempt)
            if not trial:
                describe(plan, observer, in_full=options.dry_run)
                _warn_of_unused(options.plugins, plan, observer)
            run = _Run(plan, key, options, observer, trial, summary)
            if options.dry_run:
                _dry_run(plan, options, observer, summary)
            else:
                with claiming(workspace, {*plan.stage_keys.values(), *used_by(plan)}, observer):
                    run.all_stages(attempt)
    except InputError as error:
        raise placed(error, document) from None
    except RunError as error:
        summary.status, summary.reason = "failed", error.problems[0].message
        if isinstance(error, Diverged):
            summary.diverged, summary.iterations = True, error.iteration
        raise RunFailed(summary, *error.problems) from error
    return summary


def _warn_of_unused(given: Iterable[Plugin], plan: Plan, observer: Observer) -> None:
    """Who forgets to add the loss would train on the task's own, and see nothing amiss."""
    used = {layer.type for layer in plan.network.source.layers.values()}
    for plugin in given:
        if used.isdisjoint(kinds := layers_of(plugin)):
            observer.warn(f"The network uses no layer of {plugin.name} ({listing(kinds)}): add one to network.layers.")


def _to_predict(given: Iterable[Plugin], plan: Plan) -> list[Plugin]:
    needed = {plugin.sha256 for plugin in plugins_in(node.layer for node in plan.network.deploy.nodes)}
    return [plugin for plugin in given if plugin.sha256 in needed]


def check_summary(options: RunOptions, plan: Plan) -> None:
    """Refuses a `summary=` that is one of the run's inputs, or a file that the workspace keeps."""
    if (path := options.summary) is None or not path.is_file():
        return
    with path.open("rb") as file:
        if _SUMMARY_START.match(file.read(100)):
            return
    workspace, real = plan.workspace, path.resolve()
    kept = [path] if real.is_relative_to(workspace.root) and any(map(KEY.fullmatch, real.parts)) else []
    models = [weights.with_name(name) for weights in plan.start.files for name in FILES]
    code = [file for plugin in options.plugins for file in plugin.paths.values()]
    read = itertools.chain([workspace.mlflow_database, *kept, *models, *code], plan.inputs(images=True))
    refuse_replacing([path], read, "give `summary=` a name of its own, such as summary.json")


class _Run:
    def __init__(
        self, plan: Plan, key: str, options: RunOptions, observer: Observer, trial: Trial | None, summary: Summary
    ) -> None:
        self._key, self._options, self._observer, self._trial, self._summary = key, options, observer, trial, summary
        self._handed_on: dict[str, Any] = {}
        self._adopt(plan)
        for doubt in doubts(plan):
            observer.warn(doubt)

    def _adopt(self, plan: Plan) -> None:
        self._plan, summary = plan, self._summary
        if not (self._trial and plan.trained):  # What each trial's own predictions add is left to its report.
            news = (each for each in plan.findings if each not in summary.findings)
            tell_findings(news, plan, self._observer, in_full=self._options.dry_run)
        summary.classes, summary.findings = list(plan.labels.names), list(plan.findings)
        summary.samples = {"train": 0, "val": 0, **plan.counts, "skipped": plan.skipped}
        summary.base_lr = as_number(plan.schedule.solver.base_lr)
        summary.monitor, summary.maximise, summary.validation = plan.monitor, plan.maximise, plan.validation

    def all_stages(self, attempt: str | None) -> None:
        options, is_chief = self._options, Cluster.from_environment().is_chief
        store = Store.resolve(self._plan.workspace, self._plan.pipeline.tracking.uri)
        if tracks := options.reaches(TRAIN) and is_chief:  # Learn of these before a long conversion, not after it.
            store.check()
            if Cluster.from_environment().workers == 1 and not self._plan.train_folder.exists():
                require_memory(self._plan, on_cpu=options.device.startswith("cpu"))
            if options.device.startswith("gpu") and not finished(self._plan):  # A login node has none.
                open_devices(options.device)

        planned = self._plan.range_test
        with ExitStack() as held:
            for stage in self._reached(data_stages()):
                if stage.trains and tracks and store.is_local and not stage.is_done(self._plan):
                    held.enter_context(starting(store))  # Its start then overlaps TensorFlow's, as in any other run.
                self._run(stage)
            if self._plan.range_test != planned:  # Only now is its train folder known.
                self._plan, self._key = place_run(replace(self._plan, other_training=None), self._trial, attempt)
                held.enter_context(claiming(self._plan.workspace, [self._plan.key(TRAIN)], self._observer))
            if tracks:
                self._tracked(store)
            elif options.reaches(TRAIN):
                assist(self._plan, options.device, self._observer)

    def _tracked(self, store: Store) -> None:
        plan, options, observer, summary = self._plan, self._options, self._observer, self._summary
        summary.run_key = key = self._key
        with (
            holding(record_lock(plan.workspace, key), "the same run", observer),
            holding(plan.workspace.lock(f"train-{plan.train_folder.name}"), "the same training", observer),
        ):
            earlier = finished(plan, needs_weights=options.force is not None)
            self._plan = plan.with_final_weights(earlier)
            record = open_record(plan, key, self._trial, observer, trains=not earlier)
            idle = earlier is not None and self._is_complete(record)
            try:
                with (
                    nullcontext() if idle else at_work(record, plan.workspace, trains=not earlier),
                    nullcontext() if earlier else following(store, key, observer),
                ):
                    self._recorded_stages(record)
                if earlier and not self._trial:
                    mark_reported(plan.workspace, record)
            finally:
                published = publish(store, key, observer)
                summary.run_id = published or id_of(store, key)
        if store.is_local and not published:
            require_space(plan.workspace.root, _ROOM_FOR_MLFLOW, "MLflow's store")
        tell_result(summary, observer)
        if not self._trial:
            tell_next_steps(summary, store, observer, _to_predict(options.plugins, plan))

    def _reached(self, stages: Iterable[Stage]) -> list[Stage]:
        return [stage for stage in stages if self._options.reaches(stage.name) and stage.applies(self._plan)]

    def _is_complete(self, record: RunRecord) -> bool:
        plan, forces = self._plan, self._options.forces
        return record.status == "finished" and all(
            record.stages.get(stage.name) == plan.key(stage.name) and stage.is_done(plan) and not forces(stage.name)
            for stage in self._reached(result_stages())
        )

    def _recorded_stages(self, record: RunRecord) -> None:
        try:
            self._run(stage_table()[TRAIN])
        except Pruned as pruned:
            self._end_pruned(record, pruned.iteration)
            return
        result, final = self._plan.final.result, self._plan.final.iteration
        record.iterations, record.best_iteration = result.iterations, result.best_iteration
        record.final_iteration, record.reason = final if final < result.iterations else None, self._summary.reason
        for stage in self._reached(result_stages()):
            record.stages[stage.name] = self._plan.key(stage.name)
            self._run(stage)
        record.metrics |= self._summary.metrics
        record.verdicts = self._summary.verdicts or record.verdicts
        record.warnings = {each.kind: each.count for each in self._plan.findings if each.kind not in self._plan.notes}

    def _end_pruned(self, record: RunRecord, iteration: int) -> None:
        summary, folder = self._summary, self._plan.train_folder
        summary.status = record.status = "pruned"
        summary.reason = record.reason = f"pruned: its {summary.monitor} was behind the other trials'"
        summary.iterations = summary.final_iteration = record.iterations = iteration
        summary.metrics = record.metrics = latest_metrics(read_events(folder, iteration))
        summary.stages[TRAIN] = StageSummary(cached=False, path=str(folder))

    def _run(self, stage: Stage) -> None:
        plan, observer, name, began = self._plan, self._observer, stage.name, time.perf_counter()
        force = self._options.forces(name) and Cluster.from_environment().is_chief
        pruner = self._trial.pruner if self._trial else None
        with observer.working(stage.doing or name):
            cached = stage.run(plan, Context(observer, self._options.device, force, self._key, pruner, self._handed_on))
        seconds = round(time.perf_counter() - began, 3)
        self._summary.stages[name] = StageSummary(cached=cached, seconds=seconds, path=str(plan.folder(name)))
        if not self._trial or (not cached and stage in data_stages()):
            observer.note(f"{name}: cached" if cached else f"{name}: done in {seconds:.1f} s")
        self._adopt(stage.adopt(plan))
        stage.summarise(self._plan, self._summary, observer)


def _dry_run(plan: Plan, options: RunOptions, observer: Observer, summary: Summary) -> None:
    """Which stages a command would run, and the disk that they would take."""
    summary.status, summary.iterations = "planned", plan.schedule.max_iter
    plan = plan.with_final_weights(
        None if options.forces(TRAIN) else finished(plan, needs_weights=options.force is not None)
    )
    rows, needed = [], 0
    for name, stage in stage_table().items():
        if options.reaches(name) and stage.applies(plan):
            is_known = plan.trained is not None or stage not in result_stages()
            cached = is_known and stage.is_done(plan) and not options.forces(name)
            summary.stages[name] = StageSummary(cached=cached, path=str(plan.folder(name)) if is_known else None)
            size = 0 if cached else stage.disk_bytes(plan)
            needed += size
            rows.append([name, "cached" if cached else "to run", decimal(size) if size else ""])
    observer.table("Stages", ["stage", "state", "disk"], rows)
    free = free_bytes(plan.workspace.root)
    tell = observer.warn if needed > free else observer.note
    tell(f"Disk: up to {decimal(needed)} needed in {plan.workspace.root}, {decimal(free)} free")
