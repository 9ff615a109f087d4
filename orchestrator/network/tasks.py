"""The task's rewrite of a graph: its loss where there is none, its accuracy, and the blob that is the prediction."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from orchestrator.errors import InputError, Problem
from orchestrator.labels import LabelMap, Task
from orchestrator.network.binding import Binder
from orchestrator.network.graph import Blob, Node, needed_for
from orchestrator.network.layer import LAYERS, Layer, Loss
from orchestrator.network.layers.accuracy import Accuracy
from orchestrator.network.layout import shown
from orchestrator.network.units import Units
from orchestrator.options import Shape

_LOSSES = {
    "classify": ("SoftmaxWithLoss", "HingeLoss"),
    "multilabel": ("SigmoidCrossEntropyLoss", "EuclideanLoss"),
    "regress": ("EuclideanLoss", "SigmoidCrossEntropyLoss"),
}
"""The first is the one that the task supplies."""
_PER_KNOWN_TARGET: dict[str, Any] = {"normalization": "VALID", "ignore_blank": True}
_SQUASHES = {"classify": "Softmax", "multilabel": "Sigmoid"}


class Target(NamedTuple):
    """All that a graph depends on in a `LabelMap`. Renaming a class does not change it."""

    task: Task
    classes: int
    label: Shape
    units: Units | None = None

    @classmethod
    def of(cls, labels: LabelMap) -> "Target":
        return cls(labels.task, len(labels.labels or labels.names), labels.shape)

    @property
    def output(self) -> Shape:
        return (self.classes, *self.label) if self.task == "classify" else self.label

    def width(self, layer: Layer) -> int:
        """What `num_output: classes` means. With a label for each pixel, a convolution gives each pixel's share."""
        if self.task == "custom":
            return self.classes
        per_pixel = layer.type != "InnerProduct" and len(self.label) >= 2
        return math.prod(self.output[:-2] if per_pixel else self.output)


@dataclass(frozen=True)
class Ending:
    printed: list[str]
    """The net's own outputs, and the loss."""
    predictions: list[Blob]
    """The main one first."""
    accuracy: str | None
    notes: list[str]


def finish(binder: Binder, target: Target, smoothing: float) -> Ending:
    rewrite = _Rewrite(binder, target, smoothing)
    return rewrite.custom() if target.task == "custom" else rewrite.supplied()


