from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Layer, axis_of
from orchestrator.network.layout import runtime_axis
from orchestrator.options import Number, Shape
from orchestrator.tf import Tensor, tf

_LEAST_VARIANCE = 1e-30
"""Keeps the root's gradient finite on a flat channel."""


@LAYERS.register("MVN")
class MVN(Layer):
    """Brings each channel of each sample to mean 0 and variance 1."""

    normalize_variance: bool = Field(True, description="`false` only subtracts the mean.")
    across_channels: bool = Field(False, description="One mean and variance for the whole sample.")
    eps: Number = Field(1e-9, ge=0, description="Is added to the deviation.")

    caffe_params = ("mvn_param",)
    precision = "float32"

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        axis_of(1, shapes[0])
        return [(*shapes[0], 1, 1)[: max(4, len(shapes[0]))]]

    def window(self, shapes: Sequence[Shape]) -> None:
        return None

    def forward(self, call: Call) -> Tensor:
        shape = call.output_shapes[0]
        x = call.inputs[0]
        if len(x.shape) < 4:
            x = tf.transpose(tf.reshape(x, (-1, *shape[1:])), (0, 2, 3, 1))
        axes = [runtime_axis(axis, len(shape)) for axis in range(1 if self.across_channels else 2, len(shape))]
        centred = x - tf.reduce_mean(x, axes, keepdims=True)
        if not self.normalize_variance:
            return centred
        variance = tf.reduce_mean(centred * centred, axes, keepdims=True)
        return centred / (tf.sqrt(tf.maximum(variance, _LEAST_VARIANCE)) + self.eps)
