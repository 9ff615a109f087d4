import math
from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Result, ScoringLayer, ShapeError, Tally
from orchestrator.network.losses import check_class_labels, counting
from orchestrator.options import Count, Shape, Whole
from orchestrator.tf import tf


@LAYERS.register("Accuracy")
class Accuracy(ScoringLayer):
    """The share of labels that are among the highest scores. A second output is that share for each class."""

    top_k: Count = Field(1, description="How many of the highest scores count as right.")
    axis: Whole = Field(1, description="The axis of the classes.")
    ignore_label: Whole | None = Field(None, description="Positions with this label do not count.")
    whole_sample: bool = Field(False, description="Count samples, each right only when all its labels are.")

    gives = (1, 2)
    caffe_params = ("accuracy_param",)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        classes = check_class_labels(shapes, self.axis)
        if self.top_k > classes:
            message = f"asks for the top {self.top_k} of {classes} classes"
            raise ShapeError(message, "lower `top_k`, or remove the layer", "top_k")
        return [(), (classes,)]

    def forward(self, call: Call) -> Result:
        scores, labels = call.class_rows(self.axis)
        scores, classes = tf.stop_gradient(scores), scores.shape[1]
        is_label = tf.range(classes) == labels[:, None]
        own = tf.reduce_sum(tf.where(is_label, scores, 0.0), 1, keepdims=True)
        # Caffe gives a tie to the higher class. A NaN beats nothing.
        beaten = tf.where(tf.range(classes) <= labels[:, None], scores <= own, scores < own)
        right = tf.reduce_sum(tf.cast(beaten, tf.float32), 1) > classes - self.top_k
        counts = counting(labels, self.ignore_label)
        hits = counts * tf.cast(right & tf.reduce_any(is_label, 1), tf.float32)
        if self.whole_sample:
            misses = tf.reduce_sum(tf.reshape(counts - hits, (-1, math.prod(call.shapes[1][1:]))), 1)
            accuracy = Tally(tf.reduce_sum(tf.cast(misses == 0, tf.float32)), tf.reduce_sum(tf.ones_like(misses)))
        else:
            accuracy = Tally(tf.reduce_sum(hits), tf.reduce_sum(counts))
        if len(call.output_shapes) == 1:
            return accuracy
        members = tf.cast(is_label, tf.float32)
        return [accuracy, Tally(*(tf.reduce_sum(members * part[:, None], 0) for part in (hits, counts))).value]
