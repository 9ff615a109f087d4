"""One data layer: its traps, the files that it reads, and the shapes that it gives."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orchestrator.caffe import databases
from orchestrator.caffe.lists import split_line
from orchestrator.caffe.paths import Finder, as_path
from orchestrator.data.cells import is_comment
from orchestrator.data.columns import ArrayColumn, Item, read_item
from orchestrator.data.kinds.image import Image
from orchestrator.data.kinds.kind import FieldColumns
from orchestrator.data.options import ConvertOptions, DataOptions
from orchestrator.data.readers.reader import Request, read_samples
from orchestrator.data.samples import Samples
from orchestrator.errors import InputError, Problem, Problems
from orchestrator.formats.text import read_text
from orchestrator.network.fillers import Filler
from orchestrator.network.prototxt import DataLayer
from orchestrator.network.prototxt.keys import filler_keys
from orchestrator.network.prototxt.upgrading import OLD_TRANSFORM
from orchestrator.options import Shape
from orchestrator.tasks.custom import AS_STORED

_READERS = {"data_param": "Data", "image_data_param": "ImageData", "hdf5_data_param": "HDF5Data"}
_LINES_TRIED = 20
RANDOM_BATCHES = 32
"""Of a net that has nothing but DummyData."""


@dataclass(frozen=True)
class Origin:
    """Where a data layer's samples come from."""

    layer: DataLayer
    fields: tuple[str, ...]
    """Those that the net reads."""
    path: Path | None = None
    """None for DummyData, MemoryData and Input."""
    root: Path | None = None
    """What the paths inside a list start from."""

    @property
    def name(self) -> str:
        return self.layer.block.message.name

    @property
    def has_datums(self) -> bool:
        """Whether its tops are pixels and a label, as opposed to arrays by name."""
        return self.layer.type in ("Data", "ImageData")

    @property
    def gives_pixels(self) -> bool:
        return self.has_datums and self.layer.fields[0] in self.fields

    @property
    def picture_transforms(self) -> list[str]:
        """The fields of its `transform_param` that no layer can stand for."""
        given = self.layer.block.message.transform_param
        return [name for name in ("crop_size", "mirror", "mean_file") if self.gives_pixels and getattr(given, name)]

    @property
    def keys(self) -> dict[str, str]:
        """For HDF5, the array behind each field."""
        tops = zip(self.layer.fields, self.layer.block.message.top, strict=True)
        return {field: top for field, top in tops if field in self.fields and self.layer.type == "HDF5Data"}

    @property
    def fillers(self) -> dict[str, Filler]:
        """By field. Those of Input and MemoryData give zeros."""
        given = [Filler.model_validate(filler_keys(each)) for each in getattr(self.layer.settings, "data_filler", ())]
        return dict(zip(self.layer.fields, (given or [Filler()]) * len(self.layer.fields), strict=False))

    @property
    def is_random(self) -> bool:
        return any(filler.type != "constant" for filler in getattr(self.layer.settings, "data_filler", ()))

    def problem(self, message: str, fix: str, *fields: str) -> Problem:
        return self.layer.block.problem(f"layer `{self.name}` {message}", fix, *fields)

    def samples(self) -> Samples:
        assert self.path
        keys = {"data": next(iter(self.keys.values())), **self.keys} if self.keys else {}
        options = DataOptions(train=self.path, root=self.root, keys=keys, layout="nchw")
        return read_samples(self.path, Request.alone(options, AS_STORED, "train"))

    def shapes(self) -> dict[str, Shape]:
        """One sample of each field, before any crop."""
        if self.path is None:
            return {field: self.layer.shapes[field][1:] for field in self.fields}
        if self.has_datums:
            shapes = dict(zip(self.layer.fields, (self._pixels(self.path), ()), strict=False))
            return {field: shapes[field] for field in self.fields}
        with closing(self.samples()) as samples:
            return {field: stored.shape for field in self.fields if (stored := samples.columns[field].field)}

    def blob_shapes(self) -> dict[str, Shape]:
        """Of a whole batch of each field, as the net gets it."""
        if self.path is None:
            return {field: self.layer.shapes[field] for field in self.fields}
        if self.has_datums:
            crop, shapes = self.layer.block.message.transform_param.crop_size, self.shapes()
            shapes = {field: (shape[0], crop, crop) if crop and shape else shape for field, shape in shapes.items()}
        else:
            with closing(self.samples()) as samples:  # A column would give rows of two axes a third, as an image's.
                columns = {field: samples.columns[field] for field in self.fields}
                shapes = {
                    field: each.array.shape[1:] for field, each in columns.items() if isinstance(each, ArrayColumn)
                }
        return {field: (self.layer.batch_size, *shape) for field, shape in shapes.items()}

    def decoding(self, samples: Samples) -> Callable[[np.ndarray], np.ndarray]:
        """From rows of its `samples` to their pixels."""
        kind, column = self._image(samples), samples.columns["data"]

        def decoded(row: int, item: Item) -> np.ndarray:
            try:
                return kind.decode(read_item(item))
            except InputError as error:
                raise samples.failure(row, error) from None

        return lambda rows: np.stack(list(map(decoded, rows.tolist(), column.items(rows))))

    def _image(self, samples: Samples) -> Image:
        options = ConvertOptions(**self.layer.defaults()["convert"], pixels="caffe")
        return Image.choose(FieldColumns("data", [(samples, {})], options))

    def _pixels(self, path: Path) -> Shape:
        convert = self.layer.defaults()["convert"]
        if "resize" in convert:
            return (convert["channels"], *convert["resize"])
        if self.layer.type == "ImageData":
            with closing(self.samples()) as samples:
                return self._image(samples).shape
        with closing(databases.records(path)) as records:
            if (first := next(records, None)) is None:
                raise databases.empty(path)
            channels, *size = databases.pixels_of(path, *first).shape
        return (convert.get("channels") or channels, *size)


