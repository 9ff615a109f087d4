"""How a store's copy of a record stands, found out without MLflow."""

from orchestrator.tracking import contents, local, server
from orchestrator.tracking.artifacts import MLMODEL, MODEL, RANKING
from orchestrator.tracking.store import Store
from orchestrator.workspace.published import Receipt, read_receipt
from orchestrator.workspace.records import Record, RunRecord, SweepRecord


def published_id(store: Store, record: RunRecord | SweepRecord) -> str | None:
    """The record's id in MLflow, if the copy there is complete and alive."""
    workspace = store.workspace
    receipt = read_receipt(workspace, record, store.key)
    model = contents.model_stamp(workspace, record)
    digest = contents.digest(record, contents.tags(store, record), contents.files(workspace, record), model)
    if receipt is None or receipt.digest != digest:
        return None
    if store.is_local:
        whole = _is_whole_here(store, record, receipt, model is not None)
    else:
        info = _on_server(store, receipt)
        whole = info.get("lifecycle_stage") == "active" and info.get("status") == contents.status(record)
    return receipt.run_id if whole else None


def _is_whole_here(store: Store, record: Record, receipt: Receipt, has_model: bool) -> bool:
    run = local.stored_run(store.workspace, receipt.run_id) if local.is_in_place(store.workspace) else None
    if run is None or run.deleted or run.status != contents.status(record):
        return False
    names = [*receipt.files, *([RANKING] if isinstance(record, SweepRecord) and record.table else [])]
    if has_model:
        names.append(f"{MODEL}/{MLMODEL}")
    logged = any((folder / MLMODEL).exists() for folder in run.models)
    return all((run.artifacts / name).exists() for name in names) and (logged or not has_model)


def _on_server(store: Store, receipt: Receipt) -> dict[str, str]:
    try:
        return (server.run_info(store.uri, receipt.run_id) if store.is_server else None) or {}
    except server.Unreachable:
        return {}


def was_deleted(store: Store, record: Record) -> bool:
    """Whether someone deleted its run in MLflow. A store that was lost, or put back from a backup, deleted nothing."""
    if (receipt := read_receipt(store.workspace, record, store.key)) is None:
        return False
    if not store.is_local:
        return _on_server(store, receipt).get("lifecycle_stage") == "deleted"
    if run := local.stored_run(store.workspace, receipt.run_id):
        return run.deleted
    return local.has_held(store.workspace, receipt.run_id)
