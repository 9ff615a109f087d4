"""Runs side by side, best first."""

import functools
import json
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.errors import InputError, Problem, RunError, did_you_mean, figure
from orchestrator.passwords import hide_passwords
from orchestrator.tracking import contents, worker
from orchestrator.tracking.client import connect, pages
from orchestrator.tracking.copies import was_deleted
from orchestrator.tracking.differences import FINGERPRINT, columns
from orchestrator.tracking.store import Store
from orchestrator.workspace.journal import latest_metrics
from orchestrator.workspace.lookup import run_id
from orchestrator.workspace.metric_names import common_monitor, higher_is_better, plain_metric
from orchestrator.workspace.records import RunRecord, all_runs
from orchestrator.workspace.standings import VALIDATION_TAG, Merit, SettingScores, TrialScores, group_by_setting

MEAN, VALIDATION = "mean", "validation"


@dataclass(frozen=True)
class ListedRun:
    run_id: str
    pipeline: str
    name: str
    status: str
    reason: str | None
    started: float
    iterations: int
    monitor: str
    metrics: dict[str, float]
    """The final values, or the latest of a run that has not finished."""
    parameters: dict[str, str]
    rising: list[str] | None
    """The metrics of which more is better, where the run has recorded that."""
    sweep: str | None = None
    """The id of the sweep that it is a trial of."""
    trial: str | None = None
    """What varies in it."""
    validation: str | None = None
    """The same for runs that are validated on the same samples."""


@dataclass(frozen=True)
class Ranked:
    pipeline: str
    metric: str
    entries: list[ListedRun]
    """Finished ones first."""
    columns: Mapping[str, Mapping[str, str]]
    """What explains their order, by title and then by run."""

    @property
    def remarks(self) -> list[str]:
        found = []
        if VALIDATION in self.columns:
            found.append("Runs are ranked only among those with the same validation samples; the latest set is first.")
        if self.metric.startswith("test/"):
            found.append(f"Choosing a run by {self.metric} makes that figure too good. Choose by validation.")
        return found


def entries(store: Store) -> list[ListedRun]:
    """The workspace's runs, or all those of another store, whoever trained them. Deleted ones are left out."""
    if store.is_local:
        sweep_id = functools.cache(functools.partial(contents.id_of, store))
        return [_of_record(store, run, sweep_id) for run in all_runs(store.workspace) if not was_deleted(store, run)]
    try:
        return worker.call("listing.fetch", store)
    except worker.Failure as error:
        message = f"the runs of {store.shown} cannot be listed: {hide_passwords(str(error))}"
        raise RunError(Problem(message, "check the server, and try again")) from None


def _of_record(store: Store, record: RunRecord, sweep_id: Callable[[str], str | None]) -> ListedRun:
    metrics, iterations = record.metrics, record.iterations or 0
    if record.status != "finished" and (events := contents.events(store.workspace, record)):
        metrics, iterations = latest_metrics(events), events[-1].iteration
    return ListedRun(
        run_id=contents.id_of(store, record.key) or run_id(store.workspace, record),
        pipeline=record.pipeline,
        name=record.name,
        status=record.status,
        reason=record.reason,
        started=record.started,
        iterations=iterations,
        monitor=record.monitor,
        metrics=metrics,
        parameters=contents.parameters(_with_prototxt_layers(store, record)) | _contents(record.tags),
        rising=record.rising,
        sweep=record.sweep and (sweep_id(record.sweep) or record.sweep),
        trial=record.trial,
        validation=record.tags.get(VALIDATION_TAG),
    )


def _contents(tags: Mapping[str, str]) -> dict[str, str]:
    """What no setting shows: the plugins' source, which is a part of the network, and the data's content."""
    fingerprints = {name: value for name, value in tags.items() if name.startswith(FINGERPRINT)}
    return fingerprints | ({"network.plugins": tags["plugins"]} if "plugins" in tags else {})


def _with_prototxt_layers(store: Store, record: RunRecord) -> RunRecord:
    """A prototxt may be edited between two runs, which its path does not show. The run's own model does."""
    network = record.settings.get("network", {})
    if "prototxt" in network:
        with suppress(OSError, ValueError, KeyError):
            model = json.loads((record.folder(store.workspace) / "model.json").read_bytes())
            settings = record.settings | {"network": network | {"layers": dict(model["network"]["layers"])}}
            return record.model_copy(update={"settings": settings})
    return record


def fetch(store: Store) -> list[ListedRun]:
    """This runs in the worker."""
    client = connect(store)
    experiments = [experiment.experiment_id for experiment in pages(client.search_experiments)]
    runs = pages(client.search_runs, experiments, "tags.`orchestrator.kind` = 'run'")
    return list(map(of_mlflow_run, runs))


def of_mlflow_run(run: Any) -> ListedRun:
    tags = run.data.tags
    return ListedRun(
        run_id=run.info.run_id,
        pipeline=tags.get("orchestrator.pipeline", ""),
        name=run.info.run_name,
        status=status_of(run),
        reason=tags.get("reason"),
        started=run.info.start_time / 1000,
        iterations=_iterations(run),
        monitor=tags.get("monitor", ""),
        metrics={name: value for name, value in run.data.metrics.items() if "/" in name},
        parameters=dict(sorted(run.data.params.items())) | _contents(tags),
        rising=json.loads(tags.get(contents.RISING_TAG, "null")),
        sweep=tags.get(contents.PARENT_TAG),
        trial=tags.get(contents.TRIAL_TAG),
        validation=tags.get(VALIDATION_TAG),
    )


