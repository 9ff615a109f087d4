import math
from collections.abc import Sequence

from orchestrator.network.layer import LAYERS, Call, Window, with_bias
from orchestrator.network.layers.convolution import Filters
from orchestrator.options import Shape
from orchestrator.tf import Tensor, tf


@LAYERS.register("Deconvolution")
class Deconvolution(Filters):
    """The transpose of a convolution: `stride` enlarges the image, and `pad` trims it."""

    def output_size(self, size: int, reach: int, stride: int, pad: int) -> int:
        return stride * (size - 1) + reach - 2 * pad

    def weight_shape(self, channels: int) -> Shape:
        return (channels, int(self.num_output) // self.group, *self.kernel)

    def multiply_adds(self, shapes: Sequence[Shape]) -> int:
        return math.prod(self.weight_shape(shapes[0][1])) * math.prod(shapes[0][2:])

    def window(self, shapes: Sequence[Shape]) -> Window:
        # The taps that meet in one output are a whole number of strides apart.
        gaps = map(math.lcm, self.dilation, self.strides)
        height, width = map(
            lambda reach, gap, step: (reach - 1) // gap * gap // step + 1, self.reach, gaps, self.strides
        )
        return Window((height, width), (1 / self.strides[0], 1 / self.strides[1]))

    def forward(self, call: Call) -> Tensor:
        images = call.inputs[0]
        filters = tf.transpose(self._dilated(call.weights[0]), (2, 3, 1, 0))
        _, channels, height, width = call.output_shapes[0]
        top, left = self.pads
        untrimmed = tf.stack([tf.shape(images)[0], height + 2 * top, width + 2 * left, channels // self.group])
        groups = [
            tf.nn.conv2d_transpose(part, its_filters, untrimmed, self.strides, "VALID")
            for part, its_filters in zip(tf.split(images, self.group, 3), tf.split(filters, self.group, 3), strict=True)
        ]
        return with_bias(tf.concat(groups, 3)[:, top : top + height, left : left + width], *call.weights[1:])

    def _dilated(self, weights: Tensor) -> Tensor:
        """Puts zeros between the taps, since LiteRT's transposed convolution has no dilation."""
        if self.dilation == (1, 1):
            return weights
        inputs, outputs, height, width = weights.shape
        down, across = self.dilation
        taps = tf.reshape(weights, (-1, height, 1, width, 1))
        spread = tf.pad(taps, [(0, 0), (0, 0), (0, down - 1), (0, 0), (0, across - 1)])
        return tf.reshape(spread, (inputs, outputs, height * down, -1))[:, :, : self.reach[0], : self.reach[1]]
