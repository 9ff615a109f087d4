"""The stream of samples, cut into blocks of iterations that each take one call into TensorFlow.

A call costs about a millisecond, as much as a small network's whole step. The cuts do not change the result.
"""

import functools
import itertools
import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np

from orchestrator.data.columns import Field
from orchestrator.data.dataset import Dataset, sample_indices
from orchestrator.errors import InputError, Problem
from orchestrator.inference.devices import Devices
from orchestrator.inference.feed import prefetched
from orchestrator.randomness import stream_key
from orchestrator.tf import Tensor, tf
from orchestrator.training.job import TrainingJob

_SECONDS = 0.2
"""How long a block should last, and so a signal may have to wait."""
_MOST_BYTES = 1 << 24
_MOST_KEPT = 1 << 29
"""Bytes of a training set that is kept in each GPU's memory."""
_MOST_READERS = 8

Shares = list[dict[str, Tensor]]
"""For each local device, its part of each field."""
Taking = Callable[[np.ndarray, np.ndarray], dict[str, Tensor]]
"""From the samples' indices and epochs to each field, on a device and in the shape of those."""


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
        # A CPU's cores are all busy with the step. A GPU's host has little else to do.
        on_gpu = devices.kind == "gpu"
        kept = on_gpu and sample * len(job.train) * job.train.views <= _MOST_KEPT
        self._takings = (_kept if kept else _streamed)(job.train, devices.local)
        self._readers = min(devices.threads, _MOST_READERS) if on_gpu and not kept else 1

    def stream(self, first: int) -> Generator[IterationBlock, None, None]:
        """From this iteration to one past the last. Each is on the devices before it is asked for."""
        return prefetched(self.load, self._cuts(first), self._readers)

    def pace(self, seconds_per_iteration: float) -> None:
        """Sets the length of the blocks to come."""
        self._length = max(1, min(int(_SECONDS / seconds_per_iteration), self._longest))

    def _cuts(self, first: int) -> Iterator[range]:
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
        for share, take in zip(self._shares, self._takings, strict=True):
            places = starts + np.arange(share.start, share.stop + partners)
            shares.append(take(stream[places], epochs[places]))
        return IterationBlock(iterations, shares)


def _streamed(dataset: Dataset, devices: tuple[str, ...]) -> list[Taking]:
    def take(device: str, indices: np.ndarray, epochs: np.ndarray) -> dict[str, Tensor]:
        taken = dataset.take(indices.ravel(), epochs.ravel())
        with tf.device(device):
            return {name: tf.identity(rows.reshape(*indices.shape, *rows.shape[1:])) for name, rows in taken.items()}

    return [functools.partial(take, device) for device in devices]


def _kept(dataset: Dataset, devices: tuple[str, ...]) -> list[Taking]:
    """Every view of every sample is read once. After that, only indices travel."""
    count = len(dataset)
    views, indices = np.divmod(np.arange(dataset.views * count), count)
    whole = {name: _as_words(values) for name, values in dataset.take(indices, views).items()}

    def taking(device: str) -> Taking:
        with tf.device(device):
            words = {name: tf.identity(values) for name, values in whole.items()}

        def take(indices: np.ndarray, epochs: np.ndarray) -> dict[str, Tensor]:
            rows = epochs % dataset.views * count + indices
            with tf.device(device):
                return {name: gathered(words[name], rows, field) for name, field in dataset.fields.items()}

        return take

    return list(map(taking, devices))


def _as_words(values: np.ndarray) -> np.ndarray:
    """A row of int64 for each sample: TensorFlow cannot gather bytes on a GPU, and would fetch the set to the host."""
    content = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
    return np.pad(content, [(0, 0), (0, -content.shape[1] % 8)]).view(np.int64)


def gathered(words: Tensor, rows: np.ndarray, field: Field) -> Tensor:
    values = tf.reshape(tf.bitcast(tf.gather(words, rows.ravel()), field.dtype), (rows.size, -1))
    return tf.reshape(values[:, : math.prod(field.shape)], (*rows.shape, *field.shape))
