"""The stage folders that commands are using now, which `clean` leaves alone."""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.locks import holding, is_held
from orchestrator.workspace.observer import Observer

CLEANING = "clean"
"""The lock that `clean` holds from choosing folders to removing them."""


@contextmanager
def claiming(workspace: Workspace, keys: Iterable[str], observer: Observer) -> Iterator[None]:
    """Protects the folders of these names, made or yet to be made, until a run's record can."""
    lock = workspace.lock(f"claim-{uuid.uuid4().hex}")
    claim = Path(f"{lock.lock_file}.json")
    try:
        with holding(workspace.lock(CLEANING), "cleaning the workspace", observer):
            live_claims(workspace)
            lock.acquire()
            claim.write_text(json.dumps(list(keys)), encoding="utf-8")
        yield
    finally:
        _forget(claim)
        lock.release()


def live_claims(workspace: Workspace) -> set[str]:
    """Removes those of commands that were killed. The caller holds the lock `CLEANING`."""
    found: set[str] = set()
    for claim in (workspace.root / "locks").glob("claim-*.json"):
        try:
            if is_held(workspace.lock(claim.stem)):
                found.update(json.loads(claim.read_bytes()))
            else:
                _forget(claim)
        except FileNotFoundError:  # Its command has just ended.
            continue
    return found


def _forget(claim: Path) -> None:
    claim.unlink(missing_ok=True)
    claim.with_suffix("").unlink(missing_ok=True)
