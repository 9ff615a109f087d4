from collections.abc import Sequence

from pydantic import Field

from orchestrator.network.fillers import Filler, constant
from orchestrator.network.layer import LAYERS, Call, ShapeError, Slot, Window, batched
from orchestrator.network.layers.features import OverFeatures
from orchestrator.network.windows import window_along
from orchestrator.options import Number, Shape
from orchestrator.tf import Tensor, tf


@LAYERS.register("LayerNorm")
class LayerNorm(OverFeatures):
    """Brings the features of each pixel, token or vector to mean 0 and variance 1, and learns a factor and a bias."""

    eps: Number = Field(1e-5, gt=0, description="Is added to the variance.")
    filler: Filler = Field(constant(1), description="How the factors start.")
    bias_term: bool = Field(True, description="Whether to add a learned bias.")
    bias_filler: Filler = Field(constant(0), description="How the bias starts.")

    precision = "float32"

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        axis = self.feature_axis(shapes[0])
        if shapes[0][axis] == 1:
            raise ShapeError(
                f"has one value to normalise, along axis {axis} of its {batched(shapes[0])} input, which gives 0",
                "put it after a layer with more outputs, or set `axis`; MVN normalises over an image's pixels",
                "axis",
            )
        return [shapes[0]]

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        factor = Slot("scale", (shapes[0][self.feature_axis(shapes[0])],), self.filler)
        return [factor, Slot("bias", factor.shape, self.bias_filler)] if self.bias_term else [factor]

    def window(self, shapes: Sequence[Shape]) -> Window | None:
        return window_along(self.feature_axis(shapes[0]), shapes[0])

    def forward(self, call: Call) -> Tensor:
        return self.with_features_last(call, lambda x: call.compiled(_normalised, self.eps)(x, *call.weights))


def _normalised(eps: float, x: Tensor, factor: Tensor, bias: Tensor | None = None) -> Tensor:
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(centred * centred, -1, keepdims=True)
    scaled = centred * tf.math.rsqrt(variance + eps) * factor
    return scaled if bias is None else scaled + bias
