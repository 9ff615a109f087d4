import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Loss, Tally
from orchestrator.network.layout import to_caffe
from orchestrator.network.losses import check_class_labels, nan_for_strays, row_count
from orchestrator.options import Shape, one_of
from orchestrator.tf import tf


@LAYERS.register("HingeLoss")
class HingeLoss(Loss):
    """The loss of a support vector machine, each class against all others."""

    norm: Annotated[Literal["L1", "L2"], one_of("L1", "L2")] = Field("L1", description="L2 squares each term.")

    caffe_params = ("hinge_loss_param",)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        scores, labels = shapes
        check_class_labels([(*scores[:1], math.prod(scores[1:])), labels], 1)
        return [()]

    def forward(self, call: Call) -> Tally:
        classes = math.prod(call.shapes[0][1:])
        scores = tf.reshape(to_caffe(call.inputs[0]), (-1, classes))
        members = tf.one_hot(tf.cast(tf.reshape(call.inputs[1], (-1,)), tf.int32), classes)
        shortfall = 1 - (2 * members - 1) * scores
        terms = tf.where(shortfall <= 0, 0.0, shortfall)  # Unlike a ReLU, this lets a NaN through.
        total = tf.reduce_sum(terms * terms if self.norm == "L2" else terms)
        return Tally(total + nan_for_strays(members), row_count(call))
