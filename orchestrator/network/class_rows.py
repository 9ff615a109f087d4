"""Carrying a head over to other classes: each class that it knew keeps its rows, wherever it now stands."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orchestrator.errors import listing
from orchestrator.network.build import Network
from orchestrator.network.graph import Blob, Graph, Node
from orchestrator.network.head import Objective
from orchestrator.network.layer import Layer, Loss
from orchestrator.network.layers.recurrent import Recurrent

NEW = -1
_UNLIKELY = -2.0
"""The score that a new class starts at under a sigmoid: a probability of 0.12."""


@dataclass(frozen=True)
class ClassChange:
    """From the task of an earlier model to that of this run."""

    before: Objective
    after: Objective
    exclusive: bool
    """Whether the classes now compete, as under a softmax."""

    @cached_property
    def sources(self) -> list[int]:
        """For each class, its earlier index or `NEW`. By name; by label only where one side has no names."""
        old, new = self.before.labels, self.after.labels
        by_name = _positions(new.names, old.names)
        both_named = old.names != old.labels and new.names != new.labels
        return by_name if both_named or max(by_name) != NEW else _positions(new.labels, old.labels)

    def __str__(self) -> str:
        named, known = list(zip(self.after.labels.names, self.sources, strict=True)), set(self.sources)
        groups = {
            "kept": [name for name, source in named if source != NEW],
            "new": [name for name, source in named if source == NEW],
            "dropped": [name for index, name in enumerate(self.before.labels.names) if index not in known],
        }
        return "; ".join(f"{title}: {listing(names, 10)}" for title, names in groups.items() if names)

    def rows(self, layer: Layer, old_size: int, size: int) -> tuple[np.ndarray, int] | None:
        """For each row of a layer, its earlier row or `NEW`; and how many rows in a run belong to one class."""
        counts = len(self.before.labels.names), len(self.sources)
        widths = self.before.width(layer), self.after.width(layer)
        # A convolution may give several labels' scores side by side, from one channel for each class.
        old_each, each = (
            width // count if rows >= width else 1
            for width, count, rows in zip(widths, counts, (old_size, size), strict=True)
        )
        if old_each != each or old_size < counts[0] * each or size < counts[1] * each:
            return None
        sources = np.repeat(self.sources, each)
        own = np.where(sources == NEW, NEW, sources * each + np.arange(len(sources)) % each)
        spare = np.arange(len(own), size)  # Outputs beyond the classes stay where they are.
        return np.concatenate([own, np.where((counts[0] * each <= spare) & (spare < old_size), spare, NEW)]), each


def _positions(words: Sequence[str], among: Sequence[str]) -> list[int]:
    """Of two classes with one name, as ImageNet's `crane`, the first stays the first."""

    def numbered(words: Sequence[str]) -> Iterator[tuple[str, int]]:
        seen: Counter[str] = Counter()
        for word in words:
            seen[word] += 1
            yield word, seen[word]

    indices = {word: index for index, word in enumerate(numbered(among))}
    return [indices.get(word, NEW) for word in numbered(words)]


def carried_layers(
    saved: Mapping[str, Sequence[np.ndarray]], network: Network, change: ClassChange
) -> dict[str, list[np.ndarray]]:
    """By name, the saved layers that depend on the classes and can be rearranged for the new ones."""
    if max(change.sources) == NEW:
        return {}
    scoring, carried = _scoring_layers(network.train), {}
    by_class: set[Blob] = set()  # Any other size that changes as the count of classes does is a coincidence.
    for node in network.train.nodes:
        blobs, shapes = saved.get(node.name, []), [network.parameters[name].shape for name in node.parameters]
        scores, reads_classes = node.key in scoring, not by_class.isdisjoint(node.inputs)
        is_affected = scores or ([blob.shape for blob in blobs] != shapes and not _is_opaque(node))
        if is_affected and (rearranged := _rearranged(node, blobs, network, change, scores, reads_classes)):
            carried[node.name] = rearranged
        if node.name in carried or (reads_classes and not _mixes_channels(node.layer)):
            by_class.update(node.outputs)
    return carried


