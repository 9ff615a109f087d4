from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator

from orchestrator.network.layer import LAYERS, Call, Layer, Window, image_of
from orchestrator.options import Count, Number, Shape, mistake, one_of
from orchestrator.tf import Tensor, tf

_REGIONS = ("ACROSS_CHANNELS", "WITHIN_CHANNEL")


@LAYERS.register("LRN")
class LRN(Layer):
    """Local response normalisation: x / (k + alpha × the mean of the squares nearby) ^ beta."""

    local_size: Count = Field(5, description="The window: an odd count of channels, or the side of a square.")
    alpha: Number = Field(1, description="Multiplies the mean of the squares.")
    beta: Number = Field(0.75, description="The exponent.")
    k: Number = Field(1, description="Is added before the exponent. WITHIN_CHANNEL always adds 1, as in Caffe.")
    norm_region: Annotated[Literal["ACROSS_CHANNELS", "WITHIN_CHANNEL"], one_of(*_REGIONS)] = Field(
        "ACROSS_CHANNELS", description="Whether the window spans channels or pixels."
    )

    caffe_params = ("lrn_param",)
    precision = "float32"

    @field_validator("local_size")
    @classmethod
    def _odd(cls, size: int) -> int:
        if size % 2 == 0:
            raise mistake(f"a window of {size} has no centre", f"use an odd size, such as {size + 1}")
        return size

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        image_of(shapes[0])
        return [shapes[0]]

    def window(self, shapes: Sequence[Shape]) -> Window:
        return Window((self.local_size, self.local_size)) if self.norm_region == "WITHIN_CHANNEL" else Window()

    def forward(self, call: Call) -> Tensor:
        x = call.inputs[0]
        if self.norm_region == "WITHIN_CHANNEL":
            margin = (self.local_size // 2,) * 2
            means = tf.nn.avg_pool2d(tf.pad(x * x, [(0, 0), margin, margin, (0, 0)]), self.local_size, 1, "VALID")
            return x * self._damping(1 + self.alpha * means)
        # As a product with a banded matrix, the sums take half the time of TensorFlow's own LRN, and export anywhere.
        channels = np.arange(x.shape[3])
        band = (abs(channels[:, None] - channels) <= self.local_size // 2) * (self.alpha / self.local_size)
        return x * self._damping(self.k + tf.nn.conv2d(x * x, tf.constant(band[None, None], x.dtype), 1, "VALID"))

    def _damping(self, base: Tensor) -> Tensor:
        if self.beta != 0.75:
            return tf.pow(base, -self.beta)
        root = tf.math.rsqrt(base)
        return root * tf.sqrt(root)
