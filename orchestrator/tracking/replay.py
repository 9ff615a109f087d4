"""Making an MLflow run agree with its record. Every step can be cut off and repeated. This runs in the worker."""

import re
import time
from collections.abc import Iterator
from typing import Any

from orchestrator.tracking import contents, local
from orchestrator.tracking.artifacts import Artifacts
from orchestrator.tracking.client import Client, connect
from orchestrator.tracking.contents import SourceFile
from orchestrator.tracking.experiments import Run, open_run
from orchestrator.tracking.logged_model import describe_model, log_model
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import read_record
from orchestrator.workspace.published import Receipt, read_receipt, write_receipt
from orchestrator.workspace.records import Record, RunRecord, SweepRecord, read_run, weights_hash

Point = tuple[str, float, float, int]
"""A metric's name, value, time and step."""
_SECONDS_AT_RISK = 5
_OF_THE_STATE = re.compile(r"(orchestrator|changed|best)\..+|mlflow\.parentRunId|reason|status|winner|best_iteration")


def replay(store: Store, key: str) -> tuple[str | None, float]:
    """The run's id, and the seconds of processor time that publishing it took."""
    client = connect(store)
    began = time.process_time()
    with store.workspace.lock(f"publish-{key}"):
        record = read_record(store.workspace, key)
        run_id = _replay(client, store, record) if record else None
    return run_id, time.process_time() - began


def _replay(client: Client, store: Store, record: RunRecord | SweepRecord) -> str:
    workspace = store.workspace
    tags, files = contents.tags(store, record), contents.files(workspace, record)
    receipt = read_receipt(workspace, record, store.key)
    run = open_run(client, store, record, receipt, tags)
    if receipt is None or receipt.run_id != run.info.run_id:
        receipt = Receipt(started=record.started, run_id=run.info.run_id)
        if store.is_local:
            local.remember(workspace, receipt.run_id)
    receipt.status, receipt.digest = "running", None
    write_receipt(workspace, record, store.key, receipt)

    if record.status == "running":
        if run.info.status != "RUNNING":
            client.update_run(receipt.run_id, status="RUNNING")
        _send_values(client, store, record, run, tags, receipt)
        if receipt.files != {name: source.stamp for name, source in files.items()}:
            _send_files(store, record, run, files, receipt)
        return receipt.run_id

    _send_values(client, store, record, run, tags, receipt)
    try:
        _send_files(store, record, run, files, receipt)
        if isinstance(record, SweepRecord) and record.table:
            Artifacts(store, run.info.artifact_uri).send_ranking(record.table)
        stamp = contents.model_stamp(workspace, record)
        if isinstance(record, RunRecord) and (model := contents.stage_folder(workspace, record, "export")):
            sha256, renew = weights_hash(workspace, record), stamp != receipt.model
            logged = log_model(client, store, receipt.run_id, model, record.folder(workspace), sha256, renew)
            describe_model(client, logged, record)
        receipt.model, receipt.digest = stamp, contents.digest(record, tags, files, stamp)
    finally:  # Last, so that a finished run has everything; but files that are refused must not keep it RUNNING.
        client.set_terminated(receipt.run_id, contents.status(record), int((record.ended or time.time()) * 1000))
        receipt.status = record.status
        write_receipt(workspace, record, store.key, receipt)
    return receipt.run_id


def _send_files(store: Store, record: Record, run: Run, files: dict[str, SourceFile], receipt: Receipt) -> None:
    # If the train folder has been deleted, MLflow's snapshots are the last ones left.
    prune = contents.stage_folder(store.workspace, record, "train") is not None
    receipt.files = {name: stamp for name, stamp in receipt.files.items() if name in files}
    saved = time.monotonic()
    for name in Artifacts(store, run.info.artifact_uri).mirror(files, dict(receipt.files), prune):
        receipt.files[name] = files[name].stamp
        if time.monotonic() - saved > _SECONDS_AT_RISK:  # It names every file, so it is not written for each.
            write_receipt(store.workspace, record, store.key, receipt)
            saved = time.monotonic()
    write_receipt(store.workspace, record, store.key, receipt)


