"""Runs that were killed before they could say so."""

from contextlib import suppress

from filelock import Timeout

from orchestrator.workspace.journal import JOURNAL
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import all_records, read_record
from orchestrator.workspace.records import RECORD, Record, RunRecord, record_lock


def mark_killed(workspace: Workspace) -> None:
    """Corrects each record that says `running` though no process holds its lock."""
    for key in [record.key for record in all_records(workspace) if record.status == "running"]:
        with suppress(Timeout), record_lock(workspace, key).acquire(blocking=False):
            record = read_record(workspace, key)  # It may have ended since it was listed.
            if record and record.status == "running":
                record.status, record.ended = "killed", _last_sign_of_life(workspace, record)
                record.reason = "its process was killed; the same command goes on from where it was"
                record.save(workspace)


def _last_sign_of_life(workspace: Workspace, record: Record) -> float:
    paths = [record.folder(workspace) / RECORD]
    if isinstance(record, RunRecord) and "train" in record.stages:
        paths.append(workspace.stage("train", record.stages["train"]) / JOURNAL)
    return max(path.stat().st_mtime for path in paths if path.exists())
