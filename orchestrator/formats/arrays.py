"""Arrays in files, read by rows without loading the whole."""

import math
import mmap
import threading
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np

from orchestrator.errors import InputError, Place, Problem
from orchestrator.options import Shape
from orchestrator.rows import Rows
from orchestrator.system import read_pieces

MAX_DEFLATE_RATIO = 1032
_MAX_OPEN_FILES = 64


def damaged(path: Path, detail: object) -> InputError:
    return InputError(Problem(f"the file is truncated or damaged ({detail})", "copy or make it again", Place(path)))


def map_file(path: Path) -> np.ndarray:
    """The file's bytes, read-only. The mapping lasts as long as any view of it."""
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def read_at(path: Path, offsets: Sequence[int], size: int) -> np.ndarray:
    """A row of bytes from each offset. The user's files are not mapped: one that shrank would kill the process."""
    content = bytearray().join(read_pieces(path, offsets, size))
    return np.frombuffer(content, np.uint8).reshape(len(offsets), size)


class FileWatch:
    """Keys and hashes are of these files' content as it is now, so nothing may be read from them after a change."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._states = {file: _state(file) for file in files}

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        finally:  # A change explains any error in the reading, too.
            for file, state in self._states.items():
                if _state(file) != state:
                    fix = "give the command again once nothing is writing to it; no result has used the changed file"
                    raise InputError(Problem("the file changed during this run", fix, Place(file))) from None


def _state(file: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        found = file.stat()
        return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino
    return None


def runs(rows: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Stretches of consecutive rows, each as its position in `rows`, its first row and its length."""
    starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=False):
        yield start, int(rows[start]), end - start


class StoredArray(ABC):
    random_access = True
    """Whether rows in any order are quick to read."""
    bgr = False
    """Whether the file itself says that its colour is BGR."""

    def __init__(self, files: Sequence[Path], name: str, shape: Shape, dtype: np.dtype) -> None:
        self.files, self.name, self.shape, self.dtype = tuple(files), name, tuple(shape), dtype
        self._watch = FileWatch(files)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def take(self, rows: np.ndarray) -> np.ndarray:
        with self._watch.reading():
            return self._read(rows)

    @abstractmethod
    def _read(self, rows: np.ndarray) -> np.ndarray: ...

    def close(self) -> None:  # noqa: B027 - most arrays hold nothing open.
        """Frees open files. A later `take` opens them again."""


class MemoryArray(StoredArray):
    def __init__(self, values: Rows, name: str = "", files: Sequence[Path] = ()) -> None:
        super().__init__(files, name, values.shape, values.dtype)
        self._values = values

    def _read(self, rows: np.ndarray) -> np.ndarray:
        return self._values[rows]


class PlainArray(StoredArray):
    """Values that lie in a file as they would in memory."""

    def __init__(
        self, path: Path, name: str, shape: Shape, dtype: np.dtype, offset: int, fortran: bool = False
    ) -> None:
        super().__init__([path], name, shape, dtype)
        needed, size = offset + math.prod(shape) * dtype.itemsize, path.stat().st_size
        if size < needed:
            raise damaged(path, f"it has {size} bytes, and its header promises {needed}")
        self.random_access = not fortran
        self._offset, self._fortran = offset, fortran

    def _read(self, rows: np.ndarray) -> np.ndarray:
        file, size = self.files[0], self.row_bytes
        if self._fortran:  # Every row is spread over the whole file.
            return np.ndarray(self.shape, self.dtype, map_file(file), self._offset, order="F")[rows]
        offsets = self._offset + np.asarray(rows, np.int64) * size
        if len(rows) and (np.diff(rows) == 1).all():
            content = np.fromfile(file, np.uint8, len(rows) * size, offset=int(offsets[0]))
        else:
            content = read_at(file, offsets.tolist(), size)
        return content.view(self.dtype).reshape(len(rows), *self.shape[1:])


class CompressedArray(StoredArray):
    """Rows of a compressed stream, in which going back means starting over."""

    random_access = False

    def __init__(
        self, path: Path, name: str, shape: Shape, dtype: np.dtype, offset: int, opener: Callable[[], IO[bytes]]
    ) -> None:
        super().__init__([path], name, shape, dtype)
        self._offset, self._opener = offset, opener
        self._stream: IO[bytes] | None = None
        self._lock = threading.Lock()

    def _read(self, rows: np.ndarray) -> np.ndarray:
        wanted, positions = np.unique(rows, return_inverse=True)
        parts = []
        with self._lock:
            try:
                self._stream = self._stream or self._opener()
                for _, first, count in runs(wanted):
                    self._stream.seek(self._offset + first * self.row_bytes)
                    parts.append(self._stream.read(count * self.row_bytes))
                if self.shape[0] - 1 in wanted[-1:]:
                    self._stream.read(1)  # The checksum is compared at the end of the stream.
            except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
                raise damaged(self.files[0], error) from None
        content = b"".join(parts)
        if len(content) != len(wanted) * self.row_bytes:
            raise damaged(self.files[0], f"it ends before its {self.shape[0]} rows do")
        return np.frombuffer(content, self.dtype).reshape(len(wanted), *self.shape[1:])[positions]

    def close(self) -> None:
        with self._lock:
            if self._stream:
                self._stream.close()
            self._stream = None


class JoinedArray(StoredArray):
    """The rows of several arrays, one after the other."""

    def __init__(self, parts: Sequence[StoredArray]) -> None:
        first = parts[0]
        for part in parts:
            if part.shape[1:] != first.shape[1:]:
                message = f"rows of `{part.name}` are {part.shape[1:]} here, and {first.shape[1:]} in {first.files[0]}"
                raise InputError(Problem(message, "give every file's samples one shape", Place(part.files[0])))
        self._starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        shape = (int(self._starts[-1]), *first.shape[1:])
        dtype = np.result_type(*{part.dtype for part in parts})
        super().__init__([file for part in parts for file in part.files], first.name, shape, dtype)
        self.random_access = len(parts) <= _MAX_OPEN_FILES and all(part.random_access for part in parts)
        self.bgr = all(part.bgr for part in parts)
        self._parts, self._watch = parts, FileWatch(())  # Each part watches its own.

    def _read(self, rows: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), *self.shape[1:]), self.dtype)
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        for owner in np.unique(owners).tolist():
            owned = owners == owner
            values[owned] = self._parts[owner].take(rows[owned] - self._starts[owner])
            if len(self._parts) > _MAX_OPEN_FILES:
                self._parts[owner].close()
        return values

    def close(self) -> None:
        for part in self._parts:
            part.close()
