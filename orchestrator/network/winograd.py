"""A convolution and its gradients by Winograd's method, which takes a half to a sixth of the multiplications.

Along one axis, a convolution is the product of two polynomials, which is the product of their values at enough points.
So images and filters become values at those points, tile by tile, and each point is one matrix product over channels.

Where a convolution gives exactly 0, this gives a rounding error, through which a ReLU would pass gradients that Caffe's
does not. So before one, the forward pass stays direct.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from orchestrator.network.windows import Sweep
from orchestrator.tf import Tensor, tf

Convolve = Callable[[Tensor, Tensor], Tensor]

_MOST_POINTS = 8
"""With these, no value is off by more than about 5e-5 of the largest. Each further point triples the error."""
_MOVE_COST = 24
"""Multiply-adds that take as long as writing a value and reading it again."""
_WORTHWHILE = 0.85
"""Of the direct cost."""
_LEAST_WORK = 1 << 25
"""Multiply-adds in a batch. Below it, the further operations cost more than they save."""


class Tiling(NamedTuple):
    """Of one axis, with a stride of 1."""

    sweep: Sweep
    tile: int
    """Outputs in each."""

    @property
    def points(self) -> int:
        return self.tile + self.sweep.kernel - 1

    @property
    def tiles(self) -> int:
        return -(-self.sweep.steps // self.tile)

    def powers(self, count: int) -> np.ndarray:
        """points × count: a polynomial's values from its coefficients.

        The points lie evenly around a half circle, which rounds less than the usual 0, ±1, ±2, ±1/2."""
        angles, exponents = np.pi * np.arange(self.points)[:, None] / self.points, np.arange(count)
        return np.asarray(np.cos(angles) ** exponents[::-1] * np.sin(angles) ** exponents)

    def of_input(self) -> np.ndarray:
        return self._banded(np.linalg.inv(self.powers(self.points)).T, self.sweep.size, self.sweep.pad)

    def of_output(self) -> np.ndarray:
        return self._banded(self.powers(self.tile), self.sweep.steps, 0)

    def _banded(self, matrix: np.ndarray, size: int, pad: int) -> np.ndarray:
        """points × tiles × size: the matrix over every tile of an axis. It does the padding too."""
        band = np.zeros((self.points, self.tiles, self.tiles * self.tile + self.points + pad))
        for index in range(self.tiles):
            band[:, index, index * self.tile :][:, : matrix.shape[1]] = matrix
        return band[:, :, pad : pad + size]


def best_tiling(sweeps: Sequence[Sweep], samples: int, inputs: int, outputs: int) -> tuple[Tiling, Tiling] | None:
    """For so many channels. None where the direct gradients cost no more."""
    taps = math.prod(sweep.kernel for sweep in sweeps)
    direct = 2 * samples * math.prod(sweep.steps for sweep in sweeps) * taps * inputs * outputs
    if direct < _LEAST_WORK or any(sweep.stride > 1 for sweep in sweeps):
        return None

    def cost(pair: tuple[Tiling, Tiling]) -> float:
        down, across = pair
        rows, columns = down.points * down.tiles, across.points * across.tiles
        height, width = down.sweep.size, across.sweep.size
        transform = rows * width * (height + 2 * _MOVE_COST) + rows * columns * (width + _MOVE_COST)
        images = samples * (2 * rows * columns * inputs * outputs + transform * (2 * inputs + outputs))
        return images + 2 * down.points * across.points * (taps + 2 * _MOVE_COST) * inputs * outputs

    down, across = ([Tiling(sweep, tile) for tile in range(2, _MOST_POINTS - sweep.kernel + 2)] for sweep in sweeps)
    best = min(itertools.product(down, across), key=cost, default=None)
    return best if best and cost(best) < _WORTHWHILE * direct else None


def convolved(images: Tensor, weights: Tensor, down: Tiling, across: Tiling, direct: Convolve | None) -> Tensor:
    """Of float32 images, by weights in Caffe's order. If `direct` is given, that makes the forward pass."""
    of_taps = tf.constant(np.kron(*(axis.powers(axis.sweep.kernel) for axis in (down, across))), tf.float32)
    points, taps = of_taps.shape
    of_input, of_output = (down.of_input(), across.of_input()), (down.of_output(), across.of_output())

    def forward(images: Tensor, weights: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor]]]:
        filters = tf.matmul(of_taps, tf.reshape(weights, (-1, taps)), transpose_b=True)
        filters = tf.reshape(filters, (points, *weights.shape[:2]))
        inputs = _at_points(images, *of_input)

        def backward(gradient: Tensor) -> tuple[Tensor, Tensor]:
            outputs = _at_points(gradient, *of_output)
            to_filters = tf.reshape(tf.matmul(outputs, inputs, transpose_a=True), (points, -1))
            to_weights = tf.reshape(tf.matmul(to_filters, of_taps, transpose_a=True), weights.shape)
            return _at_pixels(tf.matmul(outputs, filters), *of_input), to_weights

        if direct:
            return direct(images, weights), backward
        return _at_pixels(tf.matmul(inputs, filters, transpose_b=True), *of_output), backward

    return tf.custom_gradient(forward)(images, weights)


def _at_points(images: Tensor, down: np.ndarray, across: np.ndarray) -> Tensor:
    """From NHWC to (points, all the batch's tiles, channels)."""
    _, height, width, channels = images.shape
    values = tf.matmul(_matrix(down), tf.reshape(images, (-1, height, width * channels)))
    values = tf.transpose(tf.reshape(values, (-1, *down.shape[:2], width, channels)), (1, 3, 0, 2, 4))
    values = tf.matmul(_matrix(across), tf.reshape(values, (len(down), width, -1)))
    return tf.reshape(values, (len(down) * len(across), -1, channels))


def _at_pixels(values: Tensor, down: np.ndarray, across: np.ndarray) -> Tensor:
    """The transpose of `_at_points`."""
    (points, tiles, height), width, channels = down.shape, across.shape[2], values.shape[-1]
    values = tf.reshape(values, (points, math.prod(across.shape[:2]), -1))
    values = tf.matmul(_matrix(across), values, transpose_a=True)
    values = tf.transpose(tf.reshape(values, (points, width, -1, tiles, channels)), (2, 0, 3, 1, 4))
    values = tf.matmul(_matrix(down), tf.reshape(values, (-1, points * tiles, width * channels)), transpose_a=True)
    return tf.reshape(values, (-1, height, width, channels))


def _matrix(band: np.ndarray) -> Tensor:
    return tf.constant(band.reshape(-1, band.shape[2]), tf.float32)
