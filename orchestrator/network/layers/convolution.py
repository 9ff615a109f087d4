import functools
import math
from collections.abc import Callable, Sequence
from typing import Self

from pydantic import Field, model_validator

from orchestrator.network.fast_convolution import best_methods, convolved
from orchestrator.network.fillers import Filler, constant, named
from orchestrator.network.layer import (
    LAYERS,
    Call,
    CountPair,
    ParameterizedLayer,
    ShapeError,
    Slot,
    Width,
    Window,
    image_of,
    with_bias,
)
from orchestrator.network.windows import Sweep, Windowed, padded
from orchestrator.options import Count, Shape, mistake, shown
from orchestrator.tf import Tensor, has_gpu, tf


class Filters(Windowed, ParameterizedLayer):
    """What Convolution and Deconvolution have in common."""

    num_output: Width = Field(description="Output channels; `classes` is as many as the task needs.")
    dilation: CountPair = Field((1, 1), description="The distance between the kernel's taps.")
    group: Count = Field(1, description="Splits the channels into this many independent groups.")
    bias_term: bool = Field(True, description="Whether to add a learned bias.")
    weight_filler: Filler = Field(named("msra"), description="How the weights start.")
    bias_filler: Filler = Field(constant(0), description="How the bias starts.")

    caffe_params = ("convolution_param",)
    precision = "reduced"

    @model_validator(mode="after")
    def _has_kernel(self) -> Self:
        if not all(self.kernel):
            raise mistake("`kernel_size` is missing", "add it, such as `kernel_size: 3`", at="kernel_size")
        return self

    @property
    def reach(self) -> Shape:
        return tuple(gap * (taps - 1) + 1 for gap, taps in zip(self.dilation, self.kernel, strict=True))

    def output_size(self, size: int, reach: int, stride: int, pad: int) -> int:
        raise NotImplementedError

    def weight_shape(self, channels: int) -> Shape:
        raise NotImplementedError

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        channels, *sizes = image_of(shapes[0])
        if channels % self.group or int(self.num_output) % self.group:
            message = f"cannot split {channels} input and {self.num_output} output channels into {self.group} groups"
            raise ShapeError(message, "choose a `group` that divides both", "group")
        result = tuple(map(self.output_size, sizes, self.reach, self.strides, self.pads))
        if min(result) < 1:
            raise ShapeError(
                f"shrinks its {shown(tuple(sizes))} input to nothing, with a {shown(self.reach)} kernel",
                "use a smaller kernel, another `pad`, less stride or pooling before it, or larger images",
            )
        return [(shapes[0][0], int(self.num_output), *result)]

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        weight = Slot("weight", self.weight_shape(shapes[0][1]), self.weight_filler)
        return [weight, Slot("bias", (int(self.num_output),), self.bias_filler)] if self.bias_term else [weight]


