"""Samples from arrays: HDF5 and Caffe's lists of it, NumPy's files, and IDX, plain or gzipped."""

import math
import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from orchestrator.data.columns import ArrayColumn, Column
from orchestrator.data.names import RowNames
from orchestrator.data.readers.reader import READERS, Reader, Request
from orchestrator.data.samples import Samples, WrittenLabels, group_hashes
from orchestrator.data.unreadable import WRONG_ROOT
from orchestrator.errors import InputError, Place, Problem, Problems, listing
from orchestrator.formats.array_files import is_idx, npz_names, open_idx, open_npy, open_npz
from orchestrator.formats.arrays import JoinedArray, StoredArray
from orchestrator.formats.hdf5 import SIGNATURE, dataset_names, open_dataset
from orchestrator.formats.text import read_text

NO_SUCH_ARRAY = "no such array"
"""A kind of problem."""
_MAX_LIKELY_CHANNELS = 4
_MAX_SAMPLES, _MAX_VALUES = 10**8, 10**9
SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".hd5")
_MATLAB_HEADER = 512
Opened = TypeVar("Opened")


def pick_arrays(
    path: Path, names: Collection[str], open_array: Callable[[str], Opened], request: Request
) -> dict[str, Opened]:
    """The array behind each field, by `data.keys`."""
    keys = {field: name.lstrip("/") for field, name in request.options.keys.items()}
    if request.field != "data":
        keys = {"data": keys.get(request.field, request.field if request.field in names else "data")}
    elif keys and request.task.as_stored:  # Exactly the arrays that the network asks for.
        keys = {"data": "data", **keys}
    else:
        keys = {"data": "data", **{name: name for name in ("label", "group") if name in names}, **keys}
    if request.split == "test":
        keys = {field: name for field, name in keys.items() if name in names or field not in ("label", "group")}
    if absent := [name for name in keys.values() if name not in names]:
        message = (
            f"there is no array named {listing(f'`{name}`' for name in absent)}; it has {listing(names, 20) or 'none'}"
        )
        fix = "name the arrays in `data.keys`, such as {data: X, label: y}"
        raise InputError(Problem(message, fix, Place(path), kind=NO_SUCH_ARRAY))
    return {field: open_array(name) for field, name in keys.items()}


def array_samples(path: Path, arrays: dict[str, StoredArray], request: Request) -> Samples:
    _check(path, arrays, request)
    rows = np.arange(arrays["data"].shape[0])
    columns: dict[str, Column] = {}
    labels = groups = None
    for name, array in arrays.items():
        if name == "group":
            groups = group_hashes(_texts(array, rows).reshape(len(rows), -1)[:, 0].tolist())
        elif array.dtype.kind in "US":
            labels = WrittenLabels.of(map(tuple, _texts(array, rows).reshape(len(rows), -1).tolist()))
        else:
            is_input = name == request.field == "data"
            rgb = is_input and request.options.colour == "rgb" and not array.bgr
            is_mask = request.task.per_pixel and "label" in (name, request.field)  # Its own axes tell.
            channels_last = request.options.layout == "nhwc" and not (array.bgr or is_mask)
            columns[name] = ArrayColumn(array, channels_last=channels_last, rgb=rgb, is_input=is_input)
    return Samples(path, RowNames(path.name, len(rows)), columns, labels, groups=groups)


def _texts(array: StoredArray, rows: np.ndarray) -> np.ndarray:
    values = array.take(rows)
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values.astype(str)


def _check(path: Path, arrays: dict[str, StoredArray], request: Request) -> None:
    problems, data = Problems(), arrays["data"]

    def refuse(message: str, fix: str) -> None:
        problems.add(Problem(message, fix, Place(path)))

    for name, array in arrays.items():
        if array.dtype.kind not in ("buifUS" if name in ("label", "group") else "buif"):
            refuse(f"`{array.name}` holds {array.dtype}, not numbers", "store it as integers or floats")
        elif not array.shape or 0 in array.shape:
            refuse(f"`{array.name}` has the shape {array.shape}, so no samples", "store a row for each sample")
        elif array.shape[0] > _MAX_SAMPLES or math.prod(array.shape[1:]) > _MAX_VALUES:
            limits = f"{_MAX_SAMPLES:,} samples, of {_MAX_VALUES:,} values each"
            refuse(f"`{array.name}` has the shape {array.shape}, and the limit is {limits}", "give a part of it")
        elif array.shape[:1] != data.shape[:1]:
            message = f"`{array.name}` has the shape {array.shape}, and `{data.name}` has {data.shape}"
            refuse(message, "the first axis counts the samples, and must be the same in both")
    if request.field == "data" and len(data.shape) > 4:
        refuse(f"`{data.name}` has the shape {data.shape}", "arrays are N×features, N×H×W or N×C×H×W")
    elif request.field == "data" and request.options.layout is None and looks_channels_last(data.shape):
        message = f"`{data.name}` has the shape {data.shape}, which looks channels-last"
        refuse(message, f"set `data.layout: nhwc`; or `data.layout: nchw` if there are {data.shape[1]} channels")
    problems.raise_any()


