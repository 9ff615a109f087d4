"""Image files to pixels, through OpenCV as in Caffe."""

import io
import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from orchestrator.errors import DAMAGED, InputError, Problem
from orchestrator.formats import tiff
from orchestrator.formats.decoders import (
    MAX_PIXELS,
    decoded_by,
    is_heif,
    opencv,
    opened_heif,
    too_large,
    undecodable,
)
from orchestrator.formats.extras import JPEG_START, orientation_in, read_whole
from orchestrator.formats.placement import Fit, Placement
from orchestrator.options import Options, Shape, keyed

Interpolation = Literal["bilinear", "bicubic"]
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".dib", ".tif", ".tiff", ".webp", ".gif"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".heic", ".heif", ".avif", ".jp2"),
)
LUMA_OF_BGR = (0.114, 0.587, 0.299)
DARK = 32 * 256
"""In 16 bits; 8 bits would keep at most 32 levels."""
_WORTH_A_SPLIT = 20_000
"""From so many values on, OpenCV parts the channels faster than NumPy's transposed copy."""
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0\0\0\0|P[1-6]\n", re.DOTALL
)


class ImageReading(Options):
    """How an image file becomes a sample's `data`."""

    size: tuple[int, int] | None = None
    """Height and width; None keeps the file's."""
    fit: Fit = "squash"
    interpolation: Interpolation = "bilinear"
    channels: int = 3
    depth: Literal[8, 16, 32] = 8
    """8 gives uint8. 16 gives float32 from 0 to 65535, and 32 float32 as stored."""
    reduced_decoding: bool = False
    whole: bool = False
    """Whether transparency, pages and bands are read. Otherwise a file gives what it gives in Caffe."""
    extras: int = 0
    """Those of them that the training data has, as `Extras`."""
    only_bytes: bool = False
    """Whether the training images had 8 bits, so that nobody has asked for 16 to be cut."""

    def in_key(self) -> dict[str, Any]:
        """`whole` changes nothing that is stored, unless there are `extras`."""
        settings = keyed(self, always=("size", "fit", "channels", "depth", "reduced_decoding"))
        return {name: value for name, value in settings.items() if name not in ("whole", "only_bytes")}

    def takes(self, channels: int) -> bool:
        return channels == self.channels or {channels, self.channels} == {1, 3}


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def starts_as_image(start: bytes) -> bool:
    """For a file whose name does not tell."""
    return _SIGNATURE.match(start) is not None or is_heif(start)


def read_pixels(content: bytes, channels: int | None = None, reduced_by: int = 1, *, whole: bool = False) -> np.ndarray:
    """(height, width, channels), upright, in the file's own depth, with colour as BGR.

    `channels` None keeps grey files grey. A file may give other channels than were asked for; `fit_image` converts.
    """
    cv2 = opencv()
    if not len(content):
        raise InputError(Problem("the file is empty", "replace or remove it", kind=DAMAGED))
    pixels = read_whole(content, channels)[0] if whole else None
    if pixels is None:
        flags = cv2.IMREAD_COLOR if channels == 3 else cv2.IMREAD_GRAYSCALE if channels == 1 else cv2.IMREAD_ANYCOLOR
        if reduced_by > 1:
            flags |= getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{reduced_by}")
        pixels = decoded_by(cv2.imdecode, content, flags | cv2.IMREAD_ANYDEPTH)
        if pixels is None and channels and content.startswith(tiff.STARTS):
            return read_pixels(content)  # As it reads, OpenCV converts no TIFF of 32 bits between grey and colour.
        if pixels is None and is_heif(content):
            with opened_heif(content, to_8_bits=True) as image:
                pixels = np.array(image)
        if pixels is None:
            raise undecodable()
        pixels = pixels[:, :, None] if pixels.ndim == 2 else pixels[:, :, :3]
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:  # A program that loaded OpenCV before us has its higher limit.
        raise too_large()
    return pixels


