from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from orchestrator.network.layer import LAYERS, Call, CountPair, Layer, ShapeError, Window, batched, image_of
from orchestrator.options import Shape, one_of
from orchestrator.tf import Tensor, tf, tracing_for_xla


@LAYERS.register("Upsample")
class Upsample(Layer):
    """Enlarges an image, or a row of tokens, by a factor or to the size of a second input. It learns nothing."""

    scale: CountPair | None = Field(
        None,
        description="The factor: one whole number, or [height, width]. Default: 2, unless a second input is given.",
    )
    mode: Annotated[Literal["nearest", "bilinear"], one_of("nearest", "bilinear")] = Field(
        "nearest", description="`nearest` repeats pixels; `bilinear` is PyTorch's, with align_corners=False."
    )

    takes = (1, 2)
    precision = "float32"  # The gradient sums over all of a pixel's copies, in the input's type.

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        shape, like = shapes[0], shapes[-1]
        if len(shape) != 3:
            image_of(shape)
        if len(like) != len(shape):
            message = f"cannot bring {batched(shape)} to the size of {batched(like)}"
            raise ShapeError(message, "give it two images, or two inputs of tokens×features", "input")
        if len(shapes) == 2 and self.scale:
            raise ShapeError("has both a `scale` and a second input to take its size from", "keep one", "scale")
        down, across = (1, 1) if len(shapes) == 2 else self.scale or (2, 2)
        if len(shape) == 4:
            return [(*shape[:2], like[2] * down, like[3] * across)]
        if down != across:
            message = f"has a `scale` for height and width, but its input, {batched(shape)}, is tokens×features"
            raise ShapeError(message, "give one number", "scale")
        return [(shape[0], like[1] * down, shape[2])]

    def window(self, shapes: Sequence[Shape]) -> Window:
        old, new = _sizes(shapes[0]), _sizes(self.output_shapes(shapes)[0])
        height, width = (1 + (self.mode == "bilinear" and old[axis] not in (1, new[axis])) for axis in (0, 1))
        return Window((height, width), (old[0] / new[0], old[1] / new[1]))

    def forward(self, call: Call) -> Tensor:
        x, old, new = call.inputs[0], _sizes(call.shapes[0]), _sizes(call.output_shapes[0])
        if self.mode == "bilinear":
            images = x if len(x.shape) == 4 else tf.expand_dims(x, 2)
            images = _bilinear(images, new)
            return images if len(x.shape) == 4 else tf.squeeze(images, 2)
        # XLA has no gradient for TensorFlow's own nearest neighbour, and each runtime rounds its positions differently.
        for axis in (1, 0):
            if new[axis] != old[axis]:
                x = tf.gather(x, np.int32(np.arange(new[axis]) * old[axis] // new[axis]), axis=axis + 1)
        return x


def _bilinear(images: Tensor, sizes: Shape) -> Tensor:
    if not tracing_for_xla():
        return tf.image.resize(images, sizes)
    # XLA's gradient of that is wrong at some sizes. Without XLA, these products take five times as long.
    down, across = (tf.constant(_shares(*pair), images.dtype) for pair in zip(images.shape[1:3], sizes, strict=True))
    return tf.einsum("yh,nhxc->nyxc", down, tf.einsum("xw,nhwc->nhxc", across, images))


def _shares(old: int, new: int) -> np.ndarray:
    """new × old: what each new pixel takes from each old one, by the distance between their centres."""
    centres = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
    return np.maximum(0, 1 - np.abs(centres[:, None] - np.arange(old)))


def _sizes(shape: Shape) -> Shape:
    """Height and width. Tokens are one column."""
    return shape[2:] if len(shape) == 4 else (shape[1], 1)
