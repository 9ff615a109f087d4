"""A large image in overlapping tiles, each of the size of a training image, so that things keep their scale."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from orchestrator.data.kinds.image import Image
from orchestrator.formats.placement import Placement
from orchestrator.inference.deployed import Deployed
from orchestrator.tasks.masks import MaskPainter

_OVERLAP = 1 / 3
"""Of a tile. Each pixel is taken from the tile in whose middle it lies, so no scores are held."""


class _Span(NamedTuple):
    seen: slice
    kept: slice

    @property
    def within(self) -> slice:
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


def _spans(length: int, tile: int) -> Iterator[_Span]:
    spare = max(0, length - tile)
    starts = np.linspace(0, spare, 1 + math.ceil(spare / (tile * (1 - _OVERLAP)))).round().astype(int).tolist()
    cuts = [0, *((first + second + tile) // 2 for first, second in itertools.pairwise(starts)), length]
    for start, kept in zip(starts, itertools.pairwise(cuts), strict=True):
        yield _Span(slice(start, start + tile), slice(*kept))


def in_tiles(deployed: Deployed, kind: Image, painter: MaskPainter, content: bytes | np.ndarray) -> np.ndarray:
    """Each pixel's class. Beside the image and those, memory holds one batch of tiles."""
    seen = Placement.of(painter.usual_size, kind.shape[1:], painter.fit).source
    size = tuple(part.stop - part.start for part in seen)
    planes = kind.own_planes(content)
    classes = np.empty(planes.shape[1:], np.uint8)
    tiles = itertools.product(*map(_spans, classes.shape, size))

    def decoded(rows: _Span, columns: _Span) -> np.ndarray:
        part = planes[:, rows.seen, columns.seen]
        lacking = [(0, wanted - own) for wanted, own in zip(size, part.shape[1:], strict=True)]
        return kind.decode(np.pad(part, [(0, 0), *lacking], "symmetric"))

    while batch := list(itertools.islice(tiles, deployed.rows_at_once(math.prod(kind.shape)))):
        (scores,) = deployed.run(np.stack([decoded(*tile) for tile in batch]), [deployed.output])
        for (rows, columns), own in zip(batch, scores, strict=True):
            classes[rows.kept, columns.kept] = painter.classes(own, size)[rows.within, columns.within]
    return classes
