from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.fillers import Filler, constant
from orchestrator.network.layer import LAYERS, Call, ParameterizedLayer, Slot, axis_of
from orchestrator.network.layers.scale import aligned
from orchestrator.options import Shape
from orchestrator.tf import Tensor, tf


@LAYERS.register("PReLU")
class PReLU(ParameterizedLayer):
    """A leaky ReLU that learns its slope."""

    filler: Filler = Field(constant(0.25), description="How the slopes start.")
    channel_shared: bool = Field(False, description="One slope for all channels.")

    caffe_params = ("prelu_param",)

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        channels = shapes[0][axis_of(1, shapes[0])]
        return [Slot("slope", () if self.channel_shared else (channels,), self.filler)]

    def forward(self, call: Call) -> Tensor:
        x = call.inputs[0]
        return tf.where(x > 0, x, x * aligned(call.weights[0], 1, len(x.shape)))
