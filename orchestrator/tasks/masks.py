"""From the scores of each pixel to a mask: at its image's size, and in the values or colours of training's masks."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from orchestrator.data.masks.legend import Legend
from orchestrator.formats.masks import mask_image, painted
from orchestrator.formats.placement import Fit, Placement
from orchestrator.options import Shape

if TYPE_CHECKING:
    import PIL.Image

_GOLDEN = 0.381966
"""Hues this far apart stay apart, however many follow."""


@dataclass(frozen=True)
class MaskPainter:
    names: Sequence[str]
    legend: Legend
    fit: Fit
    usual_size: Shape
    """The median height and width of the training images, before they were resized."""

    def classes(self, scores: np.ndarray, size: Shape) -> np.ndarray:
        """The likeliest of each pixel, once one sample's probabilities are brought back to this size.

        A class at a time, so that a large image needs no more memory for many. What `fit: crop` cut off gets the
        class at the nearest edge.
        """
        back = Placement.of(size, scores.shape[1:], self.fit).back
        best = np.zeros(back.target_size[::-1], np.float32)
        classes = np.zeros(best.shape, np.uint8)
        for index in np.flatnonzero(scores.max(axis=(1, 2)) >= 0.99 / len(scores)).tolist():  # No other can win.
            plane = back.bilinear(scores[index])
            np.putmask(classes, plane > best, index)
            np.maximum(best, plane, out=best)
        return np.pad(classes, back.margins, "edge")

    def painted(self, classes: np.ndarray) -> np.ndarray:
        return painted(classes, self.legend.written, self.legend.form)

    def image(self, mask: np.ndarray) -> "PIL.Image.Image":
        return mask_image(mask, self.legend.written, self.legend.form)

    def counts(self, classes: np.ndarray) -> np.ndarray:
        """Row by row, since counting makes each pixel eight bytes."""
        return np.asarray(sum(np.bincount(row, minlength=len(self.names)) for row in classes))

    def present(self, counts: np.ndarray) -> list[str]:
        """The largest first."""
        return [self.names[at] for at in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]

    @property
    def shown_colours(self) -> list[tuple[int, ...]]:
        """The masks' own, or else some that can be told apart."""
        own = [ink.rgb for ink in self.legend.written]
        if any(len(set(rgb)) > 1 for rgb in own) and len(set(own)) == len(own):
            return own
        hues = (colorsys.hsv_to_rgb(0.11 + _GOLDEN * at, 0.75, 0.95 - at // 5 % 3 / 5) for at in range(len(own) - 1))
        return [(36, 40, 52), *(tuple(round(255 * part) for part in rgb) for rgb in hues)]
