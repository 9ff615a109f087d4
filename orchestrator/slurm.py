"""What Slurm means by a signal, and putting a job back in its queue.

A time limit, a preemption and `scancel` all send SIGTERM, so only the job's state tells them apart. And `scontrol
requeue` would bring back a cancelled job too.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from orchestrator.errors import Interrupted
from orchestrator.system import WARNING_SIGNALS

RESTARTS_VARIABLE = "SLURM_RESTART_COUNT"
JOB_TAG = "slurm.job"
"""Of a run: the job that began it."""
Cause = Literal["requeued", "time limit", "preempted", "preempted with grace", "signal", "cancelled"]
_MOST_RESTARTS = 20
"""Of a script, which may never get further in the time that it has."""
_SECONDS_FOR_AN_ANSWER = 60


def restarts() -> int:
    """How often this job has been requeued."""
    count = os.environ.get(RESTARTS_VARIABLE, "")
    return int(count) if count.isdecimal() else 0


def cause_of_stop(signal_number: int) -> Cause:
    """Why this job got that signal. If Slurm does not say, SIGTERM may be `scancel`'s, and a warning is none."""
    if not (shown := (_ask("scontrol", "show", "job", own_id()) or "").strip()):
        return "signal" if signal_number in WARNING_SIGNALS else "cancelled"
    job = dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", shown)))  # The user's own texts come after the state.
    is_preempted = job.get("PreemptTime", "None") != "None"
    if int(job.get("Restarts", 0)) > restarts():
        return "requeued"
    if job.get("JobState") == "RUNNING":
        # Slurm does not requeue a job that ends within its grace time.
        return "preempted with grace" if is_preempted else "signal"
    if job.get("Reason") == "TimeLimit":
        return "time limit"
    # A job that is cancelled in its grace time ends later than it was preempted.
    return "preempted" if is_preempted and job["PreemptTime"] == job.get("EndTime") else "cancelled"


def queued_jobs() -> set[str] | None:
    """The ids of this user's jobs that have not ended, as ARRAY_TASK in an array. None if Slurm does not answer."""
    listed = _ask("squeue", "--me", "--all", "--array", "--noheader", "--format=%i")
    return None if listed is None else set(listed.split())


@contextmanager
def requeuing_script() -> Iterator[None]:
    """For a command in a batch script. All of the script runs again, so only `--signal` or a preemption asks for it."""
    try:
        yield
    except Interrupted as stop:
        if "SLURM_JOB_ID" in os.environ and os.environ.get("SLURM_PROCID", "0") == "0":
            cause, was_warned = cause_of_stop(stop.signal_number), stop.signal_number in WARNING_SIGNALS
            if cause == "preempted with grace" or (was_warned and cause not in ("requeued", "cancelled")):
                stop.message += f" {_requeue(stop.signal_number)}"
        raise


def _requeue(signal_number: int) -> str:
    if restarts() >= _MOST_RESTARTS:
        return f"The job is not queued again, since it has been {restarts()} times."
    # Slurm may end `scontrol` with the job, before it has had its answer.
    if _ask("scontrol", "requeue", own_id()) is None and cause_of_stop(signal_number) != "requeued":
        return "Slurm did not queue the job again: it must come from `sbatch --requeue`."
    return "The job is queued again, and will do so."


def own_id() -> str:
    """Empty outside Slurm. The plain id of an array's last task also stands for the whole array."""
    array, task = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{task}" if array else os.environ.get("SLURM_JOB_ID", "")


def _ask(*command: str) -> str | None:
    # A user's own settings would change what is listed, and how.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    environment["SLURM_TIME_FORMAT"] = "standard"
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, check=True, timeout=_SECONDS_FOR_AN_ANSWER, env=environment)
        return done.stdout.decode(errors="replace")
    return None
