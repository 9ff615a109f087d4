"""Waiting for another command in the same workspace."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from orchestrator.workspace.observer import Observer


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
