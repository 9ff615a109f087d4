"""A network in one phase, bound to the shapes of its inputs. Nothing here computes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from orchestrator.errors import InputError, Problem
from orchestrator.network.fillers import Filler
from orchestrator.network.layer import Layer, Phase, ScoringLayer, ShapeError
from orchestrator.options import Shape, shown


class Blob(NamedTuple):
    """One value. A layer that works in place makes a new blob with the old one's name."""

    name: str
    maker: str | None
    """The layer's key; None for an input."""
    shape: Shape
    """With the batch axis; () for one number, such as a loss."""


@dataclass(frozen=True)
class Parameter:
    shape: Shape
    lr_mult: float
    decay_mult: float
    trained: bool
    """False for statistics, and for what is frozen or used only in testing."""
    filler: Filler
    layer: str
    """The key of the first layer that uses it."""


@dataclass(frozen=True)
class Node:
    key: str
    layer: Layer
    inputs: tuple[Blob, ...]
    outputs: tuple[Blob, ...]
    parameters: tuple[str, ...]

    @property
    def name(self) -> str:
        """Its name in Caffe's files."""
        return self.layer.name or self.key


@dataclass(frozen=True)
class Graph:
    phase: Phase
    batch_size: int
    """What the blobs' shapes were worked out for. The graph runs at any batch size."""
    nodes: tuple[Node, ...]
    blobs: Mapping[str, Blob]
    """By name, each at its last value; also by the key of the layer that makes it."""
    outputs: tuple[str, ...]
    """What no layer reads, in order of name as Caffe prints them; for deployment, the predictions."""
    loss_weights: Mapping[str, float]
    accuracy: str | None = None
    """The tally that is top-1 accuracy."""
    whole_batches: bool = False
    """Whether axis 0 is time, so that all of a blob belongs to one sample."""

    @property
    def inputs(self) -> dict[str, Shape]:
        """One sample of each field that is read."""
        read = (blob for node in self.nodes if node.outputs for blob in node.inputs)
        return {blob.name: blob.shape[1:] for blob in read if blob.maker is None}

    @property
    def shapes(self) -> dict[str, Shape]:
        """One sample of each blob."""
        return {name: blob.shape[1:] for name, blob in self.blobs.items()}

    def one_sample(self, blob: Blob) -> Shape:
        return blob.shape if self.whole_batches else blob.shape[1:]

    @property
    def tallied(self) -> list[str]:
        """The blobs that are averaged over batches: losses, metrics, and outputs that are one number."""
        scored = [node.outputs[0].name for node in self.nodes if isinstance(node.layer, ScoringLayer)]
        numbers = [name for name in self.outputs if self.blobs[name].shape == ()]
        return list(dict.fromkeys([*scored, *self.loss_weights, *numbers]))

    @property
    def parameters(self) -> list[str]:
        """In Caffe's order, which is that of a solverstate's history."""
        return list(dict.fromkeys(name for node in self.nodes for name in node.parameters))

    def type_behind(self, name: str) -> str | None:
        """The type of the layer that makes a blob; None for an input."""
        return next((node.layer.type for node in self.nodes if self.blobs[name] in node.outputs), None)


def needed_for(blobs: Iterable[Blob], nodes: Sequence[Node]) -> list[Node]:
    """The nodes that these blobs depend on, in order."""
    wanted, needed = set(blobs), []
    for node in reversed(nodes):
        if wanted.intersection(node.outputs):
            wanted.update(node.inputs)
            needed.append(node)
    return needed[::-1]


def ignored_label(graph: Graph) -> float | None:
    """The value of `label` that every loss and metric passes over, if there is one."""
    carrying: set[Blob] = {blob for node in graph.nodes for blob in node.inputs if blob[:2] == ("label", None)}
    ignored: set[float | None] = set()
    for node in (node for node in graph.nodes if carrying.intersection(node.inputs)):
        if node.layer.type in ("Reshape", "Flatten", "Split") or node.key == "scaled_label":
            carrying.update(node.outputs)
        else:
            blank = math.nan if getattr(node.layer, "ignore_blank", False) else None
            ignored.add(getattr(node.layer, "ignore_label", blank))
    return ignored.pop() if len(ignored) == 1 else None


def resized(graph: Graph, inputs: Mapping[str, Shape], parameters: Mapping[str, Parameter]) -> Graph:
    """At another input size, with the weights that it has."""
    new = {
        Blob(name, None, (graph.batch_size, *shape)): Blob(name, None, (graph.batch_size, *inputs[name]))
        for name, shape in graph.inputs.items()
    }
    nodes = []
    for node in graph.nodes:
        try:
            nodes.append(_resized_node(node, tuple(new.get(blob, blob) for blob in node.inputs), parameters))
        except ShapeError as mismatch:
            given, made_for = (
                " and ".join(shown(sizes[name]) for name in graph.inputs) for sizes in (inputs, graph.inputs)
            )
            message = f"the network cannot take {given}: layer `{node.key}` {mismatch.message}"
            raise InputError(Problem(message, f"give it {made_for}, the size that it was made for")) from None
        new.update(zip(node.outputs, nodes[-1].outputs, strict=True))
    return replace(graph, nodes=tuple(nodes), blobs={name: new.get(blob, blob) for name, blob in graph.blobs.items()})


def _resized_node(node: Node, inputs: tuple[Blob, ...], parameters: Mapping[str, Parameter]) -> Node:
    shapes = [blob.shape for blob in inputs]
    outputs = tuple(map(lambda blob, shape: blob._replace(shape=shape), node.outputs, node.layer.output_shapes(shapes)))
    for name, slot in zip(node.parameters, node.layer.slots(shapes), strict=True):
        if slot.shape != parameters[name].shape:
            raise ShapeError(f"would need {shown(slot.shape)} weights, and has {shown(parameters[name].shape)}", "")
    return replace(node, inputs=inputs, outputs=outputs)
