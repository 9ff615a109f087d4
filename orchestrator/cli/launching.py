"""Handing a sweep's trials to one of Hydra's launchers."""

import os
import shutil
import signal
import sys
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType

from filelock import FileLock
from hydra.core.utils import env_override

from orchestrator.cli.hydra_app import HydraApp, quoted
from orchestrator.errors import InputError, Interrupted, Place, Problem
from orchestrator.pipeline.document import hide_passwords
from orchestrator.sweeps.job import Job
from orchestrator.sweeps.planning import with_tracking
from orchestrator.sweeps.slots import Slots
from orchestrator.sweeps.voices import Prefixed, Unrepeated
from orchestrator.tracking.console import Console
from orchestrator.workspace.locks import is_held
from orchestrator.workspace.observer import Observer

_URI_VARIABLE = "ORCHESTRATOR_SWEEP_URI"
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_slot: list[FileLock] = []
"""A worker keeps its slot for life: TensorFlow settles its threads and GPUs once."""


class HydraLauncher:
    def __init__(self, app: HydraApp) -> None:
        self._app = app
        self._settings = app.settings()
        self._kind = str(self._settings.launcher._target_).rpartition(".")[2]

    def check(self) -> None:
        if self._kind == "SlurmLauncher" and not shutil.which("sbatch"):
            fix = "give the command on a cluster's login node, or use hydra/launcher=joblib on this machine"
            raise InputError(Problem("Slurm's `sbatch` is not on PATH", fix, Place("hydra/launcher=submitit_slurm")))

    def __call__(self, jobs: Sequence[Job], folder: Path, observer: Observer) -> None:
        settings = [f"hydra.sweep.dir={quoted(folder)}"]
        if self._kind == "BasicLauncher":
            return self._app.multirun(lambda index: jobs[index].run(observer), len(jobs), settings)

        # Launchers write what they send to files, so an address with a password goes through the environment.
        uri = jobs[0].document.content.get("tracking", {}).get("uri")
        worker = _Worker([_tracked_at(job, None) for job in jobs], [hide_passwords(text) for text in sys.orig_argv])
        with env_override({_URI_VARIABLE: str(uri or "")}), ExitStack() as stack:
            if self._kind in {"JoblibLauncher", "LocalLauncher"}:
                slots = Slots.share(folder, self._wanted(), len(jobs), jobs[0].options.device)
                worker = replace(worker, slots=slots, leash=stack.enter_context(_leash(folder, observer)))
                settings += [f"hydra.launcher.n_jobs={max(slots.count, 2)}"] * (self._kind == "JoblibLauncher")
                observer.note(f"Running {len(jobs)} trials, {slots}.")
            if self._kind != "JoblibLauncher":
                observer.note(f"The trials' logs are in {folder}")
            try:
                return self._app.multirun(worker, len(jobs), settings)
            except Exception as error:
                if not type(error).__module__.startswith(("joblib.", "submitit.")):
                    raise
                return observer.warn(f"The launcher lost a trial: {hide_passwords(str(error)).strip()}")

    def _wanted(self) -> int | None:
        count = self._settings.launcher.get("n_jobs", -1)
        return count if count > 0 else self._settings.sweeper.max_batch_size


def _tracked_at(job: Job, uri: str | None) -> Job:
    return replace(job, document=with_tracking(job.document, "uri", uri))


@contextmanager
def _leash(folder: Path, observer: Observer) -> Iterator[Path]:
    """A lock that workers watch. Once it is free, by a signal or by this process's death, they snapshot and stop.

    An exception in its place would have the launcher kill them on the spot.
    """
    path = folder / f"leash-{uuid.uuid4().hex}"
    lock, received = FileLock(path), []

    def let_go(number: int, frame: FrameType | None) -> None:
        if received:
            raise Interrupted(number)
        received.append(number)
        lock.release()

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
class _Worker:
    """What runs in the launcher's processes."""

    jobs: list[Job]
    command: list[str]
    slots: Slots | None = None
    leash: Path | None = None

    def __call__(self, index: int) -> None:
        sys.orig_argv = self.command  # A run records the command that started it.
        job = _tracked_at(self.jobs[index], os.environ.get(_URI_VARIABLE) or None)
        if self.slots:
            # Ctrl-C reaches every process of the terminal. The leash passes it on once, and to trials only.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            if not _slot and (taken := self.slots.take(self._is_loose)):
                _slot.append(taken)
            if job.options.device.startswith("gpu"):
                job = replace(job, options=job.options.model_copy(update={"device": "gpu"}))
        if not self._is_loose():
            with suppress(Interrupted), self._stopping():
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
