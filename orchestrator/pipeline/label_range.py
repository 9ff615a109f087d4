"""Under `task: custom` labels reach the loss as they are stored, so each must be the index of an output."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from orchestrator.data.columns import blocks
from orchestrator.data.part import Part
from orchestrator.errors import Problem, Problems
from orchestrator.network.build import Network
from orchestrator.network.graph import Blob, Graph, Node
from orchestrator.options import Shape
from orchestrator.transform.pictures import centre

_INDEXED_BY_LABEL = ("SoftmaxWithLoss", "HingeLoss", "Accuracy")
_KEEP_VALUES = ("Reshape", "Flatten", "Split", "Slice")


def check_label_range(network: Network, uses: Iterable[tuple[Graph, Part]]) -> None:
    """Reports one mistake for each layer that sets the number of outputs."""
    found: dict[str, Problem] = {}
    for graph, part in uses:
        makers = {blob: node for node in graph.nodes for blob in node.outputs}
        for node in graph.nodes:
            if node.layer.type in _INDEXED_BY_LABEL:
                head = _head(node, makers)
                if head.key not in found and (problem := _out_of_range(network, node, head, makers, part)):
                    found[head.key] = problem
    Problems(found.values()).raise_any()


def _head(judge: Node, makers: dict[Blob, Node]) -> Node:
    node = makers.get(judge.inputs[0])
    while node and not hasattr(node.layer, "num_output"):
        node = makers.get(node.inputs[0])
    return node or judge


def _out_of_range(network: Network, judge: Node, head: Node, makers: dict[Blob, Node], part: Part) -> Problem | None:
    scores, labels = judge.inputs
    is_hinge = judge.layer.type == "HingeLoss"
    classes = math.prod(scores.shape[1:]) if is_hinge else scores.shape[getattr(judge.layer, "axis", 1)]
    if (route := _route(labels, makers)) is None:
        return None
    field, pick = route
    first, lowest, highest, count = None, 0, 0, 0
    for rows, stored in _stored(part, field):
        values = pick(stored).reshape(len(rows), -1).astype(np.int64)
        wrong = ((values < 0) | (values >= classes)) & (values != getattr(judge.layer, "ignore_label", None))
        if wrong.any():
            first = first or (int(rows[wrong.any(axis=1)][0]), int(values[wrong][0]))
            lowest, highest = min(lowest, int(values[wrong].min())), max(highest, int(values[wrong].max()))
            count += int(wrong.any(axis=1).sum())
    if first is None:
        return None
    row, label = first
    message = (
        f"gives {classes} outputs, for the labels 0 to {classes - 1}, but {part.samples.names[row]} in "
        f"{part.samples.place(row)} has the label {label}"
        + f", and {count - 1:,} more samples are out of range"
        * (count > 1)
    )
    fix = f"set `num_output: {highest + 1}`, or number the classes from 0"
    if lowest < 0 or highest == 255:
        odd = lowest or highest
        fix = f"if {odd} means no label, give `{judge.name}` `ignore_label: {odd}`; else number the classes from 0"
    return network.source.problem(head.key, message, fix, "num_output")


def _route(blob: Blob, makers: dict[Blob, Node]) -> tuple[str, Callable[[np.ndarray], np.ndarray]] | None:
    """The field behind a blob, and how to get the blob from it. None where the net computes its labels."""
    node = makers.get(blob)
    if node is None:
        return blob.name, lambda values: _middle(values, blob.shape[1:])
    if node.layer.type not in _KEEP_VALUES or (earlier := _route(node.inputs[0], makers)) is None:
        return None
    field, pick = earlier
    if node.layer.type != "Slice":
        return field, lambda values: pick(values).reshape(-1, *blob.shape[1:])
    axis = getattr(node.layer, "axis", 1)
    cuts = np.cumsum([output.shape[axis] for output in node.outputs])
    return field, lambda values: np.split(pick(values), cuts, axis)[node.outputs.index(blob)]


def _middle(values: np.ndarray, shape: Shape) -> np.ndarray:
    """A label that is a picture is cropped with its image."""
    is_cropped = values[0].size != math.prod(shape)
    return centre(values, shape) if is_cropped else values.reshape(-1, *shape)


def _stored(part: Part, field: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The source's rows and their values, in stretches."""
    column = part.samples.columns.get(field)
    if field == "label" and part.targets:
        yield part.rows, part.targets.values[:]
    elif column is not None and column.field:
        try:
            for positions in blocks(len(part), column.field):
                yield part.rows[positions], column.take(part.rows[positions])
        finally:
            column.close()
