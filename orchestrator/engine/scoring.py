"""Scoring a split: each sample exactly once, whatever the batch size. The last batch is simply shorter."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.data.dataset import Dataset
from orchestrator.engine.decisions import THRESHOLD, decide
from orchestrator.engine.devices import Devices
from orchestrator.engine.executor import run_graph
from orchestrator.engine.feed import batch_spec, graph_inputs, prefetched
from orchestrator.engine.metrics import Counts, higher_is_better, task_metrics
from orchestrator.engine.tallies import graph_metrics, metric_name
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network
from orchestrator.network.graph import ignored_label
from orchestrator.rows import WIDE, Rows, SparseRows, joined
from orchestrator.tf import Tensor, tf
from orchestrator.transform.preprocessing import Preprocessing


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    """Without the split's name: accuracy, loss. Empty for samples without labels."""
    outputs: dict[str, float]
    """The network's own losses and metrics, by blob."""
    scores: Rows | None
    """A row for each sample. None where they were not asked for, or are whole pictures.

    Of very many classes, only those that decide the answer and its certainty have their scores.
    """
    labels: Rows | None


def metric_names(network: Network, labels: LabelMap) -> list[str]:
    """The metrics that can be monitored, the default first."""
    task = task_metrics(labels)
    own = ["accuracy"] * bool(network.test.accuracy) + ["loss"] * bool(network.test.loss_weights)
    return list(dict.fromkeys([*(task.names if task else ()), *own]))


def rising_metrics(network: Network, labels: LabelMap) -> list[str]:
    """Those of which more is better. A layer's name says nothing, so this goes by its type."""
    layers = (node for graph in (network.train, network.test) for node in graph.nodes)
    own = {metric_name(node.outputs[0].name) for node in layers if node.layer.type == "Accuracy"}
    return sorted({*own, *filter(higher_is_better, metric_names(network, labels))})


class Scorer:
    def __init__(self, network: Network, preprocessing: Preprocessing, labels: LabelMap) -> None:
        self._network = network
        self._preprocessing = preprocessing
        self._labels = labels
        self._traced: dict[tuple, Any] = {}

    def score(
        self,
        weights: Mapping[str, Tensor],
        split: Dataset,
        batch_size: int,
        *,
        labelled: bool = True,
        keep_rows: bool = True,
        devices: Devices | None = None,
        advance: Callable[[int], None] = lambda done: None,
    ) -> Evaluation:
        """With `devices`, every worker must call this, and each scores its share of the batches."""
        labelled = labelled and set(self._network.test.inputs) <= set(split.fields)
        task = task_metrics(self._labels) if labelled and self._network.output else None
        forward = self._forward(split, labelled)
        tensors = {name: tf.convert_to_tensor(values) for name, values in weights.items()}
        starts = range(0, len(split), batch_size)
        own = starts[devices.cluster.index :: devices.cluster.workers] if devices else starts

        counts: Counts = defaultdict(lambda: np.zeros(1))
        kept_scores, kept_labels = [], []
        # A worker with no share still scores a batch, uncounted, to learn the shapes of the counts.
        batches = prefetched(lambda at: split.take(np.arange(at, min(at + batch_size, len(split)))), own or starts[:1])
        with closing(batches):
            for batch in batches:
                tallies, output = forward(tensors, batch)
                scores = None if output is None else output.numpy()
                found = {f"blob/{blob}": tally.numpy() for blob, tally in tallies.items()}
                truth = self._preprocessing.follow("label", batch["label"]) if labelled and "label" in batch else None
                if task and scores is not None and truth is not None:
                    found |= task.count(self._labels, scores, truth)
                for name, values in found.items():
                    counts[name] = counts[name] + values * bool(own)
                if keep_rows and scores is not None and _is_a_row(scores):
                    kept_scores.append(self._deciding(scores, truth))
                    kept_labels += [] if truth is None else [self._compact(truth)]
                advance(len(batch["data"]))

        if devices:
            counts = {name: devices.total(counts[name]) for name in sorted(counts)}
        outputs = {blob: float(counts[f"blob/{blob}"][0] / max(1, counts[f"blob/{blob}"][1])) for blob in tallies}
        metrics = graph_metrics(self._network.test, outputs) if labelled else {}
        if task:
            concluded = task.conclude(counts)
            metrics |= {name: float(concluded[name]) for name in task.names}
        return Evaluation(metrics, outputs, _joined(kept_scores), _joined(kept_labels))

    def _deciding(self, scores: np.ndarray, truth: np.ndarray | None) -> Rows:
        task, network = self._labels.task, self._network
        is_softmax = task == "custom" and network.deploy.type_behind(network.output or "") == "Softmax"
        names_a_class = is_softmax and (truth is None or truth[0].size == 1) and ignored_label(network.test) is None
        if scores.ndim != 2 or scores.shape[1] <= WIDE or not (names_a_class or task in ("classify", "multilabel")):
            return scores
        kept = scores > THRESHOLD if task == "multilabel" else np.zeros(scores.shape, bool)
        kept[np.arange(len(scores)), decide(LabelMap(task="classify"), np.where(kept, 0, scores))] = True
        kept |= truth == 1 if task == "multilabel" and truth is not None else False
        return SparseRows(np.where(kept, scores, 0))

    def _compact(self, truth: np.ndarray) -> Rows:
        return SparseRows(truth) if self._labels.task == "multilabel" and truth.shape[1] > WIDE else truth

    def _forward(self, split: Dataset, labelled: bool) -> Any:
        graph = self._network.test if labelled else self._network.deploy
        output = self._network.output

        def forward(weights: dict[str, Tensor], batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
            done = run_graph(graph, weights, graph_inputs(batch, self._preprocessing, None), None)
            tallies = {blob: tf.stack([tally.total, tally.count]) for blob, tally in done.tallies.items()}
            return tallies, done.blob(output) if output else None

        signature = (labelled, *split.fields.items())
        if signature not in self._traced:
            weights = {name: tf.TensorSpec(parameter.shape) for name, parameter in self._network.parameters.items()}
            specs = [weights, batch_spec(split.fields, None)]
            self._traced[signature] = tf.function(forward, input_signature=specs, autograph=False)
        return self._traced[signature]


def _is_a_row(scores: np.ndarray) -> bool:
    return scores.ndim < 4 or math.prod(scores.shape[2:]) == 1


def _joined(parts: list[Rows]) -> Rows | None:
    return joined(parts) if parts else None
