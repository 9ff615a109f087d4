"""Training's changes to the values of pixels, on float32 NHWC images."""

import numpy as np

from orchestrator.randomness import Randomness
from orchestrator.tf import Tensor, tf

LUMA_OF_BGR = (0.114, 0.587, 0.299)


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
