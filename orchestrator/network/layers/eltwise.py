import functools
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.network.layer import LAYERS, MANY, Call, Layer, Numbers, ShapeError
from orchestrator.options import Shape, one_of, shown
from orchestrator.tf import Tensor, tf


@LAYERS.register("Eltwise")
class Eltwise(Layer):
    """The sum, product or maximum of inputs of one shape."""

    operation: Annotated[Literal["SUM", "PROD", "MAX"], one_of("SUM", "PROD", "MAX")] = Field(
        "SUM", description="How the inputs are combined."
    )
    coeff: Numbers = Field((), description="For SUM, a factor for each input.")

    takes = (2, MANY)
    caffe_params = ("eltwise_param",)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        if len(set(shapes)) > 1:
            raise ShapeError(
                "needs inputs of one shape, but gets " + " and ".join(shown(shape[1:]) for shape in shapes),
                "match the branches' `pad`, `stride` and `num_output`; a 1×1 Convolution can adapt a shortcut",
                "input",
            )
        if self.coeff and (self.operation != "SUM" or len(self.coeff) != len(shapes)):
            message = f"has {len(self.coeff)} `coeff` for the {self.operation} of {len(shapes)} inputs"
            raise ShapeError(message, "give one for each input, and only with SUM", "coeff")
        return [shapes[0]]

    def forward(self, call: Call) -> Tensor:
        if self.operation == "PROD":
            return functools.reduce(tf.multiply, call.inputs)
        if self.operation == "MAX":
            # In a tie TensorFlow's gradient goes to the earlier operand, and Caffe's to the second input.
            first, second, *rest = call.inputs
            return functools.reduce(tf.maximum, [second, first, *rest])
        terms = map(lambda x, factor: x * factor, call.inputs, self.coeff) if self.coeff else call.inputs
        return functools.reduce(tf.add, terms)
