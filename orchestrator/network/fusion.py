"""Runs of layers around a BatchNorm that are faster as one operation."""

from collections import Counter
from typing import NamedTuple

from orchestrator.network.graph import Blob, Graph, Node
from orchestrator.network.layers.batch_norm import BatchNorm
from orchestrator.network.layers.convolution import Convolution
from orchestrator.network.layers.scale import Scale


class Fusion(NamedTuple):
    convolution: Node | None
    """Only before stored statistics, which then fold into its weights."""
    norm: Node
    scale: Node | None

    @property
    def nodes(self) -> list[Node]:
        return [node for node in (self.convolution, self.norm, self.scale) if node]


def fusions(graph: Graph) -> list[Fusion]:
    readers = Counter(blob for node in graph.nodes for blob in node.inputs)
    readers.update(graph.blobs[name] for name in graph.loss_weights)
    makers = {node.outputs: node for node in graph.nodes}
    # By the blob that each alone reads, with nothing else beside it.
    followers: dict[tuple[Blob, ...], Node] = {
        node.inputs: node
        for node in graph.nodes
        if len(node.inputs) == 1 and readers[node.inputs[0]] == 1 and all(node.layer.propagate_down)
    }
    found = []
    for norm in graph.nodes:
        if not isinstance(norm.layer, BatchNorm):
            continue
        before = makers.get(norm.inputs) if norm.inputs in followers else None
        if not (before and isinstance(before.layer, Convolution) and norm.layer.uses_stored(graph.phase == "train")):
            before = None
        after = followers.get(norm.outputs)
        if not (after and isinstance(after.layer, Scale) and after.layer.axis == after.layer.num_axes == 1):
            after = None
        if before or after:
            found.append(Fusion(before, norm, after))
    return found
