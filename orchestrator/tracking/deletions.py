"""Freeing the disk of runs that were deleted in MLflow, and of stage folders that no run uses."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.errors import Problems
from orchestrator.tracking import contents, local
from orchestrator.tracking.copies import was_deleted
from orchestrator.tracking.store import Store
from orchestrator.workspace.claims import CLEANING, live_claims
from orchestrator.workspace.cleaning import Spare, kept_records, spare_folders, used_keys
from orchestrator.workspace.locks import holding
from orchestrator.workspace.lookup import all_records, damaged_records
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import Record


@contextmanager
def spare_now(store: Store, observer: Observer) -> Iterator[list[Spare]]:
    """The folders that can go. Until the block ends, no run can start and come to need one."""
    workspace = store.workspace
    with holding(workspace.lock(CLEANING), "cleaning the workspace", observer):
        Problems(damaged_records(workspace)).raise_any()  # Their stage folders would look unused.
        local.relocate(workspace)
        kept = kept_records(workspace, {record.key for record in all_records(workspace) if _unwanted(store, record)})
        spare = spare_folders(workspace, kept)
        if store.is_local:
            used = used_keys(kept) | live_claims(workspace)
            artifacts = _deleted_artifacts(store, {contents.id_of(store, record.key) for record in kept})
            spare += [each for each in artifacts if each.folder.name.removeprefix("m-") not in used]
        yield spare


def _unwanted(store: Store, record: Record) -> bool:
    if not was_deleted(store, record):
        return False
    run_id = contents.id_of(store, record.key)
    run = local.stored_run(store.workspace, run_id) if store.is_local and run_id else None
    return not (run and run.registered)


def _deleted_artifacts(store: Store, kept_ids: set[str | None]) -> Iterator[Spare]:
    workspace = store.workspace
    for run_id in local.deleted_run_ids(workspace):
        if run_id in kept_ids or not (run := local.stored_run(workspace, run_id)) or run.registered:
            continue
        # Other programs may log to this store too.
        for artifacts in (run.artifacts, *run.models) if local.has_held(workspace, run_id) else ():
            if artifacts.exists() and artifacts.parent.parent.is_relative_to(workspace.root / local.ARTIFACTS):
                yield Spare(artifacts.parent, f"artifacts of the deleted run {run_id[:8]}")
