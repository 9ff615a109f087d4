"""A model's main score from its predictions alone, so that an export can be scored in its own runtime."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from orchestrator.data.dataset import Batch
from orchestrator.errors import InputError, Problem
from orchestrator.inference.deployed import Deployed
from orchestrator.inference.feed import graph_inputs
from orchestrator.network.executor import run_graph
from orchestrator.network.graph import Blob, Graph, Node, needed_for
from orchestrator.network.layer import ScoringLayer
from orchestrator.network.layout import to_caffe
from orchestrator.options import Shape
from orchestrator.tasks.task import Counts


class MainScore:
    """The task's first metric. Where the task leaves scoring to the network's own layers, it is their accuracy, or
    else the mean absolute error against what their loss takes as the truth."""

    def __init__(self, deployed: Deployed) -> None:
        self._model = model = deployed.model
        self._task = model.task if model.task.metrics else deployed.task  # A deploy net may rank classes.
        self._scoring = None if model.task.metrics else _scoring_node(deployed)
        if self._scoring:
            self.rises = self._scoring.layer.type == "Accuracy"
            self.name = "accuracy" if self.rises else "mae"
        elif self._task.metrics:
            self.name, metric = next(iter(self._task.metrics.items()))
            self.rises = metric.rises
        else:
            message = "this network has no Accuracy or loss layer that compares its prediction with a label"
            raise InputError(Problem(message, "export it without --quantize, which must measure what is lost"))

    @property
    def shapes(self) -> dict[str, Shape]:
        """Of one decoded sample of each field that the truth comes from."""
        model = self._model
        read = {"label": model.labels.shape}
        if self._scoring:
            truth = self._scoring.inputs[1]
            read = self._graph_of(truth).inputs if truth.maker else {truth.name: truth.shape[1:]}
        stored = {**model.preprocessing.pictures, **{name: kind.shape for name, kind in model.data.kinds.items()}}
        return {name: stored.get(name, shape) for name, shape in read.items()}

    def of(self, predicted: Iterable[tuple[Batch, np.ndarray]]) -> float:
        """From batches of decoded samples, each with its predictions. NaN if any of those is not finite."""
        counts: Counts = defaultdict(int)  # type: ignore[arg-type]
        for batch, scores in predicted:
            if not np.isfinite(scores).all():
                return math.nan
            for name, values in self._count(batch, scores).items():
                counts[name] = counts[name] + values
        if self._scoring:
            return float(counts["total"] / max(1, int(counts["known"])))
        return float(self._task.conclude(counts)[self.name])

    def _count(self, batch: Batch, scores: np.ndarray) -> Counts:
        if self._scoring is None:
            truth = np.asarray(self._model.preprocessing.follow("label", batch["label"]))
            if self._task.exclusive and not 0 <= truth.min() <= truth.max() < scores.shape[1]:
                message = f"the model's labels are 0 to {scores.shape[1] - 1}, and a validation sample has another"
                raise InputError(Problem(message, "give --val samples whose labels are the indices of its outputs"))
            rows, labels = self._task.compared(scores, truth, lambda: list(truth[:, 0]))  # Masks as they are stored.
            return self._task.count(rows, truth if labels is None else labels)
        layer, truth = self._scoring.layer, self._computed(self._scoring.inputs[1], batch).ravel()
        if self.rises:
            values = scores.argmax(getattr(layer, "axis", 1)).ravel() == truth
        else:
            values = np.abs(scores.ravel().astype(np.float64) - truth)
        known = ~np.isnan(truth) & (truth != getattr(layer, "ignore_label", None))
        return {"total": values[known].sum(), "known": known.sum()}

    def _graph_of(self, blob: Blob) -> Graph:
        test = self._model.network.test
        return replace(test, nodes=tuple(needed_for([blob], test.nodes)), blobs={blob.name: blob}, loss_weights={})

    def _computed(self, blob: Blob, batch: Batch) -> np.ndarray:
        """A network may slice or scale its labels, or learn its own input."""
        kinds = self._model.data.kinds
        transformed = {name: kinds[name].transform(each) if name in kinds else each for name, each in batch.items()}
        inputs = graph_inputs(transformed, self._model.preprocessing, None)
        found = (
            run_graph(self._graph_of(blob), {}, inputs).blob(blob.name) if blob.maker else to_caffe(inputs[blob.name])
        )
        return np.asarray(found)


def _scoring_node(deployed: Deployed) -> Node | None:
    """The top-1 Accuracy, else the loss, that compares the main prediction with something that no weight changes."""
    test, output = deployed.model.network.test, deployed.graph.blobs[deployed.output]

    def suits(node: Node) -> bool:
        if not isinstance(node.layer, ScoringLayer) or len(node.inputs) != 2:
            return False
        scores, truth = node.inputs
        if node.layer.type == "Accuracy":
            is_comparable = getattr(node.layer, "top_k", 1) == 1
        else:
            is_comparable = math.prod(truth.shape[1:]) == math.prod(output.shape[1:])
        return (
            is_comparable
            and scores.shape[1:] == output.shape[1:]
            and not _makers(scores, test).isdisjoint(_makers(output, deployed.graph))
            and not any(each.parameters for each in needed_for([truth], test.nodes))
        )

    return min(filter(suits, test.nodes), key=lambda node: node.layer.type != "Accuracy", default=None)


def _makers(blob: Blob, graph: Graph) -> set[str | None]:
    """Its layer; and the one before, where its own could be an activation that only one phase has."""
    node = next((node for node in graph.nodes if blob in node.outputs), None)
    is_activation = node is not None and not node.parameters and len(node.inputs) == len(node.outputs) == 1
    return {blob.maker, node.inputs[0].maker} if node and is_activation else {blob.maker}
