"""The one map from a mask's values and colours to classes, and back. A model keeps it."""

import numpy as np

from orchestrator.formats.masks import Form, Ink, MaskPixels, ink_of
from orchestrator.options import Options

IGNORED = 255
"""In place of a class, where a pixel counts in no loss and no score. There are at most so many classes."""


class Legend(Options):
    inks: tuple[tuple[Ink, int], ...] = ()
    """Each that the masks hold, with its class."""
    written: tuple[Ink, ...] = ()
    """What a predicted mask holds for each class."""
    form: Form = "values"
    snaps: bool = False
    """Whether a mask with further inks is a blurred one of two classes. Otherwise those pixels are ignored."""

    def classes_in(self, mask: MaskPixels) -> np.ndarray:
        known = dict(self.inks)
        classes = [known.get(ink_of(code)) for code in mask.codes[: len(known) + 1].tolist()]
        if self.snaps and (mask.lossy or None in classes):
            return self.distances(mask).argmin(axis=1).astype(np.uint8)[mask.places]
        return np.array([known.get(ink_of(code), IGNORED) for code in mask.codes.tolist()], np.uint8)[mask.places]

    def distances(self, mask: MaskPixels) -> np.ndarray:
        """From each of its inks to each of two classes, as a share of the way from one class to the other."""
        ends = np.array([ink.rgb for ink in self.written])
        return np.asarray(np.linalg.norm(mask.rgb[:, None] - ends, axis=2) / np.linalg.norm(ends[0] - ends[1]))
