from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from orchestrator.network.layer import LAYERS, Call, ShapeError, Window, image_of
from orchestrator.network.windows import Sweep, Windowed, padded
from orchestrator.options import Shape, mistake, one_of, shown
from orchestrator.tf import Tensor, tf


@LAYERS.register("Pooling")
class Pooling(Windowed):
    """The maximum or mean of each window. As in Caffe, the stride is 1 unless given, and sizes round up."""

    pool: Annotated[Literal["MAX", "AVE"], one_of("MAX", "AVE")] = Field("MAX", description="The maximum or the mean.")
    global_pooling: bool = Field(False, description="One window over the whole image.")
    round_mode: Annotated[Literal["CEIL", "FLOOR"], one_of("CEIL", "FLOOR")] = Field(
        "CEIL", description="Whether a last window that hangs over the edge is kept (CEIL) or dropped (FLOOR)."
    )
    ceil_mode: bool = Field(True, description="`false` is another way to write `round_mode: FLOOR`.")

    caffe_params = ("pooling_param",)

    @model_validator(mode="after")
    def _has_one_window(self) -> Self:
        if self.global_pooling:
            if any(self.kernel) or any(self.pads) or self.strides != (1, 1):
                message = "`global_pooling` takes the whole image, so it has no kernel_size, pad or stride"
                raise mistake(message, "remove them", at="global_pooling")
        elif not all(self.kernel):
            raise mistake("`kernel_size` is missing", "add it, or `global_pooling: true`", at="kernel_size")
        elif any(pad >= kernel for pad, kernel in zip(self.pads, self.kernel, strict=True)):
            raise mistake("`pad` leaves a window with no pixel in it", "make it less than `kernel_size`", at="pad")
        return self

    def sweeps(self, shape: Shape) -> list[Sweep]:
        sizes = image_of(shape)[1:]
        return list(map(self._sweep, sizes, sizes if self.global_pooling else self.kernel, self.strides, self.pads))

    def _sweep(self, size: int, kernel: int, stride: int, pad: int) -> Sweep:
        room = size + 2 * pad - kernel
        steps = 1 + (-(-room // stride) if self.ceil_mode and self.round_mode == "CEIL" else room // stride)
        if any(self.pads) and (steps - 1) * stride >= size + pad:
            steps -= 1
        return Sweep(size, kernel, stride, pad, steps)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        sweeps = self.sweeps(shapes[0])
        if any(sweep.steps < 1 for sweep in sweeps):
            raise ShapeError(
                f"shrinks its {shown(shapes[0][2:])} input to nothing, with a {shown(self.kernel)} kernel",
                "use a smaller kernel or `global_pooling: true`, less stride or pooling before it, or larger images",
            )
        if any(sweep.overhang >= sweep.kernel for sweep in sweeps):
            message = f"has a last window that misses its {shown(shapes[0][2:])} input, where Caffe gives junk"
            raise ShapeError(message, "add `round_mode: FLOOR`", "stride")
        return [(*shapes[0][:2], *(sweep.steps for sweep in sweeps))]

    def window(self, shapes: Sequence[Shape]) -> Window | None:
        if self.global_pooling:
            return None
        return Window((self.kernel[0], self.kernel[1]), (self.strides[0], self.strides[1]))

    def forward(self, call: Call) -> Tensor:
        images, sweeps = call.inputs[0], self.sweeps(call.shapes[0])
        kernel = [sweep.kernel for sweep in sweeps]
        if self.pool == "MAX":
            images, padding = padded(images, sweeps, float(images.dtype.min))
            return tf.nn.max_pool2d(images, kernel, self.strides, padding)
        if self.global_pooling:
            return tf.reduce_mean(images, (1, 2), keepdims=True)
        images, padding = padded(images, sweeps)
        # The gradient sums over all the windows that hold a pixel, in the input's type.
        means = tf.nn.avg_pool2d(tf.cast(images, tf.float32), kernel, self.strides, padding)
        correction = np.outer(*(_divisor_ratio(sweep, padding) for sweep in sweeps))[..., None]
        return tf.cast(means if (correction == 1).all() else means * tf.constant(correction, tf.float32), images.dtype)


def _divisor_ratio(sweep: Sweep, padding: str) -> np.ndarray:
    """TensorFlow's divisor over Caffe's, for each window. Caffe counts the padding, but not what hangs over it."""
    starts = np.arange(sweep.steps) * sweep.stride - sweep.pad
    ends = starts + sweep.kernel
    theirs = np.minimum(ends, sweep.size) - np.maximum(starts, 0) if padding == "SAME" else sweep.kernel
    return theirs / (np.minimum(ends, sweep.size + sweep.pad) - starts)
