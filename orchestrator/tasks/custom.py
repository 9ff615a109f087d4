"""Labels as they are stored, if there are any, for the network's own loss layers."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from orchestrator.data.class_list import read_classes
from orchestrator.data.columns import blocks
from orchestrator.data.labelling import (
    Access,
    Labelling,
    Splits,
    Targets,
    common_shape,
    for_each,
    label_shape,
    numbers_in,
)
from orchestrator.data.options import DataOptions
from orchestrator.data.samples import Samples
from orchestrator.data.split import Split
from orchestrator.errors import Problem, Problems
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network, bind_network
from orchestrator.network.graph import Blob, Graph, Node, ignored_label
from orchestrator.network.head import Head
from orchestrator.network.layer import Layer, Loss
from orchestrator.network.source import prototxt_source
from orchestrator.options import Shape
from orchestrator.rows import Rows, SparseRows
from orchestrator.tasks.classify import Classify
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tasks.task import TASKS, Task, task_named
from orchestrator.transforms.pictures import centre

if TYPE_CHECKING:
    from orchestrator.network.prototxt import CaffeNet

_INDEXED_BY_LABEL = ("SoftmaxWithLoss", "HingeLoss", "Accuracy")
_KEEP_VALUES = ("Reshape", "Flatten", "Split", "Slice")


@TASKS.register("custom")
class Custom(Task):
    """The output is whatever the network's layers give. One that ranks classes is shown as a classifier."""

    order, as_stored = 100, True

    def encode(self, splits: Splits, options: DataOptions, known: LabelMap | None, access: Access) -> Labelling:
        if not splits or not (known or "train" in splits):
            return Labelling(known or self.labels, {})
        written = for_each({name: samples for name, samples in splits.items() if samples.labels}, _numbers)
        shapes = {name: written[name].shape[1:] if name in written else _stored_shape(splits[name]) for name in splits}
        shape = common_shape(splits, shapes, known)
        listed = read_classes(options)
        label_map = known or LabelMap(task=self.labels.task, names=listed.names if listed else (), shape=shape)
        if not all((values == np.round(values)).all() and np.abs(values).max() < 2**31 for values in written.values()):
            dtype = "float32"
        else:
            dtype = "int32"
        targets = {name: Targets(values.astype(dtype), values.astype(dtype)) for name, values in written.items()}
        columns = {name: samples.columns["label"] for name, samples in splits.items() if name not in written}
        return Labelling(label_map, targets, columns)

    def width(self, layer: Layer) -> int:
        return len(self.labels.labels or self.labels.names)

    def add_head(self, head: Head) -> None:
        """Only a prediction and an accuracy are added."""
        if head.loss:
            (scores, labels, *_), layer = head.loss.inputs, head.loss.layer
            assert isinstance(layer, Loss)
            if own := head.own_accuracy(scores) or head.own_accuracy(None):
                head.accuracy = own.outputs[0].name
            elif layer.type in Classify.losses:
                keys = layer.model_dump(include={"axis", "ignore_label"})
                head.accuracy = head.add("accuracy", "Accuracy", scores, labels, **keys).name
            head.predictions = [head.activated(scores, layer.activation, **layer.model_dump(include={"axis"}))]
        elif own := head.own_accuracy(None):
            head.accuracy, scores = own.outputs[0].name, head.binder.before(own.inputs[0], "Softmax")
            head.predictions = [head.activated(scores, "Softmax", **own.layer.model_dump(include={"axis"}))]
        else:
            ends = [blob for blob in reversed(head.unread) if blob.shape]
            head.predictions = ends or ([head.end] if head.end else [])

    def check_labels(self, network: Network, uses: Iterable[tuple[Graph, Split]]) -> None:
        """Each must be the index of an output. One mistake is reported for each layer that sets their number."""
        found: dict[str, Problem] = {}
        for graph, split in uses:
            makers = {blob: node for node in graph.nodes for blob in node.outputs}
            for node in graph.nodes:
                if node.layer.type in _INDEXED_BY_LABEL:
                    head = _head(node, makers)
                    if head.key not in found and (problem := _out_of_range(network, node, head, makers, split)):
                        found[head.key] = problem
        Problems(found.values()).raise_any()

    def compact(self, scores: np.ndarray, truth: np.ndarray | None, network: Network) -> tuple[Rows, Rows | None]:
        is_softmax = network.deploy.type_behind(network.output or "") == "Softmax"
        names_a_class = is_softmax and (truth is None or truth[0].size == 1) and ignored_label(network.test) is None
        return task_named("classify").compact(scores, truth, network) if names_a_class else (scores, truth)

    def for_prediction(self, network: Network) -> Task:
        """One that ends in a softmax or a hinge loss is a classifier of its indices."""
        blob = network.deploy.blobs[network.output or ""]
        hinged = (node.inputs[0].name for node in network.train.nodes if node.layer.type == "HingeLoss")
        ranks_classes = network.deploy.type_behind(blob.name) == "Softmax" or blob.name in hinged
        return self._as_classifier(blob.shape[1]) if ranks_classes and math.prod(blob.shape[2:]) == 1 else self

    def for_report(self, splits: Sequence[ScoredSplit]) -> Task:
        """A classifier, if all its outputs and labels are one's."""
        widths = [_count_of_classes(split) for split in splits]
        return self._as_classifier(widths[0]) if widths and all(widths) else self

    def _as_classifier(self, outputs: int) -> Task:
        names = (*self.labels.names, *map(str, range(len(self.labels.names), outputs)))
        return Classify(LabelMap(task="classify", labels=self.labels.labels, names=names))


