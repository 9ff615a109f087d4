"""The ends of a vision transformer: from an image to tokens×features, and from those to a vector or an image."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from orchestrator.network.fillers import Filler
from orchestrator.network.layer import (
    LAYERS,
    MANY,
    Call,
    CountPair,
    Layer,
    ParameterizedLayer,
    ShapeError,
    Slot,
    image_of,
)
from orchestrator.options import Shape, one_of, shown
from orchestrator.tf import Tensor, tf

_SHARPNESS = -0.75
"""Of the cubic kernel, as in PyTorch."""


@LAYERS.register("Tokens")
class Tokens(ParameterizedLayer):
    """Makes each pixel a token, row by row after a learned class token, and adds a learned position to each."""

    grid: CountPair = Field(
        description="The pixels that positions are kept for: one number, or [height, width]. "
        "For an input of another size they are interpolated, so the weights suit every size."
    )
    filler: Filler = Field(Filler(type="gaussian", std=0.02), description="How the positions and class token start.")

    precision = "float32"

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        channels, height, width = image_of(shapes[0])
        return [(shapes[0][0], 1 + height * width, channels)]

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        """The first position is the class token's."""
        channels = shapes[0][1]
        positions = Slot("positions", (1 + math.prod(self.grid), channels), self.filler)
        return [positions, Slot("class_token", (1, channels), self.filler)]

    def window(self, shapes: Sequence[Shape]) -> None:
        return None

    def forward(self, call: Call) -> Tensor:
        channels, height, width = call.shapes[0][1:]
        positions, class_token = call.weights
        pixels = tf.reshape(call.inputs[0], (-1, height * width, channels))
        added = tf.concat([positions[:1] + class_token, self._at_size(positions[1:], height, width)], 0)
        return tf.pad(pixels, [(0, 0), (1, 0), (0, 0)]) + added

    def _at_size(self, positions: Tensor, height: int, width: int) -> Tensor:
        """As two products, since TensorFlow's bicubic has another kernel, and few runtimes have any."""
        if (height, width) == self.grid:
            return positions
        rows, columns = self.grid
        down = tf.matmul(_cubic_shares(rows, height), tf.reshape(positions, (rows, -1)))
        by_column = tf.reshape(tf.transpose(tf.reshape(down, (height, columns, -1)), (1, 0, 2)), (columns, -1))
        across = tf.reshape(tf.matmul(_cubic_shares(columns, width), by_column), (width, height, -1))
        return tf.reshape(tf.transpose(across, (1, 0, 2)), (height * width, -1))


def _cubic_shares(old: int, new: int) -> np.ndarray:
    """new × old: what each new pixel takes from the four nearest old ones. The edge's pixel stands for any beyond."""
    # Rounded as in PyTorch, since a transformer can make much of the last digit.
    centres = ((np.arange(new) + 0.5) * float(np.float32(old / new)) - 0.5).astype(np.float32)
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    distance = np.abs(centres[:, None] - taps)
    near = ((_SHARPNESS + 2) * distance - _SHARPNESS - 3) * distance**2 + 1
    far = _SHARPNESS * (distance - 1) * (distance - 2) ** 2
    shares = np.zeros((new, old), np.float32)
    np.add.at(shares, (np.arange(new)[:, None], taps.clip(0, old - 1)), np.where(distance <= 1, near, far))
    return shares


@LAYERS.register("TokenPooling")
class TokenPooling(Layer):
    """One vector from tokens×features, of which the first is the class token. Several inputs' are joined."""

    pool: Annotated[Literal["CLASS", "AVE", "BOTH"], one_of("CLASS", "AVE", "BOTH")] = Field(
        "BOTH", description="The class token, the mean of the other tokens, or the one followed by the other."
    )

    takes = (1, MANY)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        if odd := [shape for shape in shapes if len(shape) != 3 or shape[1] < 2]:
            raise ShapeError(
                f"needs two or more tokens×features, but each sample of its input is {shown(odd[0][1:])}",
                "put it after a Tokens layer; Pooling with `global_pooling: true` takes an image",
            )
        return [(shapes[0][0], sum(shape[2] for shape in shapes) * (2 if self.pool == "BOTH" else 1))]

    def window(self, shapes: Sequence[Shape]) -> None:
        return None

    def forward(self, call: Call) -> Tensor:
        parts = []
        for tokens in call.inputs:
            if self.pool != "AVE":
                parts.append(tokens[:, 0])
            if self.pool != "CLASS":
                parts.append(tf.reduce_mean(tokens[:, 1:], 1))
        return tf.concat(parts, 1)


@LAYERS.register("TokenGrid")
class TokenGrid(Layer):
    """Puts the tokens after the class token back in their places. Its second input is the image that Tokens read."""

    takes = (2, 2)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        tokens, (_, height, width) = shapes[0], image_of(shapes[1])
        if len(tokens) != 3 or tokens[1] != 1 + height * width:
            message = f"cannot lay {shown(tokens[1:])} over {height}×{width} pixels"
            raise ShapeError(message, "give it the tokens first, and then what the Tokens layer reads", "input")
        return [(tokens[0], tokens[2], height, width)]

    def window(self, shapes: Sequence[Shape]) -> None:
        return None

    def forward(self, call: Call) -> Tensor:
        _, channels, height, width = call.output_shapes[0]
        return tf.reshape(call.inputs[0][:, 1:], (-1, height, width, channels))
