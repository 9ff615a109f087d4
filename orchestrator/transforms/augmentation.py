"""Training's random changes to float32 NHWC images: crops, flips and rotations, colour and cutout.

Each move picks, for every pixel of the result, where in the image to read. By then the mean is subtracted, so it
moves with its pixels, as in Caffe, and what lies outside the image is 0: the mean's colour.
"""

import math

import numpy as np

from orchestrator.formats.images import LUMA_OF_BGR
from orchestrator.randomness import Randomness
from orchestrator.tf import Tensor, tf
from orchestrator.transforms.options import TransformOptions

Size = tuple[int, int]

WIDEST_STRETCH = 4 / 3
"""How far a resized crop may change the image's proportions."""


def move_pixels(
    images: Tensor,
    size: Size,
    options: TransformOptions,
    randomness: Randomness,
    *,
    blend: bool = True,
    extend: bool = False,
) -> Tensor:
    """Images of `size`. Without rotation or resizing, or without `blend`, every value is copied exactly.

    `extend` fills what lies outside with values from near the edge.
    """
    # Each choice has its own column, so turning one transform on leaves the others' draws as they were.
    draws = randomness.uniform("transform/geometry", tf.shape(images)[0], 7)
    top, left, upside_down, mirrored, area, stretch, angle = tf.split(draws, 7, axis=1)
    if options.pad:
        margins = [(0, 0), (options.pad,) * 2, (options.pad,) * 2, (0, 0)]
        images = tf.pad(images, margins, "SYMMETRIC" if extend else "CONSTANT")
    height, width = images.shape[1:3]

    # Each row's and column's distance from the centre of the result, and then of the part of the image that it shows.
    down = _from_centre(size[0], upside_down, options.vertical_flip)
    across = _from_centre(size[1], mirrored, options.mirror)
    if options.resized_crop:
        part = _random_part((height, width), options.resized_crop, area, stretch)
        down, across = down * (part[0] / size[0]), across * (part[1] / size[1])
        top, left = top * (height - part[0]), left * (width - part[1])
    else:
        part = size
        top, left = _whole_below(height - size[0] + 1, top), _whole_below(width - size[1] + 1, left)
    centre_row, centre_column = top + (part[0] - 1) / 2, left + (part[1] - 1) / 2

    if not (options.rotate or options.resized_crop):
        return _pick(images, (centre_row + down)[:, :, None], (centre_column + across)[:, None, :])
    radians = (2 * angle[:, None] - 1) * math.radians(options.rotate)
    down, across = down[:, :, None], across[:, None, :]
    rows = centre_row[:, None] + tf.cos(radians) * down + tf.sin(radians) * across
    columns = centre_column[:, None] - tf.sin(radians) * down + tf.cos(radians) * across
    near_rows, near_columns = tf.clip_by_value(rows, 0, height - 1), tf.clip_by_value(columns, 0, width - 1)
    if blend:
        moved = _interpolate(images, near_rows, near_columns)
    else:
        moved = _pick(images, tf.round(near_rows), tf.round(near_columns))
    inside = tf.maximum(tf.abs(rows - near_rows), tf.abs(columns - near_columns)) <= 0.5
    return moved if extend else moved * tf.cast(inside, tf.float32)[..., None]


def _from_centre(length: int, draw: Tensor, may_flip: bool) -> Tensor:
    distances = tf.constant(np.arange(length)[None] - (length - 1) / 2, tf.float32)
    return distances * tf.where(draw < 0.5, -1.0, 1.0) if may_flip else distances


def _whole_below(limit: int, draw: Tensor) -> Tensor:
    return tf.minimum(tf.floor(draw * limit), limit - 1)  # The product can round up to the limit.


def _random_part(size: Size, smallest_share: float, area: Tensor, stretch: Tensor) -> tuple[Tensor, Tensor]:
    """A height and a width within `size`. The stretch gives way where the part would not fit, and the area does not."""
    side = tf.sqrt(smallest_share + (1 - smallest_share) * area)
    factor = tf.clip_by_value(tf.exp((stretch - 0.5) * math.log(WIDEST_STRETCH)), side, 1 / side)
    return size[0] * side / factor, size[1] * side * factor


def _pick(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The pixels at whole positions, which broadcast to (batch, height, width)."""
    height, width, channels = images.shape[1:]
    # int64, since a GPU leaves int32 arithmetic to the host.
    first_rows = tf.range(tf.shape(images, tf.int64)[0])[:, None, None] * height
    positions = (first_rows + tf.cast(rows, tf.int64)) * width + tf.cast(columns, tf.int64)
    return tf.gather(tf.reshape(images, [-1, channels]), positions)


def _interpolate(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Bilinear. TensorFlow's ImageProjectiveTransform would do, but XLA cannot compile it."""
    top, left = tf.floor(rows), tf.floor(columns)
    bottom, right = tf.minimum(top + 1, images.shape[1] - 1), tf.minimum(left + 1, images.shape[2] - 1)

    def blend(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
        return first + (second - first) * share[..., None]

    upper = blend(_pick(images, top, left), _pick(images, top, right), columns - left)
    lower = blend(_pick(images, bottom, left), _pick(images, bottom, right), columns - left)
    return blend(upper, lower, rows - top)


def jitter_colour(images: Tensor, amount: float, stored: np.dtype, randomness: Randomness) -> Tensor:
    """Multiplies brightness, contrast and saturation by 1 ± `amount`. The mean must not have been subtracted yet."""
    draws = randomness.uniform("transform/colour_jitter", tf.shape(images)[0], 3)
    brightness, contrast, saturation = tf.split((1 + amount * (2 * draws - 1))[:, None, None], 3, axis=3)
    grey = images
    if images.shape[3] == len(LUMA_OF_BGR):
        grey = tf.reduce_sum(images * tf.constant(LUMA_OF_BGR), axis=3, keepdims=True)
        images = grey + (images - grey) * saturation
    level = tf.reduce_mean(grey, axis=(1, 2), keepdims=True)
    images = (level + (images - level) * contrast) * brightness
    if stored.kind == "u":  # As a camera's pixels saturate. Other data has no known range.
        return tf.clip_by_value(images, 0, float(np.iinfo(stored).max))
    return images


def cut_out(images: Tensor, side: int, randomness: Randomness) -> Tensor:
    """Zeroes a square around a random pixel. It may reach over the edge, so that edges are hidden too."""
    draws = tf.split(randomness.uniform("transform/cutout", tf.shape(images)[0], 2), 2, axis=1)

    def covered(length: int, draw: Tensor) -> Tensor:
        distance = tf.constant(np.arange(length), tf.float32) - (tf.floor(draw * length) - side // 2)
        return tf.cast((distance >= 0) & (distance < side), tf.float32)

    rows, columns = map(covered, images.shape[1:3], draws)
    return images * (1 - rows[:, :, None, None] * columns[:, None, :, None])