AS_STORED = Custom(LabelMap(task="custom"))
"""For reading samples whatever their labels are."""


def build_caffe_net(net: "CaffeNet", inputs: Mapping[str, Shape], batch_size: int) -> Network:
    """A translated net as it stands, with its own losses or none, to test or predict with."""
    source = prototxt_source(net)
    return bind_network(source, inputs, Custom(LabelMap(task="custom", shape=inputs.get("label", ()))), batch_size)


def _count_of_classes(split: ScoredSplit) -> int:
    """0 unless each sample has a probability for each class, and one of them as its label."""
    scores, truth = split.scores, None if split.truth is None else split.truth[:]
    if scores is None or scores.ndim != 2 or scores.shape[1] < 2:
        return 0
    # Only a softmax's scores are cut down to sparse rows.
    are_shares = isinstance(scores, SparseRows) or np.allclose(scores.sum(axis=1), 1, atol=0.01)
    are_indices = truth is None or (truth.size == len(scores) and np.isin(truth, range(scores.shape[1])).all())
    return scores.shape[1] if are_shares and are_indices else 0


def _numbers(samples: Samples) -> np.ndarray:
    values = numbers_in(samples, False, "under `data.task: custom` labels are numbers; names need `classify`")
    return values[:, 0] if values.shape[1] == 1 else values


def _stored_shape(samples: Samples) -> Shape:
    stored = samples.columns["label"].field
    return stored.shape if stored else label_shape(samples)


def _head(scorer: Node, makers: dict[Blob, Node]) -> Node:
    node = makers.get(scorer.inputs[0])
    while node and not hasattr(node.layer, "num_output"):
        node = makers.get(node.inputs[0])
    return node or scorer


def _out_of_range(network: Network, scorer: Node, head: Node, makers: dict[Blob, Node], split: Split) -> Problem | None:
    scores, labels = scorer.inputs
    is_hinge = scorer.layer.type == "HingeLoss"
    classes = math.prod(scores.shape[1:]) if is_hinge else scores.shape[getattr(scorer.layer, "axis", 1)]
    if (route := _route(labels, makers)) is None:
        return None
    field, pick = route
    first, lowest, highest, count = None, 0, 0, 0
    for rows, stored in _stored(split, field):
        values = pick(stored).reshape(len(rows), -1).astype(np.int64)
        wrong = ((values < 0) | (values >= classes)) & (values != getattr(scorer.layer, "ignore_label", None))
        if wrong.any():
            first = first or (int(rows[wrong.any(axis=1)][0]), int(values[wrong][0]))
            lowest, highest = min(lowest, int(values[wrong].min())), max(highest, int(values[wrong].max()))
            count += int(wrong.any(axis=1).sum())
    if first is None:
        return None
    row, label = first
    message = (
        f"gives {classes} outputs, for the labels 0 to {classes - 1}, but {split.samples.names[row]} in "
        f"{split.samples.place(row)} has the label {label}"
        + f", and {count - 1:,} more samples are out of range"
        * (count > 1)
    )
    fix = f"set `num_output: {highest + 1}`, or number the classes from 0"
    if lowest < 0 or highest == 255:
        odd = lowest or highest
        fix = f"if {odd} means no label, give `{scorer.name}` `ignore_label: {odd}`; else number the classes from 0"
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


def _stored(split: Split, field: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The source's rows and their values, in stretches."""
    column = split.samples.columns.get(field)
    if field == "label" and split.targets:
        yield split.rows, split.targets.values[:]
    elif column is not None and column.field:
        try:
            for positions in blocks(len(split), column.field):
                yield split.rows[positions], column.take(split.rows[positions])
        finally:
            column.close()
