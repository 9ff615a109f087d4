import math
from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.fillers import Filler, constant, named
from orchestrator.network.layer import LAYERS, Call, ParameterizedLayer, Slot, Width, axis_of, with_bias
from orchestrator.network.layout import reshape, to_caffe
from orchestrator.options import Shape, Whole
from orchestrator.tf import Tensor, tf


@LAYERS.register("InnerProduct")
class InnerProduct(ParameterizedLayer):
    """A fully connected layer. It flattens its input in Caffe's order: channels, height, width."""

    num_output: Width = Field(description="The count of outputs; `classes` is as many as the task needs.")
    bias_term: bool = Field(True, description="Whether to add a learned bias.")
    weight_filler: Filler = Field(named("xavier"), description="How the weights start.")
    bias_filler: Filler = Field(constant(0), description="How the bias starts.")
    axis: Whole = Field(1, description="The first of the axes that are flattened into one.")
    transpose: bool = Field(False, description="Store the weights as inputs×outputs.")

    caffe_params = ("inner_product_param",)
    precision = "reduced"

    def _fan_in(self, shape: Shape) -> int:
        return math.prod(shape[self.axis :])

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        return [(*shapes[0][: axis_of(self.axis, shapes[0])], int(self.num_output))]

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        shape = (int(self.num_output), self._fan_in(shapes[0]))
        weight = Slot("weight", shape[::-1] if self.transpose else shape, self.weight_filler)
        return [weight, Slot("bias", shape[:1], self.bias_filler)] if self.bias_term else [weight]

    def multiply_adds(self, shapes: Sequence[Shape]) -> int:
        return math.prod(shapes[0][1:]) * int(self.num_output)

    def window(self, shapes: Sequence[Shape]) -> None:
        return None

    def forward(self, call: Call) -> Tensor:
        rows = call.inputs[0]
        if len(rows.shape) == len(call.output_shapes[0]) == 3 and not self.transpose:
            return along_last_axis(rows, *call.weights)
        if len(rows.shape) != 2:
            rows = tf.reshape(to_caffe(rows), (-1, self._fan_in(call.shapes[0])))
        if call.kernels == "cpu" and not self.transpose:
            result = tf.squeeze(along_last_axis(tf.expand_dims(rows, 1), *call.weights), 1)
        else:
            result = with_bias(tf.matmul(rows, call.weights[0], transpose_b=not self.transpose), *call.weights[1:])
        return result if len(call.output_shapes[0]) == 2 else reshape(result, call.output_shapes[0])


def along_last_axis(tokens: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The bias follows the reshape. Straight after the product, oneDNN would fuse them and take a quarter longer."""
    product = tf.matmul(tf.reshape(tokens, (-1, tokens.shape[2])), weight, transpose_b=True)
    return with_bias(tf.reshape(product, (-1, tokens.shape[1], weight.shape[0])), bias)
