"""Scale and Bias: a second operand, learned or given, that is broadcast over the input."""

from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.fillers import Filler, constant
from orchestrator.network.layer import LAYERS, Call, ParameterizedLayer, ShapeError, Slot, axis_of, batched
from orchestrator.network.layout import to_caffe, to_runtime
from orchestrator.options import Shape, Whole
from orchestrator.tf import Tensor, tf


def aligned(operand: Tensor, axis: int, rank: int) -> Tensor:
    """An operand in Caffe's order, ready to broadcast from `axis` over a running tensor of this rank."""
    sizes = list(operand.shape)
    axis %= max(rank, 1)
    if not sizes or (axis == 1 and len(sizes) == 1 and rank in (2, 4)):
        return operand
    return to_runtime(tf.reshape(operand, [1] * axis + [-1, *sizes[1:]] + [1] * (rank - axis - len(sizes))))


class Broadcast(ParameterizedLayer):
    axis: Whole = Field(1, description="The first axis of the input that the operand spans.")
    num_axes: Whole = Field(1, ge=-1, description="How many axes a learned operand spans; -1 is all the rest.")

    takes = (1, 2)

    def operand_shape(self, shapes: Sequence[Shape], learned: bool) -> Shape:
        given = shapes[1] if len(shapes) == 2 else None
        if given == () or (given is None and self.num_axes == 0):
            return ()
        rest = shapes[0][axis_of(self.axis, shapes[0], batch_allowed=not learned) :]
        if given is None:
            if self.num_axes > len(rest):
                raise ShapeError(
                    f"spans more axes than its {batched(shapes[0])} input has", "lower `num_axes`", "num_axes"
                )
            return rest if self.num_axes == -1 else rest[: self.num_axes]
        if given != rest[: len(given)] or self.axis % len(shapes[0]):
            raise ShapeError(
                f"cannot lay its second input, {batched(given)}, over {batched(shapes[0])} from axis {self.axis}",
                "set `axis: 0`, and give the second input the first one's leading sizes (Flatten turns N×C×1×1 to N×C)",
            )
        return given

    def operand(self, call: Call) -> Tensor:
        given = to_caffe(call.inputs[1]) if len(call.inputs) == 2 else call.weights[0]
        return aligned(given, self.axis, len(call.shapes[0]))


@LAYERS.register("Scale")
class Scale(Broadcast):
    """Multiplies by a learned factor for each channel, or by a second input. It usually follows BatchNorm."""

    filler: Filler = Field(constant(1), description="How the factors start.")
    bias_term: bool = Field(False, description="Whether to add a learned bias too.")
    bias_filler: Filler = Field(constant(0), description="How the bias starts.")

    caffe_params = ("scale_param",)

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        shape = self.operand_shape(shapes, learned=len(shapes) == 1 or self.bias_term)
        factor = [Slot("scale", shape, self.filler)] if len(shapes) == 1 else []
        return [*factor, Slot("bias", shape, self.bias_filler)] if self.bias_term else factor

    def forward(self, call: Call) -> Tensor:
        scaled = call.inputs[0] * self.operand(call)
        return scaled + aligned(call.weights[-1], self.axis, len(call.shapes[0])) if self.bias_term else scaled


@LAYERS.register("Bias")
class Bias(Broadcast):
    """Adds a learned value for each channel, or a second input."""

    filler: Filler = Field(constant(0), description="How the bias starts.")

    caffe_params = ("bias_param",)

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        shape = self.operand_shape(shapes, learned=len(shapes) == 1)
        return [Slot("bias", shape, self.filler)] if len(shapes) == 1 else []

    def forward(self, call: Call) -> Tensor:
        return call.inputs[0] + self.operand(call)
