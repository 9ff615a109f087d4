"""The end of a graph, which a task completes: its loss where there is none, its accuracy, and the prediction."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from orchestrator.errors import InputError, Problem
from orchestrator.labels import LabelMap, Units
from orchestrator.network.binding import Binder
from orchestrator.network.graph import Blob, Node, needed_for
from orchestrator.network.layer import LAYERS, Layer, Loss
from orchestrator.network.layers.accuracy import Accuracy
from orchestrator.options import Shape, shown

_LARGEST, _SMALLEST = 5, 0.05
"""Within these, a network's usual start and learning rate reach the targets as they are."""


class Objective(Protocol):
    """All that a network needs to know of a task."""

    as_stored: ClassVar[bool]
    per_pixel: ClassVar[bool]
    layer_settings: ClassVar[Mapping[str, Any]]

    @property
    def labels(self) -> LabelMap: ...

    @property
    def has_one_class(self) -> bool: ...

    def width(self, layer: Layer) -> int: ...

    def add_head(self, head: "Head") -> None: ...


def needs_scaling(units: Units) -> bool:
    return max(map(abs, units.centre + units.spread)) > _LARGEST or min(units.spread) < _SMALLEST


class Head:
    """One phase's graph with the user's layers bound. A task adds layers, and sets `predictions` and `accuracy`."""

    def __init__(self, binder: Binder, units: Units | None, loss_keys: Mapping[str, Any]) -> None:
        """`loss_keys` are for a loss that is added, as far as it has them."""
        self.binder, self._units, self._loss_keys = binder, units, loss_keys
        self.unread = binder.unread()
        self.printed = sorted(blob.name for blob in self.unread)
        """The net's own outputs, and the loss."""
        self.predictions: list[Blob] = []
        """The main one first."""
        self.accuracy: str | None = None
        self.notes: list[str] = []
        # The main loss is the heaviest, and the last of those: GoogLeNet has two lighter ones on the way.
        losses = [node for node in reversed(binder.nodes.values()) if isinstance(node.layer, Loss)]
        label = binder.find("label")
        self.loss = max(
            losses,
            key=lambda node: (label in node.inputs, binder.loss_weights.get(node.outputs[0].name, 0)),
            default=None,
        )
        self.label_loss = self.loss if self.loss and label in self.loss.inputs else None
        """The main loss, if it reads the label as it is."""
        self.end = self.loss.inputs[0] if self.loss and self._uses_label(*self.loss.outputs) else binder.latest
        """The blob that the user's layers end in."""

    @property
    def label(self) -> Blob:
        label = self.binder.find("label")
        assert label
        return label

    def add(self, name: str, kind: str, *inputs: Blob, **keys: Any) -> Blob:
        layer = LAYERS[kind].model_validate({"type": kind, **keys})
        blob = self.binder.add(self.binder.free_name(name), layer, inputs)
        if blob is None:
            raise InputError(*self.binder.problems)
        return blob

    def add_loss(self, kind: str, scores: Blob, **keys: Any) -> Blob:
        """Unless the net has its own. Returns the scores in the user's units."""
        label, in_units = self._rescaled(self._units, scores) if self._units else (self.label, scores)
        # A weighted blob that never sees the label is a regulariser, beside which the task's loss is still needed.
        if not self._uses_label(*map(self.binder.find, self.binder.loss_weights)):
            more = {key: value for key, value in self._loss_keys.items() if key in LAYERS[kind].model_fields}
            added = self.add("loss", kind, scores, label, **keys, **more)
            self.printed = sorted({*self.printed, added.name} - {self.end.name if self.end else ""})
        return in_units

    def activated(self, scores: Blob, activation: str | None, **keys: Any) -> Blob:
        """Through the net's own layer of that type, else through a new one."""
        if activation is None:
            return scores
        for node in self.binder.nodes.values():
            same_axis = getattr(node.layer, "axis", 1) == keys.get("axis", 1)
            if node.layer.type == activation and node.inputs == (scores,) and same_axis:
                return node.outputs[0]
        return self.add("prob", activation, scores, **keys)

    def own_accuracy(self, scores: Blob | None) -> Node | None:
        """The net's top-1 Accuracy on these scores, or on any."""
        for node in reversed(self.binder.nodes.values()):
            is_top_one = isinstance(node.layer, Accuracy) and node.layer.top_k == 1
            if is_top_one and scores in (None, self.binder.before(node.inputs[0], "Softmax")):
                return node
        return None

    def sizing_layer(self, scores: Blob) -> Node:
        """The one that decides how many scores there are."""
        last = node = self.binder.maker(scores)
        while node and "num_output" not in type(node.layer).model_fields:
            node = self.binder.maker(node.inputs[0])
        sizing = node or last
        if sizing is None:
            raise InputError(Problem("no layer lies between the data and the loss", "add one", key=("network",)))
        return sizing

    def wrong_size(self, scores: Blob, needs: str, task: Objective) -> InputError:
        message = f"leaves the network with {shown(scores.shape[1:])} outputs, but {needs}"
        fix = "end in an InnerProduct with `num_output: classes`"
        sizing = self.sizing_layer(scores)
        if math.prod(scores.shape[2:]) == 1 and "num_output" in type(sizing.layer).model_fields:
            fix = f"set `num_output: classes`, which is {task.width(sizing.layer)} here"
        elif len(scores.shape) == 4 and scores.shape[1] == task.width(sizing.layer):
            fix += "; or for a class at each pixel, set `data.task: segment`"
        return InputError(self.binder.source.problem(sizing.key, message, fix, "num_output"))

    def _uses_label(self, *blobs: Blob | None) -> bool:
        nodes = needed_for(filter(None, blobs), list(self.binder.nodes.values()))
        return any(blob.name == "label" and blob.maker is None for node in nodes for blob in node.inputs)

    def _rescaled(self, units: Units, scores: Blob) -> tuple[Blob, Blob]:
        """The label as the network learns it, and the scores as the user reads them."""
        factors = [1 / spread for spread in units.spread]
        offsets = [-centre * factor for centre, factor in zip(units.centre, factors, strict=True)]
        if units.shift:
            self.notes.append(
                "The targets are skewed, so their logarithms are learned. The loss is on that scale; predictions and "
                "errors are in your units (`network.huber_delta`)."
            )
            label = self.add("log_label", "Log", self.add("shifted_label", "Rescale", self.label, offset=units.shift))
            logs = self.add("log_prediction", "Rescale", scores, factor=units.spread, offset=units.centre)
            prediction = self.add(
                "prediction", "Rescale", self.add("exp", "Exp", logs), offset=[-each for each in units.shift]
            )
            return self.add("scaled_label", "Rescale", label, factor=factors, offset=offsets), prediction
        sizes = [f"{centre:g} ± {spread:g}" for centre, spread in zip(units.centre, units.spread, strict=True)]
        self.notes.append(
            f"The targets ({', '.join(sizes[:4])}{', ...' * (len(sizes) > 4)}) are learned at mean 0 and deviation 1. "
            "The loss is on that scale; predictions and errors are in your units (`network.scale_targets`)."
        )
        scaled = self.add("scaled_label", "Rescale", self.label, factor=factors, offset=offsets)
        return scaled, self.add("prediction", "Rescale", scores, factor=units.spread, offset=units.centre)


def lies_over(scores: Blob, wanted: Shape) -> bool:
    """Maps of scores must lie over the label's pixels, and one label needs one set of scores."""
    given = scores.shape[1:]
    is_map = len(given) == 3 and given[1:] != (1, 1)
    return not is_map or given[1:] == wanted[-2:] or (len(wanted) == 2 and given[0] == wanted[0])
