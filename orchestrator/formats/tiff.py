"""The pages and bands of a TIFF, of which OpenCV gives only the first page, and three bands at most."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from orchestrator.errors import InputError, Problem
from orchestrator.formats.decoders import MAX_PIXELS, is_transparent, opaque, over_grey, too_large, undecodable

STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_PAGES = 4096
# Values of the tags PhotometricInterpretation, ExtraSamples and PlanarConfiguration.
_WHITE_IS_ZERO, _RGB, _PALETTE, _CMYK = 0, 2, 3, 5
_PREMULTIPLIED, _ALPHA = 1, 2
_SEPARATE = 2
_COLOUR_BANDS = {0: 1, 1: 1, _PALETTE: 1, _CMYK: 4}
_OPENCV_COMPRESSIONS = {*range(1, 9), 32771, 32773, 32809, 32946, 34676, 34677}
_SILENCE = logging.NullHandler()


@contextmanager
def pages_of(content: bytes) -> Iterator[list[Any]]:
    """Without the previews, masks and lower levels of a pyramid."""
    import tifffile

    logging.getLogger("tifffile").addHandler(_SILENCE)
    try:
        with tifffile.TiffFile(io.BytesIO(content)) as file:
            if len(file.pages) > MAX_PAGES:
                raise InputError(Problem(f"the file has over {MAX_PAGES:,} pages", "split it into smaller stacks"))
            pages = [page.aspage() for page in file.pages]
            pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
            yield [page for page in pages if not _is_preview(page, pages[0])]
    except InputError:
        raise
    except Exception:  # Each codec has errors of its own.
        raise undecodable() from None


def _is_preview(page: Any, first: Any) -> bool:
    """Not every program marks one."""
    shrink = page.imagewidth / first.imagewidth
    return bool(shrink <= 0.51 and abs(page.imagelength - shrink * first.imagelength) <= 1 + shrink)


def _alpha_band(page: Any) -> int | None:
    """A fourth band without any mark, as OpenCV writes it, is alpha too."""
    marks = list(page.extrasamples) or [_ALPHA] * (page.photometric == _RGB and page.samplesperpixel == 4)
    found = [band for band, mark in enumerate(marks, page.samplesperpixel - len(marks)) if mark in (1, 2)]
    return found[0] if found else None


def has_alpha(pages: list[Any]) -> bool:
    return any(_alpha_band(page) is not None for page in pages)


def is_stack(pages: list[Any]) -> bool:
    """Whether there is more than one grey or colour picture."""
    first = pages[0]
    bands = first.samplesperpixel - (_alpha_band(first) is not None)
    return len(pages) > 1 or first.imagedepth > 1 or bands > _COLOUR_BANDS.get(first.photometric, 3)


def defeats_opencv(page: Any) -> bool:
    """It fails on these, or gives memory that it never filled."""
    deep_planes = page.planarconfig == _SEPARATE and page.samplesperpixel > 1 and page.bitspersample > 8
    four_floats = page.samplesperpixel == 4 and page.dtype.kind == "f"
    return bool(deep_planes or four_floats or page.dtype == np.float16 or page.compression not in _OPENCV_COMPRESSIONS)


def read_pages(pages: list[Any], channels: int | None) -> tuple[np.ndarray, bool]:
    """(height, width, channels) in the file's order, and whether any pixel was transparent.

    The `channels` that are expected settle whether a doubtful band is alpha.
    """
    sizes = list(dict.fromkeys(f"{page.imagelength}×{page.imagewidth} {page.dtype}" for page in pages))
    if len(sizes) > 1:
        message = f"its pages are {sizes[0]} and {sizes[1]}, so they cannot be the channels of one image"
        raise InputError(Problem(message, "split the file; `convert.pixels: caffe` reads only the first page"))
    if sum(page.size for page in pages) > 4 * MAX_PIXELS:
        raise too_large()
    bands = sum(page.samplesperpixel * page.imagedepth for page in pages)
    has_room = None if channels is None else channels == bands
    planes, transparent = zip(*(_read_page(page, has_room) for page in pages), strict=True)
    return np.concatenate(planes, axis=2), any(transparent)


def _holds_data(band: np.ndarray, has_room: bool | None) -> bool:
    """Programs mark any fourth band as alpha, infrared too. True alpha is mostly clear or opaque."""
    full, highest = opaque(band), band.max()
    if has_room or not highest or (has_room is False and highest == full):
        return bool(has_room)
    return bool(not full / 2 <= highest <= full or ((band == 0) | (band == full)).mean() < 0.5)


def _read_page(page: Any, has_room: bool | None) -> tuple[np.ndarray, bool]:
    stored = page.asarray(squeeze=False, maxworkers=1)  # Planes, depth, height, width, and a pixel's own samples.
    values = stored.transpose(2, 3, 1, 0, 4).reshape(page.imagelength, page.imagewidth, -1)
    if page.bitspersample in range(1, 8) and page.photometric != _PALETTE:
        values = values.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    band, premultiplied = _alpha_band(page), _PREMULTIPLIED in page.extrasamples
    may_be_data = band is not None and not premultiplied and page.photometric != _PALETTE
    band = None if may_be_data and _holds_data(values[..., band], has_room) else band
    colour = values if band is None else np.delete(values, band, axis=2)
    if page.photometric == _PALETTE:
        colour = (page.colormap.T[colour[..., 0]] >> 8).astype(np.uint8)
    elif page.photometric == _WHITE_IS_ZERO and colour.dtype.kind == "u":
        colour = ~colour
    if band is None or not is_transparent(values[..., band]):
        return colour, False
    return over_grey(colour, values[..., band], premultiplied), True
