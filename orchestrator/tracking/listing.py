"""Runs side by side, best first."""

import json
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.errors import InputError, Problem, RunError, did_you_mean, hide_passwords
from orchestrator.tracking import contents, worker
from orchestrator.tracking.client import connect, pages
from orchestrator.tracking.copies import was_deleted
from orchestrator.tracking.differences import FINGERPRINT, columns
from orchestrator.tracking.store import Store
from orchestrator.tracking.tables import number
from orchestrator.workspace.journal import latest_metrics
from orchestrator.workspace.lookup import run_id
from orchestrator.workspace.records import RunRecord, all_runs, common_monitor, higher_is_better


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


@dataclass(frozen=True)
class Ranked:
    pipeline: str
    metric: str
    entries: list[ListedRun]
    """Finished ones first."""


def entries(store: Store) -> list[ListedRun]:
    """The workspace's runs, or all those of another store, whoever trained them. Deleted ones are left out."""
    if store.is_local:
        return [_of_record(store, record) for record in all_runs(store.workspace) if not was_deleted(store, record)]
    try:
        return worker.call("listing.fetch", store)
    except worker.Failure as error:
        message = f"the runs of {store.shown} cannot be listed: {hide_passwords(str(error))}"
        raise RunError(Problem(message, "check the server, and try again")) from None


def _of_record(store: Store, record: RunRecord) -> ListedRun:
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
    return [
        ListedRun(
            run_id=run.info.run_id,
            pipeline=run.data.tags.get("orchestrator.pipeline", ""),
            name=run.info.run_name,
            status=run.info.status.lower(),
            reason=run.data.tags.get("reason"),
            started=run.info.start_time / 1000,
            iterations=_iterations(run),
            monitor=run.data.tags.get("monitor", ""),
            metrics={name: value for name, value in run.data.metrics.items() if "/" in name},
            parameters=dict(sorted(run.data.params.items())) | _contents(run.data.tags),
            rising=json.loads(run.data.tags.get(contents.RISING_TAG, "null")),
        )
        for run in pages(client.search_runs, experiments, "tags.`orchestrator.kind` = 'run'")
    ]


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


def _ranked(group: list[ListedRun], by: str | None) -> Ranked:
    metric = by or common_monitor(entry.monitor for entry in group)
    known = next((entry.rising for entry in group if metric in entry.metrics and entry.rising is not None), None)
    sign = -1 if (higher_is_better(metric) if known is None else metric.rpartition("/")[2] in known) else 1

    def merit(entry: ListedRun) -> tuple[bool, bool, float, float]:
        value, loss = entry.metrics.get(metric), entry.metrics.get("val/loss", math.inf)
        return entry.status != "finished", value is None, sign * (value or 0.0), loss

    return Ranked(group[0].pipeline, metric, sorted(group, key=merit))


def as_table(metric: str, shown: Sequence[ListedRun]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, with the settings in which these runs differ."""
    metrics = [name for name in dict.fromkeys([metric, "val/loss"]) if any(name in entry.metrics for entry in shown)]
    settings = columns([entry.parameters for entry in shown])
    # A name that the user did not choose only repeats the pipeline and the settings.
    named = any(entry.name != entry.pipeline and "=" not in entry.name for entry in shown)
    rows = [
        [
            entry.run_id[:8],
            entry.status,
            *(number(entry.metrics[name]) if name in entry.metrics else "-" for name in metrics),
            str(entry.iterations),
            *(cells[index] for _, cells in settings),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.started)),
            *[entry.name] * named,
        ]
        for index, entry in enumerate(shown)
    ]
    titles = (title for title, _ in settings)
    return ["run", "status", *metrics, "iterations", *titles, "started", *["name"] * named], rows
