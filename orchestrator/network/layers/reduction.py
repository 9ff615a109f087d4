import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Layer, Result, Tally, axis_of
from orchestrator.network.layout import reshape, to_caffe
from orchestrator.options import Number, Shape, Whole, one_of
from orchestrator.tf import tf


@LAYERS.register("Reduction")
class Reduction(Layer):
    """Sums or averages all axes from `axis` on."""

    operation: Annotated[Literal["SUM", "ASUM", "SUMSQ", "MEAN"], one_of("SUM", "ASUM", "SUMSQ", "MEAN")] = Field(
        "SUM", description="The sum, the sum of absolute values, the sum of squares, or the mean."
    )
    axis: Whole = Field(0, description="The first axis that is reduced; 0 gives one number for the batch.")
    coeff: Number = Field(1, description="Multiplies the result.")

    caffe_params = ("reduction_param",)
    precision = "float32"

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        return [shapes[0][: axis_of(self.axis, shapes[0], batch_allowed=True)]]

    def window(self, shapes: Sequence[Shape]) -> None:
        return None

    def forward(self, call: Call) -> Result:
        x = to_caffe(call.inputs[0])
        terms = tf.abs(x) if self.operation == "ASUM" else x * x if self.operation == "SUMSQ" else x
        if not call.output_shapes[0]:
            count = tf.cast(tf.size(x), tf.float32) if self.operation == "MEAN" else call.batches
            return Tally(self.coeff * tf.reduce_sum(terms), count)
        width = math.prod(call.shapes[0][self.axis :])
        sums = tf.reduce_sum(tf.reshape(terms, (-1, width)), 1)
        return reshape(sums * (self.coeff / width if self.operation == "MEAN" else self.coeff), call.output_shapes[0])
