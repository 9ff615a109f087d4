"""Scoring a split: each sample exactly once, whatever the batch size. The last batch is simply shorter."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from orchestrator.data.dataset import Dataset
from orchestrator.engine.devices import Devices
from orchestrator.engine.executor import run_graph
from orchestrator.engine.feed import batch_spec, graph_inputs, prefetched
from orchestrator.engine.tallies import graph_metrics, metric_name
from orchestrator.network.build import Network
from orchestrator.rows import Rows, joined
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tasks.task import ACCURACY, LOSS, Counts, Metric, Task
from orchestrator.tf import Tensor, tf
from orchestrator.transform.preprocessing import Preprocessing


def metrics_of(network: Network, task: Task) -> dict[str, Metric]:
    """Those that can be monitored, the default first."""
    own = [("accuracy", ACCURACY)] * bool(network.test.accuracy) + [("loss", LOSS)] * bool(network.test.loss_weights)
    return task.metrics | dict(own)


def rising_metrics(network: Network, task: Task) -> list[str]:
    """Those of which more is better. A layer's name says nothing, so this goes by its type."""
    layers = (node for graph in (network.train, network.test) for node in graph.nodes)
    own = {metric_name(node.outputs[0].name) for node in layers if node.layer.type == "Accuracy"}
    return sorted(own | {name for name, metric in metrics_of(network, task).items() if metric.rises})


class Scorer:
    def __init__(self, network: Network, preprocessing: Preprocessing, task: Task) -> None:
        self._network = network
        self._preprocessing = preprocessing
        self._task = task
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
    ) -> ScoredSplit:
        """With `devices`, every worker must call this, and each scores its share of the batches."""
        labelled = labelled and set(self._network.test.inputs) <= set(split.fields)
        task = self._task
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
                if scores is not None and truth is not None:
                    found |= task.count(scores, truth)
                for name, values in found.items():
                    counts[name] = counts[name] + values * bool(own)
                if keep_rows and scores is not None and _is_a_row(scores):
                    rows, truth = task.compact(scores, truth, self._network)
                    kept_scores.append(rows)
                    kept_labels += [] if truth is None else [truth]
                advance(len(batch["data"]))

        if devices:
            counts = {name: devices.total(counts[name]) for name in sorted(counts)}
        outputs = {blob: float(counts[f"blob/{blob}"][0] / max(1, counts[f"blob/{blob}"][1])) for blob in tallies}
        metrics = graph_metrics(self._network.test, outputs) if labelled else {}
        if labelled and self._network.output and task.metrics:
            concluded = task.conclude(counts)
            metrics |= {name: float(concluded[name]) for name in task.metrics}
        kept = _joined(kept_scores), _joined(kept_labels)
        return ScoredSplit(split.names, metrics, *kept, lambda at: split.take(at)["data"], outputs)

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
