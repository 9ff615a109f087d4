"""What an image file holds beyond the one opaque picture of 8 bits that Caffe reads from it."""

import enum
import io
from contextlib import suppress
from pathlib import Path

import numpy as np

from orchestrator.errors import InputError
from orchestrator.formats import tiff
from orchestrator.formats.decoders import (
    decoded_by,
    is_heif,
    is_transparent,
    opaque,
    opencv,
    opened_heif,
    over_grey,
    quiet_decoders,
)

JPEG_START, PNG_START = b"\xff\xd8\xff", b"\x89PNG"
_PNG_DEPTH, _PNG_COLOUR = 24, 25
_PNG_GREY, _PNG_ALPHA = 0, 4
_ORIENTATION = 274


class Extras(enum.IntFlag):
    """The values are stored, in keys and models."""

    NONE = 0
    ALPHA = 1
    """Some pixel is transparent."""
    BANDS = 2
    """Further pages or bands, or bands in a form that OpenCV cannot read."""
    BITS = 4
    """16 of them."""
    FRAMES = 8


def read_whole(content: bytes, channels: int | None = None) -> tuple[np.ndarray | None, Extras]:
    """The pixels as (height, width, channels), upright, with three channels as BGR; None where OpenCV's are whole."""
    if content.startswith(JPEG_START):
        return None, Extras.NONE
    if content.startswith(tiff.STARTS):
        return _read_tiff(content, channels)
    if is_heif(content) and b"avif" not in content[:32]:
        with opened_heif(content, to_8_bits=False) as image:
            deep = image.info["bit_depth"] > 8
            if not (deep or image.has_alpha):
                return None, Extras.NONE
            pixels = np.array(image).reshape(*image.size[::-1], -1)
        blended = _blended(pixels)
        return pixels[..., :3] if blended is None else blended, _flags(blended is not None, pixels)
    if _is_opaque(content):
        return None, Extras.BITS if content.startswith(PNG_START) and content[_PNG_DEPTH] == 16 else Extras.NONE
    cv2 = opencv()
    pixels, kinds, metadata = decoded_by(cv2.imdecodeWithMetadata, content, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        return None, Extras.NONE
    blended = _blended(_with_colour_key(pixels.reshape(*pixels.shape[:2], -1), content))
    exif = [
        bytes(item) for kind, item in zip(np.ravel(kinds), metadata, strict=False) if kind == cv2.IMAGE_METADATA_EXIF
    ]
    upright = None if blended is None else _upright(blended, orientation_in(exif[0]) if exif else 1)
    return upright, _flags(blended is not None, pixels)


def extras_of(content: bytes) -> Extras:
    """A file that cannot be read has none: whoever decodes it says why."""
    with suppress(InputError):
        return read_whole(content)[1] | (Extras.FRAMES if _is_animated(content) else Extras.NONE)
    return Extras.NONE


def extras_of_file(path: str, start: bytes) -> int:
    """Most files show by their start that they have none."""
    if start.startswith(JPEG_START) or (_is_opaque(start) and b"acTL" not in _png_header(start)):
        return read_whole(start)[1]
    with quiet_decoders():
        return extras_of(Path(path).read_bytes())


def _flags(transparent: bool, pixels: np.ndarray) -> Extras:
    return Extras(Extras.ALPHA * transparent | Extras.BITS * (pixels.dtype == np.uint16))


def _png_header(content: bytes) -> bytes:
    """The chunks before the pixels. Empty for another format, or where they do not end in `content`."""
    return content[: max(content.find(b"IDAT"), 0)] if content.startswith(PNG_START) else b""


def _is_opaque(start: bytes) -> bool:
    """By its header alone."""
    if len(header := _png_header(start)) > _PNG_COLOUR:
        return not header[_PNG_COLOUR] & _PNG_ALPHA and b"tRNS" not in header
    is_plain_bmp = start.startswith(b"BM") and start[28:29] != b"\x20"
    return start.startswith(JPEG_START) or is_plain_bmp or start[8:16] == b"WEBPVP8 "


def _is_animated(content: bytes) -> bool:
    if not (content.startswith((b"GIF", b"RIFF")) or b"acTL" in _png_header(content)):
        return False
    from PIL import Image

    with suppress(OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError):
        return bool(getattr(Image.open(io.BytesIO(content), formats=("GIF", "PNG", "WEBP")), "is_animated", False))
    return False


def _with_colour_key(pixels: np.ndarray, content: bytes) -> np.ndarray:
    """OpenCV passes over the one transparent value that a grey PNG may name."""
    header = _png_header(content)
    if not header or header[_PNG_COLOUR] != _PNG_GREY or (at := header.find(b"tRNS")) < 0:
        return pixels
    key = int.from_bytes(header[at + 4 : at + 6]) * (opaque(pixels) // (2 ** header[_PNG_DEPTH] - 1))
    return np.dstack([pixels, np.where(pixels == key, 0, opaque(pixels)).astype(pixels.dtype)])


def _blended(pixels: np.ndarray) -> np.ndarray | None:
    if pixels.shape[2] not in (2, 4) or not is_transparent(pixels[..., -1]):
        return None
    return over_grey(pixels[..., :-1], pixels[..., -1])


def _read_tiff(content: bytes, channels: int | None) -> tuple[np.ndarray | None, Extras]:
    with tiff.pages_of(content) as pages:
        is_stack = tiff.is_stack(pages) or tiff.defeats_opencv(pages[0])
        deep = Extras.BITS if pages[0].dtype == np.uint16 else Extras.NONE
        if not (is_stack or tiff.has_alpha(pages)):
            return None, deep
        pixels, transparent = tiff.read_pages(pages, channels)
        orientation = int(pages[0].tags.valueof(_ORIENTATION, 1))
        is_stack |= pixels.shape[2] == pages[0].samplesperpixel in (2, 4)  # Its "alpha" holds data.
    found = Extras(deep | Extras.BANDS * is_stack | Extras.ALPHA * transparent)
    if not (is_stack or transparent):
        return None, found
    # Three pages are taken as an array's three channels are, for red, green and blue.
    return _upright(pixels[..., ::-1] if pixels.shape[2] == 3 else pixels, orientation), found


def orientation_in(exif: bytes) -> int:
    from PIL import Image

    with suppress(SyntaxError, ValueError, OSError, TypeError):
        (tags := Image.Exif()).load(exif)
        return int(tags.get(_ORIENTATION, 1))
    return 1


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    turned = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    down, across = (-1 if orientation in flips else 1 for flips in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(turned[::down, ::across])
