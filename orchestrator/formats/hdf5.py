"""HDF5 files: reading datasets by rows, and laying out new ones to be filled with plain writes."""

import math
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.arrays import MAX_DEFLATE_RATIO, MemoryArray, PlainArray, StoredArray, damaged, runs
from orchestrator.options import Shape

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_COLOUR = "colour"
_CHUNK_CACHE = 64 << 20
_SMALL = 16 << 20
"""Bytes that an array may have without storing them: HDF5 leaves out the chunks that were never written."""
_DEEPEST = 8


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, RuntimeError, ValueError, TypeError) as error:
        raise damaged(path, error) from None


def _open(path: Path, **options: Any) -> Any:
    import h5py

    # Locking needs a writable file system on some network disks.
    return h5py.File(path, "r", locking=False, **options)


def dataset_names(path: Path) -> list[str]:
    import h5py

    names: list[str] = []
    with _explained(path), _open(path) as file:
        file.visit_links(lambda name: names.append(name) if isinstance(file.get(name), h5py.Dataset) else None)
    return names


def open_dataset(path: Path, name: str) -> StoredArray:
    import h5py

    with _explained(path), _open(path) as file:
        dataset = file[name]
        files = list(dict.fromkeys([path, *_sources(dataset)]))
        if dataset.nbytes > max(_SMALL, MAX_DEFLATE_RATIO * sum(each.stat().st_size for each in files)):
            message = f"`{name}` has the shape {dataset.shape}, but the file is far too small to hold that"
            raise InputError(Problem(message, "write all its rows, or give it the shape of those written", Place(path)))
        if (written := _rows_written(dataset)) is not None:
            message = f"`{name}` has {len(dataset):,} rows, and none after the first {written:,} was ever written"
            raise InputError(Problem(message, "write all its rows, or give it the shape of those written", Place(path)))
        if h5py.check_string_dtype(dataset.dtype):
            return MemoryArray(np.array(dataset.asstr("utf-8", "replace")[()], str), name, files)
        offset = dataset.id.get_offset() if dataset.id.get_storage_size() else None
        plain = dataset.dtype.kind in "uif" and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
        array: StoredArray
        if offset is not None and plain and dataset.file == file:
            array = PlainArray(path, name, dataset.shape, dataset.dtype, offset)
        else:
            array = _ChunkedArray(files, name, dataset)
        array.bgr = str(dataset.attrs.get(_COLOUR)) == "bgr"
        return array


def _rows_written(dataset: Any) -> int | None:
    """None unless its last rows would be made up. Of single labels, a program may well write only those not 0."""
    if not dataset.chunks or dataset.ndim < 2 or math.prod(dataset.shape[1:]) < 2 or not dataset.size:
        return None
    grid = (-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    if dataset.id.get_num_chunks() == math.prod(grid):
        return None
    ends = [0]
    dataset.id.chunk_iter(lambda chunk: ends.append(chunk.chunk_offset[0] + dataset.chunks[0]))
    return max(ends) if max(ends) < len(dataset) else None


def _sources(dataset: Any, depth: int = 0) -> Iterator[Path]:
    """The files that hold its values: a link's target, external storage, and the sources of a virtual dataset."""
    own = Path(dataset.file.filename)
    yield own
    yield from (Path(name) for name, _, _ in dataset.external or ())
    sources = dataset.virtual_sources() if dataset.is_virtual else ()
    for written, name in dict.fromkeys((source.file_name, source.dset_name) for source in sources):
        # As HDF5 looks for one. Where it finds none, it would give zeros.
        prefix = Path(os.fsdecode(dataset.id.get_access_plist().get_virtual_prefix()) or own.parent)
        given = Path(written.replace("%b", "*").replace("%%", "%"))
        near = given.name if given.is_absolute() else given
        places = [own] if written == "." else [*[given] * given.is_absolute(), prefix / near, own.parent / near, near]
        matches = (sorted(Path(place).parent.glob(given.name)) if "%b" in written else [place] for place in places)
        found = next((files for files in matches if files and Path(files[0]).is_file()), None)
        if found is None or depth > _DEEPEST:
            message = f"`{dataset.name}` takes its values from {written}, which is missing or leads back to it"
            raise InputError(Problem(message, "put that file back, or copy the values into this one", Place(own)))
        for path in map(Path, found):
            with _open(path) as file:
                yield from [path] if "%b" in name else _sources(file[name], depth + 1)


class _ChunkedArray(StoredArray):
    def __init__(self, files: list[Path], name: str, dataset: Any) -> None:
        super().__init__(files, name, dataset.shape or (), dataset.dtype)
        whole_rows = dataset.chunks is not None and dataset.chunks[1:] == dataset.shape[1:]
        self.random_access = whole_rows and not dataset.id.get_create_plist().get_nfilters()
        self._dataset: Any = None
        self._lock = threading.Lock()

    def _read(self, rows: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), *self.shape[1:]), self.dtype)
        with self._lock, _explained(self.files[0]):
            if self._dataset is None:
                # With a cache, reading one row would read its whole chunk.
                self._dataset = _open(self.files[0], rdcc_nbytes=0 if self.random_access else _CHUNK_CACHE)[self.name]
            for position, first, count in runs(rows):
                values[position : position + count] = self._dataset[first : first + count]
        return values

    def close(self) -> None:
        with self._lock:
            self._dataset = None  # h5py closes a file with its last object.


def lay_out(path: Path, count: int, datasets: Mapping[str, tuple[Shape, str]]) -> dict[str, int]:
    """Makes a file of contiguous datasets with `count` rows each, and returns where each one's bytes go.

    The file's structure is then final, so a kill while it is being filled cannot damage it.
    """
    import h5py

    offsets = {}
    # Through a Python file, a full disk is an ordinary OSError.
    with path.open("w+b") as stream, h5py.File(stream, "w") as file:
        for name, (shape, dtype) in datasets.items():
            settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            settings.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            settings.set_obj_track_times(False)
            space, kind = h5py.h5s.create_simple((count, *shape)), h5py.h5t.py_create(np.dtype(dtype))
            dataset = h5py.Dataset(h5py.h5d.create(file.id, None, kind, space, dcpl=settings))
            file[name] = dataset
            if name == "data" and len(shape) == 3 and shape[0] == 3:
                dataset.attrs[_COLOUR] = "bgr"
            offsets[name] = dataset.id.get_offset()
    return offsets
