"""Pillow's images as the content of lossless files, so that they are decoded as every other picture is."""

import io
import sys
from typing import Any

import numpy as np

from orchestrator.errors import DAMAGED, InputError, Problem
from orchestrator.formats.decoders import MAX_PIXELS, too_large

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
_WITH_ALPHA = {"La": "LA", "PA": "RGBA", "RGBa": "RGBA"}
_USUAL_COMPRESSION = 6


def is_pillow_image(value: Any) -> bool:
    """Whoever has one has imported Pillow."""
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def file_content(image: Any, compress: bool = True) -> bytes:
    """Upright by its EXIF. Compressed, an ordinary image has the bytes, and so the hash, that `save` gives it."""
    from PIL import Image, ImageOps

    if image.width * image.height > MAX_PIXELS:
        raise too_large()
    content, kind = io.BytesIO(), "PNG"
    try:
        image = ImageOps.exif_transpose(image)
        if image.mode[0] in "IF":
            values = np.asarray(image)
            if image.mode != "F" and values.min() >= 0 and values.max() < 2**16:
                image = Image.fromarray(values.astype(np.uint16))
            else:
                image, kind = Image.fromarray(values.astype(np.float32)), "TIFF"
        elif image.mode not in _PNG_MODES:
            image = image.convert(_WITH_ALPHA.get(image.mode, "RGB"))
        image.save(content, kind, compress_level=_USUAL_COMPRESSION * compress)
    except (OSError, ValueError, SyntaxError, AssertionError, AttributeError, SystemError) as error:
        # Pillow reads a file only when its pixels are wanted, and has no error of its own for one that is closed.
        message = "the image is empty, or its file is damaged or was closed"
        message += f" ({error})" * isinstance(error, OSError)
        fix = "replace it; an image that is used after its `with` block needs `image.load()` inside"
        raise InputError(Problem(message, fix, kind=DAMAGED)) from None
    return content.getvalue()
