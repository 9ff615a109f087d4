"""Sharing one machine's cores and GPUs between trials that run side by side."""

import itertools
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.errors import InputError, Place, Problem
from orchestrator.resources import THREADS_VARIABLE, cores

_CORES_PER_TRIAL = 4


@dataclass(frozen=True)
class Slots:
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
    visible = _visible_gpus() if kind != "cpu" else []
    if kind == "gpu" and not visible:
        fix = "`orchestrator doctor` says why; `device=cpu` trains without one"
        raise InputError(Problem("this machine shows no GPU", fix, Place(f"device={device}")))
    if kind == "cpu" or which in {"", "all"}:
        return tuple(visible)
    numbers = sorted({int(number) for number in which.replace("+", ",").split(",")})
    if numbers[-1] >= len(visible):
        message = f"there is no GPU {numbers[-1]}: this machine shows {len(visible)}"
        raise InputError(Problem(message, "`orchestrator doctor` lists them", Place(f"device={device}")))
    return tuple(visible[number] for number in numbers)


def _visible_gpus() -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return list(itertools.takewhile(lambda name: name not in {"", "-1"}, map(str.strip, listed.split(","))))
    if not shutil.which("nvidia-smi"):
        return []
    found = subprocess.run(["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], capture_output=True, text=True)
    return found.stdout.split() if found.returncode == 0 else []
