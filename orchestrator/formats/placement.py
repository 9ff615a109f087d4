"""Where an image lies once it is fitted to another size, so that a mask can go the same way, and a prediction back."""

from typing import Literal, NamedTuple, Self

import numpy as np

from orchestrator.formats.decoders import opencv
from orchestrator.options import Shape

Fit = Literal["squash", "crop", "pad"]


class Placement(NamedTuple):
    """The part `source` of the old picture is stretched over the part `target` of the new one."""

    old: Shape
    new: Shape
    source: tuple[slice, ...]
    target: tuple[slice, ...]

    @classmethod
    def of(cls, old: Shape, new: Shape, fit: Fit) -> Self:
        """Each is a height and a width."""
        scales = [wanted / given for given, wanted in zip(old, new, strict=True)]
        source = tuple(max(1, round(side / max(scales))) for side in new) if fit == "crop" else old
        target = tuple(max(1, round(side * min(scales))) for side in old) if fit == "pad" else new
        return cls(old, new, _centred(source, old), _centred(target, new))

    @property
    def back(self) -> "Placement":
        return Placement(self.new, self.old, self.target, self.source)

    @property
    def target_size(self) -> tuple[int, int]:
        """Width and height, as OpenCV takes them."""
        rows, columns = self.target
        return columns.stop - columns.start, rows.stop - rows.start

    @property
    def margins(self) -> list[tuple[int, int]]:
        """Before and after `target`, along each axis."""
        return [(part.start, side - part.stop) for part, side in zip(self.target, self.new, strict=True)]

    def nearest(self, pixels: np.ndarray, outside: int) -> np.ndarray:
        """Each pixel takes the old one under its centre. OpenCV's nearest neighbour would shift all by half a pixel."""
        part = pixels[self.source]
        rows, columns = (
            (2 * np.arange(new) + 1) * old // (2 * new)
            for old, new in zip(part.shape, self.target_size[::-1], strict=True)
        )
        return np.pad(part[rows][:, columns], self.margins, constant_values=outside)

    def bilinear(self, pixels: np.ndarray) -> np.ndarray:
        """Only `target`."""
        return np.asarray(opencv().resize(pixels[self.source], self.target_size, interpolation=opencv().INTER_LINEAR))


def _centred(part: Shape, whole: Shape) -> tuple[slice, ...]:
    return tuple(slice((side - own) // 2, (side - own) // 2 + own) for own, side in zip(part, whole, strict=True))
