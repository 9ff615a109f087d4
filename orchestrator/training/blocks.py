"""The stream of samples, cut into blocks of iterations that each take one call into TensorFlow.

A call costs about a millisecond, as much as a small network's whole step. The cuts do not change the result.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from orchestrator.data.dataset import sample_indices
from orchestrator.errors import InputError, Problem
from orchestrator.inference.devices import Devices
from orchestrator.randomness import stream_key
from orchestrator.tf import Tensor, tf
from orchestrator.training.job import TrainingJob

_SECONDS = 0.2
"""How long a block should last, and so a signal may have to wait."""
_MOST_BYTES = 1 << 24

Shares = list[dict[str, Tensor]]
"""For each local device, its part of each field."""


@dataclass(frozen=True)
class IterationBlock:
    iterations: range
    shares: Shares
    """Shaped (batches, samples, ...)."""


def local_shares(batch_size: int, devices: Devices) -> list[range]:
    """Which samples of a batch each of this worker's devices takes."""
    if batch_size < devices.replicas:
        message = f"a batch of {batch_size} cannot be shared between {devices.replicas} devices"
        raise InputError(Problem(message, "raise it: it is the batch of all devices", key=("solver", "batch_size")))
    cuts = [batch_size * replica // devices.replicas for replica in range(devices.replicas + 1)]
    shares = [range(begin, end) for begin, end in itertools.pairwise(cuts)]
    return shares[devices.first_replica :][: len(devices.local)]


class Blocks:
    def __init__(self, job: TrainingJob, devices: Devices) -> None:
        solver = job.solver
        self._job, self._devices, self._shares = job, devices, local_shares(solver.batch_size, devices)
        balance = job.train_labels if solver.balance else None
        self._indices = sample_indices(len(job.train), job.seed, solver.shuffle, balance)
        self._skipped = stream_key(job.seed, "rand_skip") % max(1, solver.rand_skip)
        sample = sum(field.nbytes for field in job.train.fields.values())
        self._longest = _MOST_BYTES // (sample * solver.batch_size * solver.iter_size)
        self._length = 1

    def pace(self, seconds_per_iteration: float) -> None:
        """Sets the length of the blocks to come."""
        self._length = max(1, min(int(_SECONDS / seconds_per_iteration), self._longest))

    def cuts(self, first: int) -> Iterator[range]:
        """Whatever needs the weights comes at a block's start, and a logged iteration at its end."""
        schedule = self._job.schedule
        while first < schedule.max_iter:
            ends = [first + self._length, schedule.max_iter]
            ends += [first + every - first % every for every in (schedule.test_interval, schedule.snapshot) if every]
            ends += [end for end in (schedule.head_first, *self._job.checks) if first < end]
            ends += [first + 1 + -first % schedule.display] if schedule.display else []
            yield range(first, min(ends))
            first = min(ends)
        yield range(first, first + 1)

    def load(self, iterations: range) -> IterationBlock:
        """This worker's samples, on its devices."""
        solver = self._job.solver
        per_iteration = solver.batch_size * solver.iter_size
        first = self._skipped + iterations.start * per_iteration
        partners = 1 if self._job.preprocessing.options.mixup else 0  # A sample is blended with the one after it.
        stream = self._indices(first, len(iterations) * per_iteration + partners)
        starts = solver.batch_size * np.arange(len(iterations) * solver.iter_size)[:, None]
        epochs = (first + np.arange(len(stream))) // len(self._job.train)
        shares = []
        for share, device in zip(self._shares, self._devices.local, strict=True):
            places = starts + np.arange(share.start, share.stop + partners)
            indices, when = stream[places], epochs[places]
            taken = self._job.train.take(indices.ravel(), when.ravel())
            fields = {name: values.reshape(*indices.shape, *values.shape[1:]) for name, values in taken.items()}
            with tf.device(device):
                shares.append({name: tf.identity(values) for name, values in fields.items()})
        return IterationBlock(iterations, shares)
