from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Layer, Window, axis_of
from orchestrator.network.layout import runtime_axis
from orchestrator.network.windows import window_along
from orchestrator.options import Shape, Whole
from orchestrator.tf import Tensor, tf


@LAYERS.register("Softmax")
class Softmax(Layer):
    """Turns scores into probabilities along one axis."""

    axis: Whole = Field(1, description="The axis of the classes.")

    caffe_params = ("softmax_param",)
    precision = "float32"

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        axis_of(self.axis, shapes[0])
        return [shapes[0]]

    def window(self, shapes: Sequence[Shape]) -> Window | None:
        return window_along(self.axis, shapes[0])

    def forward(self, call: Call) -> Tensor:
        return tf.nn.softmax(call.inputs[0], runtime_axis(self.axis, len(call.shapes[0])))
