from collections.abc import Sequence
from itertools import pairwise

from pydantic import Field

from orchestrator.network.layer import LAYERS, MANY, Call, Layer, ShapeError, Sizes, axis_of
from orchestrator.network.layout import runtime_axis
from orchestrator.options import Shape, Whole
from orchestrator.tf import Tensor, tf


@LAYERS.register("Slice")
class Slice(Layer):
    """Cuts its input along one axis, into one part for each name in `output`."""

    axis: Whole = Field(1, description="The axis to cut; 1 is the channels.")
    slice_point: Sizes = Field((), description="Where each part after the first begins. Default: equal parts.")

    gives = (1, MANY)
    caffe_params = ("slice_param",)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        shape, parts = shapes[0], len(self.output) if self.output else 1
        axis = axis_of(self.axis, shape)
        size = shape[axis]
        if not self.slice_point and size % parts:
            raise ShapeError(
                f"cannot cut {size} into {parts} equal parts", "say where to cut with `slice_point`", "output"
            )
        points = self.slice_point or range(size // parts, size, size // parts)
        sizes = [end - start for start, end in pairwise([0, *points, size])]
        if len(sizes) != parts:
            message = f"cuts its input into {len(sizes)} parts, but has {parts} output names"
            raise ShapeError(message, "name every part, as in `output: [left, right]`", "slice_point")
        if min(sizes) < 1:
            message = f"cannot cut an axis of {size} at {list(points)}"
            raise ShapeError(message, f"give rising points from 1 to {size - 1}", "slice_point")
        return [(*shape[:axis], part, *shape[axis + 1 :]) for part in sizes]

    def forward(self, call: Call) -> list[Tensor]:
        sizes = [shape[self.axis] for shape in call.output_shapes]
        return tf.split(call.inputs[0], sizes, runtime_axis(self.axis, len(call.shapes[0])))
