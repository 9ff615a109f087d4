import math
from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Layer, ShapeError, Window, axis_of
from orchestrator.network.layout import any_batch, to_caffe, to_runtime
from orchestrator.network.windows import window_along
from orchestrator.options import Count, Shape, Whole
from orchestrator.tf import Tensor, tf


@LAYERS.register("ArgMax")
class ArgMax(Layer):
    """The indices of the largest values. No gradient passes."""

    top_k: Count = Field(1, description="How many of the largest to give.")
    out_max_val: bool = Field(False, description="Give the values too, or with `axis` only the values.")
    axis: Whole | None = Field(None, description="The axis to search along. Default: the whole sample.")

    caffe_params = ("argmax_param",)
    precision = "float32"

    def _span(self, shape: Shape) -> tuple[int, int]:
        """The count of candidates, and of the positions that each have their own."""
        if self.axis is None:
            return math.prod(shape[axis_of(1, shape) :]), 1
        axis = axis_of(self.axis, shape)
        return shape[axis], math.prod(shape[axis + 1 :])

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        shape = shapes[0]
        candidates, _ = self._span(shape)
        if self.top_k > candidates:
            raise ShapeError(f"cannot find the top {self.top_k} of {candidates} values", "lower `top_k`", "top_k")
        if self.axis is None:
            return [(shape[0], 1 + self.out_max_val, self.top_k, *[1] * (len(shape) - 3))]
        return [tuple(self.top_k if axis == self.axis % len(shape) else size for axis, size in enumerate(shape))]

    def window(self, shapes: Sequence[Shape]) -> Window | None:
        return None if self.axis is None else window_along(self.axis, shapes[0])

    def forward(self, call: Call) -> Tensor:
        candidates, positions = self._span(call.shapes[0])
        rows = tf.transpose(tf.reshape(to_caffe(call.inputs[0]), (-1, candidates, positions)), (0, 2, 1))
        # Reversed, because Caffe gives a tie to the higher index.
        values, from_end = tf.math.top_k(tf.reverse(tf.stop_gradient(rows), [2]), self.top_k)
        result = candidates - 1 - tf.cast(from_end, tf.float32)
        if self.out_max_val:
            result = tf.concat([result, values], 2) if self.axis is None else values
        return to_runtime(tf.reshape(tf.transpose(result, (0, 2, 1)), any_batch(call.output_shapes[0])))
