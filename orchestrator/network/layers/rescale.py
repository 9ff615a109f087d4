import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, Layer, Numbers, ShapeError
from orchestrator.network.layers.scale import aligned
from orchestrator.options import Shape
from orchestrator.tf import Tensor, tf


@LAYERS.register("Rescale")
class Rescale(Layer):
    """x × factor + offset, with fixed numbers. Caffe has no such layer, and gets it as a Scale."""

    factor: Numbers = Field((1.0,), description="One number, or one for each channel.")
    offset: Numbers = Field((0.0,), description="One number, or one for each channel.")

    precision = "float32"

    def line(self) -> list[np.ndarray]:
        """The factor and the offset in one shape: () or (channels,)."""
        return [np.squeeze(part).astype(np.float32) for part in np.broadcast_arrays(self.factor, self.offset)]

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        channels = math.prod(shapes[0][1:2])
        for key in ("factor", "offset"):
            if (count := len(getattr(self, key))) not in (1, channels):
                raise ShapeError(f"has {count} `{key}` for {channels} channels", "give one, or one for each", key)
        return [shapes[0]]

    def forward(self, call: Call) -> Tensor:
        factor, offset = (aligned(tf.constant(part), 1, len(call.shapes[0])) for part in self.line())
        return call.inputs[0] * factor + offset
