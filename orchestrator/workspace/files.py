"""Writing files so that a kill or a full disk leaves the old content; and a full disk, foreseen or explained."""

import errno
import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from rich.filesize import decimal

from orchestrator.errors import InputError, Place, Problem, RunError
from orchestrator.system import flush_to_disk, patiently

PARTIAL = ".partial"
Stored = TypeVar("Stored", bound=BaseModel)
_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
WHAT_TO_FREE = (
    "free some space and give the same command again, which goes on from where it was. `orchestrator clean` shows "
    "what the workspace can spare, `solver.keep_snapshots` bounds snapshots, and `workspace=DIR` uses another disk"
)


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
        patiently(partial.replace, path)
    finally:
        patiently(partial.unlink, missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def read_stored(path: Path, model: type[Stored]) -> Stored | None:
    """None for a JSON file of ours that is missing or damaged, so that it is made again. A newer one is refused."""
    try:
        return model.model_validate_json(patiently(path.read_bytes))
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


def free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(folder for folder in (path, *path.parents) if folder.exists())).free


def require_space(path: Path, needed: int, purpose: str) -> None:
    if (free := free_bytes(path)) < needed:
        message = f"not enough disk space: {purpose} needs {decimal(needed)}, and {path} has {decimal(free)} free"
        raise RunError(Problem(message, WHAT_TO_FREE))


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _FULL:
            raise
        raise RunError(
            Problem(f"the disk is full: writing in {path} failed ({error.strerror})", WHAT_TO_FREE)
        ) from error
