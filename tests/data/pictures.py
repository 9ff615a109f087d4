"""Pictures with the shapes and the grain of photos, and copies of them."""

import io

import cv2
import numpy as np
from PIL import Image


def scene(seed, size=96):
    """RGB, with detail at every scale."""
    random = np.random.default_rng([7, seed])
    layers = (cv2.resize(random.normal(size=(side, side, 3)), (size, size)) / side**0.5 for side in (3, 6, 12, 24, 48))
    return (128 + 70 * sum(layers) + random.normal(size=(size, size, 1)) * 4).clip(0, 255).astype(np.uint8)


def saved_again(pixels, zoom=1.0, cut=(0, 0, 0, 0), quality=80):
    """A JPEG's content. `cut` is the shares that go at the left, top, right and bottom."""
    image, content = Image.fromarray(pixels), io.BytesIO()
    left, top, right, bottom = np.multiply(cut, 2 * image.size)
    image = image.crop((left, top, image.width - right, image.height - bottom))
    image.resize((round(image.width * zoom), round(image.height * zoom))).save(content, "jpeg", quality=quality)
    return content.getvalue()


def stored(content, size=96):
    return np.asarray(Image.open(io.BytesIO(content)).resize((size, size)))