def _scoring_layers(graph: Graph) -> set[str]:
    """The layers whose outputs are the classes' scores, in the classes' order.

    From each loss on the label, they reach back to the layers that set the count of scores."""
    from_label: set[Blob] = {blob for node in graph.nodes for blob in node.inputs if blob[:2] == ("label", None)}
    for node in graph.nodes:
        from_label.update(node.outputs if from_label.issuperset(node.inputs) else ())
    losses = (node for node in graph.nodes if isinstance(node.layer, Loss) and from_label.intersection(node.inputs))
    scores, found = {node.inputs[0] for node in losses}, set()
    for node in reversed(graph.nodes):
        gives_scores = scores.intersection(node.outputs[:1] if node.layer.type == "Slice" else node.outputs)
        if gives_scores and not _is_opaque(node):
            found.add(node.key)
            scores.update(() if _mixes_channels(node.layer) or node.layer.type == "Concat" else node.inputs)
    return found


def _is_opaque(node: Node) -> bool:
    """A plugin is understood only as a function of each value, or as a layer with a row for each of `num_output`."""
    if not node.layer.plugin:
        return isinstance(node.layer, Recurrent)  # Its rows are gates, and its outputs are also its inputs.
    shapes = [blob.shape for blob in node.inputs]
    if not _mixes_channels(node.layer):
        return bool(node.parameters) or [blob.shape for blob in node.outputs] != shapes
    axes = zip(node.layer.slots(shapes), _output_axes(node), strict=True)
    return {slot.shape[axis] for slot, axis in axes if axis is not None} != {node.layer.model_dump()["num_output"]}


def _mixes_channels(layer: Layer) -> bool:
    return hasattr(layer, "num_output") and not 1 < getattr(layer, "group", 1) == layer.num_output


def _output_axes(node: Node) -> list[int | None]:
    """For each parameter, the axis that runs over the layer's outputs."""
    layer, shapes = node.layer, [blob.shape for blob in node.inputs]
    slots = layer.slots(shapes)
    if not _mixes_channels(layer):  # As Scale, BatchNorm or a depthwise convolution.
        return [0 if slot.shape[:1] > (1,) else None for slot in slots]
    wider = layer.model_copy(update={"num_output": 2 * layer.model_dump()["num_output"]}).slots(shapes)
    grown = (np.flatnonzero(np.not_equal(slot.shape, other.shape)) for slot, other in zip(slots, wider, strict=True))
    return [int(axes[0]) if len(axes) else None for axes in grown]


def _rearranged(
    node: Node, saved: Sequence[np.ndarray], network: Network, change: ClassChange, scores: bool, reads_classes: bool
) -> list[np.ndarray] | None:
    """A layer's saved parameters, for the new classes. None where they differ in more than the classes.

    A layer that gives no `scores` needs this only where the count of classes sets a size in it."""
    in_groups = _mixes_channels(node.layer) and getattr(node.layer, "group", 1) > 1
    if len(saved) != len(node.parameters) or in_groups or not (reads_classes or _mixes_channels(node.layer)):
        return None
    result = []
    for name, values, output_axis in zip(node.parameters, saved, _output_axes(node), strict=True):
        parameter = network.parameters[name]
        if values.ndim != len(parameter.shape):
            return None
        for axis, (old_size, size) in enumerate(zip(values.shape, parameter.shape, strict=True)):
            gives_scores = scores and axis == output_axis
            if old_size == size and not gives_scores:
                continue
            if not (found := change.rows(node.layer, old_size, size)):
                return None
            rows, each = found
            by_class = np.moveaxis(values, axis, 0)
            known = each * len(change.before.labels.names)
            if not gives_scores and (old_size, size) != (known, each * len(change.sources)):
                return None
            # A new class starts as the mean of the earlier ones, whose score never beats the best of theirs.
            start = by_class[:known].reshape(-1, each, *by_class.shape[1:]).mean(axis=0)
            if axis != output_axis:  # A new input must not disturb the outputs, and must be free to matter later.
                if not (reads_classes and parameter.trained):
                    return None
                start[...] = 0
            elif gives_scores and not change.exclusive and _mixes_channels(node.layer):
                start[...] = _UNLIKELY if values.ndim == 1 else 0
            indices = np.where(rows == NEW, old_size + np.arange(size) % each, rows)
            values = np.moveaxis(np.concatenate([by_class, start])[indices], 0, axis)
        result.append(values)
    return result
