"""A look at a few samples, to learn a field's shape and type before anything is converted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from orchestrator.data.columns import Faults
from orchestrator.data.dataset import Field
from orchestrator.data.options import ConvertOptions
from orchestrator.data.recipe import Recipe, other_size, read_item
from orchestrator.data.samples import Samples
from orchestrator.errors import Finding, InputError, Place, Problem
from orchestrator.formats.decoders import quiet_decoders
from orchestrator.formats.extras import Extras, read_whole
from orchestrator.formats.images import DARK, ImageReading, read_pixels
from orchestrator.options import Shape

_MAX_IMAGES = 64
"""Of each split."""
_MAX_VALUES = 40_000_000


@dataclass(frozen=True)
class Probed:
    samples: Samples
    row: int
    shape: Shape
    dtype: str
    decoded: bool = False
    extras: Extras = Extras.NONE
    span: int = 0
    """From the darkest value of a 16-bit image to its brightest."""


def probe(name: str, splits: Sequence[tuple[Samples, Faults]], whole: bool = True) -> Iterator[Probed]:
    """Samples spread over each split. One stands for all in a column whose samples are alike."""
    unread: list[Problem] = []
    pending = []
    for samples, faults in splits:
        if field := samples.columns[name].field:
            yield Probed(samples, 0, field.shape, field.dtype)
        else:
            sound = np.delete(np.arange(len(samples)), list(faults))
            pending += [(turn, samples, int(sound[position])) for turn, position in enumerate(_spread(len(sound)))]
    budget = _MAX_VALUES
    for _, samples, row in sorted(pending, key=lambda entry: entry[0]):
        try:
            content = read_item(samples.columns[name].items(np.array([row]))[0])
            with quiet_decoders():
                values, extras = _decoded(content, whole) if isinstance(content, bytes) else (content, Extras.NONE)
        except InputError as error:  # Conversion reports it, with all the others.
            unread += samples.problems({row: error.problems[0].message}, error.problems[0].fix)
            continue
        span = int(np.ptp(values)) if values.dtype == np.uint16 else 0
        yield Probed(samples, row, values.shape, values.dtype.name, isinstance(content, bytes), extras, span)
        if (budget := budget - values.size) < 0:
            return
    if pending and len(unread) == len(pending):
        raise InputError(*unread)


def _decoded(content: bytes, whole: bool) -> tuple[np.ndarray, Extras]:
    pixels, extras = read_whole(content) if whole else (None, Extras.NONE)
    return (read_pixels(content) if pixels is None else pixels).transpose(2, 0, 1), extras


def _spread(count: int) -> list[int]:
    """The first, the last, the middle, the quarters and so on, so that stopping early still covers a sorted set."""
    fractions = [0.0, 1.0, *(odd / 2**depth for depth in range(1, 8) for odd in range(1, 2**depth, 2))]
    return list(dict.fromkeys(round(fraction * (count - 1)) for fraction in fractions))[: min(count, _MAX_IMAGES)]


def choose_recipe(
    name: str, splits: Sequence[tuple[Samples, Faults]], options: ConvertOptions, extras: Extras
) -> tuple[Recipe, list[Finding]]:
    """`extras` are known to be in some of the files, which need not be among those that are looked at."""
    seen: list[Probed] = []
    whole = options.pixels == "all"
    for probed in probe(name, splits, whole):
        seen.append(probed)
        extras |= probed.extras
        settled = options.resize and probed.dtype == "uint8" and (options.channels or probed.shape[0] == 3)
        if probed.decoded and settled:
            break
    first = seen[0]
    images = [probed for probed in seen if probed.decoded]
    depth = _depth(seen, options, extras)
    dtype = "uint8" if depth == 8 else "float32"
    if len(first.shape) != 3 or (name != "data" and not images) or (first.shape[1:] == (1, 1) and not images):
        _require_alike(name, seen, options)
        return Recipe(Field(first.shape, dtype)), []
    channels = _channels(seen, options)
    size = options.resize or (first.shape[1], first.shape[2])
    if not options.resize and (odd := next((probed for probed in seen if probed.shape[1:] != size), None)):
        (problem,) = other_size(odd.shape[1:], size).problems
        raise InputError(*odd.samples.problems({odd.row: problem.message}, problem.fix))
    if options.encoded and (channels not in (1, 3) or dtype != "uint8"):
        message = f"only 8-bit images of 1 or 3 channels can be encoded, and these are {channels} of {dtype}"
        raise InputError(
            Problem(message, "drop `encoded`" + ", or write `depth: 8`" * (depth == 16), key=("convert", "encoded"))
        )
    reading = ImageReading(
        size=size,
        fit=options.fit,
        channels=channels,
        depth=depth,
        reduced_decoding=options.reduced_decoding,
        whole=whole,
        extras=extras & (Extras.ALPHA | Extras.BANDS),
        only_bytes=whole and depth == 8 and not options.depth,
    )
    greys = channels != 1 or options.channels == 1
    largest = max((probed.shape for probed in seen), key=math.prod)
    recipe = Recipe(Field((channels, *size), dtype), reading, bool(options.resize), greys, options.encoded, largest)
    return recipe, _darkness(images) if depth == 8 else []


def _depth(seen: list[Probed], options: ConvertOptions, extras: Extras) -> Literal[8, 16, 32]:
    if any(not probed.decoded and probed.dtype != "uint8" for probed in seen):
        return 32
    if not any(probed.decoded for probed in seen):
        return 8
    if options.depth or any(probed.dtype not in ("uint8", "uint16") for probed in seen):
        return options.depth or 32
    return 16 if Extras.BITS in extras else 8


def _require_alike(name: str, seen: list[Probed], options: ConvertOptions) -> None:
    first = seen[0]
    if odd := next((probed for probed in seen if probed.shape != first.shape), None):
        message = f"`{name}` has the shape {odd.shape} here, and {first.shape} in {first.samples.origin}"
        raise InputError(Problem(message, "give all samples one shape", Place(odd.samples.origin)))
    for key in ("resize", "encoded"):
        if getattr(options, key):
            message = f"`{key}` is for images, and the samples are vectors of the shape {first.shape}"
            raise InputError(Problem(message, f"drop `{key}`, or the preset that sets it", key=("convert", key)))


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


def _darkness(images: list[Probed]) -> list[Finding]:
    deep = [probed for probed in images if probed.dtype == "uint16"]
    dark = [probed for probed in deep if probed.span < DARK]
    if len(dark) <= len(deep) / 2:
        return []
    span = max(probed.span for probed in dark)
    message = (
        f"These 16-bit images are nearly flat in 8 bits: in {len(dark)} of the {len(deep)} looked at, the values span "
        f"{span} at most, which becomes {span >> 8} of 255. `convert.depth: 16` keeps them as they are."
    )
    return [Finding("dark", len(dark), message, tuple(probed.samples.names[probed.row] for probed in dark))]