@LAYERS.register("Convolution")
class Convolution(Filters):
    """Slides learned filters over an image."""

    def output_size(self, size: int, reach: int, stride: int, pad: int) -> int:
        return (size + 2 * pad - reach) // stride + 1

    def weight_shape(self, channels: int) -> Shape:
        return (int(self.num_output), channels // self.group, *self.kernel)

    def multiply_adds(self, shapes: Sequence[Shape]) -> int:
        return math.prod(self.weight_shape(shapes[0][1])) * math.prod(self.output_shapes(shapes)[0][2:])

    def window(self, shapes: Sequence[Shape]) -> Window:
        return Window((self.reach[0], self.reach[1]), (self.strides[0], self.strides[1]))

    def is_slow_in_bfloat16(self, shapes: Sequence[Shape]) -> bool:
        """A depthwise one's gradients take up to five times as long."""
        return self.group == shapes[0][1] > 1

    def forward(self, call: Call) -> Tensor:
        sweeps = list(map(Sweep, call.shapes[0][2:], self.reach, self.strides, self.pads, call.output_shapes[0][2:]))
        images, weights = call.inputs[0], call.weights[0]
        is_depthwise = self.group > 1 and weights.shape[1] == 1
        margins = [(0, 0), *((pad, pad) for pad in self.pads), (0, 0)]

        def undilated(grids: Tensor, *_: object, **__: object) -> Tensor:
            if is_depthwise:
                return self._depthwise(grids, weights, (1, 1), "VALID")
            return self._by_group(lambda part, own: _plain(part, _filters(own), (1, 1), "VALID"), grids, weights)

        if is_depthwise and self.dilation == (1, 1) and len(set(self.strides)) == 1:
            images, padding = padded(images, sweeps)
            result = self._depthwise(images, weights, self.strides, padding)
        elif call.kernels == "gpu":  # cuDNN pads, dilates and groups by itself.
            result = tf.nn.conv2d(images, _filters(weights), self.strides, margins, dilations=self.dilation)
        elif call.training and self.dilation != (1, 1):
            # A CPU without oneDNN has no gradient for dilation, so the interleaved grids become images of their own.
            dense = tf.nn.with_space_to_batch(tf.pad(images, margins), self.dilation, "VALID", undilated)
            result = dense[:, :: self.strides[0], :: self.strides[1]]
        else:
            result = self._by_group(functools.partial(self._one_group, call, sweeps), images, weights)
        return with_bias(result, *call.weights[1:])

    def _depthwise(self, images: Tensor, weights: Tensor, strides: Shape, padding: str) -> Tensor:
        filters = tf.reshape(_filters(weights), (*self.kernel, self.group, -1))
        return tf.nn.depthwise_conv2d(images, filters, (1, *strides, 1), padding)

    def _by_group(self, convolve: Callable[[Tensor, Tensor], Tensor], images: Tensor, weights: Tensor) -> Tensor:
        """TensorFlow's own grouped convolution has no gradient on a CPU without oneDNN."""
        if self.group == 1:
            return convolve(images, weights)
        return tf.concat(list(map(convolve, tf.split(images, self.group, 3), tf.split(weights, self.group))), 3)

    def _one_group(self, call: Call, sweeps: list[Sweep], images: Tensor, weights: Tensor) -> Tensor:
        if call.training and call.kernels == "cpu":
            if self.kernel == self.strides != (1, 1) and not any(self.pads):
                return _of_patches(images, weights)
            samples, (outputs, inputs, *_) = images.shape[0] or call.batch_size, weights.shape
            if methods := best_methods(sweeps, samples, inputs, outputs, images.dtype != tf.float32):
                return convolved(images, weights, *methods)
        images, padding = padded(images, sweeps)
        return _plain(images, _filters(weights), self.strides, padding, self.dilation)


def _filters(weights: Tensor) -> Tensor:
    """From Caffe's order to TensorFlow's."""
    return tf.transpose(weights, (2, 3, 1, 0))


def _plain(images: Tensor, filters: Tensor, strides: Shape, padding: str, dilation: Shape = (1, 1)) -> Tensor:
    if images.shape[0] == 1 and dilation == (1, 1) and not has_gpu():
        # On AVX2, oneDNN convolves a single image with its reference code, which is hundreds of times slower.
        # A volume that is one pixel deep does not take that path.
        return tf.nn.conv3d(images[:, None], filters[None], (1, 1, *strides, 1), padding)[:, 0]
    return tf.nn.conv2d(images, filters, strides, padding, dilations=dilation)


def _of_patches(images: Tensor, weights: Tensor) -> Tensor:
    """Windows that do not overlap, as a matrix product. At a transformer's 14×14, its gradient is 200 times as fast."""
    outputs, channels, height, width = weights.shape
    down, across = images.shape[1] // height, images.shape[2] // width
    rows = tf.reshape(images[:, : down * height, : across * width], (-1, height, across, width * channels))
    patches = tf.reshape(tf.transpose(rows, (0, 2, 1, 3)), (-1, height * width * channels))
    filters = tf.reshape(tf.transpose(weights, (0, 2, 3, 1)), (outputs, -1))
    return tf.reshape(tf.matmul(patches, filters, transpose_b=True), (-1, down, across, outputs))
