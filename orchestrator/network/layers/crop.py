from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Layer, ShapeError, Sizes, axis_of, batched
from orchestrator.network.layout import runtime_axis
from orchestrator.options import Shape, Whole
from orchestrator.tf import Tensor


@LAYERS.register("Crop")
class Crop(Layer):
    """Cuts its first input to the sizes of its second."""

    axis: Whole = Field(2, description="The first axis that is cut.")
    offset: Sizes = Field((0,), description="Where the cut begins: one number, or one for each axis that is cut.")

    takes = (2, 2)
    caffe_params = ("crop_param",)

    def _starts(self, shape: Shape) -> Shape:
        axis = axis_of(self.axis, shape, batch_allowed=True)
        offsets = self.offset * (len(shape) - axis) if len(self.offset) == 1 else self.offset
        if len(offsets) != len(shape) - axis:
            message = f"has {len(offsets)} offsets for the {len(shape) - axis} axes that it cuts"
            raise ShapeError(message, "give one number, or one for each axis from `axis` on", "offset")
        return (0,) * axis + offsets

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        whole, like = shapes
        starts = self._starts(whole)
        result = (*whole[: self.axis], *like[self.axis :])
        if len(like) != len(whole) or any(map(lambda start, size, room: start + size > room, starts, result, whole)):
            raise ShapeError(
                f"cannot cut {batched(like)} out of {batched(whole)} at offset {list(self.offset)}",
                "name the larger input first, and keep the offset plus the smaller size within it",
            )
        return [result]

    def forward(self, call: Call) -> Tensor:
        starts, sizes = self._starts(call.shapes[0]), call.output_shapes[0]
        cuts = [slice(None)] * len(sizes)
        for axis in range(1, len(sizes)):
            cuts[runtime_axis(axis, len(sizes))] = slice(starts[axis], starts[axis] + sizes[axis])
        return call.inputs[0][tuple(cuts)]
