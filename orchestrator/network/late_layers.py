"""Layers that have landed after a classifier's head, where they spoil its scores or do nothing."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from orchestrator.errors import InputError
from orchestrator.network.graph import Blob, Graph, Node, needed_for
from orchestrator.network.head import Objective
from orchestrator.network.layer import Loss, ScoringLayer
from orchestrator.network.source import LayerSource

_REARRANGE = ("Flatten", "Reshape", "Split")
_KEEP_SCORES = (*_REARRANGE, "Bias", "Concat", "Crop", "Eltwise", "Pooling", "Rescale", "Scale", "Slice", "Upsample")
_PROBABILITIES = ("Sigmoid", "Softmax")


def check_late_layers(graphs: Iterable[Graph], source: LayerSource, task: Objective) -> list[str]:
    """Raises for a layer that was added to another's network. One's own get notes."""
    notes = []
    for graph in graphs:
        for loss in (node for node in graph.nodes if isinstance(node.layer, Loss)):
            if task.has_one_class or getattr(loss.layer, "activation", None) or loss.layer.type == "HingeLoss":
                notes += _End(graph, loss, source, task).checked()
    return list(dict.fromkeys(notes))


class _End:
    """The way from the layers that size the scores to one loss."""

    def __init__(self, graph: Graph, loss: Node, source: LayerSource, task: Objective) -> None:
        self._graph, self._loss, self._source, self._task = graph, loss, source, task
        self._way = [node for node in _behind(loss.inputs[0], graph) if node.key in source.layers]
        self._sizing = [node for node in self._way if hasattr(node.layer, "num_output")]

    def checked(self) -> list[str]:
        added, way = self._source.added, self._way
        head = next((node for node in self._sizing if node.key not in added), None)
        if head is None:
            return []
        last = list(itertools.takewhile(lambda node: node.key in added or node.layer.type in _REARRANGE, way))
        is_replaced = self._sizing[0] in last and (
            self._has_its_width(self._sizing[0]) or not self._has_its_width(head)
        )
        final = self._sizing[0] if is_replaced else head
        for node in reversed(last[: last.index(final) if is_replaced else None]):
            if not _keeps_scores(node):
                raise self._late(node, final, "would spoil them")
        self._check_idle(final)
        if is_replaced and (old := way[len(last)]).layer.type in _PROBABILITIES:
            fix = f"give `{old.key}` and `{head.key}` `remove: true`, or new layers `before: {head.key}`"
            raise self._refusal(last[-1], f"lands after `{old.key}`, and sees only the old head's probabilities", fix)
        if is_replaced and self._has_its_width(head) and self._task.width(head.layer):
            harm = f"sees only the scores that `{head.key}` gives"
            fix = f"give `{head.key}` `remove: true` to replace it, or new layers `before: {head.key}`"
            if not self._source.written[head.key].brought:  # Two networks were merged, where one was to replace.
                raise self._refusal(final, harm, fix)
            return [f"`{final.key}` {harm}: {fix}."]
        if way[0] is not final and not _keeps_scores(way[0]) and way[0].layer.type not in _PROBABILITIES:
            return [f"`{way[0].key}` spoils the scores that `{final.key}` gives: put it before that layer."]
        return []

    def _check_idle(self, head: Node) -> None:
        """Beside a net's own loss, a layer that goes last reads the scores, and nothing reads it."""
        graph, after = self._graph, set(self._way[0].outputs)
        used = {node.key for node in needed_for(map(graph.blobs.__getitem__, graph.loss_weights), graph.nodes)}
        for node in (node for node in graph.nodes if after.intersection(node.inputs)):
            after.update(node.outputs)
            if node.key not in self._source.added or node.key in used or node.layer.input or _only_reads(node):
                continue
            if self._has_its_width(head):
                raise self._late(node, head, "no loss reads it")
            fix = f"to make it part of the head, give it `before: {self._loss.key}`; else name its place with `after`"
            raise self._refusal(node, f"lands after `{self._loss.key}`, and no loss reads it", fix)

    def _has_its_width(self, node: Node) -> bool:
        """Any, where the net's own loss decides."""
        return self._task.width(node.layer) in (0, getattr(node.layer, "num_output", 0))

    def _late(self, node: Node, head: Node, harm: str) -> InputError:
        message = f"lands after `{head.key}`, which gives the scores of the classes, and {harm}"
        return self._refusal(
            node, message, f"put it in front with `before: {head.key}`, or name its place with `after`"
        )

    def _refusal(self, node: Node, message: str, fix: str) -> InputError:
        return InputError(replace(self._source.problem(node.key, message, fix), fix=fix))


def _behind(blob: Blob, graph: Graph) -> Iterator[Node]:
    """The layers that lead to it through their first inputs, from the last."""
    makers = {made: node for node in graph.nodes for made in node.outputs}
    while node := makers.get(blob):
        yield node
        blob = node.inputs[0]


def _keeps_scores(node: Node) -> bool:
    return node.layer.type in _KEEP_SCORES or (node.layer.type == "Power" and getattr(node.layer, "power", 0) == 1)


def _only_reads(node: Node) -> bool:
    """It gives one more output or figure, or none."""
    is_figure = isinstance(node.layer, ScoringLayer) or node.layer.type in (*_PROBABILITIES, "ArgMax", "Reduction")
    return is_figure or _keeps_scores(node) or not node.outputs
