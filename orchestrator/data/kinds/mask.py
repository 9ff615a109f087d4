"""A class for each pixel of an image. It is fitted to the image's size by picking pixels, never by blending them."""

import numpy as np

from orchestrator.data.columns import Column
from orchestrator.data.kinds.kind import KINDS, FieldColumns, FieldKind
from orchestrator.data.masks.legend import IGNORED, Legend
from orchestrator.formats.masks import read_mask
from orchestrator.formats.placement import Fit, Placement


@KINDS.register("mask")
class Mask(FieldKind):
    """A sample is 1 × height × width bytes, as Caffe's nets take it."""

    legend: Legend
    fitting: Fit = "squash"

    @classmethod
    def recognises(cls, columns: FieldColumns) -> bool:
        """Only a task knows that a picture is a mask."""
        return False

    @property
    def is_image(self) -> bool:
        return False

    def is_ready(self, column: Column) -> bool:
        return False

    def at_own_size(self, content: bytes | np.ndarray) -> np.ndarray:
        return self.legend.classes_in(read_mask(content))

    def decode(self, content: bytes | np.ndarray) -> np.ndarray:
        classes = self.at_own_size(content)
        return Placement.of(classes.shape, self.shape[1:], self.fitting).nearest(classes, IGNORED)[None]
