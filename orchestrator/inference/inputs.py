"""Whatever is given to predict, as samples: listed by the readers, decoded in threads, a few ahead, and in order."""

import itertools
import math
import os
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from orchestrator.data.columns import Column, Field, FileColumn, Item, blocks
from orchestrator.data.kinds.kind import FieldKind, is_sample_name, require_byte_range
from orchestrator.data.kinds.table import Table
from orchestrator.data.masks.folders import without_masks
from orchestrator.data.new_data import DataSpec, Settings
from orchestrator.data.samples import Samples
from orchestrator.data.tables.column import TableColumn
from orchestrator.errors import Finding, InputError, Place, Problem, printable
from orchestrator.formats.decoders import is_transparent, over_grey
from orchestrator.formats.images import starts_as_image
from orchestrator.formats.pillow import file_content, is_pillow_image
from orchestrator.inference.deployed import Deployed, swap_red_and_blue
from orchestrator.inference.feed import input_among, prefetched
from orchestrator.inference.sources import file_source, frame_source, is_frame
from orchestrator.options import Shape, is_map, matching, shown, squeezed
from orchestrator.resources import cores

_IN_A_TASK = 8
_CHANNELS_OF_FILES = (1, 3, 4)
_TYPICAL_IMAGE = Field((3, 256, 256), "uint8")


class Sample(NamedTuple):
    name: str
    values: Mapping[str, Any]
    """For each input of the network: an `Item`, and once it is decoded, an array."""
    as_is: bool = False
    """Neither to be decoded nor preprocessed."""
    row: int | None = None
    """Its position in a data frame."""
    source: Item | None = None
    """Of its main input, once that is decoded."""


Read: TypeAlias = Sample | Problem | Finding


