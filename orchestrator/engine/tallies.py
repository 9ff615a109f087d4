"""What a graph's own losses and metrics come to."""

import re
from collections.abc import Mapping

from orchestrator.network.graph import Graph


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
