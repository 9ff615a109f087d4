"""Layers that have landed after a classifier's head, where they spoil its scores or do nothing."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.errors import InputError
from orchestrator.network.graph import Blob, Graph, Node, needed_for
from orchestrator.network.head import Objective
from orchestrator.network.layer import Loss, ScoringLayer
from orchestrator.network.source import LayerSource

_KEEP_SCORES = ("Bias", "Concat", "Eltwise", "Flatten", "Pooling", "Rescale", "Reshape", "Scale", "Slice", "Split")
_READ_SCORES = ("ArgMax", "Sigmoid", "Softmax")
"""Beside a net's own loss, these give one more output."""


def check_late_layers(graph: Graph, source: LayerSource, task: Objective) -> list[str]:
    """Raises for a layer that was added to another's network. One's own get notes."""
    makers = {blob: node for node in graph.nodes for blob in node.outputs}
    losses = [node for node in graph.nodes if isinstance(node.layer, Loss)]
    used = {node.key for node in needed_for((graph.blobs[name] for name in graph.loss_weights), graph.nodes)}

    def behind(blob: Blob) -> Iterator[Node]:
        """The user's layers that lead to it, from the last."""
        while node := makers.get(blob):
            yield from [node] * (node.key in source.layers)
            blob = node.inputs[0]

    notes = []
    for loss in (node for node in losses if task.has_one_class or _is_for_classes(node)):
        way = list(behind(loss.inputs[0]))
        sizing = [node for node in way if hasattr(node.layer, "num_output")]
        head = next((node for node in sizing if node.key not in source.added), None)
        if head is None:
            continue
        last = way[: next(at for at, node in enumerate(way) if node.key not in source.added)]
        is_replaced = _has_its_width(sizing[0], task) or not _has_its_width(head, task)
        new_head = sizing[0] if sizing[0] in last and is_replaced else None
        late = [node for node in last[: last.index(new_head) if new_head else None] if not _keeps_scores(node)]
        idle = (
            node
            for node in graph.nodes
            if node.key in source.added and node.key not in used and way[0].outputs[0] in node.inputs
        )
        late += [node for node in idle if node.outputs and not _only_reads(node)]
        if late:
            before = (new_head or head).key
            harm = "would spoil them" if late[-1].key in used else "no loss reads it"
            message = f"lands after `{before}`, which gives the scores of the classes, and {harm}"
            fix = f"put it in front with `before: {before}`, or name its place with `after`"
            raise InputError(replace(source.problem(late[-1].key, message, fix), fix=fix))
        if new_head and _has_its_width(head, task) and task.width(head.layer):
            notes.append(
                f"`{new_head.key}` sees only the scores that `{head.key}` gives. To take that layer's place, give "
                f"`{head.key}` `remove: true`; to add layers in front of it, give them `before: {head.key}`."
            )
        elif way[0].layer.type in ("Dropout", "ReLU") and way[1] is head:
            notes.append(f"`{way[0].key}` spoils the scores that `{head.key}` gives: put it before that layer.")
    return notes


def _is_for_classes(loss: Node) -> bool:
    return getattr(loss.layer, "activation", None) is not None or loss.layer.type == "HingeLoss"


def _has_its_width(node: Node, task: Objective) -> bool:
    """Any, where the net's own loss decides."""
    return task.width(node.layer) in (0, getattr(node.layer, "num_output", 0))


def _keeps_scores(node: Node) -> bool:
    return node.layer.type in _KEEP_SCORES or (node.layer.type == "Power" and getattr(node.layer, "power", 0) == 1)


def _only_reads(node: Node) -> bool:
    return (
        isinstance(node.layer, ScoringLayer) or node.layer.type in (*_READ_SCORES, "Reduction") or _keeps_scores(node)
    )
