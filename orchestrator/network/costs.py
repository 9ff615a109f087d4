"""What each layer of a network costs, and how much of the image it sees."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from orchestrator.network.build import Network
from orchestrator.network.graph import Blob, Graph, Node
from orchestrator.network.layer import ScoringLayer, Window
from orchestrator.options import shown

_SECOND_GIVES_A_SIZE = ("Crop", "Upsample")


class Cost(NamedTuple):
    node: Node
    parameters: int
    """A shared one counts at its first layer."""
    multiply_adds: int
    field: str
    """The height and width of the input that one output value can depend on, padding included. Empty without images."""
    reads: tuple[Blob, ...]
    """In either phase."""
    shape: str

    @property
    def inputs(self) -> str:
        return ", ".join(blob.maker or blob.name for blob in self.reads)


def costs_of(network: Network) -> list[Cost]:
    """For one sample. The user's layers of both phases, and then those that the task adds for training."""
    costs = {cost.node.key: cost for cost in _costs(network, network.train)}
    for cost in _costs(network, network.test):
        if trained := costs.get(cost.node.key):
            makers = {blob.maker for blob in trained.reads}
            others = (blob for blob in cost.reads if blob.maker and blob.maker not in makers)
            costs[cost.node.key] = trained._replace(reads=(*trained.reads, *others))
        elif cost.node.key in network.source.layers:
            costs[cost.node.key] = cost
    if network.train.whole_batches:  # Reshapes lie among the user's layers.
        return list(costs.values())
    return [costs[key] for key in dict.fromkeys([*network.source.layers, *costs])]


def receptive_fields(graph: Graph) -> dict[Blob, Window | None]:
    """Of each blob that comes from an image. None is the whole image."""
    images = (blob for node in graph.nodes for blob in node.inputs if blob.maker is None and len(blob.shape) == 4)
    fields: dict[Blob, Window | None] = dict.fromkeys(images, Window())
    for node in graph.nodes:
        read = [
            blob for blob in node.inputs[: 1 if node.layer.type in _SECOND_GIVES_A_SIZE else None] if blob in fields
        ]
        if read and node.outputs and not isinstance(node.layer, ScoringLayer):
            fields |= dict.fromkeys(node.outputs, _seen(node, {blob: fields[blob] for blob in read}))
    return fields


def _costs(network: Network, graph: Graph) -> Iterator[Cost]:
    fields = receptive_fields(graph)
    for node in graph.nodes:
        field = ""
        if node.outputs and node.outputs[0] in fields:
            window = fields[node.outputs[0]]
            field = shown(tuple(map(math.ceil, window.size))) if window else "all"
        count = node.layer.multiply_adds([blob.shape for blob in node.inputs])
        count *= math.prod(node.inputs[0].shape[:1]) if graph.whole_batches else 1
        shape = ", ".join(shown(graph.one_sample(blob)) for blob in node.outputs)
        yield Cost(node, network.own_parameters(node), count, field, node.inputs, shape)


def _seen(node: Node, fields: Mapping[Blob, Window | None]) -> Window | None:
    """A window of k adds k - 1 steps of its input to the widest of its inputs' fields. None is the whole image."""
    window, known = node.layer.window([blob.shape for blob in node.inputs]), list(filter(None, fields.values()))
    if window is None or len(known) < len(fields):
        return None
    height, width = (max(each.size[at] + (window.size[at] - 1) * each.stride[at] for each in known) for at in (0, 1))
    down, across = (max(each.stride[at] for each in known) * window.stride[at] for at in (0, 1))
    return Window((height, width), (down, across))
