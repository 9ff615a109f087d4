"""A convolution and its gradients with a half to a ninth of the multiplications, for training on a CPU.

Along one axis, a convolution is the product of two polynomials, which is the product of their values at enough points.
So images and filters become values at those points, and each point is one matrix product over the channels.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator.network.windows import Sweep
from orchestrator.tf import Tensor, tf

_MOST_POINTS = 8
"""Of a tile. With these, no value is off by more than about 5e-5 of the largest; each further one triples that."""
_MOVE_COST = 24
"""Multiply-adds that take as long as writing a value and reading it again."""
_WORTHWHILE = 0.85
"""Of the direct cost."""
_LEAST_WORK = 1 << 24
"""Multiply-adds in a batch. Below it, the further operations cost more than they save."""
_LEAST_SHORT_CHANNELS = 256
"""In bfloat16, products are so cheap that fewer channels do not repay moving the values."""
_LEAST_SHORT_TILES = 256
"""In a batch. Fewer do not repay moving the weights."""


@dataclass(frozen=True)
class Winograd:
    """Cuts an axis into tiles of so many outputs, which share a few real points."""

    sweep: Sweep
    tile: int

    @property
    def points(self) -> int:
        return self.tile + self.sweep.kernel - 1

    @property
    def tiles(self) -> int:
        return -(-self.sweep.steps // self.tile)

    def of_taps(self) -> np.ndarray:
        """points × taps."""
        return self._powers(self.sweep.kernel)

    def of_input(self) -> np.ndarray:
        """points × tiles × pixels. It does the padding too."""
        return self._banded(np.linalg.inv(self._powers(self.points)).T, self.sweep.size, self.sweep.pad)

    def of_output(self) -> np.ndarray:
        return self._banded(self._powers(self.tile), self.sweep.steps, 0)

    def _powers(self, count: int) -> np.ndarray:
        """The points lie at even angles on half of a square. That needs no table, and any type holds four exactly."""
        angles, exponents = np.pi * np.arange(self.points) / self.points, np.arange(count)
        directions = np.stack([np.cos(angles), np.sin(angles)])
        x, y = (directions / np.abs(directions).max(0))[..., None]
        return np.asarray(x ** exponents[::-1] * y**exponents)

    def _banded(self, matrix: np.ndarray, size: int, pad: int) -> np.ndarray:
        band = np.zeros((self.points, self.tiles, self.tiles * self.tile + self.points + pad))
        for index in range(self.tiles):
            band[:, index, index * self.tile :][:, : matrix.shape[1]] = matrix
        return band[:, :, pad : pad + size]


@dataclass(frozen=True)
class Fourier:
    """Takes a whole axis as one tile, which suits a wide kernel on a small map. Its matrices are as `Winograd`'s.

    A complex product is three real ones: over the three thirds t of a turn, the sum of cos(a+t) cos(b+t) cos(c+t) is
    3/4 cos(a+b+c).
    """

    sweep: Sweep
    tiles = 1

    @property
    def points(self) -> int:
        return len(self._waves())

    def of_taps(self) -> np.ndarray:
        return self._at(np.arange(self.sweep.kernel)) * self._waves()[:, 2:]

    def of_input(self) -> np.ndarray:
        return self._at(-np.arange(self.sweep.size))[:, None]

    def of_output(self) -> np.ndarray:
        return self._at(np.arange(self.sweep.steps) - self.sweep.pad)[:, None]

    def _at(self, places: np.ndarray) -> np.ndarray:
        waves = self._waves()
        return np.asarray(np.cos(2 * np.pi * (waves[:, :1] * places + waves[:, 1:2])))

    def _waves(self) -> np.ndarray:
        """The frequency, phase and weight of each. In this period, nothing but padding wraps around."""
        period, waves = self.sweep.size + self.sweep.pad, list[tuple[float, float, float]]()
        for turns in range(period // 2 + 1):
            if 0 < turns < period / 2:  # It stands for its negative too.
                waves += [(turns / period, third / 3, 2 * 4 / 3 / period) for third in range(3)]
            else:
                waves.append((turns / period, 0, 1 / period))
        return np.array(waves)


Method = Winograd | Fourier


def best_methods(
    sweeps: Sequence[Sweep], samples: int, inputs: int, outputs: int, is_short: bool = False
) -> tuple[Method, Method] | None:
    """One for each axis, with so many channels, in bfloat16 if `is_short`. None where a direct one costs no more."""
    taps = math.prod(sweep.kernel for sweep in sweeps)
    direct = samples * math.prod(sweep.steps for sweep in sweeps) * taps * inputs * outputs
    if direct < _LEAST_WORK or any(sweep.stride > 1 for sweep in sweeps):
        return None
    if is_short:  # It has digits for four points only.
        down, across = (Winograd(sweep, 2) for sweep in sweeps)
        is_large = samples * down.tiles * across.tiles >= _LEAST_SHORT_TILES and min(down.tiles, across.tiles) > 1
        is_suited = min(inputs, outputs) >= _LEAST_SHORT_CHANNELS and all(sweep.kernel == 3 for sweep in sweeps)
        return (down, across) if is_large and is_suited else None

    def cost(pair: tuple[Method, Method]) -> float:
        """Of one of the three passes."""
        down, across = pair
        rows, columns = down.points * down.tiles, across.points * across.tiles
        height, width = down.sweep.size, across.sweep.size
        transform = rows * width * (height + 2 * _MOVE_COST) + rows * columns * (width + _MOVE_COST)
        images = samples * (rows * columns * inputs * outputs + transform * (inputs + outputs) * 2 / 3)
        return images + down.points * across.points * (taps + 2 * _MOVE_COST) * inputs * outputs

    def methods(sweep: Sweep) -> list[Method]:
        return [*(Winograd(sweep, tile) for tile in range(2, _MOST_POINTS - sweep.kernel + 2)), Fourier(sweep)]

    best = min(itertools.product(methods(sweeps[0]), methods(sweeps[1])), key=cost)
    return best if cost(best) < _WORTHWHILE * direct else None


def convolved(images: Tensor, weights: Tensor, down: Method, across: Method) -> Tensor:
    """By weights in Caffe's order."""
    of_taps = tf.constant(np.kron(down.of_taps(), across.of_taps()), images.dtype)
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

        result = _at_pixels(tf.matmul(inputs, filters, transpose_b=True), *of_output)
        return result * _sees_anything(images, down.sweep, across.sweep), backward

    return tf.custom_gradient(forward)(images, weights)


