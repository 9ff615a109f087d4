"""Trials in other processes: their shares of the machine, and how they learn that the sweep has been stopped."""

import itertools
import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType

from filelock import FileLock, Timeout

from orchestrator.errors import InputError, Interrupted, Place, Problem
from orchestrator.pipeline.summary import RunFailed, Summary
from orchestrator.resources import THREADS_VARIABLE, cores, gpu_numbers, visible_gpus
from orchestrator.signals import handling, ignore, interrupt, stopping_signals
from orchestrator.sweeps.job import TrialJob
from orchestrator.sweeps.observers import Prefixed, Unrepeated
from orchestrator.sweeps.planning import with_tracking
from orchestrator.sweeps.requeuing import go_back_to_queue, submitits_handler
from orchestrator.system import STOP_SIGNALS, WARNING_SIGNALS, patiently, wait_for_orphaning
from orchestrator.tracking.console import Console
from orchestrator.workspace.locks import is_held

_CORES_PER_TRIAL = 4
URI_VARIABLE = "ORCHESTRATOR_SWEEP_URI"
_slot: list[FileLock] = []
"""A worker keeps its slot for life: TensorFlow settles its threads and GPUs once."""
_at_work = threading.Lock()


@dataclass(frozen=True)
class Slots:
    """Shares one machine's cores and GPUs between trials that run side by side."""

    folder: Path
    count: int
    threads: int
    gpus: tuple[str, ...]

    @classmethod
    def share(cls, folder: Path, wanted: int | None, trials: int, device: str) -> "Slots":
        """Unless told, one for each GPU, or for each few cores."""
        gpus = _gpus(device)
        count = min(wanted or len(gpus) or max(2, cores() // _CORES_PER_TRIAL), trials)
        return cls(folder, count, max(1, cores() // count), gpus)

    def take(self, given_up: Callable[[], bool]) -> FileLock | None:
        """Waits for a free slot and sets this process up for it. Call it before TensorFlow loads, which reads both."""
        for number in itertools.cycle(range(self.count)):
            lock = FileLock(self.folder / f"slot-{number}")
            with suppress(Timeout):
                lock.acquire(blocking=False)
                os.environ[THREADS_VARIABLE] = str(self.threads)
                if self.gpus:
                    os.environ["CUDA_VISIBLE_DEVICES"] = self.gpus[number % len(self.gpus)]
                return lock
            if given_up():
                break
            time.sleep(0.5 / self.count)
        return None

    def __str__(self) -> str:
        gpus = f", sharing the GPUs {', '.join(self.gpus)}" if self.gpus else ""
        return f"{self.count} at a time, each with {self.threads} of the {cores()} cores{gpus}"


def _gpus(device: str) -> tuple[str, ...]:
    """As CUDA_VISIBLE_DEVICES names them."""
    kind, _, which = device.partition(":")
    visible = visible_gpus() if kind != "cpu" else []
    if kind == "gpu" and not visible:
        fix = "`orchestrator doctor` says why; `device=cpu` trains without one"
        raise InputError(Problem("this machine shows no GPU", fix, Place(f"device={device}")))
    if kind == "cpu" or which in {"", "all"}:
        return tuple(visible)
    numbers = gpu_numbers(which)
    if numbers[-1] >= len(visible):
        message = f"there is no GPU {numbers[-1]}: this machine shows {len(visible)}"
        raise InputError(Problem(message, "`orchestrator doctor` lists them", Place(f"device={device}")))
    return tuple(visible[number] for number in numbers)


def tracked_at(job: TrialJob, uri: str | None) -> TrialJob:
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
        if not received:
            received.append(number)
            lock.release()
            os.write(2, b"Stopping: the running trials take a snapshot first. Ctrl-C now stops them at once.\n")
        elif number == signal.SIGINT:  # Slurm's SIGTERM may follow close on its warning.
            raise Interrupted(received[0])

    lock.acquire()
    try:
        with handling(stopping_signals(), let_go):
            yield path
    finally:
        lock.release()
        patiently(path.unlink, missing_ok=True)
    if received:
        raise Interrupted(received[0])


@dataclass(frozen=True)
class Worker:
    """What runs in the launcher's processes."""

    jobs: list[TrialJob]
    command: list[str]
    slots: Slots | None
    leash: Path | None
    can_requeue: bool = False
    """Whether submitit has started this process."""

    def __call__(self, index: int) -> Summary:
        sys.orig_argv = self.command  # A run records the command that started it.
        job = tracked_at(self.jobs[index], os.environ.get(URI_VARIABLE) or None)
        console = Console(Prefixed(f"[{job.number}] "))
        requeue = submitits_handler() if self.can_requeue else None
        if self.slots:
            self._settle_in(self.slots)
            if job.options.device.startswith("gpu"):
                job = replace(job, options=job.options.model_copy(update={"device": "gpu"}))
        reason = "it was stopped before its end"
        if not self._is_loose():
            try:
                with _at_work, self._stopping():
                    return job.attempt(Unrepeated(console, job.told))
            except Interrupted as stop:
                if requeue and not self._is_loose():
                    reason = go_back_to_queue(requeue, stop.signal_number, on_slurm=not self.slots)
                    job.record(job.failure(reason))
        raise RunFailed(job.failure(reason), Problem(f"The trial has not finished: {reason}."))

    def _settle_in(self, slots: Slots) -> None:
        if not _slot:
            # Ctrl-C reaches every process of the terminal. The leash passes it on once, and to trials only.
            ignore(set(STOP_SIGNALS) - {signal.SIGTERM})
            if taken := slots.take(self._is_loose):
                _slot.append(taken)
                threading.Thread(target=_end_with_parent, daemon=True).start()

    def _is_loose(self) -> bool:
        return self.leash is not None and not (self.leash.exists() and is_held(FileLock(self.leash)))

    @contextmanager
    def _stopping(self) -> Iterator[None]:
        """Signals stop the trial in the block, and are ignored after it.

        Slurm signals every process of a job, and joblib would kill the busy workers if an idle one died of that.
        """
        done = threading.Event()

        def stop(number: int, frame: FrameType | None) -> None:
            if not done.is_set():
                interrupt(number, frame)

        def watch() -> None:
            while not done.wait(0.25):
                if self._is_loose():
                    signal.raise_signal(signal.SIGTERM)
                    return

        for number in (signal.SIGTERM, *WARNING_SIGNALS):
            signal.signal(number, stop)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()


def _end_with_parent() -> None:
    """The workers of a killed joblib would wait for more work, holding their memory and their slots."""
    wait_for_orphaning()
    with _at_work:
        os._exit(1)
