"""What a run can draw on: the bundled files, and this process's share of the cores."""

import os
from pathlib import Path

from orchestrator.errors import InputError, Problem

THREADS_VARIABLE = "ORCHESTRATOR_THREADS"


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


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
