"""A network outside training: one forward pass for validation, evaluation, prediction and the exports' checks."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from orchestrator.data.columns import Field
from orchestrator.data.dataset import Batch, Dataset
from orchestrator.inference.devices import Devices
from orchestrator.inference.feed import batch_spec, graph_inputs, input_among, prefetched
from orchestrator.inference.shares import Shares, counts_by_part, shares_of
from orchestrator.network.build import Network
from orchestrator.network.executor import run_graph
from orchestrator.network.graph import Graph, resized
from orchestrator.network.layout import to_runtime
from orchestrator.network.plugins.faults import explaining_plugins
from orchestrator.rows import Rows, joined
from orchestrator.tasks.section import Metric, ScoredSplit
from orchestrator.tasks.task import ACCURACY, LOSS, Counts, Task, added_up
from orchestrator.tf import Tensor, has_gpu, tf
from orchestrator.transforms.pictures import cropped_shape
from orchestrator.transforms.preprocessing import Preprocessing

_FORMS_KEPT = 8


def metric_name(blob: str) -> str:
    return re.sub(r"\W", "_", blob)


def graph_metrics(graph: Graph, outputs: Mapping[str, float]) -> dict[str, float]:
    """`loss` is the weighted sum of all losses. A blob that says more than it and `accuracy` keeps its own name."""
    said = {graph.accuracy, *(graph.loss_weights if len(graph.loss_weights) == 1 else ())}
    metrics = {metric_name(blob): value for blob, value in outputs.items() if blob not in said}
    if graph.loss_weights:
        metrics["loss"] = sum(weight * outputs[blob] for blob, weight in graph.loss_weights.items())
    if graph.accuracy:
        metrics["accuracy"] = outputs[graph.accuracy]
    return metrics


def metrics_of(network: Network, task: Task) -> dict[str, Metric]:
    """Those that can be monitored, the default first."""
    own = [("accuracy", ACCURACY)] * bool(network.test.accuracy) + [("loss", LOSS)] * bool(network.test.loss_weights)
    return task.metrics | dict(own)


def rising_metrics(network: Network, task: Task) -> list[str]:
    """Those of which more is better. A layer's name says nothing, so this goes by its type."""
    layers = (node for graph in (network.train, network.test) for node in graph.nodes)
    own = {metric_name(node.outputs[0].name) for node in layers if node.layer.type == "Accuracy"}
    return sorted(
        own | {name for name, metric in (metrics_of(network, task) | task.ranking_metrics).items() if metric.rises}
    )


class Outputs(NamedTuple):
    """Of one batch."""

    tallies: dict[str, np.ndarray]
    """The total and the count of each loss and metric."""
    blobs: dict[str, np.ndarray]
    """In Caffe's order."""

    @property
    def values(self) -> dict[str, np.ndarray]:
        return {name: tally[0] / np.float64(max(tally[1], 1)) for name, tally in self.tallies.items()} | self.blobs


