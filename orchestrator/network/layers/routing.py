"""Layers that compute nothing."""

from collections.abc import Sequence

from orchestrator.network.layer import LAYERS, MANY, Call, Layer
from orchestrator.options import Shape
from orchestrator.tf import Tensor


@LAYERS.register("Split")
class SplitLayer(Layer):
    """Gives its input under each name in `output`. Several layers can read one input without it."""

    gives = (1, MANY)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        return [shapes[0]] * (len(self.output) if self.output else 1)

    def forward(self, call: Call) -> list[Tensor]:
        return call.inputs * len(call.output_shapes)


@LAYERS.register("Silence")
class Silence(Layer):
    """Keeps its inputs from counting as outputs of the network."""

    takes = (1, MANY)
    gives = (0, 0)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        return []

    def forward(self, call: Call) -> list[Tensor]:
        return []
