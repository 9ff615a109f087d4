"""What image decoders share: OpenCV set up for many images at once, what is said of a bad file, and transparency."""

import functools
import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from orchestrator.errors import DAMAGED, InputError, Problem, missing_extra
from orchestrator.process import on_leaving
from orchestrator.tf import native_logs_hidden

MAX_PIXELS = 250_000_000
_HEIF_BRANDS = {b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypheim", b"ftypheis", b"ftypmif1", b"ftypmsf1"}
_BYTE = np.dtype(np.uint8)
_MUTING = threading.RLock()
_SETTING = threading.Lock()
GROUND = 128
"""Of 255."""


@functools.cache
def opencv() -> Any:
    # OpenCV reads this when it is loaded, and then refuses from the header, before it allocates anything.
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MAX_PIXELS))
    import cv2

    logging = cv2.utils.logging
    with _SETTING:
        on_leaving(opencv.cache_clear)
        on_leaving(cv2.setNumThreads, cv2.getNumThreads())
        on_leaving(logging.setLogLevel, logging.getLogLevel())
        cv2.setNumThreads(1)  # Callers decode many images at once.
        logging.setLogLevel(logging.LOG_LEVEL_SILENT)
    return cv2


@contextmanager
def quiet_decoders() -> Iterator[None]:
    """libpng and libjpeg write their warnings straight to standard error. This mutes every thread, so be brief."""
    opencv()
    with _MUTING, native_logs_hidden():
        yield


def decoded_by(decode: Callable[[np.ndarray, int], Any], content: bytes, flags: int) -> Any:
    """`decode` is one of OpenCV's."""
    try:
        return decode(np.frombuffer(content, _BYTE), flags)
    except opencv().error:  # It raises for a size that it will not allocate, and gives None for all else.
        message = f"the image's header is damaged, or it is over the limit of {MAX_PIXELS // 10**6} megapixels"
        raise InputError(Problem(message, "replace, shrink or tile it")) from None


def is_heif(start: bytes) -> bool:
    return bytes(start[4:12]) in _HEIF_BRANDS


@contextmanager
def opened_heif(content: bytes, *, to_8_bits: bool) -> Iterator[Any]:
    """BGR. It is decoded when it is made an array."""
    try:
        import pillow_heif
    except ImportError:
        raise missing_extra("heic", "a HEIC image") from None
    try:
        image = pillow_heif.open_heif(io.BytesIO(content), to_8_bits, bgr_mode=True)
        if image.size[0] * image.size[1] > MAX_PIXELS:
            raise too_large()
        yield image
    except (ValueError, EOFError, SyntaxError, RuntimeError, OSError):
        raise undecodable() from None


def undecodable() -> InputError:
    return InputError(Problem("the file is truncated, damaged or not an image", "replace or remove it", kind=DAMAGED))


def too_large() -> InputError:
    return InputError(Problem(f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels", "shrink or tile it"))


def is_transparent(alpha: np.ndarray) -> bool:
    """A plane of nothing but 0 is padding, as in some BMP files."""
    return bool(alpha.any() and alpha.min() < opaque(alpha))


def over_grey(colour: np.ndarray, alpha: np.ndarray, premultiplied: bool = False) -> np.ndarray:
    """`colour` is (height, width, channels), and keeps its type."""
    share = alpha[..., None] / np.float32(opaque(alpha))
    blended = (colour if premultiplied else colour * share) + GROUND / 255 * opaque(colour) * (1 - share)
    return (blended if colour.dtype.kind == "f" else np.rint(blended).clip(max=opaque(colour))).astype(colour.dtype)


def opaque(values: np.ndarray) -> int:
    return 1 if values.dtype.kind == "f" else int(np.iinfo(values.dtype).max)
