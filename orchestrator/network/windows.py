"""The sliding window of convolution and pooling."""

from typing import NamedTuple

from pydantic import Field

from orchestrator.network.layer import CountPair, Layer, Size, SizePair, Window
from orchestrator.options import Count, Shape
from orchestrator.tf import Tensor, tf


class Windowed(Layer):
    kernel_size: CountPair | None = Field(None, description="The window: one number, or [height, width].")
    stride: CountPair = Field((1, 1), description="The window's step: one number, or [height, width].")
    pad: SizePair = Field((0, 0), description="Pixels added on each side: one number, or [height, width].")
    kernel_h: Count | None = Field(None, description="The height of `kernel_size`.")
    kernel_w: Count | None = Field(None, description="The width of `kernel_size`.")
    stride_h: Count | None = Field(None, description="The height of `stride`.")
    stride_w: Count | None = Field(None, description="The width of `stride`.")
    pad_h: Size | None = Field(None, description="The height of `pad`.")
    pad_w: Size | None = Field(None, description="The width of `pad`.")

    @property
    def kernel(self) -> Shape:
        """0 where no size is given."""
        return _overlaid(self.kernel_size or (0, 0), self.kernel_h, self.kernel_w)

    @property
    def strides(self) -> Shape:
        return _overlaid(self.stride, self.stride_h, self.stride_w)

    @property
    def pads(self) -> Shape:
        return _overlaid(self.pad, self.pad_h, self.pad_w)


def _overlaid(pair: Shape, height: int | None, width: int | None) -> Shape:
    return pair[0] if height is None else height, pair[1] if width is None else width


def window_along(axis: int, shape: Shape) -> Window | None:
    """For a layer that mixes all the values along one axis. The last two axes of an image are its pixels."""
    return None if len(shape) >= 4 and axis % len(shape) >= len(shape) - 2 else Window()


class Sweep(NamedTuple):
    """A window's path along one axis."""

    size: int
    kernel: int
    stride: int
    pad: int
    steps: int

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the input."""
        return max(0, (self.steps - 1) * self.stride + self.kernel - self.pad - self.size)

    @property
    def is_same(self) -> bool:
        """Whether TensorFlow's SAME padding puts its windows in the same places."""
        padding = max(0, (self.steps - 1) * self.stride + self.kernel - self.size)
        return self.steps == -(-self.size // self.stride) and self.pad == padding // 2


def padded(images: Tensor, sweeps: list[Sweep], value: float = 0) -> tuple[Tensor, str]:
    """The input and the padding mode that give Caffe's windows. Both modes are much faster than EXPLICIT."""
    if not any(sweep.pad or sweep.overhang for sweep in sweeps):
        return images, "VALID"
    # Under a kernel that is larger than its unpadded input, oneDNN's gradient is 50 times as slow.
    if all(sweep.is_same and sweep.size >= sweep.kernel for sweep in sweeps):
        return images, "SAME"
    margins = [(0, 0), *((sweep.pad, sweep.overhang) for sweep in sweeps), (0, 0)]
    return tf.pad(images, margins, constant_values=tf.constant(value, images.dtype)), "VALID"
