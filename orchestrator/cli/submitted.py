"""Waiting for the jobs that submitit has started."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from orchestrator.errors import listing
from orchestrator.slurm import queued_jobs

_LONGEST_PAUSE = 60
"""In seconds, between questions to Slurm, whose controller all users share."""


@contextmanager
def waiting_for_every_job(on_slurm: bool) -> Iterator[None]:
    """Hydra's launcher would give up on all jobs at the first that is cancelled or dies, while the others still run.

    It hands out neither its jobs nor its executor, so the executor's class is exchanged meanwhile.
    """
    import submitit

    class Executor(submitit.AutoExecutor):
        def map_array(self, *arguments: Any) -> Any:
            jobs = super().map_array(*arguments)
            (_wait_on_slurm if on_slurm else _wait_here)(jobs)
            if lost := [job.job_id for job in jobs if not _has_result(job)]:
                raise submitit.core.utils.UncompletedJobError(f"no result came from job {listing(lost)}; see its log")
            return jobs

    original = submitit.AutoExecutor
    vars(submitit)["AutoExecutor"] = Executor
    try:
        yield
    finally:
        vars(submitit)["AutoExecutor"] = original


def _wait_here(jobs: Sequence[Any]) -> None:
    for job in jobs:
        job.wait()


def _wait_on_slurm(jobs: Sequence[Any]) -> None:
    """Not by submitit's `wait`, which needs Slurm's accounting, and takes a suspended job for an ended one."""
    began = asked = time.monotonic()
    while jobs := [job for job in jobs if not _has_result(job)]:
        time.sleep(1)
        if (now := time.monotonic()) - asked > min(_LONGEST_PAUSE, 2 + (now - began) / 10):
            asked, queued = now, queued_jobs()
            jobs = [job for job in jobs if queued is None or job.job_id in queued]


def _has_result(job: Any) -> bool:
    """NFS remembers for a while that a name is missing, unless its folder is listed."""
    result = job.paths.result_pickle
    return result in result.parent.iterdir()