def upright_size(content: bytes) -> Shape:
    """The height and width that `read_pixels` gives. A JPEG's header spares decoding a photo."""
    if not content.startswith(JPEG_START):
        return read_pixels(content, whole=True).shape[:2]
    from PIL.JpegImagePlugin import JpegImageFile

    try:
        image = JpegImageFile(io.BytesIO(content))
    except (OSError, SyntaxError):
        raise undecodable() from None
    return image.size if orientation_in(image.info.get("exif", b"")) in (5, 6, 7, 8) else image.size[::-1]


def reduction(content: bytes, reading: ImageReading) -> int:
    """The largest of 8, 4, 2 and 1 by which a JPEG can shrink and still cover the size, whichever way it is turned."""
    if not (reading.reduced_decoding and reading.size and content[:3] == JPEG_START):
        return 1
    shortest = min(upright_size(content))
    return next((factor for factor in (8, 4, 2) if shortest // factor >= max(reading.size)), 1)


def at_depth(pixels: np.ndarray, depth: int) -> np.ndarray:
    if depth == 32:
        return pixels.astype(np.float32)
    if pixels.dtype == np.uint8:
        return pixels if depth == 8 else pixels * np.float32(257)
    if pixels.dtype == np.uint16:
        return (pixels >> 8).astype(np.uint8) if depth == 8 else pixels.astype(np.float32)
    message = f"the image holds {pixels.dtype} values, which {depth} bits cannot keep"
    raise InputError(Problem(message, "set `convert.depth: 32`"))


def fit_image(pixels: np.ndarray, reading: ImageReading) -> np.ndarray:
    """BGR or grey (height, width[, channels]) to the reading's (channels, height, width), in the same type."""
    cv2 = opencv()
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3):
        return np.concatenate([fit_image(pixels[:, :, plane], reading) for plane in range(pixels.shape[2])])
    if pixels.ndim == 3 and pixels.shape[2] == 3 and reading.channels == 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    if reading.size and pixels.shape[:2] != reading.size:
        pixels = _fitted(pixels, reading.size, reading.fit, _RESIZERS[reading.interpolation])
    if pixels.size >= _WORTH_A_SPLIT and pixels.shape[2:] == (3,) and pixels.dtype == np.uint8:
        planes = np.empty((3, *pixels.shape[:2]), np.uint8)
        cv2.split(pixels, list(planes))
        return planes
    planes = pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
    if len(planes) == 1 and reading.channels == 3:
        return planes.repeat(3, axis=0)
    return np.ascontiguousarray(planes)


def encode_image(planes: np.ndarray, kind: str) -> bytes:
    """(channels, height, width), BGR, as the content of a file with the extension `kind`, such as jpg or png."""
    return bytes(opencv().imencode(f".{kind}", planes.transpose(1, 2, 0))[1])


def _bilinear(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return opencv().resize(pixels, size, interpolation=opencv().INTER_LINEAR)


def _bicubic(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Pillow's, as in timm and transformers. Unlike OpenCV's, it averages over all the pixels that it shrinks."""
    from PIL import Image

    def resize(values: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BICUBIC))

    pixels = pixels.reshape(*pixels.shape[:2], -1)
    if pixels.dtype == np.uint8:
        return resize(pixels if pixels.shape[2] == 3 else pixels[:, :, 0])
    planes = pixels.astype(np.float32).transpose(2, 0, 1)
    resized = [resize(plane).clip(plane.min(), plane.max()) for plane in planes]  # The curve overshoots at edges.
    return np.dstack(resized).astype(pixels.dtype)


_RESIZERS = {"bilinear": _bilinear, "bicubic": _bicubic}


def _fitted(pixels: np.ndarray, size: Shape, fit: Fit, resize: Callable[..., np.ndarray]) -> np.ndarray:
    if fit == "squash":
        return resize(pixels, size[::-1])
    cv2, placement = opencv(), Placement.of(pixels.shape[:2], size, fit)
    rows, columns = placement.margins
    inner = resize(pixels[placement.source], placement.target_size)
    return cv2.copyMakeBorder(inner, *rows, *columns, cv2.BORDER_CONSTANT)
