"""Samples of any depth and channel count, as pictures."""

import io

import numpy as np
from PIL import Image

_LONGEST_SIDE = 128
_GRID_WIDTH = 1040
_GAP = 4
_MOST_IN_GRID = 32


def _visible(pixels: np.ndarray) -> np.ndarray:
    """RGB bytes from N×H×W×C. Other types are stretched to their range, and other channel counts show the first."""
    rgb = pixels[..., ::-1] if pixels.shape[-1] == 3 else pixels[..., [0, 0, 0]]
    if rgb.dtype == np.uint8:
        return rgb
    values = np.nan_to_num(rgb.astype(np.float64), posinf=0, neginf=0)
    return np.rint(255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)


def _png(image: Image.Image) -> bytes:
    content = io.BytesIO()
    image.save(content, "png")
    return content.getvalue()


def thumbnails(data: np.ndarray) -> list[bytes] | None:
    """Of a dataset's `data` field. None for vectors."""
    if data.ndim != 4 or min(data.shape[2:]) < 2:
        return None
    images = [Image.fromarray(pixels) for pixels in _visible(data.transpose(0, 2, 3, 1))]
    for image in images:
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return [_png(image) for image in images]


def grid(samples: np.ndarray | None) -> bytes | None:
    """Of a batch N×H×W×C. None for vectors."""
    if samples is None or samples.ndim != 4 or min(samples.shape[1:3]) < 2:
        return None
    shown = _visible(samples[:_MOST_IN_GRID])
    height, width = shown.shape[1:3]
    zoom = _LONGEST_SIDE / max(height, width)
    if zoom >= 1:  # Whole pixels, so that a crop's or a rotation's edges show as they are.
        zoom, resampling = max(1, int(zoom / 2)), Image.Resampling.NEAREST
    else:
        resampling = Image.Resampling.BOX
    size = (max(1, round(width * zoom)), max(1, round(height * zoom)))
    columns = min(len(shown), 16 if 16 * (size[0] + _GAP) <= _GRID_WIDTH + 16 * _GAP else 8)
    rows = -(-len(shown) // columns)
    sheet = Image.new("RGB", (columns * (size[0] + _GAP) - _GAP, rows * (size[1] + _GAP) - _GAP), "white")
    for index, pixels in enumerate(shown):
        row, column = divmod(index, columns)
        corner = (column * (size[0] + _GAP), row * (size[1] + _GAP))
        sheet.paste(Image.fromarray(pixels).resize(size, resampling), corner)
    return _png(sheet)
