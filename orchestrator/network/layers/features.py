"""What LayerNorm and Attention have in common: each pixel or token is a vector of features."""

from collections.abc import Callable

from pydantic import Field

from orchestrator.network.layer import Call, ParameterizedLayer, axis_of
from orchestrator.network.layout import runtime_axis
from orchestrator.options import Shape, Whole
from orchestrator.tf import Tensor, tf


class OverFeatures(ParameterizedLayer):
    axis: Whole | None = Field(
        None, description="The axis of the features. Default: an image's channels, and else the last axis."
    )

    def feature_axis(self, shape: Shape) -> int:
        usual = 1 if len(shape) == 4 or len(shape) < 2 else -1
        return axis_of(usual if self.axis is None else self.axis, shape)

    def with_features_last(self, call: Call, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """An image runs with its channels last, so the usual axes need no transposing."""
        rank = len(call.shapes[0])
        axis = runtime_axis(self.feature_axis(call.shapes[0]), rank)
        if axis == rank - 1:
            return compute(call.inputs[0])
        swapped = [{axis: rank - 1, rank - 1: axis}.get(index, index) for index in range(rank)]
        return tf.transpose(compute(tf.transpose(call.inputs[0], swapped)), swapped)
