from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, MANY, Call, Layer, ShapeError, axis_of
from orchestrator.network.layout import runtime_axis
from orchestrator.options import Shape, Whole, shown
from orchestrator.tf import Tensor, tf


@LAYERS.register("Concat")
class Concat(Layer):
    """Joins its inputs along one axis."""

    axis: Whole = Field(1, description="The axis to join along; 1 is the channels.")

    takes = (1, MANY)
    caffe_params = ("concat_param",)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        axis = axis_of(self.axis, shapes[0], batch_allowed=True)
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
            sizes = " and ".join(shown(shape[1:]) for shape in shapes)
            raise ShapeError(
                f"cannot join {sizes} along axis {self.axis}",
                "all other sizes must agree: match the branches' `pad` and `stride`, or Flatten each",
                "input",
            )
        return [(*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])]

    def forward(self, call: Call) -> Tensor:
        return tf.concat(call.inputs, runtime_axis(self.axis, len(call.shapes[0])))