class SampleReader:
    def __init__(self, deployed: Deployed, arrays_as_they_are: bool, settings: Settings) -> None:
        self._deployed, self._as_is, self._settings = deployed, arrays_as_they_are, settings
        gives_a_map = is_map(deployed.shape_of(deployed.output)[1:])
        any_size = gives_a_map and deployed.model.preprocessing.fits_any_size and not deployed.task.per_pixel
        self._spec = deployed.model.data.for_new_data(settings, any_size)

    def read(self, inputs: Iterable[tuple[str, Any]]) -> Generator[Read, None, None]:
        """Each named input is a path, a file's content, a PIL image, an array, arrays by input, or a frame."""
        listed = itertools.chain.from_iterable(itertools.starmap(self._listed, inputs))

        def decoded(some: list[Read]) -> list[Read]:
            return [result for each in some for result in self._decoded(each)]

        tasks = iter(lambda: list(itertools.islice(listed, _IN_A_TASK)), [])
        with closing(prefetched(decoded, tasks, cores(), waiting=cores())) as results:
            yield from itertools.chain.from_iterable(results)

    def _decoded(self, sample: Read) -> Sequence[Read]:
        if not isinstance(sample, Sample) or sample.as_is:
            return [sample]
        values, kinds = dict(sample.values), self._spec.by_input(input_among(sample.values))
        try:
            for name, item in values.items():
                if isinstance(item, Decoded):
                    values[name] = item.values
                elif kind := kinds.get(name):
                    values[name] = kind.decode(Path(item).read_bytes() if isinstance(item, str) else item)
        except (InputError, OSError) as error:
            return _problems(sample.name, error)
        return [sample._replace(values=values, source=sample.values[input_among(values)])]

    def _listed(self, name: str, given: Any) -> Iterator[Read]:
        try:
            if isinstance(given, bytes):
                yield Sample(name, {self._deployed.only_input(): given})
            elif is_pillow_image(given):
                yield Sample(name, {self._deployed.only_input(): self._picture(given)})
            elif isinstance(given, str | os.PathLike):
                yield from self._at_path(Path(os.path.expanduser(given)))  # noqa: PTH111 - `~a.png` is a name.
            elif is_frame(given):
                yield from self._in_source(frame_source(name, given, self._spec, self._settings))
            else:
                yield from self._in_arrays(name, given)
        except (InputError, OSError) as error:
            yield from _problems(name, error)

    def _picture(self, image: Any) -> bytes:
        """Pillow's modes of 32 bits state no range, so a model of bytes takes values up to 255 as they are."""
        if image.mode == "1" and getattr(self._spec.kind, "largest", None) == 1:  # Its file would have 0 and 255.
            image = image.convert("L").point(lambda value: value // 255)
        if image.mode in ("I", "F") and self._spec.kind.bits == 8 and (extremes := image.getextrema()):
            image = image.convert("L") if extremes[0] >= 0 and 1 < extremes[1] <= 255 else image
        return file_content(image, compress=False)

    def _at_path(self, path: Path) -> Iterator[Read]:
        suffix = path.suffix.lower()
        if suffix == ".npy" or (suffix == ".npz" and (self._as_is or len(self._deployed.graph.inputs) > 1)):
            return self._in_arrays(str(path), _load_arrays(path))
        if not matching(path) or _is_one_sample(path):  # One that is missing is reported when it cannot be read.
            return iter([Sample(printable(str(path)), {self._deployed.only_input(): str(path)})])
        samples = file_source(path, self._spec, self._settings)
        if self._deployed.task.per_pixel and (images := without_masks(samples)) is not samples:
            return itertools.chain(images.findings, self._in_source(images))
        return self._in_source(samples)

    def _in_source(self, samples: Samples) -> Iterator[Read]:
        """Whatever their labels."""
        inputs, kinds = self._deployed.graph.inputs, self._spec.kinds
        fields = (
            {name: name for name in inputs}
            if inputs.keys() <= samples.columns.keys()
            else {self._deployed.only_input(): "data"}
        )
        with closing(samples):
            column, in_folder = samples.columns["data"], samples.origin.is_dir()
            faults = {} if isinstance(column, FileColumn) else column.faults()
            takes = {name: _taking(samples.columns[field], kinds.get(field)) for name, field in fields.items()}
            for rows in blocks(len(samples), column.field or _TYPICAL_IMAGE):
                rows = rows[~np.isin(rows, list(faults))]
                for row, *items in zip(rows.tolist(), *(take(rows) for take in takes.values()), strict=True):
                    name = (
                        printable(column.path(row))
                        if in_folder and isinstance(column, FileColumn)
                        else samples.names[row]
                    )
                    position = None if samples.lines is None else int(samples.lines[row]) - 1
                    yield Sample(name, dict(zip(fields, items, strict=True)), row=position)
            # Last, so that they do not cost the sound ones.
            yield from (*samples.problems(faults, "mend or remove these records"), *samples.unread)
            for field in (each for each in fields.values() if each in kinds):
                yield from kinds[field].surprises(samples.columns[field], np.arange(len(samples)))

    def _in_arrays(self, name: str, given: np.ndarray | Mapping[str, np.ndarray]) -> Iterator[Read]:
        wanted = self._deployed.graph.inputs
        arrays = given if isinstance(given, Mapping) else {self._deployed.only_input(): given}
        if not all(field in arrays for field in wanted):
            message = f"the network reads {', '.join(wanted)}, and the arrays are named {', '.join(arrays)}"
            raise InputError(Problem(message, "name an array after each input"))
        data = None if self._as_is else self._deployed.data_input()
        batches = {
            field: _rows(np.asarray(arrays[field]), self._spec) if field == data else _batch(arrays[field], shape)
            for field, shape in wanted.items()
        }
        counts = {len(batch) for batch in batches.values()}
        if len(counts) > 1:
            raise InputError(Problem("the arrays differ in length", "give each a row for each sample"))
        if isinstance(table := self._spec.kind, Table) and table.is_numeric and data:
            column = TableColumn(table.features, batches[data], {})
            yield from table.surprises(column, np.arange(len(column)))
        for row in range(counts.pop()):
            yield Sample(f"{name}[{row}]", {field: batch[row] for field, batch in batches.items()}, self._as_is)


class Decoded(NamedTuple):
    """A table's row, which its column has decoded."""

    values: np.ndarray


def _taking(column: Column, kind: FieldKind | None) -> Callable[[np.ndarray], Sequence[Item | Decoded]]:
    if kind is None or not isinstance(column, TableColumn):
        return column.items
    take = kind.taking(column)
    return lambda rows: list(map(Decoded, take(rows)))


def _is_one_sample(path: Path) -> bool:
    if not path.is_file() or is_sample_name(path.name):
        return path.is_file()
    with path.open("rb") as file:
        return starts_as_image(file.read(16))


def _load_arrays(path: Path) -> Any:
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        message = "the file is cut short, or holds objects, which are never loaded"
        raise InputError(Problem(message, "save numbers with numpy.save or numpy.savez")) from None


def _rows(array: np.ndarray, spec: DataSpec) -> np.ndarray:
    """One sample or a batch, as a batch in a dataset's order of axes and colours."""
    _require_numbers(array)
    shape = spec.kind.shape
    if isinstance(spec.kind, Table) and not spec.kind.is_numeric:
        spec.kind.decode(array)  # It says what the model takes instead.
    if spec.kind.is_image:
        images = _without_alpha(_channels_last(array, spec), spec)
        return (swap_red_and_blue(images) if spec.colour == "rgb" else images).transpose(0, 3, 1, 2)
    for batch in (array, array[None]):
        if batch.ndim and squeezed(batch.shape[1:]) == squeezed(shape):
            return batch.reshape(-1, *shape)
    raise _other_shape(array, shown((math.prod(shape),) if len(shape) == 3 else shape) + " values")


def _channels_last(array: np.ndarray, spec: DataSpec) -> np.ndarray:
    """Of the ways to read the axes, the one nearest to the model's shape; in a tie, training's layout."""
    channels, height, width = spec.kind.shape
    if array.ndim == 2:
        readings = [array[None, :, :, None]]
    elif array.ndim in (3, 4):
        last = array if array.ndim == 4 else array[None]
        first = last.transpose(0, 2, 3, 1)
        readings = [last, first] if spec.layout == "nhwc" else [first, last]
        readings += [array[..., None]] if array.ndim == 3 else []
    else:
        readings = []
    like_files = _CHANNELS_OF_FILES if spec.reading and channels in (1, 3) else ()
    possible = [images for images in readings if images.shape[3] in (channels, *like_files)]
    if not possible:
        raise _other_shape(array, f"images of {height}×{width} pixels with {channels} channel(s)")

    def doubt(images: np.ndarray) -> tuple[bool, bool, bool]:
        has_channels_for_a_side = min(images.shape[1:3]) in _CHANNELS_OF_FILES
        return images.shape[1:3] != (height, width), has_channels_for_a_side, images.shape[3] != channels

    return min(possible, key=doubt)


def _without_alpha(images: np.ndarray, spec: DataSpec) -> np.ndarray:
    """It is treated as a file's is."""
    if images.shape[3] != 4 or spec.kind.shape[0] == 4:
        return images
    if not (spec.reading and spec.reading.whole):
        return images[..., :3]
    if images.dtype.kind != "u":
        require_byte_range(images)
        images = images.round().astype(np.uint8)
    return over_grey(images[..., :3], images[..., 3]) if is_transparent(images[..., 3]) else images[..., :3]


def _other_shape(array: np.ndarray, wanted: str) -> InputError:
    message = f"this array has the shape {array.shape}, and the model takes {wanted}"
    return InputError(Problem(message, "give one such sample, or a batch of them along the first axis"))


def _batch(given: np.ndarray, shape: Shape) -> np.ndarray:
    array = np.asarray(given)
    _require_numbers(array)
    if array.ndim not in (len(shape), len(shape) + 1):
        message = f"this array has the shape {array.shape}, and the network takes N×{shown(shape)}"
        raise InputError(Problem(message, "give it those axes, with channels first"))
    return array if array.ndim > len(shape) else array[None]


def _require_numbers(array: np.ndarray) -> None:
    if array.dtype.kind not in "buif":
        raise InputError(Problem(f"this array holds {array.dtype}, not numbers", "store it as integers or floats"))
    if not array.size:
        raise InputError(Problem(f"this array has the shape {array.shape}, so it is empty", "give it some samples"))


def _problems(name: str, error: InputError | OSError) -> list[Problem]:
    if isinstance(error, OSError):
        path = Path(error.filename or name)
        for_lists = "" if path == Path(name) else "; --root says where a list's paths start"
        fix = f"it was looked for at {path.absolute()}{for_lists}"
        return [Problem(f"cannot be read: {error.strerror}", fix, Place(name))]
    return [Problem(problem.message, problem.fix, problem.place or Place(name)) for problem in error.problems]