class _Rewrite:
    def __init__(self, binder: Binder, target: Target, smoothing: float) -> None:
        self.binder, self.target, self.smoothing = binder, target, smoothing
        self.unread = binder.unread()
        self.printed = sorted(blob.name for blob in self.unread)
        self.notes: list[str] = []
        # The main loss is the heaviest, and the last of those: GoogLeNet has two lighter ones on the way.
        losses = [node for node in reversed(binder.nodes.values()) if isinstance(node.layer, Loss)]
        label = binder.find("label")
        self.loss = max(
            losses,
            key=lambda node: (label in node.inputs, binder.loss_weights.get(node.outputs[0].name, 0)),
            default=None,
        )

    def custom(self) -> Ending:
        """The net's own losses and labels: only a prediction and an accuracy are added."""
        if self.loss is None and (metric := self._top_one(None)):
            scores = self.binder.before(metric.inputs[0], "Softmax")
            prediction = self._squashed(scores, "Softmax", **metric.layer.model_dump(include={"axis"}))
            return Ending(self.printed, [prediction], metric.outputs[0].name, [])
        if self.loss is None:
            ends = [blob for blob in reversed(self.unread) if blob.shape]
            latest = [self.binder.latest] if self.binder.latest else []
            return Ending(self.printed, ends or latest, None, [])
        scores, labels = self.loss.inputs[:2]
        layer = self.loss.layer
        assert isinstance(layer, Loss)
        keys = layer.model_dump(include={"axis", "ignore_label"})
        metric = self._top_one(scores) or self._top_one(None)
        accuracy = metric.outputs[0].name if metric else None
        if accuracy is None and layer.type in _LOSSES["classify"]:
            accuracy = self._add("accuracy", "Accuracy", scores, labels, **keys).name
        prediction = self._squashed(scores, layer.squash, **layer.model_dump(include={"axis"}))
        return Ending(self.printed, [prediction], accuracy, [])

    def supplied(self) -> Ending:
        task, binder = self.target.task, self.binder
        label = binder.find("label")
        loss = self.loss if self.loss and label in self.loss.inputs else None
        if loss and loss.layer.type not in _LOSSES[task]:
            fix = "remove the layer, or set `data.task` to suit it; `custom` leaves the loss and the labels to the net"
            raise InputError(binder.source.problem(loss.key, f"is no loss for `data.task: {task}`", fix, "type"))
        end = self.loss.inputs[0] if self.loss and self._uses_label(*self.loss.outputs) else binder.latest
        assert end and label
        squash = _SQUASHES.get(task) or (loss.layer.squash if loss and isinstance(loss.layer, Loss) else None)
        if task != "regress" and binder.before(end, "Softmax" if task == "multilabel" else "Sigmoid") != end:
            self.notes.append(
                f"The network ends in `{end.maker}`, which narrows the scores that `data.task: {task}` needs, "
                "so it will learn badly: remove that layer."
            )
        scores = self._fitted(binder.before(end, squash))
        prediction = None
        if self.target.units:
            label, prediction = self._in_units(self.target.units, label, scores)
        # A weighted blob that never sees the label is a regulariser, beside which the task's loss is still needed.
        if not self._uses_label(*map(binder.find, binder.loss_weights)):
            keys = _PER_KNOWN_TARGET if task == "regress" else {"label_smoothing": self.smoothing}
            added = self._add("loss", _LOSSES[task][0], scores, label, **keys)
            self.printed = sorted({*self.printed, added.name} - {end.name})
        accuracy = None
        if task == "classify":
            several = len(self.target.label) == 1 and self.target.label[0] > 1
            ignored = loss.layer.model_dump(include={"ignore_label"}) if loss else {}
            if not several and (metric := self._top_one(scores)):
                accuracy = metric.outputs[0].name
            else:
                accuracy = self._add("accuracy", "Accuracy", scores, label, whole_sample=several, **ignored).name
        return Ending(self.printed, [prediction or self._squashed(scores, squash)], accuracy, self.notes)

    def _uses_label(self, *blobs: Blob | None) -> bool:
        nodes = needed_for(filter(None, blobs), list(self.binder.nodes.values()))
        return any(blob.name == "label" and blob.maker is None for node in nodes for blob in node.inputs)

    def _in_units(self, units: Units, label: Blob, scores: Blob) -> tuple[Blob, Blob]:
        """The label as the network learns it, and the scores as the user reads them."""
        factors = [1 / spread for spread in units.spread]
        offsets = [-centre * factor for centre, factor in zip(units.centre, factors, strict=True)]
        sizes = [f"{centre:g} ± {spread:g}" for centre, spread in zip(*units, strict=True)]
        self.notes.append(
            f"The targets ({', '.join(sizes[:4])}{', ...' * (len(sizes) > 4)}) are learned at mean 0 and deviation 1. "
            "The loss is on that scale; predictions and errors are in your units (`network.scale_targets`)."
        )
        scaled = self._add("scaled_label", "Rescale", label, factor=factors, offset=offsets)
        return scaled, self._add("prediction", "Rescale", scores, factor=units.spread, offset=units.centre)

    def _fitted(self, scores: Blob) -> Blob:
        """The scores in the shape that the task needs."""
        wanted, given = self.target.output, scores.shape[1:]
        if given == wanted:
            return scores
        size, needed = math.prod(given), math.prod(wanted)
        positions = math.prod(self.target.label)
        # Maps of scores must lie over the label's pixels, and one label needs one set of scores.
        is_map = len(given) == 3 and given[1:] != (1, 1)
        in_place = not is_map or given[1:] == wanted[-2:] or (len(wanted) == 2 and given[0] == wanted[0])
        if self.target.task != "classify":
            if size != needed or not in_place:
                raise self._misfit(scores, f"the labels are {shown(wanted)}")
            return self._add("values", "Reshape", scores, shape=[0, *wanted])
        classes = self.target.classes
        needs = f"there are {classes} classes" + (f" for each of {shown(self.target.label)} labels" * (positions > 1))
        if size < needed or size % positions or not in_place:
            raise self._misfit(scores, needs)
        shape = (size // positions, *self.target.label)
        fitted = scores if given == shape else self._add("scores", "Reshape", scores, shape=[0, *shape])
        if size == needed:
            return fitted
        self.notes.append(
            f"`{self._head(scores).key}` has {size} outputs, but {needs}: predictions use only the first. "
            "`num_output: classes` gives just enough."
        )
        names = [self.binder.free_name("class_scores"), self.binder.free_name("spare_scores")]
        return self._add("class_scores", "Slice", fitted, slice_point=classes, output=names)

    def _head(self, scores: Blob) -> Node:
        """The layer that decides how many scores there are."""
        last = node = self.binder.maker(scores)
        while node and "num_output" not in type(node.layer).model_fields:
            node = self.binder.maker(node.inputs[0])
        head = node or last
        if head is None:
            raise InputError(Problem("no layer lies between the data and the loss", "add one", key=("network",)))
        return head

    def _misfit(self, scores: Blob, needs: str) -> InputError:
        message = f"leaves the network with {shown(scores.shape[1:])} outputs, but {needs}"
        fix = "end in an InnerProduct with `num_output: classes`"
        head = self._head(scores)
        if math.prod(scores.shape[2:]) == 1 and "num_output" in type(head.layer).model_fields:
            fix = f"set `num_output: classes`, which is {self.target.width(head.layer)} here"
        return InputError(self.binder.source.problem(head.key, message, fix, "num_output"))

    def _top_one(self, scores: Blob | None) -> Node | None:
        """The net's own Accuracy on these scores, or on any."""
        for node in reversed(self.binder.nodes.values()):
            is_top_one = isinstance(node.layer, Accuracy) and node.layer.top_k == 1
            if is_top_one and scores in (None, self.binder.before(node.inputs[0], "Softmax")):
                return node
        return None

    def _squashed(self, scores: Blob, squash: str | None, **keys: Any) -> Blob:
        if squash is None:
            return scores
        for node in self.binder.nodes.values():
            same_axis = getattr(node.layer, "axis", 1) == keys.get("axis", 1)
            if node.layer.type == squash and node.inputs == (scores,) and same_axis:
                return node.outputs[0]
        return self._add("prob", squash, scores, **keys)

    def _add(self, name: str, kind: str, *inputs: Blob, **keys: Any) -> Blob:
        layer = LAYERS[kind].model_validate({"type": kind, **keys})
        blob = self.binder.add(self.binder.free_name(name), layer, inputs)
        if blob is None:
            raise InputError(*self.binder.problems)
        return blob
