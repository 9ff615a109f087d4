"""Why a training can fail, in the user's terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.errors import Problem, RunError
from orchestrator.inference.features import FeatureDataset
from orchestrator.network.plugins.guard import Guard
from orchestrator.tf import tf
from orchestrator.training.job import TrainingJob


class Diverged(RunError):
    def __init__(self, iteration: int, problem: Problem) -> None:
        super().__init__(problem)
        self.iteration = iteration


class Pruned(Exception):
    """A search has ended the training, which has a snapshot to go on from but no result."""

    def __init__(self, iteration: int) -> None:
        super().__init__(iteration)
        self.iteration = iteration


def diverged(job: TrainingJob, iteration: int, what: str) -> Diverged:
    solver = job.solver
    # Kept features were scaled before training.
    scaled = "" if isinstance(job.train, FeatureDataset) else f"it is scaled by {job.preprocessing.options.scale:g}; "
    causes = [
        f"the learning rate is too high: try solver.base_lr={solver.rate / 10:g}, solver.warmup or "
        "solver.clip_gradients",
        f"the input is too large: {scaled}try a smaller transform.scale, or mean.std=true",
        "a weight_filler is too wide",
    ]
    if job.task.amounts:
        causes.insert(1, "the targets are large: scale them to about 1, or set network.scale_targets=true")
    if solver.precision != "float32":
        causes.append("16 bits are too few, where the step uses them: try solver.precision=float32")
    if iteration == 0:
        causes[0] = "the data or the starting weights hold NaN or infinity"
    own = {node.layer.type: node.layer for node in job.network.train.nodes if isinstance(node.layer, Guard)}
    for kind, layer in own.items():
        cause = (
            f"`{kind}` at {layer.place_of('forward')} gives NaN or infinity, or its gradient does: a log or root of 0?"
        )
        causes.insert(min(iteration, 1), cause)
    fix = "the likely causes, in order:" + "".join(f"\n    - {cause}" for cause in causes)
    message = f"training diverged at iteration {iteration}: {what}. No snapshot holds that state."
    return Diverged(iteration, Problem(message, fix))


@contextmanager
def explaining_device_errors(batch_size: int, iter_size: int, workers: int = 1) -> Iterator[None]:
    out_of_memory = Problem("the device ran out of memory", _smaller_batches(batch_size, iter_size))
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        raise RunError(out_of_memory) from error
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        if workers == 1:
            raise
        fix = "give the same command on every worker again; training goes on from the latest snapshot"
        raise RunError(Problem("another worker has gone away", fix)) from error
    except tf.errors.OpError as error:
        # Only the text tells: each of these causes comes as several classes, which it shares with the others.
        if re.search(
            "Dst tensor is not initialized|Failed to get convolution algorithm|No algorithm worked", error.message
        ):
            raise RunError(out_of_memory) from error
        if re.search("[dD]eterminis", error.message):
            message = "TensorFlow has no deterministic form of one of this network's operations on this device"
            raise RunError(Problem(message, "set solver.deterministic=false, or device=cpu")) from error
        if lacking := re.search(".*(libdevice|ptxas|DNN library|No DNN).*", error.message):
            fix = "install the `gpu` extra, see `orchestrator doctor`, or try solver.xla=false"
            raise RunError(Problem(f"TensorFlow cannot use this GPU: {lacking[0].strip()}", fix)) from error
        raise


def _smaller_batches(batch_size: int, iter_size: int) -> str:
    parts = next((parts for parts in range(2, batch_size + 1) if batch_size % parts == 0), None)
    if parts is None:
        return "the batch is already 1: use smaller images or a smaller network, or on a GPU solver.precision=mixed"
    return (
        f"solver.batch_size={batch_size // parts} solver.iter_size={iter_size * parts} needs less, and gives the same "
        "result (except that BatchNorm sees smaller batches, and clip_gradients must grow with iter_size)"
    )