class Scorer:
    def __init__(self, network: Network, preprocessing: Preprocessing, *, xla: bool = False) -> None:
        """XLA compiles anew for each size of batch, so it suits a split that is scored often."""
        self._network, self._preprocessing, self._xla = network, preprocessing, xla
        self._traced = functools.lru_cache(_FORMS_KEPT)(self._trace)

    def forward(
        self,
        weights: Mapping[str, Tensor],
        batch: Batch,
        blobs: Sequence[str],
        *,
        labelled: bool = False,
        as_is: bool = False,
        mirrored: np.ndarray | None = None,
    ) -> Outputs:
        """A batch as a dataset gives it, through the test graph if it is `labelled`, else through the deploy graph.

        `as_is` leaves out the preprocessing, as assigning to Caffe's input blobs does. `mirrored` says of each image
        whether to flip it, as Caffe's tests may.
        """
        fields = tuple((name, Field(values.shape[1:], values.dtype.name)) for name, values in batch.items())
        # Convolution must know of a single image when it is traced, to keep clear of oneDNN's slowest code.
        convolves = any(node.layer.type == "Convolution" for node in self.graph(labelled).nodes)
        size = 1 if convolves and len(next(iter(batch.values()))) == 1 else None
        traced = self._traced(fields, size, tuple(blobs), labelled, as_is, mirrored is not None)
        needed = {name: weights[name] for name in self.graph(labelled).parameters}
        with explaining_plugins():
            found = traced(needed, batch, np.zeros(0, bool) if mirrored is None else mirrored)
        return Outputs(*({name: values.numpy() for name, values in each.items()} for each in found))

    def graph(self, labelled: bool) -> Graph:
        return self._network.test if labelled else self._network.deploy

    def _trace(
        self,
        fields: tuple[tuple[str, Field], ...],
        size: int | None,
        blobs: tuple[str, ...],
        labelled: bool,
        as_is: bool,
        mirrors: bool,
    ) -> Any:
        graph, parameters, preprocessing = self.graph(labelled), self._network.parameters, self._preprocessing
        shapes = {name: field.shape for name, field in fields}
        data = input_among(shapes)
        if not as_is:
            preprocessing = preprocessing.at_size(shapes[data])
            shapes |= {
                name: cropped_shape(shapes[name], preprocessing.options)
                for name in preprocessing.pictures.keys() & shapes
            }
            shapes[data] = preprocessing.output_shape
        if not labelled and any(shapes[name] != shape for name, shape in graph.inputs.items()):
            graph = resized(graph, shapes, parameters)

        def forward(weights: dict[str, Tensor], batch: dict[str, Tensor], mirrored: Tensor) -> tuple[dict, dict]:
            if as_is:
                inputs = {name: to_runtime(tf.cast(values, tf.float32)) for name, values in batch.items()}
            else:
                inputs = graph_inputs(batch, preprocessing, None)
            if mirrors:
                inputs[data] = tf.where(mirrored[:, None, None, None], inputs[data][:, :, ::-1], inputs[data])
            done = run_graph(graph, weights, inputs, kernels="gpu" if self._xla or has_gpu() else "portable")
            tallies = {name: tf.stack([tally.total, tally.count]) for name, tally in done.tallies.items()}
            return tallies, {name: done.blob(name) for name in blobs}

        weights = {name: tf.TensorSpec(parameters[name].shape) for name in graph.parameters}
        signature = [weights, batch_spec(dict(fields), size), tf.TensorSpec([None], tf.bool)]
        return tf.function(forward, input_signature=signature, autograph=False, jit_compile=self._xla)

    def score(
        self,
        weights: Mapping[str, Tensor],
        task: Task,
        split: Dataset,
        batch_size: int,
        *,
        labelled: bool = True,
        keep_rows: bool = True,
        devices: Devices | None = None,
        advance: Callable[[int], None] = lambda done: None,
    ) -> ScoredSplit:
        """Each sample exactly once, whatever the batch size. With `devices`, every worker calls this for its share."""
        labelled = labelled and set(self._network.test.inputs) <= set(split.fields)
        tensors = {name: tf.convert_to_tensor(weights[name]) for name in self.graph(labelled).parameters}
        starts = range(0, len(split), batch_size)
        own = starts[devices.cluster.index :: devices.cluster.workers] if devices else starts

        counts: Counts = defaultdict(lambda: np.zeros(1))
        kept_scores, kept_labels = [], []
        # A worker with no share still scores a batch, uncounted, to learn the shapes of the counts.
        positions = [np.arange(at, min(at + batch_size, len(split))) for at in own or starts[:1]]
        with closing(prefetched(split.take, positions)) as batches:
            for indices, batch in zip(positions, batches, strict=True):
                found, scores, truth = self._count(tensors, task, split, indices, batch, labelled)
                for name, values in found.items():
                    counts[name] = counts[name] + values * bool(own)
                if keep_rows and scores is not None and _is_a_row(scores):
                    rows, labels = task.compact(scores, truth, self._network)
                    kept_scores.append(rows)
                    kept_labels += [] if labels is None else [labels]
                advance(len(batch["data"]))

        if devices:
            counts = {name: devices.total(counts[name]) for name in sorted(counts)}
        metrics = self._conclude(task, counts) | task.details(counts) if labelled else {}
        all_scores, all_labels = _joined(kept_scores), _joined(kept_labels)
        if all_scores is not None and all_labels is not None:
            metrics |= task.measure_ranking(all_scores, all_labels)
        return ScoredSplit(split.names, metrics, all_scores, all_labels, outputs=_means(self.graph(labelled), counts))

    def shares(
        self, weights: Mapping[str, Tensor], task: Task, split: Dataset, batch_size: int, parts: np.ndarray
    ) -> Shares:
        """Of every metric. A net's own layers give one sum for a batch, so each part has batches of its own."""
        tensors = {name: tf.convert_to_tensor(weights[name]) for name in self._network.test.parameters}

        def count(rows: np.ndarray) -> Counts:
            return added_up(
                self._count(tensors, task, split, own, split.take(own), labelled=True)[0]
                for own in _in_few_sizes(rows, batch_size)
            )

        return shares_of(parts, counts_by_part(parts, count), functools.partial(self._conclude, task))

    def _count(
        self,
        weights: Mapping[str, Tensor],
        task: Task,
        split: Dataset,
        indices: np.ndarray,
        batch: Batch,
        labelled: bool,
    ) -> tuple[Counts, np.ndarray | None, np.ndarray | None]:
        """With the scores and the labels. `batch` has the samples at these `indices`."""
        output = self._network.output
        tallies, blobs = self.forward(weights, batch, [output] if output else [], labelled=labelled)
        scores = blobs[output] if output else None
        counts = {f"blob/{blob}": tally.astype(np.float64) for blob, tally in tallies.items()}
        truth = self._preprocessing.follow("label", batch["label"]) if labelled and "label" in batch else None
        if scores is not None:
            scores, truth = task.compared(scores, truth, lambda: split.whole_masks(indices))
        if scores is not None and truth is not None:
            counts |= task.count(scores, truth)
        return counts, scores, truth

    def _conclude(self, task: Task, counts: Counts) -> dict[str, float]:
        metrics = graph_metrics(self._network.test, _means(self._network.test, counts))
        if self._network.output and task.metrics:
            concluded = task.conclude(counts)
            metrics |= {name: float(concluded[name]) for name in task.metrics}
        return metrics


def _means(graph: Graph, counts: Counts) -> dict[str, float]:
    return {blob: float(counts[f"blob/{blob}"][0] / max(1, counts[f"blob/{blob}"][1])) for blob in graph.tallied}


def _in_few_sizes(rows: np.ndarray, batch_size: int) -> Iterator[np.ndarray]:
    """Whole batches, and then powers of two: oneDNN and cuDNN prepare anew for each size that they meet."""
    while len(rows):
        size = batch_size if len(rows) >= batch_size else 1 << len(rows).bit_length() - 1
        yield rows[:size]
        rows = rows[size:]


def _is_a_row(scores: np.ndarray) -> bool:
    return scores.ndim < 4 or math.prod(scores.shape[2:]) == 1


def _joined(parts: Sequence[Rows]) -> Rows | None:
    return joined(parts) if parts else None
