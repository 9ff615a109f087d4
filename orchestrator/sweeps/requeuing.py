"""A trial that a signal has stopped under submitit goes back to the queue, unless someone has cancelled it."""

import signal
import sys
from collections.abc import Callable
from subprocess import SubprocessError
from typing import cast

from orchestrator.slurm import cause_of_stop

Handler = Callable[[int, None], None]


def submitits_handler() -> Handler:
    """It counts the time-outs, requeues the job and exits. Left in place, it would do so without a snapshot."""
    from submitit import JobEnvironment

    return cast(Handler, signal.getsignal(signal.Signals[f"SIG{JobEnvironment.USR_SIG}"]))


def go_back_to_queue(requeue: Handler, signal_number: int, on_slurm: bool) -> str:
    """Exits without a result, which would tell the launcher that the trial has ended. Else returns why it has."""
    from submitit.core.utils import UncompletedJobError

    cause = cause_of_stop(signal_number) if on_slurm else "signal"
    if cause == "cancelled":
        return "its job was cancelled"
    try:
        if cause != "requeued":
            requeue(signal_number, None)
    except UncompletedJobError:
        return "it ran out of time too often: raise hydra.launcher.timeout_min or hydra.launcher.max_num_timeout"
    except (OSError, SubprocessError):  # Slurm may end `scontrol` with the job, before it has had its answer.
        if cause_of_stop(signal_number) != "requeued":
            return "it was stopped, and Slurm did not queue it again"
    sys.exit(128 + signal_number)
