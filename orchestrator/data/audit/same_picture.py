"""Whether one picture is a copy of another that was resized, compressed or cut at its edges.

They are laid over each other. A copy has the same shapes and the same brightness, and also the same grain between its
shapes. Two photos of one scene, or two parts off one production line, do not.
"""

import math

import numpy as np

from orchestrator.formats.decoders import opencv
from orchestrator.formats.images import LUMA_OF_BGR

Margins = tuple[float, float, float, float]
"""The shares that are cut from the left, top, right and bottom. A negative one is cut from the other picture."""

SIDE = 112
"""At most. A copy of half the usual size still has all the detail that this shows."""
_BORDER = 0.07
"""Left out, since resizing smears it."""
# Differences, in deviations of the picture's own brightness, and for shapes as a share of their strength.
_MOST_IN_SHAPES, _MOST_IN_BRIGHTNESS, _MOST_IN_COLOUR = 0.3, 0.055, 0.08
_NO_GRAIN, _NO_EDGE, _NO_CUT, _GENTLE = 0.012, 1e-4, 0.005, 0.07
_LEAST_SPREAD_OF_BYTES, _NO_GRAIN_IN_BYTES = 12, 0.6
"""The errors of JPEG and of rounding do not shrink with the contrast."""
_BEYOND_CHANCE, _IF_ALONE = 8, 3.5
"""Standard errors of the grains' correlation. Neighbouring pixels are not independent, so it takes many."""


def is_copy(picture: np.ndarray, other: np.ndarray, guess: Margins, *, stand_alone: bool) -> bool:
    """Both are channels first. `guess` is about what `other` lacks of `picture`.

    Without a grain to tell by, they must `stand_alone`: be far more like each other than like any further picture.
    """
    size = tuple(min(SIDE, *sides) for sides in zip(picture.shape[:0:-1], other.shape[:0:-1], strict=True))
    first, second = (_resized(each[:3].transpose(1, 2, 0), size) for each in (picture, other))
    if not (spread := _brightness(second).std()) > 0:
        return False
    are_bytes = other.dtype == np.uint8
    spread = max(spread, _LEAST_SPREAD_OF_BYTES * are_bytes)
    margins = _aligned(_brightness(first) / spread, _brightness(second) / spread, guess)
    first, second, shared = _cut(first, margins) / spread, second / spread, _shared(second.shape[:2], margins)
    grey, other_grey = _brightness(first), _brightness(second)
    brightness = np.abs(_blurred(grey - other_grey, 2)[shared]).mean()
    if not brightness < _MOST_IN_BRIGHTNESS or np.abs((first - second)[shared].mean((0, 1))).max() > _MOST_IN_COLOUR:
        return False
    differences, strengths = (each[shared] for each in _edges(grey, other_grey))
    if (differences / (strengths + _NO_EDGE)).mean() > _MOST_IN_SHAPES:
        return False
    grain, agreement = _grain(grey, other_grey, shared)
    if agreement > (_IF_ALONE if stand_alone else _BEYOND_CHANCE):
        return True
    # Any disc on a plain ground is a cut of any other.
    is_telling = np.quantile(strengths, 0.3) > _NO_EDGE or np.abs(margins).max() < _NO_CUT
    has_grain = grain > max(_NO_GRAIN, _NO_GRAIN_IN_BYTES * are_bytes / spread)
    return bool(stand_alone and is_telling and not has_grain and brightness < _MOST_IN_BRIGHTNESS / 2)


def _aligned(picture: np.ndarray, other: np.ndarray, guess: Margins) -> np.ndarray:
    """The margins that lay `picture` over `other`, by Lucas and Kanade's method: first coarsely, and then finely."""
    margins = np.array(guess, float)
    for side in (28, 56)[: 1 + (max(picture.shape) > 32)]:
        moving, still = (_blurred(_resized(each, (side, side)), 1) for each in (picture, other))
        (down, across), at = np.gradient(still * side), (np.arange(side, dtype=np.float32) + 0.5) / side
        slopes = np.stack([across * (1 - at), down * (1 - at[:, None]), -across * at, -down * at[:, None]], -1)
        for _ in range(6):
            shared = _shared((side, side), margins)
            rows = slopes[shared].reshape(-1, 4)
            normal = rows.T @ rows
            damped = normal + np.eye(4) * (1e-4 * normal.trace() + 1e-9)
            step = np.linalg.solve(damped, rows.T @ (still - _cut(moving, margins))[shared].ravel())
            margins = (margins + step).clip(-0.2, 0.25)
            if np.abs(step).max() < 0.02 / side:
                break
    return margins


def _edges(grey: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Around each pixel: how far their edges differ, and how strong they are. Unrelated ones give the same for both."""
    edges, others = (_blurred(each, 1) - _blurred(each, 2) for each in (grey, other))
    return _blurred((edges - others) ** 2, 3), _blurred(edges**2 + others**2, 3)


def _grain(grey: np.ndarray, other: np.ndarray, shared: tuple[slice, slice]) -> tuple[float, float]:
    """Between the edges: the strength of the fainter grain, and the two grains' correlation in standard errors."""
    cv2 = opencv()
    steepness = cv2.dilate(np.hypot(*np.gradient(_blurred(grey + other, 1))), np.ones((3, 3), np.uint8))[shared]
    smooth = steepness <= max(np.quantile(steepness, 1 / 3), _GENTLE)
    grain, others = ((each - cv2.blur(each, (3, 3)))[shared][smooth] for each in (grey, other))
    grain, others = grain - grain.mean(), others - others.mean()
    correlation = (grain * others).mean() / (grain.std() * others.std() + 1e-9)
    return float(min(grain.std(), others.std())), float(correlation * math.sqrt(len(grain)))


def _shared(shape: tuple[int, ...], margins: np.ndarray) -> tuple[slice, slice]:
    left, top, right, bottom = ((np.maximum(0, -margins) + _BORDER) * (2 * shape[::-1])).round().astype(int)
    return slice(top, shape[0] - bottom), slice(left, shape[1] - right)


def _cut(pixels: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """What lies within the margins, at the same size."""
    cv2, (height, width), (left, top, right, bottom) = opencv(), pixels.shape[:2], margins
    across, down = left + right, top + bottom
    places = np.array([[1 - across, 0, left * width - across / 2], [0, 1 - down, top * height - down / 2]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(pixels, places, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE))


def _resized(pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """One channel loses its axis."""
    cv2 = opencv()
    return np.asarray(cv2.resize(np.ascontiguousarray(pixels, np.float32), size, interpolation=cv2.INTER_AREA))


def _brightness(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    return np.asarray(pixels @ np.array(LUMA_OF_BGR if pixels.shape[2] == 3 else (0.5, 0.5), np.float32))


def _blurred(pixels: np.ndarray, deviation: float) -> np.ndarray:
    return np.asarray(opencv().GaussianBlur(pixels, (0, 0), deviation))
