"""Writing files so that a kill or a full disk leaves the old content, never half of the new."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from orchestrator.errors import InputError, Place, Problem

PARTIAL = ".partial"
Stored = TypeVar("Stored", bound=BaseModel)


def partial_beside(path: Path) -> Path:
    """A name for unfinished work that no file of the user's has."""
    return path.with_name(f".{path.name}.orchestrator{PARTIAL}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name to write to, which becomes `path` if the block ends well.

    The name is fixed, so the next attempt overwrites what a kill left. Writers of one path must share a lock.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_beside(path)
    try:
        yield partial
        flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def read_stored(path: Path, model: type[Stored]) -> Stored | None:
    """None for a JSON file of ours that is missing or damaged, so that it is made again. A newer one is refused."""
    try:
        return model.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValidationError as error:
        if any(each["loc"] == ("format",) for each in error.errors()):
            problem = Problem("a newer orchestrator wrote this", "upgrade, or use another workspace", Place(path))
            raise InputError(problem) from None
        return None


def content_key(*parts: Any) -> str:
    """A folder's name for JSON-able settings and content hashes. Paths are refused: a key must survive a move."""
    alike = json.loads(json.dumps(parts), parse_int=float)  # A default of 0 and a file's 0.0 are one setting.
    return hashlib.sha256(json.dumps(alike, sort_keys=True).encode()).hexdigest()[:20]


def size_on_disk(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
