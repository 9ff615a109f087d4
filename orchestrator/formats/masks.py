"""Masks as files and arrays. Pillow reads them, since OpenCV turns a palette's indices into colours."""

import io
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from orchestrator.errors import InputError, Problem
from orchestrator.formats.decoders import MAX_PIXELS, too_large, undecodable
from orchestrator.formats.extras import JPEG_START
from orchestrator.options import shown

if TYPE_CHECKING:
    import PIL.Image

Form = Literal["values", "palette", "colours"]
_GREY = 0x010101
_BLANK = -1
"""The value of NaN."""


class Ink(NamedTuple):
    """What a pixel holds: a value, a colour as 0xRRGGBB, or in a palette's mask both."""

    value: int | None = None
    colour: int | None = None

    @classmethod
    def of_colour(cls, colour: int) -> "Ink":
        """A grey is its value."""
        return cls(colour // _GREY) if colour % _GREY == 0 else cls(None, colour)

    @property
    def plain(self) -> "Ink":
        """Without a palette's index."""
        return self if self.colour is None else Ink.of_colour(self.colour)

    @property
    def form(self) -> Form:
        return "values" if self.colour is None else "colours" if self.value is None else "palette"

    @property
    def rgb(self) -> tuple[int, ...]:
        """As it looks."""
        if self.colour is not None:
            return tuple(self.colour.to_bytes(3))
        value = max(self.value or 0, 0)
        return (min(value if value < 256 else value // 257, 255),) * 3

    def __str__(self) -> str:
        return f"#{self.colour:06x}" if self.value is None else str(self.value)


class MaskPixels(NamedTuple):
    places: np.ndarray
    """Height × width: each pixel's place in `codes`."""
    codes: np.ndarray
    """The distinct inks, for `ink_of`. A noisy mask has too many to make each an object."""
    lossy: bool = False

    @property
    def rgb(self) -> np.ndarray:
        """`Ink.rgb` of each code."""
        values, colours = np.divmod(self.codes, _COLOURS)
        greys = np.minimum(np.where(values < 256, values.clip(0), values // 257), 255)
        return np.where(colours > 0, colours - 1, greys * _GREY)[:, None] >> np.array([16, 8, 0]) & 255


_COLOURS, _NO_VALUE = 1 << 25, 1 << 36


def ink_of(code: int) -> Ink:
    value, colour = divmod(code, _COLOURS)
    return Ink(None if value == _NO_VALUE else value, colour - 1 if colour else None)


def read_mask(content: bytes | np.ndarray) -> MaskPixels:
    """Upright. An array has its channels first or last, if it has any."""
    if isinstance(content, np.ndarray):
        return _of_array(content)
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        try:
            return _of_array(np.load(io.BytesIO(content)).astype(np.float32))
        except (ValueError, TypeError, EOFError, MemoryError):
            raise undecodable() from None
    from PIL import Image, ImageOps

    try:
        with Image.open(io.BytesIO(content)) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise too_large()
            image = ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError:
        raise too_large() from None
    except (OSError, ValueError, SyntaxError, EOFError, struct.error):
        raise undecodable() from None
    if image.mode == "P":
        places, indices = _distinct(np.asarray(image))
        palette = np.array([*(image.getpalette() or ()), *[0] * 768][:768]).reshape(256, 3)
        return MaskPixels(places, indices * _COLOURS + _packed(palette[indices]) + 1)
    if image.mode[0] not in "IF" and image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGBA")
    return _of_pixels(np.asarray(image))._replace(lossy=content.startswith(JPEG_START))


def _of_array(values: np.ndarray) -> MaskPixels:
    if values.ndim == 3:
        values = np.moveaxis(values, int(np.argmin(values.shape)), -1)
        is_one_hot = values.shape[2] > 1 and np.isin(values, (0, 1)).all() and (values.sum(axis=2) == 1).all()
        values = values.argmax(axis=2) if is_one_hot else values[..., 0] if values.shape[2] == 1 else values
    if values.ndim != 2 and not (values.ndim == 3 and values.shape[2] in (3, 4)):
        fix = "give each pixel a class's number, a colour, or a channel for each class with one 1 among them"
        raise InputError(Problem(f"it is {shown(values.shape)} values, which are no mask", fix))
    return _of_pixels(values)


def _of_pixels(pixels: np.ndarray) -> MaskPixels:
    if pixels.dtype.kind == "f":
        pixels = _whole(pixels)
    if pixels.ndim == 2:
        places, values = _distinct(pixels)
        return MaskPixels(places, values * _COLOURS)
    places, colours = _distinct(_packed(pixels) if pixels.shape[2] == 3 else _without_alpha(pixels))
    return MaskPixels(places, _NO_VALUE * _COLOURS + colours + 1)


def _whole(pixels: np.ndarray) -> np.ndarray:
    """Fractions of 1 are shades of grey."""
    known = np.isfinite(pixels)
    pixels = np.where(known, pixels, 0).clip(-(2**30), 2**30)
    are_shades = (pixels % 1).any() and pixels.max() <= 1
    return np.where(known, np.rint(pixels * (255 if are_shades else 1)), _BLANK).astype(np.int32)


def _packed(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = (rgb[..., at].astype(np.uint8).astype(np.int32) for at in range(3))
    return np.asarray(red << 16 | green << 8 | blue)


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    """What is transparent is black, and so are the faint edges of strokes. Black on nothing is a mask in the alpha."""
    colours, alpha = _packed(pixels), pixels[..., 3]
    if not alpha.any() and np.ptp(colours):  # The plane is padding.
        return colours
    if not colours[alpha > 0].any() and not alpha.all():
        return alpha.astype(np.int32) * _GREY
    shown = alpha > alpha.max() // 2
    if (faint := (alpha > 0) & ~shown).any():
        middle, both = np.s_[1:-1], np.where(faint, colours.astype(np.int64) << 8 | alpha.astype(np.uint8), -1)
        sides = (both[:-2, middle], both[2:, middle], both[middle, :-2], both[middle, 2:])
        in_areas = both[middle, middle][np.logical_and.reduce([side == both[middle, middle] for side in sides])]
        shown |= faint & np.isin(both, np.unique(in_areas))
    return np.where(shown, colours, 0)


def _distinct(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's place among the distinct values, and those. Only the starts of runs are sorted."""
    flat = pixels.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    values, places = np.unique(flat[starts], return_inverse=True)
    places = places.astype(np.min_scalar_type(len(values)))
    return np.repeat(places, np.diff(starts, append=len(flat))).reshape(pixels.shape), values.astype(np.int64)


def painted(classes: np.ndarray, inks: Sequence[Ink], form: Form) -> np.ndarray:
    """Each pixel's value, or under `colours` its RGB."""
    if form == "colours":
        return np.array([ink.rgb for ink in inks], np.uint8)[classes]
    values = np.array([ink.value for ink in inks])
    return values.astype(np.uint8 if values.max() < 256 else np.uint16)[classes]


def mask_image(pixels: np.ndarray, inks: Sequence[Ink], form: Form) -> "PIL.Image.Image":
    """Of what `painted` gives."""
    from PIL import Image

    image = Image.fromarray(pixels)
    if form == "palette":
        colours = {ink.value: ink.rgb for ink in inks}
        image.putpalette([part for value in range(256) for part in colours.get(value, (0, 0, 0))])
    return image
