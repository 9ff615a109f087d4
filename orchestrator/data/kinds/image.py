"""Images, from files or arrays: brought to one size, number of channels and depth."""

import math
from contextlib import closing
from typing import Any, Literal, Self

import numpy as np

from orchestrator.data.columns import Column, blocks
from orchestrator.data.kinds.kind import KINDS, FieldColumns, FieldKind, MismatchError, Probed, unsaved
from orchestrator.data.options import ConvertOptions
from orchestrator.errors import Finding, InputError, Place, Problem
from orchestrator.formats.extras import JPEG_START, PNG_START, Extras, read_whole
from orchestrator.formats.images import (
    DARK,
    IMAGE_SUFFIXES,
    ImageReading,
    at_depth,
    encode_image,
    fit_image,
    read_pixels,
    reduction,
)

SIZES_DIFFER = "sizes differ"
"""A kind of problem."""
LARGEST_FRACTION = 8
"""Images that were scaled to 0..1, or to a deviation of 1, stay below this."""


@KINDS.register("image")
class Image(FieldKind):
    order = 1
    suffixes = IMAGE_SUFFIXES

    reading: ImageReading
    largest: float | None = None
    """About the largest value in training, if that is known. Of bytes, 1 for masks of 0 and 1, and else 255."""
    resizes: bool = unsaved(True)
    """Otherwise another size is a mistake."""
    greys: bool = unsaved(True)
    """False where one channel was inferred, not asked for: a colour image is then a mistake."""
    widens: bool = unsaved(False)
    """Whether some split has arrays of bytes beside files of 16 bits."""

    @classmethod
    def of(cls, reading: ImageReading, **settings: Any) -> Self:
        shape = (reading.channels, *(reading.size or ()))
        return cls(shape=shape, dtype="uint8" if reading.depth == 8 else "float32", reading=reading, **settings)

    @classmethod
    def recognises(cls, columns: FieldColumns) -> bool:
        first, *others = columns.first_shapes()
        return first is None or (
            len(first) == 3 and (None in others or (columns.name == "data" and first[1:] != (1, 1)))
        )

    @classmethod
    def read(cls, content: bytes, options: ConvertOptions | None = None) -> np.ndarray:
        return read_pixels(content, whole=options is None or options.pixels == "all").transpose(2, 0, 1)

    @classmethod
    def choose(cls, columns: FieldColumns) -> Self:
        options = columns.options
        seen, extras = _probed(columns)
        depth, channels = _depth(seen, options, extras), _channels(seen, options)
        size = options.resize or (seen[0].shape[1], seen[0].shape[2])
        if not options.resize and (odd := next((probed for probed in seen if probed.shape[1:] != size), None)):
            raise odd.samples.failure(odd.row, _other_size(odd.shape[1:], size))
        if options.encoded and (channels not in (1, 3) or depth != 8):
            dtype = "uint8" if depth == 8 else "float32"
            message = f"only 8-bit images of 1 or 3 channels can be encoded, and these are {channels} of {dtype}"
            fix = "drop `encoded`" + ", or write `depth: 8`" * (depth == 16)
            raise InputError(Problem(message, fix, key=("convert", "encoded")))
        whole = options.pixels == "all"
        reading = ImageReading(
            size=size,
            fit=options.fit,
            interpolation=options.interpolation,
            channels=channels,
            depth=depth,
            reduced_decoding=options.reduced_decoding,
            whole=whole,
            extras=extras & (Extras.ALPHA | Extras.BANDS),
            only_bytes=whole and depth == 8 and not options.depth,
        )
        columns.findings.extend(_darkness(seen) if depth == 8 else [])
        return cls.of(
            reading,
            resizes=bool(options.resize),
            greys=channels != 1 or options.channels == 1,
            widens=depth == 16 and not all(probed.decoded for probed in seen),
            encoded=options.encoded,
            source_shape=max((probed.shape for probed in seen), key=math.prod),
        )

    def unforeseen(self, found: Extras, options: ConvertOptions) -> Extras:
        has_its_depth = self.reading.depth != 8 or options.depth
        foreseen = Extras(self.reading.extras | Extras.FRAMES | Extras.BITS * bool(has_its_depth))
        return found if self.reading.whole and found not in foreseen else Extras.NONE

    @property
    def bits(self) -> int | None:
        return 16 if self.reading.depth == 16 else super().bits

    @property
    def _unscaled_above(self) -> float | None:
        """A model of fractions takes whole numbers above this for an ordinary image's."""
        return 8 * self.largest if self.new_data and self.largest and self.largest <= LARGEST_FRACTION else None

    def in_key(self) -> list[Any]:
        released = [self.shape, self.dtype, self.reading.in_key(), self.resizes, self.greys, self.encoded]
        return released + ["widens"] * self.widens

    def is_ready(self, column: Column) -> bool:
        is_narrow = self.bits == 16 and column.field is not None and column.field.dtype == "uint8"
        return super().is_ready(column) and not is_narrow

    def _checks_range(self, dtype: str) -> bool:
        return super()._checks_range(dtype) or self._unscaled_above is not None

    def _is_unusual(self, rows: np.ndarray) -> np.ndarray:
        limit = self._unscaled_above
        return super()._is_unusual(rows) if limit is None else np.asarray(rows.max(axis=1) > limit)

    def stays_in(self, column: Column) -> bool:
        as_wanted = column.encoded and self.source_shape is not None and self.source_shape[1:] == self.shape[1:]
        return column.in_place and (as_wanted or self.is_ready(column))

    def decode(self, content: bytes | np.ndarray) -> np.ndarray:
        return self._decoded(content)[0]

    def own_planes(self, content: bytes | np.ndarray) -> np.ndarray:
        """The whole image, as an array of which `decode` takes any part as it would take a file of that part."""
        if isinstance(content, np.ndarray):
            return content
        pixels = read_pixels(content, self.reading.channels, whole=self.reading.whole)
        return (at_depth(pixels, 8) if self.reading.depth == 8 else pixels).transpose(2, 0, 1)

    def payload(self, content: bytes | np.ndarray) -> bytes:
        values, untouched = self._decoded(content)
        if not self.encoded:
            return values.tobytes()
        suffix = None
        if isinstance(content, bytes):
            suffix = "jpg" if content.startswith(JPEG_START) else "png" if content.startswith(PNG_START) else None
            if suffix and untouched and self.encoded in (True, suffix):
                return content
        return encode_image(values, self.encoded if isinstance(self.encoded, str) else suffix or "png")

    def _decoded(self, content: bytes | np.ndarray) -> tuple[np.ndarray, bool]:
        """The values, and whether they have the content's own size."""
        reading, reduced_by = self.reading, 1
        if isinstance(content, bytes):
            reduced_by = reduction(content, reading)
            pixels = read_pixels(content, reading.channels if self.greys else None, reduced_by, whole=reading.whole)
            if self.new_data or reading.depth != 8 or pixels.dtype.char != "B":  # Bytes to store need no look.
                self._refuse_dark(pixels)
                pixels = self._at_depth(pixels, from_file=True)
        else:
            values = self._at_depth(content, from_file=False)
            if (shaped := self._shaped(values)) is not None:
                return shaped, True
            if values.ndim != 3 or (self.new_data and not (self.is_image and reading.takes(len(values)))):
                raise self._other_shape(values.shape)
            pixels = values.transpose(1, 2, 0)
        same_size = pixels.shape[:2] == reading.size
        if not same_size and not self.resizes:
            raise _other_size(pixels.shape[:2], self.shape[1:])
        self._require_channels(pixels)
        return fit_image(pixels, reading), same_size and reduced_by == 1

    def _at_depth(self, values: np.ndarray, from_file: bool) -> np.ndarray:
        """A file's type states its range, and so do bytes. An array of any other type is taken at its values."""
        if values.dtype == bool and self.largest == 255:  # As Pillow saves it.
            values = values * np.uint8(255)
        if (limit := self._unscaled_above) and values.max() > limit and not (values % 1).any():
            trained = "masks of 0 and 1" if self.bits else f"floats up to about {self.largest:.2g}"
            message = f"these values reach {values.max():g}, and the model was trained on {trained}"
            raise MismatchError(Problem(message, "give arrays that are scaled as its training data was"))
        return self._typed(at_depth(values, self.reading.depth) if from_file or values.dtype == np.uint8 else values)

    def _refuse_dark(self, pixels: np.ndarray) -> None:
        if self.new_data and self.reading.only_bytes and pixels.dtype == np.uint16 and 0 < pixels.max() < DARK:
            message = f"its 16-bit values end at {pixels.max()}, so in the model's 8 bits it would be nearly black"
            fix = "stretch it to 8 bits as the training images were, or train on such images"
            raise InputError(Problem(message, fix))

    def _require_channels(self, pixels: np.ndarray) -> None:
        channels, wanted = pixels.shape[2], self.reading.channels
        if not self.reading.takes(channels) and self.new_data:
            message = f"its pages and bands make {channels} channels, and the model takes {wanted}"
            raise MismatchError(Problem(message, "give images like those that it was trained on"))
        if not self.reading.takes(channels):
            fix = "give all the same channels; `convert.pixels: caffe` leaves out a TIFF's further pages and bands"
            raise MismatchError(Problem(f"it has {channels} channels, and the others {wanted}", fix))
        if channels == 3 and not self.greys and (pixels != pixels[:, :, :1]).any():
            fix = "set `convert.channels: 3` to keep colour, or `convert.channels: 1` to make every image grey"
            raise MismatchError(Problem("this image is in colour, and the first ones were grey", fix))

    def fit(self, column: Column, rows: np.ndarray) -> dict[str, Any]:
        if self.bits == 16:
            return {}
        if self.bits and self.sample(column, rows[:1]).max(initial=0) > 1:  # One image spares decoding many.
            return {"largest": 255.0}
        largest = float(np.abs(self.sample(column, rows)).max(initial=0))
        if self.bits is None or largest > 1:
            return {"largest": 255.0 if self.bits else largest}
        with closing(column):  # A few dark samples make no masks of the rest.
            are_masks = column.field and all(column.take(rows[at]).max() <= 1 for at in blocks(len(rows), column.field))
        return {"largest": 1.0} if are_masks else {}