def status_of(run: Any) -> str:
    """MLflow has none for a pruned trial, which is FINISHED there and has no model."""
    return "pruned" if run.data.tags.get(contents.STATUS_TAG) == "pruned" else str(run.info.status.lower())


def _iterations(run: Any) -> int:
    """The curves of a run that ends with its best weights have one more point."""
    last = max((metric.step for metric in run.data.to_proto().metrics), default=0)
    return last - ("final_iteration" in run.data.tags)


def rank(found: Sequence[ListedRun], pipeline: str | None = None, by: str | None = None) -> list[Ranked]:
    """For each pipeline, with the one used last at the end. By default, by what its latest validated run monitors."""
    newest_first = sorted(found, key=lambda entry: -entry.started)
    pipelines = list(dict.fromkeys(entry.pipeline for entry in newest_first))
    if pipeline is not None and pipelines:
        _require(pipeline, pipelines, f"there is no run of the pipeline `{pipeline}`")
        pipelines = [pipeline]
    if by is not None and pipelines:
        known = sorted({name for entry in found if entry.pipeline in pipelines for name in entry.metrics})
        _require(by, known, f"no run has the metric `{by}`")
    return [_ranked([entry for entry in newest_first if entry.pipeline == name], by) for name in reversed(pipelines)]


def _require(name: str, known: list[str], message: str) -> None:
    if name not in known:
        raise InputError(Problem(message, did_you_mean(name, known)))


def merit_of(group: Sequence[ListedRun], by: str | None = None) -> Merit:
    metric = by or common_monitor(entry.monitor for entry in group)
    known = next((entry.rising for entry in group if metric in entry.metrics and entry.rising is not None), None)
    return Merit(metric, higher_is_better(metric) if known is None else plain_metric(metric) in known)


def _ranked(group: list[ListedRun], by: str | None) -> Ranked:
    """`group` has the newest first. The folds or splits of one setting stand together, and go by their mean."""
    merit = merit_of(group, by)
    metric, sign = merit.monitor, -1 if merit.maximise else 1
    settings = [each for each in group_by_setting(map(_trial_scores, reversed(group)), merit) if each.scored][::-1]
    most: Counter[str | None] = Counter()
    for each in settings:
        most[each.scored[0].run.sweep] = max(most[each.scored[0].run.sweep], len(each.scored))
    whole = [each for each in settings if len(each.scored) == most[each.scored[0].run.sweep]]
    # Release 1.0 did not record the validation samples, so its runs are taken to have the latest.
    sets = list(dict.fromkeys(each.validation for each in whole if each.validation and metric.startswith("val/")))
    numbers = {validation: number for number, validation in enumerate(sets)}

    def of_setting(setting: SettingScores[ListedRun]) -> tuple[int, int, tuple[float, float]]:
        lacking = most[setting.scored[0].run.sweep] - len(setting.scored)
        return lacking, numbers.get(setting.validation, 0), merit.of(each.metrics for each in setting.scored)

    def of_run(entry: ListedRun) -> tuple[bool, bool, float, float]:
        value, loss = entry.metrics.get(metric), entry.metrics.get("val/loss", math.inf)
        return entry.status != "finished", value is None, sign * (value or 0.0), loss

    scored: dict[str, ListedRun] = {}
    more: dict[str, dict[str, str]] = defaultdict(dict)
    for setting in sorted(settings, key=of_setting):
        for run in (each.run for each in setting.scored):
            scored[run.run_id] = run
            if len(setting.scored) > 1:
                more[MEAN][run.run_id] = figure(sign * of_setting(setting)[2][0])
            if len(sets) > 1 and setting.validation in numbers:
                more[VALIDATION][run.run_id] = f"set {numbers[setting.validation] + 1}"
    others = sorted((entry for entry in group if entry.run_id not in scored), key=of_run)
    return Ranked(group[0].pipeline, metric, [*scored.values(), *others], dict(more))


def _trial_scores(entry: ListedRun) -> TrialScores[ListedRun]:
    """Any run but a fold or a split is a setting of its own."""
    metrics = entry.metrics if entry.status == "finished" else {}
    trial = TrialScores(entry, f"{entry.sweep} {entry.trial or entry.name}", entry.validation, metrics)
    return trial if entry.sweep and trial.split else replace(trial, name=entry.run_id)


def as_table(
    metric: str, shown: Sequence[ListedRun], more: Mapping[str, Mapping[str, str]] | None = None
) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, with the settings in which these runs differ."""
    metrics = [name for name in dict.fromkeys([metric, "val/loss"]) if any(name in entry.metrics for entry in shown)]
    settings = [(title, [cells.get(entry.run_id, "-") for entry in shown]) for title, cells in (more or {}).items()]
    settings += columns([entry.parameters for entry in shown])
    # A name that the user did not choose only repeats the pipeline and the settings.
    named = any(entry.name != entry.pipeline and "=" not in entry.name and not entry.sweep for entry in shown)
    rows = [
        [
            entry.run_id[:8],
            entry.status,
            *(figure(entry.metrics[name]) if name in entry.metrics else "-" for name in metrics),
            str(entry.iterations),
            *(cells[index] for _, cells in settings),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.started)),
            *[entry.name] * named,
        ]
        for index, entry in enumerate(shown)
    ]
    titles = (title for title, _ in settings)
    return ["run", "status", *metrics, "iterations", *titles, "started", *["name"] * named], rows
