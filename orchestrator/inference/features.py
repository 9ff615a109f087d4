"""The frozen part's outputs for a split: computed once for each view of each sample, and then read as a dataset."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from orchestrator.data.columns import Field
from orchestrator.data.dataset import Batch, Dataset
from orchestrator.formats.feature_file import FeatureWriter, KnownFeatures, map_records, record_type
from orchestrator.inference.devices import Devices
from orchestrator.inference.feed import batch_spec, graph_inputs, prefetched
from orchestrator.network.executor import run_graph
from orchestrator.network.frozen import FrozenPart
from orchestrator.network.layout import to_caffe
from orchestrator.options import Shape
from orchestrator.tf import Tensor, tf
from orchestrator.transforms.preprocessing import Preprocessing
from orchestrator.transforms.views import ViewRandomness

_BATCH_VALUES = {"cpu": 1 << 21, "gpu": 1 << 25}
"""Of the largest blob, or of all views' features. A CPU is fastest while that stays near its caches."""
_BATCH_SIZES = range(2, 257)
"""oneDNN convolves a batch of one with its slowest code."""
BATCHES_AT_ONCE = 2
"""One batch leaves cores idle between its operations. With two, a backbone is a fifth faster on two cores."""
_POSITION_BYTES = 5


def kept_shapes(part: FrozenPart) -> dict[str, Shape]:
    """What is kept of one view, in its order."""
    inputs = part.rest.train.inputs | part.rest.test.inputs
    return part.graph.shapes | {name: inputs[name] for name in part.passed_on}


def record_of(part: FrozenPart, views: int) -> np.dtype:
    return record_type(views, sum(map(math.prod, kept_shapes(part).values())))


@dataclass(frozen=True)
class Extractor:
    part: FrozenPart
    weights: Mapping[str, np.ndarray]
    preprocessing: Preprocessing
    fields: Mapping[str, Field]
    """Those that `part` takes, as they are stored."""
    devices: Devices
    views: int = 1
    seed: int | None = None
    """Of the augmentation. Without it, samples are transformed as for validation."""

    def write(self, split: Dataset, path: Path, earlier: Iterable[Path], advance: Callable[[int], None]) -> int:
        """Fills in what the file lacks, from `earlier` ones where it can. Returns how many samples it computed."""
        record, split = record_of(self.part, self.views), split.only(self.fields)
        with closing(FeatureWriter(path, record, len(split))) as writer:
            missing = np.array([at for at in range(len(split)) if not writer.has(at)], int)
            if paths := list(earlier):
                known, unknown = KnownFeatures(paths, record), []
                for positions in self._batches(missing):
                    for at, sample in zip(positions.tolist(), _ids(split.take(positions)), strict=True):
                        if (values := known.get(sample)) is None:
                            unknown.append(at)
                        else:
                            writer.put(at, sample, values)
                missing = np.array(unknown, int)
            advance(len(split) - len(missing))
            if len(missing):
                compute = functools.partial(self._compute, self._traced, split)
                with closing(prefetched(compute, self._batches(missing), BATCHES_AT_ONCE)) as batches:
                    for records in batches:
                        for at, sample, values in records:
                            writer.put(at, sample, values)
                        advance(len(records))
        return len(missing)

    @functools.cached_property
    def _batch_size(self) -> int:
        blobs = (blob for node in self.part.graph.nodes for blob in (*node.inputs, *node.outputs))
        kept = math.prod(record_of(self.part, self.views)["values"].shape)
        largest = max(kept, *(math.prod(blob.shape[1:]) for blob in blobs))
        return min(max(_BATCH_VALUES[self.devices.kind] // largest, _BATCH_SIZES[0]), _BATCH_SIZES[-1])

    def _batches(self, positions: np.ndarray) -> list[np.ndarray]:
        return [positions[at : at + self._batch_size] for at in range(0, len(positions), self._batch_size)]

    def _compute(self, forward: Any, split: Dataset, positions: np.ndarray) -> list[tuple[int, bytes, np.ndarray]]:
        # Every batch is full, so that the same kernels compute a sample whichever others are missing.
        batch = split.take(np.resize(positions, self._batch_size))
        ids = _ids(batch)
        # A sample's content decides its views, so adding others leaves them as they are.
        streams = np.array([int.from_bytes(sample[:_POSITION_BYTES]) for sample in ids], np.int64)
        with tf.device(self.devices.local[0]):
            values = np.stack([forward(batch, streams, np.int64(view)) for view in range(self.views)], axis=1)
        return list(zip(positions.tolist(), ids, values, strict=False))

    @functools.cached_property
    def _traced(self) -> Any:
        graph, size = self.part.graph, self._batch_size
        weights = {name: tf.constant(self.weights[name]) for name in graph.parameters}

        def forward(batch: dict[str, Tensor], positions: Tensor, view: Tensor) -> Tensor:
            randomness = None if self.seed is None else ViewRandomness(self.seed, positions, view, self.views)
            inputs = graph_inputs(batch, self.preprocessing, randomness)
            done = run_graph(graph, weights, inputs, kernels=self.devices.kind)
            kept = [*map(done.blob, graph.outputs), *(to_caffe(inputs[name]) for name in self.part.passed_on)]
            return tf.concat([tf.reshape(values, (size, -1)) for values in kept], axis=1)

        signature = [batch_spec(self.fields, size), tf.TensorSpec([size], tf.int64), tf.TensorSpec([], tf.int64)]
        traced = tf.function(forward, input_signature=signature, autograph=False)
        traced.get_concrete_function()  # Here, and not in each thread.
        return traced


def _ids(batch: Batch) -> list[bytes]:
    """By the values themselves, whatever file, store or split they came from."""
    samples = zip(*(batch[name] for name in sorted(batch)), strict=True)
    return [xxhash.xxh3_128_digest(b"".join(values.tobytes() for values in sample)) for sample in samples]


class FeatureDataset(Dataset):
    """A split as the rest of the network takes it. `records` are its samples' positions in the file."""

    def __init__(self, split: Dataset, part: FrozenPart, path: Path, views: int, records: np.ndarray) -> None:
        self._samples, self._shapes, self._records = split, kept_shapes(part), records
        self._values = map_records(path, record_of(part, views))["values"]
        self._others = split.only({"label", *part.rest.train.inputs, *part.rest.test.inputs} - self._shapes.keys())
        self.names, self.labels, self.views = split.names, split.labels, views
        self.fields = {name: Field(shape, "float32") for name, shape in self._shapes.items()} | self._others.fields

    def whole_masks(self, indices: np.ndarray) -> list[np.ndarray]:
        return self._samples.whole_masks(indices)

    def take(self, indices: np.ndarray, epochs: np.ndarray | int = 0) -> Batch:
        rows = np.asarray(self._values[self._records[indices], epochs % self.views])
        parts = np.split(rows, np.cumsum([math.prod(shape) for shape in self._shapes.values()])[:-1], axis=1)
        kept = {name: part.reshape(-1, *self._shapes[name]) for name, part in zip(self._shapes, parts, strict=True)}
        return kept | self._others.take(indices)
