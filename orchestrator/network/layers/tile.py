from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Layer, axis_of
from orchestrator.network.layout import runtime_axis
from orchestrator.options import Count, Shape, Whole
from orchestrator.tf import Tensor, tf


@LAYERS.register("Tile")
class Tile(Layer):
    """Repeats its input along one axis."""

    tiles: Count = Field(description="How many copies.")
    axis: Whole = Field(1, description="The axis to repeat along.")

    caffe_params = ("tile_param",)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        axis = axis_of(self.axis, shapes[0], batch_allowed=True)
        return [tuple(size * self.tiles if index == axis else size for index, size in enumerate(shapes[0]))]

    def forward(self, call: Call) -> Tensor:
        rank = len(call.shapes[0])
        axis = runtime_axis(self.axis, rank)
        return tf.tile(call.inputs[0], [self.tiles if index == axis else 1 for index in range(rank)])