def _sees_anything(images: Tensor, *sweeps: Sweep) -> Tensor:
    """0 for a window of zeros, else 1. A rounding error there would let gradients through a ReLU that Caffe's stops."""
    rows, columns = (tf.constant(_reach(sweep), images.dtype) for sweep in sweeps)
    filled = tf.sign(tf.reduce_max(tf.abs(images), 3))
    return tf.sign(tf.matmul(rows, tf.matmul(filled, columns, transpose_b=True)))[..., None]


def _reach(sweep: Sweep) -> np.ndarray:
    """outputs × inputs: whether the one's window holds the other. Pooling a single channel would take far longer."""
    taps = np.arange(sweep.size) + sweep.pad - np.arange(sweep.steps)[:, None]
    return np.asarray((taps >= 0) & (taps < sweep.kernel), np.float32)


def _at_points(images: Tensor, down: np.ndarray, across: np.ndarray) -> Tensor:
    """From NHWC to (points, all the batch's tiles, channels)."""
    _, height, width, channels = images.shape
    values = tf.matmul(_matrix(down, images), tf.reshape(images, (-1, height, width * channels)))
    values = tf.transpose(tf.reshape(values, (-1, *down.shape[:2], width, channels)), (1, 3, 0, 2, 4))
    values = tf.matmul(_matrix(across, images), tf.reshape(values, (len(down), width, -1)))
    return tf.reshape(values, (len(down) * len(across), -1, channels))


def _at_pixels(values: Tensor, down: np.ndarray, across: np.ndarray) -> Tensor:
    """The transpose of `_at_points`."""
    (points, tiles, height), width, channels = down.shape, across.shape[2], values.shape[-1]
    values = tf.reshape(values, (points, math.prod(across.shape[:2]), -1))
    values = tf.matmul(_matrix(across, values), values, transpose_a=True)
    values = tf.transpose(tf.reshape(values, (points, width, -1, tiles, channels)), (2, 0, 3, 1, 4))
    values = tf.reshape(values, (-1, points * tiles, width * channels))
    values = tf.matmul(_matrix(down, values), values, transpose_a=True)
    return tf.reshape(values, (-1, height, width, channels))


def _matrix(band: np.ndarray, like: Tensor) -> Tensor:
    return tf.constant(band.reshape(-1, band.shape[2]), like.dtype)
