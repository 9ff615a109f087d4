"""Transparent pixels, laid over a ground on which both dark and light ones show."""

import numpy as np

GROUND = 128
"""Of 255."""


def is_transparent(alpha: np.ndarray) -> bool:
    """A plane of nothing but 0 is padding, as in some BMP files."""
    return bool(alpha.any() and alpha.min() < opaque(alpha))


def over_grey(colour: np.ndarray, alpha: np.ndarray, premultiplied: bool = False) -> np.ndarray:
    """`colour` is (height, width, channels), and keeps its type."""
    share = alpha[..., None] / np.float32(opaque(alpha))
    blended = (colour if premultiplied else colour * share) + GROUND / 255 * opaque(colour) * (1 - share)
    return (blended if colour.dtype.kind == "f" else np.rint(blended).clip(max=opaque(colour))).astype(colour.dtype)


def opaque(values: np.ndarray) -> int:
    return 1 if values.dtype.kind == "f" else int(np.iinfo(values.dtype).max)
