"""Why a training can fail, in the user's terms."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.errors import Problem, RunError
from orchestrator.tf import tf
from orchestrator.training.job import Job


def diverged(job: Job, iteration: int, what: str) -> RunError:
    solver = job.solver
    causes = [
        f"the learning rate is too high: try solver.base_lr={solver.base_lr / 10:g}, solver.warmup or "
        "solver.clip_gradients",
        f"the input is too large: it is scaled by {job.preprocessing.options.scale:g}; try a smaller transform.scale, "
        "or mean.std=true",
        "a weight_filler is too wide",
    ]
    if job.task.amounts:
        causes.insert(1, "the targets are large: scale them to about 1, or set network.scale_targets=true")
    if solver.precision == "mixed":
        causes.append("a value is too large for float16: try solver.precision=float32")
    if iteration == 0:
        causes[0] = "the data or the starting weights hold NaN or infinity"
    fix = "the likely causes, in order:" + "".join(f"\n    - {cause}" for cause in causes)
    return RunError(Problem(f"training diverged at iteration {iteration}: {what}. No snapshot holds that state.", fix))


@contextmanager
def explaining_device_errors(batch_size: int, iter_size: int, workers: int = 1) -> Iterator[None]:
    smaller = _smaller_batches(batch_size, iter_size)
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        raise RunError(Problem("the device ran out of memory", smaller)) from error
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        if workers == 1:
            raise
        fix = "give the same command on every worker again; training goes on from the latest snapshot"
        raise RunError(Problem("another worker has gone away", fix)) from error
    except tf.errors.OpError as error:
        if not (causes := _causes(error, smaller)):
            raise
        fix = "by what TensorFlow says:" + "".join(f"\n    - {cause}" for cause in causes)
        raise RunError(Problem(f"TensorFlow failed on this device: {_reason(error.message)}", fix)) from error


def _causes(error: Exception, smaller: str) -> list[str]:
    """TensorFlow has no class for any of these: each comes as several, which it shares with the others."""
    errors, causes = tf.errors, []
    on_gpu = bool(tf.config.get_visible_devices("GPU"))
    of_any_cause = errors.InternalError, errors.UnknownError, errors.NotFoundError
    of_a_refusal = errors.UnimplementedError, errors.FailedPreconditionError, errors.InvalidArgumentError
    if on_gpu and isinstance(error, of_any_cause):
        causes.append(f"if a tensor is not initialized or no algorithm worked, the device ran out of memory: {smaller}")
    if isinstance(error, errors.UnimplementedError) or (on_gpu and isinstance(error, of_a_refusal)):
        causes.append("if an operation has no deterministic form here, set solver.deterministic=false, or device=cpu")
    if on_gpu and isinstance(error, of_any_cause + of_a_refusal):
        causes.append(
            "if libdevice, ptxas or the DNN library is lacking, install the `gpu` extra, see `orchestrator doctor`, "
            "or try solver.xla=false"
        )
    return causes


def _reason(message: str) -> str:
    """Without the Python stack and the names of nodes that TensorFlow puts around it."""
    around = r'(?m)^\s*(Graph execution error:|Detected at node |File "|<stack traces|\[\[).*|\{\{.*?\}\}|\[Op:.*'
    return textwrap.shorten(re.sub(around, "", message), 600, placeholder=" ...")


def _smaller_batches(batch_size: int, iter_size: int) -> str:
    parts = next((parts for parts in range(2, batch_size + 1) if batch_size % parts == 0), None)
    if parts is None:
        return "the batch is already 1: use smaller images, a smaller network, or solver.precision=mixed"
    return (
        f"solver.batch_size={batch_size // parts} solver.iter_size={iter_size * parts} needs less, and gives the same "
        "result (except that BatchNorm sees smaller batches, and clip_gradients must grow with iter_size)"
    )
