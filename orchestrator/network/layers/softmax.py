from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Layer, axis_of
from orchestrator.network.layout import runtime_axis
from orchestrator.options import Shape, Whole
from orchestrator.tf import Tensor, tf


def softmax(scores: Tensor, axis: int) -> Tensor:
    return tf.nn.softmax(scores, runtime_axis(axis, len(scores.shape)))


@LAYERS.register("Softmax")
class Softmax(Layer):
    """Turns scores into probabilities along one axis."""

    axis: Whole = Field(1, description="The axis of the classes.")

    caffe_params = ("softmax_param",)
    precision = "float32"

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        axis_of(self.axis, shapes[0])
        return [shapes[0]]

    def forward(self, call: Call) -> Tensor:
        return softmax(call.inputs[0], self.axis)
