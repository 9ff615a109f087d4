"""What losses and metrics share: the shapes that they take, and the count that a sum is divided by."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from orchestrator.network.layer import Call, ShapeError, axis_of
from orchestrator.options import Shape, one_of, shown
from orchestrator.tf import Tensor, tf

Normalization = Annotated[Literal["VALID", "FULL", "BATCH_SIZE", "NONE"], one_of("VALID", "FULL", "BATCH_SIZE", "NONE")]
NORMALIZATION_HELP = "What the sum is divided by: the labels that count, all labels, the samples, or nothing."


def check_class_labels(shapes: Sequence[Shape], axis: int) -> int:
    """Requires one label for each set of scores along `axis`, and gives the count of classes."""
    scores, labels = shapes
    classes = scores[axis_of(axis, scores)]
    if math.prod(scores) != classes * math.prod(labels):
        raise ShapeError(
            f"needs one label for each set of {classes} scores, but a sample has {shown(scores[1:])} scores "
            f"and {shown(labels[1:])} labels",
            "name the scores first and the labels second; end in an InnerProduct or global pooling for one label, "
            "or Reshape to [0, classes, labels] for several",
        )
    return classes


def check_same_size(first: Shape, second: Shape) -> None:
    if not first or first[:1] != second[:1] or math.prod(first) != math.prod(second):
        raise ShapeError(
            f"compares {shown(first[1:])} values with {shown(second[1:])} for each sample",
            "give the layer before it as many outputs as there are targets: `num_output: classes` does that",
        )


def counting(labels: Tensor, ignore_label: int | None) -> Tensor:
    """1 for each label that counts, else 0."""
    return tf.ones_like(labels, tf.float32) if ignore_label is None else tf.cast(labels != ignore_label, tf.float32)


def nan_for_strays(members: Tensor, counts: Tensor | float = 1.0) -> Tensor:
    """NaN if a label that counts is no class, else 0: added to a loss, it keeps such a label from passing unseen.

    `members` has the labels as one-hot rows.
    """
    return tf.where(tf.reduce_sum(counts * (1 - tf.reduce_sum(members, 1))) > 0, math.nan, 0.0)


def row_count(call: Call) -> Tensor:
    return tf.cast(tf.shape(call.inputs[0])[0], tf.float32)


def divisor(normalization: str, call: Call, counts: Tensor, axis: int = 1) -> Tensor:
    match normalization:
        case "VALID":
            return tf.reduce_sum(counts)
        case "FULL":
            return tf.cast(tf.size(counts), tf.float32)
        case "BATCH_SIZE":
            return row_count(call) * math.prod(call.shapes[0][1:axis])
        case _:
            return call.batches
