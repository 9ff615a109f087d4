import math
from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Loss, ShapeError, Tally
from orchestrator.network.losses import check_same_size, row_count
from orchestrator.options import Number, Shape
from orchestrator.tf import tf


@LAYERS.register("ContrastiveLoss")
class ContrastiveLoss(Loss):
    """Draws two inputs together where the third is 1, and pushes them a margin apart where it is 0."""

    margin: Number = Field(1, description="The distance beyond which unlike pairs cost nothing.")
    legacy_version: bool = Field(False, description="Apply the margin to the squared distance.")

    takes = (3, 3)
    caffe_params = ("contrastive_loss_param",)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        check_same_size(*shapes[:2])
        if math.prod(shapes[2]) != shapes[0][0]:
            raise ShapeError("needs one label for each pair", "name the two features first, then the label", "input")
        return [()]

    def forward(self, call: Call) -> Tally:
        first, second = call.paired()
        squared = tf.reduce_sum(tf.reshape(tf.square(first - second), (-1, math.prod(call.shapes[0][1:]))), 1)
        if self.legacy_version:
            unlike = tf.where(squared >= self.margin, 0.0, self.margin - squared)
        else:
            # The root has no gradient at 0, so the slope is Caffe's, which adds 1e-4 to the distance.
            fixed = tf.stop_gradient(squared)
            shortfall = tf.maximum(self.margin - tf.sqrt(fixed), 0.0)
            unlike = shortfall * shortfall - shortfall / (tf.sqrt(fixed) + 1e-4) * (squared - fixed)
        alike = tf.cast(tf.reshape(call.inputs[2], (-1,)), tf.int32) != 0
        return Tally(tf.reduce_sum(tf.where(alike, squared, unlike)) / 2, row_count(call))