def open_origin(layer: DataLayer, fields: tuple[str, ...], finder: Finder) -> Origin:
    origin = Origin(layer, fields)
    _check_blocks(origin)
    problems = Problems(_setting_problems(origin))
    if layer.type in _READERS.values():
        with problems.gather():
            path = finder.find(layer.settings.source, layer.block, layer.section, "source")
            if path.exists():
                _check_kind(origin, path)
            origin = Origin(layer, fields, path, None if layer.type == "Data" else _root(layer, path, finder))
    problems.raise_any()
    return origin


def idle_settings(origin: Origin) -> list[str]:
    """Fields that Caffe 1.0 reads without a word and without an effect."""
    layer, notes = origin.layer, []
    for name in filter(layer.settings.HasField, OLD_TRANSFORM if origin.has_datums else ()):
        place = layer.block.place(layer.section, name)
        notes.append(f"{place}: `{name}` has no effect here, as in Caffe; it belongs in `transform_param`.")
    if layer.type == "Data" and layer.settings.rand_skip:
        place = layer.block.place(layer.section, "rand_skip")
        notes.append(f"{place}: `rand_skip` has no effect in a Data layer, as in Caffe 1.0.")
    return notes


def _check_blocks(origin: Origin) -> None:
    layer, message = origin.layer, origin.layer.block.message
    if message.HasField(layer.section):
        return
    for section, kind in _READERS.items():
        if message.HasField(section):
            fix = f'rename the block to `{layer.section}`; or, if its source suits that type, write `type: "{kind}"`'
            raise InputError(origin.problem(f"has the type {layer.type}, which ignores `{section}`", fix, section))
    raise InputError(origin.problem(f"has no `{layer.section}`", f"add `{layer.section} {{ ... }}`"))


def _setting_problems(origin: Origin) -> list[Problem]:
    layer, settings, found = origin.layer, origin.layer.settings, []
    message = layer.block.message

    def refuse(text: str, fix: str, *fields: str) -> None:
        found.append(origin.problem(text, fix, *fields))

    if layer.type in ("DummyData", "Input") and (len(layer.shapes) < len(layer.fields) or () in layer.shapes.values()):
        refuse("lacks the shape of a top", "give one `shape { dim: ... }` for all, or one for each", layer.section)
    elif layer.batch_size < 1:
        refuse("has no batch size", "add `batch_size: 64`", layer.section, "batch_size")
    if origin.has_datums and len(message.top) > 2:
        refuse(f"has {len(message.top)} tops", "keep two: the pixels and the label", "top")
    if layer.type == "ImageData" and bool(settings.new_height) != bool(settings.new_width):
        refuse("has only one of `new_height` and `new_width`", "give both, or neither", layer.section)
    if layer.type == "HDF5Data" and message.HasField("transform_param"):
        fix = "remove it, and scale with a Power layer; or transform the arrays when you write them"
        refuse("has a `transform_param`, which HDF5Data does not take", fix, "transform_param")
    elif message.transform_param.mean_file and message.transform_param.mean_value:
        refuse("has both `mean_file` and `mean_value`", "keep one of them", "transform_param", "mean_value")
    return found


def _check_kind(origin: Origin, path: Path) -> None:
    layer, backend = origin.layer, databases.backend_of(path)
    source = (layer.section, "source")
    if layer.type == "Data" and backend is None:
        fix = "give the folder that convert_imageset made; a list of images needs an ImageData layer"
        raise InputError(origin.problem(f"reads {path}, which is not an LMDB or a LevelDB", fix, *source))
    if layer.type != "Data" and path.is_dir():
        fix = "give the list's text file; a database needs a Data layer"
        raise InputError(origin.problem(f"reads a list, but {path} is a folder", fix, *source))
    if backend and backend != (declared := "lmdb" if layer.settings.backend else "leveldb"):
        stated = layer.settings.HasField("backend")
        reason = f"has `backend: {declared.upper()}`" if stated else "has no `backend`, which means LEVELDB"
        message, fix = f"{reason}, but {path} is {databases.NAMES[backend]}", f"write `backend: {backend.upper()}`"
        raise InputError(origin.problem(message, fix, layer.section, "backend"))


def _root(layer: DataLayer, listing: Path, finder: Finder) -> Path | None:
    """The first folder from which the list's paths lead to files."""
    is_images = layer.type == "ImageData"
    if not is_images and listing.suffix.lower() in (".h5", ".hdf5"):
        return None
    lines = read_text(listing).split("\n", _LINES_TRIED)[:_LINES_TRIED] if listing.is_file() else []
    lines = [line for line in lines if line.strip() and not is_comment(line)]
    names = [split_line(line)[0] if is_images else line.split()[0] for line in lines]
    written = layer.settings.root_folder if is_images else ""
    folders = [folder / as_path(written) for folder in (*finder.folders(layer.block), listing.parent)]
    for folder in folders:
        if any((folder / as_path(name.lstrip("/") if written else name)).exists() for name in names):
            return folder
    if written:
        return finder.find(written, layer.block, layer.section, "root_folder")
    return Path() if is_images else None
