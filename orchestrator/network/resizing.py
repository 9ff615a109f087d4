"""A graph at another input size, with the weights that it has."""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.errors import InputError, Problem
from orchestrator.network.graph import Blob, Graph, Node, Parameter
from orchestrator.network.layer import Misfit
from orchestrator.options import Shape, shown


def resized(graph: Graph, inputs: Mapping[str, Shape], parameters: Mapping[str, Parameter]) -> Graph:
    new = {
        Blob(name, None, (graph.batch_size, *shape)): Blob(name, None, (graph.batch_size, *inputs[name]))
        for name, shape in graph.inputs.items()
    }
    nodes = []
    for node in graph.nodes:
        try:
            nodes.append(_resized_node(node, tuple(new.get(blob, blob) for blob in node.inputs), parameters))
        except Misfit as misfit:
            given, made_for = (
                " and ".join(shown(sizes[name]) for name in graph.inputs) for sizes in (inputs, graph.inputs)
            )
            message = f"the network cannot take {given}: layer `{node.key}` {misfit.message}"
            raise InputError(Problem(message, f"give it {made_for}, the size that it was made for")) from None
        new.update(zip(node.outputs, nodes[-1].outputs, strict=True))
    return replace(graph, nodes=tuple(nodes), blobs={name: new.get(blob, blob) for name, blob in graph.blobs.items()})


def _resized_node(node: Node, inputs: tuple[Blob, ...], parameters: Mapping[str, Parameter]) -> Node:
    shapes = [blob.shape for blob in inputs]
    outputs = tuple(map(lambda blob, shape: blob._replace(shape=shape), node.outputs, node.layer.output_shapes(shapes)))
    for name, slot in zip(node.parameters, node.layer.slots(shapes), strict=True):
        if slot.shape != parameters[name].shape:
            raise Misfit(f"would need {shown(slot.shape)} weights, and has {shown(parameters[name].shape)}", "")
    return replace(node, inputs=inputs, outputs=outputs)