def _tag_changes(
    record: Record, run: Run, wanted: dict[str, str], sent: dict[str, str] | None
) -> dict[str, str | None]:
    """What to set, or with None to delete. What a person has edited or removed in MLflow stays so."""
    held = run.data.tags
    if sent is None:  # Without a receipt, only what follows from the run's state is known to be ours.
        ours = wanted.keys() | (set() if run.info.status == "FINISHED" else {"reason"})
        ours |= {name for name in held if name.startswith("changed.")}
        state = {name: held[name] for name in ours & held.keys() if _OF_THE_STATE.fullmatch(name)}
        sent = {name: value for name, value in wanted.items() if name in held} | state
        sent |= {"command": held["command"]} if held.get("command") == record.tags.get("command", "") else {}
    changed = (name for name in wanted.keys() | sent.keys() if wanted.get(name) != sent.get(name))
    # A tag that has since been given another value in the pipeline is the later edit.
    free = (name for name in changed if held.get(name) == sent.get(name) or (name in record.tags and name != "command"))
    return {name: wanted.get(name) for name in free if held.get(name) != wanted.get(name)}


def _send_values(
    client: Client, store: Store, record: RunRecord | SweepRecord, run: Run, tags: dict[str, str], receipt: Receipt
) -> None:
    from mlflow.entities import Metric, Param, RunTag

    workspace, held, wanted = store.workspace, run.data.params, contents.parameters(record)
    # A parameter cannot be changed, though a resumed run may display or keep snapshots differently.
    tags = {f"changed.{name}": value for name, value in wanted.items() if held.get(name, value) != value} | tags
    changes = _tag_changes(record, run, tags, receipt.tags)
    for name in (name for name, value in changes.items() if value is None):
        client.delete_tag(run.info.run_id, name)

    latest = {metric.key: metric for metric in run.data.to_proto().metrics}
    batch = {
        "metrics": [
            Metric(name, value, int(seconds * 1000), step)
            for name, value, seconds, step in _new_points(workspace, record, latest)
        ],
        "params": [Param(name, value) for name, value in wanted.items() if name not in held],
        "tags": [RunTag(name, value) for name, value in changes.items() if value is not None],
    }
    if any(batch.values()):
        client.log_batch(run.info.run_id, **batch, synchronous=True)
    receipt.tags = tags
    write_receipt(workspace, record, store.key, receipt)


def _new_points(workspace: Workspace, record: RunRecord | SweepRecord, latest: dict[str, Any]) -> Iterator[Point]:
    """The store itself says how far each curve has come, so no step is sent twice, whatever was killed or retrained."""
    now = record.ended or time.time()
    if isinstance(record, SweepRecord):
        # At the end of the winner's curves, where the parent's single point does not stand out in a chart.
        winner = read_run(workspace, record.winner) if record.winner else None
        end = contents.last_iteration(winner) if winner else 0
        for name, value in record.metrics.items():
            last = latest.get(contents.allowed_name(name))
            if last is None or last.value != value:  # A sweep that is given again may find another winner.
                yield contents.allowed_name(name), value, now, end if last is None else max(end, last.step + 1)
        return
    end = contents.last_iteration(record)
    moments = [(event.metrics, event.time, event.iteration) for event in contents.events(workspace, record)]
    in_curves = {name for metrics, _, _ in moments for name in metrics}
    names = {name: contents.allowed_name(name) for name in in_curves | record.metrics.keys()}
    measured_once = (name for name in record.metrics if name not in in_curves and names[name] not in latest)
    moments.append(({name: record.metrics[name] for name in measured_once}, now, end))
    if record.final_iteration is not None:
        # MLflow shows and sorts by a curve's last point, so each returns to the value of the run's own weights.
        moments.append(({name: value for name, value in record.metrics.items() if name in in_curves}, now, end + 1))
    reached = {name: metric.step for name, metric in latest.items()}
    for metrics, seconds, step in moments:
        for name, value in metrics.items():
            if step > reached.get(names[name], -1):
                reached[names[name]] = step
                yield names[name], value, seconds, step
