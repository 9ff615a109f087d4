"""Sharing a workspace: waiting for another command, and claiming the folders that `clean` must leave alone."""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.system import patiently
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer

CLEANING = "clean"
"""The lock that `clean` holds from choosing folders to removing them."""


@contextmanager
def holding(lock: FileLock, what: str, observer: Observer) -> Iterator[None]:
    try:
        lock.acquire(timeout=1)
    except Timeout:
        observer.note(f"Waiting for another command that is working on {what}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True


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
        lock.release()
        _forget(claim)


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
    for path in (claim, claim.with_suffix("")):
        patiently(path.unlink, missing_ok=True)