def looks_channels_last(shape: tuple[int, ...]) -> bool:
    """A last axis that is short, or that is the odd one out beside a square."""
    if len(shape) != 4:
        return False
    _, first, middle, last = shape
    if middle in (1, last):
        return False
    return last <= _MAX_LIKELY_CHANNELS < first or first == middle > last


def _arrays(path: Path, request: Request) -> dict[str, StoredArray]:
    return pick_arrays(path, dataset_names(path), partial(open_dataset, path), request)


@READERS.register("hdf5")
class Hdf5(Reader):
    def recognises(self, path: Path, start: bytes) -> bool:
        signed = start.startswith(SIGNATURE) or start.startswith(SIGNATURE, _MATLAB_HEADER)
        return signed or (path.is_file() and path.suffix.lower() in SUFFIXES)

    def read(self, path: Path, request: Request) -> Samples:
        return array_samples(path, _arrays(path, request), request)


@READERS.register("hdf5 list")
class Hdf5List(Reader):
    precedence = 1

    def recognises(self, path: Path, start: bytes) -> bool:
        # Without its zero bytes, UTF-16 shows its ASCII too.
        lines = start.replace(b"\0", b"").decode("ascii", "ignore").lower().splitlines()
        return any(line.strip().strip("\"'").endswith(SUFFIXES) for line in lines if not line.startswith("#"))

    def read(self, path: Path, request: Request) -> Samples:
        problems, files = Problems(), []
        for number, line in enumerate(read_text(path, request.options.encoding).split("\n"), 1):
            name = line.strip().strip("\"'").replace("\\", "/")
            if name and not name.startswith("#"):
                # Caffe splits at any white space; a name with spaces in it is not split here.
                several = all(part.lower().endswith(SUFFIXES) for part in name.split())
                for part in name.split() if several else [name]:
                    with problems.gather():
                        files.append(_arrays(_find(part, Place(path, number), request), request))
        problems.raise_any()
        fields = [field for field in files[0] if all(field in arrays for arrays in files)] if files else []
        if not files or any(len(arrays) != len(fields) for arrays in files):
            raise InputError(Problem("the listed files do not all hold the same arrays", place=Place(path)))
        for arrays in files:
            array_samples(arrays["data"].files[0], arrays, request)  # Rows must agree within each file.
        return array_samples(
            path, {field: JoinedArray([arrays[field] for arrays in files]) for field in fields}, request
        )


def _find(name: str, place: Place, request: Request) -> Path:
    """Caffe's lists start from the folder that it ran in, which is usually a parent of the list."""
    root, listed_in = request.options.root_of(request.split), Path(place.file).absolute().parent
    for folder in [root] if root else [listed_in, Path.cwd(), *listed_in.parents]:
        if (folder / name).is_file():
            return folder / name
    looked = root or f"{listed_in}, its parents and the current folder"
    fix = "correct the line, or set `data.root`"
    raise InputError(Problem(f"{name} is missing; looked in {looked}", fix, place, kind=WRONG_ROOT))


@READERS.register("npz")
class Npz(Reader):
    def recognises(self, path: Path, start: bytes) -> bool:
        return path.suffix.lower() == ".npz" and path.is_file()

    def read(self, path: Path, request: Request) -> Samples:
        return array_samples(path, pick_arrays(path, npz_names(path), partial(open_npz, path), request), request)


@READERS.register("npy")
class Npy(Reader):
    def recognises(self, path: Path, start: bytes) -> bool:
        return path.suffix.lower() == ".npy" and path.is_file()

    def read(self, path: Path, request: Request) -> Samples:
        return array_samples(path, {"data": open_npy(path)}, request)


@READERS.register("idx")
class Idx(Reader):
    """As in MNIST, train-images-idx3-ubyte has its labels in train-labels-idx1-ubyte."""

    def recognises(self, path: Path, start: bytes) -> bool:
        return is_idx(start) or (path.is_file() and re.search(r"idx\d-ubyte", path.name) is not None)

    def read(self, path: Path, request: Request) -> Samples:
        arrays = {"data": open_idx(path)}
        if request.field == "data" and (file := labels_file(path)):
            arrays["label"] = open_idx(file)
            arrays["label"].name = file.name
        return array_samples(path, arrays, request)


def labels_file(images: Path) -> Path | None:
    if "images" not in images.name:
        return None
    name = re.sub(r"idx\d", "idx1", images.name.replace("images", "labels")).removesuffix(".gz")
    return next((file for file in (images.with_name(name), images.with_name(f"{name}.gz")) if file.is_file()), None)
