"""What each MLflow store has been given of a record, kept beside that record."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from orchestrator.workspace.files import read_stored, write_text
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.records import Record, Status


class Receipt(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: Literal[1] = 1
    started: float
    """The record's, since training again under the same key makes another run."""
    run_id: str
    status: Status = "running"
    files: dict[str, tuple[int, int]] = {}
    """For each artifact, the size and modification time of the file that it was made from."""
    model: tuple[int, int] | None = None
    """The same for the manifest of the logged model's folder."""
    tags: dict[str, str] | None = None
    """As they were last sent. One that differs in the store was edited there."""
    digest: str | None = None
    """Of all that was sent, once the record has ended and nothing is left to send."""


def _path(workspace: Workspace, record: Record, store_key: str) -> Path:
    return record.folder(workspace) / f"published-{store_key}.json"


def _read(path: Path, record: Record) -> Receipt | None:
    receipt = read_stored(path, Receipt)  # Without one, the run is found again by its tag.
    return receipt if receipt and receipt.started == record.started else None


def read_receipt(workspace: Workspace, record: Record, store_key: str) -> Receipt | None:
    return _read(_path(workspace, record, store_key), record)


def write_receipt(workspace: Workspace, record: Record, store_key: str, receipt: Receipt) -> None:
    if receipt != read_receipt(workspace, record, store_key):
        write_text(_path(workspace, record, store_key), receipt.model_dump_json(indent=1))


def all_receipts(workspace: Workspace, record: Record) -> list[Receipt]:
    """One for each store that has the record, the one written last first."""
    paths = sorted(record.folder(workspace).glob("published-*.json"), key=lambda path: -path.stat().st_mtime_ns)
    return [receipt for path in paths if (receipt := _read(path, record))]