def _probed(columns: FieldColumns) -> tuple[list[Probed], Extras]:
    """No more images than it takes to settle the type and the channels."""
    options, extras, seen = columns.options, columns.extras, []

    def read(content: bytes) -> np.ndarray:
        nonlocal extras
        pixels, found = read_whole(content) if options.pixels == "all" else (None, Extras.NONE)
        pixels = read_pixels(content) if pixels is None else pixels
        extras |= found
        return pixels.transpose(2, 0, 1)

    for probed in columns.probe(read):
        seen.append(probed)
        if probed.decoded and options.resize and probed.dtype == "uint8" and (options.channels or probed.shape[0] == 3):
            break
    return seen, extras


def _depth(seen: list[Probed], options: ConvertOptions, extras: Extras) -> Literal[8, 16, 32]:
    if any(not probed.decoded and probed.dtype != "uint8" for probed in seen):
        return 32
    if not any(probed.decoded for probed in seen):
        return 8
    if options.depth or any(probed.dtype not in ("uint8", "uint16") for probed in seen):
        return options.depth or 32
    return 16 if Extras.BITS in extras else 8


def _channels(seen: list[Probed], options: ConvertOptions) -> int:
    first = seen[0]
    are_images = all(len(probed.shape) == 3 and probed.shape[0] in (1, 3) for probed in seen)
    if are_images and options.channels not in (None, 1, 3):
        message = f"these images have 1 or 3 channels, not {options.channels}"
        raise InputError(Problem(message, "for more channels, give TIFFs or arrays", key=("convert", "channels")))
    if are_images:
        return options.channels or max(probed.shape[0] for probed in seen)
    if odd := next((probed for probed in seen if probed.shape[:-2] != first.shape[:1]), None):
        message = f"samples have the shape {odd.shape} here, and {first.shape} in {first.samples.origin}"
        raise InputError(Problem(message, "give all samples the same channels", Place(odd.samples.origin)))
    return first.shape[0]


def _darkness(seen: list[Probed]) -> list[Finding]:
    deep = [probed for probed in seen if probed.dtype == "uint16"]
    dark = [probed for probed in deep if probed.span < DARK]
    if len(dark) <= len(deep) / 2:
        return []
    span = max(probed.span for probed in dark)
    message = (
        f"These 16-bit images are nearly flat in 8 bits: in {len(dark)} of the {len(deep)} looked at, the values span "
        f"{span} at most, which becomes {span >> 8} of 255. `convert.depth: 16` keeps them as they are."
    )
    return [Finding("dark", len(dark), message, tuple(probed.samples.names[probed.row] for probed in dark))]


def _other_size(size: tuple[int, ...], usual: tuple[int, ...]) -> MismatchError:
    smallest = min(*size, *usual)
    suggested = "256" if smallest >= 224 else f"[{usual[0]}, {usual[1]}]" if max(usual) <= 256 else "[256, 256]"
    message = f"the images differ in size: this one is {size[0]}×{size[1]}, and the first {usual[0]}×{usual[1]}"
    fix = f"set `convert.resize`, such as `resize: {suggested}` (height, width)"
    return MismatchError(Problem(message, fix, kind=SIZES_DIFFER))
