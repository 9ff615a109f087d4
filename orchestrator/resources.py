"""What a run can draw on: the bundled files, and this process's share of the cores, the GPUs and the memory."""

import itertools
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import InputError, Problem
from orchestrator.system import all_cores

THREADS_VARIABLE = "ORCHESTRATOR_THREADS"
_DRIVER_SECONDS = 20


def bundled(name: str) -> Path:
    """`conf` or `pipelines`: beside the package in a checkout, inside it once installed."""
    package = Path(__file__).parent
    return package.parent / name if (package.parent / "pyproject.toml").exists() else package / "bundled" / name


def cores() -> int:
    if share := os.environ.get(THREADS_VARIABLE):
        if not (share.strip().isdecimal() and int(share)):
            fix = "set it to a whole number from 1, or unset it to use every core"
            raise InputError(Problem(f"{THREADS_VARIABLE} is `{share}`, which is not a number of threads", fix))
        return int(share)
    return all_cores()


def whole_cores() -> float:
    """What `cores` are worth: two threads of one core share its arithmetic, and a container may have a quota."""
    import psutil

    threads = psutil.cpu_count() or 1
    limits = [cores(), all_cores() * (psutil.cpu_count(logical=False) or threads) / threads]
    with suppress(OSError, ValueError):  # It says `max` where there is no quota.
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_bytes().split())
        limits.append(quota / period)
    return min(limits)


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. TensorFlow is not asked, and may be unable to use them."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return list(itertools.takewhile(lambda name: name not in {"", "-1"}, map(str.strip, listed.split(","))))
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    with suppress(subprocess.SubprocessError, OSError):
        return subprocess.run(query, capture_output=True, text=True, check=True, timeout=_DRIVER_SECONDS).stdout.split()
    return []


def gpu_numbers(which: str) -> list[int]:
    """Of what follows `gpu:` in the `device` key, such as 0+2."""
    return sorted({int(number) for number in which.replace("+", ",").split(",")})


def memory_limit() -> int:
    """The most that this process could get: the machine's memory, or what a container or `ulimit -v` leaves it."""
    import psutil

    limits, process = [psutil.virtual_memory().total], psutil.Process()
    with suppress(RuntimeError):  # Windows tells of its swap by performance counters, which may be turned off.
        limits[0] += psutil.swap_memory().total
    with suppress(OSError, ValueError):  # It says `max` where there is no limit.
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    if hasattr(psutil, "RLIMIT_AS") and (addresses := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(addresses - process.memory_info().vms)
    return min(limits)
