"""Trials in other processes, and how they learn that the sweep has been stopped."""

import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType

from filelock import FileLock

from orchestrator.errors import Interrupted
from orchestrator.sweeps.job import Job
from orchestrator.sweeps.planning import with_tracking
from orchestrator.sweeps.slots import Slots
from orchestrator.sweeps.voices import Prefixed, Unrepeated
from orchestrator.tracking.console import Console
from orchestrator.workspace.locks import is_held

URI_VARIABLE = "ORCHESTRATOR_SWEEP_URI"
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_slot: list[FileLock] = []
"""A worker keeps its slot for life: TensorFlow settles its threads and GPUs once."""
_at_work = threading.Lock()


def tracked_at(job: Job, uri: str | None) -> Job:
    return replace(job, document=with_tracking(job.document, "uri", uri))


@contextmanager
def holding_leash(folder: Path) -> Iterator[Path]:
    """A lock that workers watch. Once it is free, by a signal or by this process's death, they snapshot and stop.

    An exception in its place would have the launcher kill them on the spot.
    """
    path = folder / f"leash-{uuid.uuid4().hex}"
    lock = FileLock(path)
    received: list[int] = []

    def let_go(number: int, frame: FrameType | None) -> None:
        if received:
            raise Interrupted(number)
        received.append(number)
        lock.release()
        os.write(2, b"Stopping: the running trials take a snapshot first. A second signal stops them at once.\n")

    lock.acquire()
    before = {number: signal.signal(number, let_go) for number in _SIGNALS}
    try:
        yield path
    finally:
        lock.release()
        path.unlink(missing_ok=True)
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        raise Interrupted(received[0])


@dataclass(frozen=True)
class Worker:
    """What runs in the launcher's processes."""

    jobs: list[Job]
    command: list[str]
    slots: Slots | None
    leash: Path | None

    def __call__(self, index: int) -> None:
        sys.orig_argv = self.command  # A run records the command that started it.
        job = tracked_at(self.jobs[index], os.environ.get(URI_VARIABLE) or None)
        if self.slots:
            # Ctrl-C reaches every process of the terminal. The leash passes it on once, and to trials only.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            if not _slot and (taken := self.slots.take(self._is_loose)):
                _slot.append(taken)
                threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
            if job.options.device.startswith("gpu"):
                job = replace(job, options=job.options.model_copy(update={"device": "gpu"}))
        if not self._is_loose():
            with _at_work, suppress(Interrupted), self._stopping():
                job.run(Unrepeated(Console(Prefixed(f"[{job.number}] ")), job.told))

    def _is_loose(self) -> bool:
        return self.leash is not None and not (self.leash.exists() and is_held(FileLock(self.leash)))

    @contextmanager
    def _stopping(self) -> Iterator[None]:
        done = threading.Event()

        def interrupt(number: int, frame: FrameType | None) -> None:
            if not done.is_set():
                raise Interrupted(number)

        def watch() -> None:
            while not done.wait(0.25):
                if self._is_loose():
                    os.kill(os.getpid(), signal.SIGTERM)
                    return

        before = signal.signal(signal.SIGTERM, interrupt)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
            signal.signal(signal.SIGTERM, before)


def _end_with_parent(parent: int) -> None:
    """The workers of a killed joblib would wait for more work, holding their memory and their slots."""
    while os.getppid() == parent:
        time.sleep(1)
    with _at_work:
        os._exit(1)
