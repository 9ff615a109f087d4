"""A full disk: foreseen where possible, and explained where not."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.filesize import decimal

from orchestrator.errors import Problem, RunError

_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
WHAT_TO_FREE = (
    "free some space and give the same command again, which goes on from where it was. `orchestrator clean` shows "
    "what the workspace can spare, `solver.keep_snapshots` bounds snapshots, and `workspace=DIR` uses another disk"
)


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
