"""Samples of any depth and channel count, as pictures."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from orchestrator.inference.overlays import overlaid, visible
from orchestrator.tasks.section import MaskExample

_LONGEST_SIDE = 128
_GRID_WIDTH = 1040
_GAP = 4
_MOST_IN_GRID = 32
_HATCHING = ((255, 255, 255), (150, 150, 150))


def _encoded(image: Image.Image, kind: str = "png") -> bytes:
    content = io.BytesIO()
    image.save(content, kind, quality=88)
    return content.getvalue()


def thumbnails(data: np.ndarray, heat: np.ndarray | None = None) -> list[bytes]:
    """Of a sample's `data`, and of that under its heat map. None of them for a vector."""
    if data.ndim != 3 or min(data.shape[1:]) < 2:
        return []
    image = Image.fromarray(visible(data.transpose(1, 2, 0)))
    kind = "jpeg" if max(image.size) > _LONGEST_SIDE else "png"  # What is shrunk anyway need not be exact.
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return [_encoded(each, kind) for each in ([image] if heat is None else [image, overlaid(image, heat)])]


def side_by_side(example: MaskExample, colours: Sequence[tuple[int, ...]]) -> list[bytes]:
    """The image, its mask if it has one, and the prediction. Ignored pixels are hatched."""
    pictures = [_encoded(Image.fromarray(visible(example.image)), "jpeg")]
    for classes in (each for each in (example.truth, example.predicted) if each is not None):
        hatching = len(colours) + (np.indices(classes.shape).sum(axis=0) % 8 < 3)
        palette = np.array([*colours, *_HATCHING], np.uint8)
        pictures.append(_encoded(Image.fromarray(palette[np.where(classes < len(colours), classes, hatching)])))
    return pictures


def grid(samples: np.ndarray | None) -> bytes | None:
    """Of a batch N×H×W×C. None for vectors."""
    if samples is None or samples.ndim != 4 or min(samples.shape[1:3]) < 2:
        return None
    shown = visible(samples[:_MOST_IN_GRID])
    height, width = shown.shape[1:3]
    zoom = _LONGEST_SIDE / max(height, width)
    if zoom >= 1:  # Whole pixels, so that a crop's or a rotation's edges show as they are.
        zoom, resampling = max(1, int(zoom / 2)), Image.Resampling.NEAREST
    else:
        resampling = Image.Resampling.BOX
    size = (max(1, round(width * zoom)), max(1, round(height * zoom)))
    columns = min(len(shown), 16 if 16 * (size[0] + _GAP) <= _GRID_WIDTH + 16 * _GAP else 8)
    rows = -(-len(shown) // columns)
    sheet = Image.new("RGBA", (columns * (size[0] + _GAP) - _GAP, rows * (size[1] + _GAP) - _GAP))
    for index, pixels in enumerate(shown):
        row, column = divmod(index, columns)
        corner = (column * (size[0] + _GAP), row * (size[1] + _GAP))
        sheet.paste(Image.fromarray(pixels).resize(size, resampling), corner)
    return _encoded(sheet)
