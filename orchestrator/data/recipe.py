"""How one sample's value, as its source has it, becomes a field's."""

import io
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.data.columns import Column, Item, digest_of, unopened
from orchestrator.data.dataset import Field
from orchestrator.errors import InputError, Problem
from orchestrator.formats.extras import JPEG_START, PNG_START
from orchestrator.formats.images import ImageReading, at_depth, encode_image, fit_image, read_pixels, reduction

_SMALL_FILE = 16384


class Misfit(InputError):
    """The sample is sound but the settings do not suit it, so `on_error: skip` must not hide it."""


@dataclass(frozen=True)
class Recipe:
    field: Field
    reading: ImageReading | None = None
    """For images, and for arrays that are resized."""
    resizes: bool = False
    """Otherwise another size is a mistake."""
    greys: bool = True
    """False where one channel was inferred, not asked for: a colour image is then a mistake."""
    encoded: bool | str = False
    source_shape: tuple[int, ...] | None = None
    """Of the largest image that was probed."""

    def settings(self) -> list[Any]:
        """All that decides what is stored for a given content."""
        reading = self.reading and self.reading.in_key()
        return [self.field.shape, self.field.dtype, reading, self.resizes, self.greys, self.encoded]

    def is_ready(self, column: Column) -> bool:
        """Whether the column's values need at most a cast."""
        if column.field is None:
            return False
        return column.field.shape == self.field.shape or (self.reading is None and len(self.field.shape) == 1)

    def array(self, item: Item) -> np.ndarray:
        return self._prepared(read_item(item))[0]

    def payload(self, item: Item, digest: bytes | None = None) -> bytes:
        """What a store holds: the array's bytes, or an image file's. A file is checked against its `digest`."""
        content = read_item(item)
        if digest and isinstance(item, str) and digest_of(content) != digest:
            raise Misfit(Problem("the file changed during this run", "give the command again"))
        values, untouched = self._prepared(content)
        if not self.encoded:
            return values.tobytes()
        kind = None
        if isinstance(content, bytes):
            kind = "jpg" if content.startswith(JPEG_START) else "png" if content.startswith(PNG_START) else None
            if kind and untouched and self.encoded in (True, kind):
                return content
        return encode_image(values, self.encoded if isinstance(self.encoded, str) else kind or "png")

    def _prepared(self, content: bytes | np.ndarray) -> tuple[np.ndarray, bool]:
        """The values, and whether they have the content's own size."""
        reading, reduced_by = self.reading, 1
        if isinstance(content, np.ndarray) and content.shape == self.field.shape:
            return content.astype(self.field.dtype, copy=False), True
        if reading is None:
            raise Misfit(Problem(f"its shape is not the others' {self.field.shape}", "give all samples one shape"))
        if isinstance(content, bytes):
            reduced_by = reduction(content, reading)
            pixels = read_pixels(content, reading.channels if self.greys else None, reduced_by, whole=reading.whole)
            pixels = at_depth(pixels, reading.depth)
            if reading.depth == 32 and not np.isfinite(pixels).all():
                raise InputError(Problem("the image holds NaN or infinity"))
        else:
            pixels = content.transpose(1, 2, 0).astype(self.field.dtype, copy=False)
        same_size = pixels.shape[:2] == reading.size
        if not same_size and not self.resizes:
            raise other_size(pixels.shape[:2], self.field.shape[1:])
        channels = pixels.shape[2]
        if not reading.takes(channels):
            fix = "give all the same channels; `convert.pixels: caffe` leaves out a TIFF's further pages and bands"
            raise Misfit(Problem(f"it has {channels} channels, and the others {reading.channels}", fix))
        if channels == 3 and not self.greys and (pixels != pixels[:, :, :1]).any():
            fix = "set `convert.channels: 3` to keep colour, or `convert.channels: 1` to make every image grey"
            raise Misfit(Problem("this image is in colour, and the first ones were grey", fix))
        return fit_image(pixels, reading), same_size and reduced_by == 1


def read_item(item: Item) -> bytes | np.ndarray:
    if not isinstance(item, str):
        return item
    try:
        descriptor = os.open(item, os.O_RDONLY)
        try:  # One call reads a small image, whose decoding takes no longer than a file object's several calls.
            start = os.read(descriptor, _SMALL_FILE)
            return start if len(start) < _SMALL_FILE else start + io.FileIO(descriptor, closefd=False).readall()
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(Problem(unopened(error))) from None


def other_size(size: tuple[int, ...], usual: tuple[int, ...]) -> Misfit:
    smallest = min(*size, *usual)
    suggested = "256" if smallest >= 224 else f"[{usual[0]}, {usual[1]}]" if max(usual) <= 256 else "[256, 256]"
    message = f"the images differ in size: this one is {size[0]}×{size[1]}, and the first {usual[0]}×{usual[1]}"
    return Misfit(Problem(message, f"set `convert.resize`, such as `resize: {suggested}` (height, width)"))
