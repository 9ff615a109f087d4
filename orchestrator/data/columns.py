"""One field of a source, for all its samples."""

import io
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
import xxhash

from orchestrator.data.names import PackedNames
from orchestrator.data.workers import Workers
from orchestrator.errors import InputError, Problem
from orchestrator.formats.arrays import StoredArray
from orchestrator.formats.extras import extras_of_file
from orchestrator.options import Shape
from orchestrator.system import paths_below
from orchestrator.workspace.disk import opened_ahead
from orchestrator.workspace.hashes import DIGEST, FileHashes, Index, look_at
from orchestrator.workspace.observer import Observer

Item = str | bytes | np.ndarray
"""One sample's value as its source has it: a file's path, a file's content, or an array."""
Faults = dict[int, str]
"""Why samples cannot be read, by row."""

_BLOCK_BYTES = 16 << 20
_LOOKS_IN_A_TASK = 4096
_SMALL_FILE = 16384


class Fault(StrEnum):
    """The reasons that code tells apart."""

    MISSING = "the file is missing"
    EMPTY = "the file is empty"
    NOT_FINITE = "the sample holds NaN or infinity"
    NO_LABEL = "the row has no label"
    TOTAL = "the row is a total of others"


@dataclass(frozen=True)
class Field:
    shape: Shape
    """Of one sample."""
    dtype: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def read_item(item: Item) -> bytes | np.ndarray:
    (content,) = read_items([item])
    if isinstance(content, InputError):
        raise content
    return content


def read_items(items: Sequence[Item]) -> Iterator[bytes | np.ndarray | InputError]:
    """Each one's content, or why it cannot be read."""
    with closing(opened_ahead([item for item in items if isinstance(item, str)])) as files:
        for item in items:
            yield _content(next(files)) if isinstance(item, str) else item


def _content(opened: int | OSError) -> bytes | InputError:
    try:
        if isinstance(opened, OSError):
            raise opened
        # One call reads a small image, whose decoding takes no longer than a file object's several calls.
        start = os.read(opened, _SMALL_FILE)
        return start if len(start) < _SMALL_FILE else start + io.FileIO(opened, closefd=False).readall()
    except OSError as error:
        return InputError(Problem(unopened(error)))


def its_mask(mask: Item) -> str:
    """For a reason that is told under the image's name."""
    return f"its mask {'/'.join(mask.split('/')[-2:])}" if isinstance(mask, str) else "its mask"


def digest_of(content: bytes | np.ndarray) -> bytes:
    if isinstance(content, bytes):
        return xxhash.xxh3_128_digest(content)
    seed = 0
    for size in content.shape:
        seed = (seed * 1_000_003 + size) % 2**64
    return xxhash.xxh3_128_digest(content.tobytes(), seed)


def digests_of(contents: Iterable[bytes | np.ndarray]) -> np.ndarray:
    return np.frombuffer(b"".join(map(digest_of, contents)), DIGEST)


def blocks(count: int, field: Field) -> Iterator[np.ndarray]:
    """All rows, in stretches that take little memory."""
    step = min(8192, max(1, _BLOCK_BYTES // (4 * math.prod(field.shape))))
    return (np.arange(start, min(start + step, count)) for start in range(0, count, step))


class Column(ABC):
    field: Field | None = None
    """None where samples are files to decode, or differ from each other."""
    in_place = False
    """Whether training can read it where it is."""
    encoded = False
    """Whether it is a store of nothing but image files."""
    extras: np.ndarray | None = None
    """Each image file's `Extras`, once `digests` has read it."""

    identity = ""
    """Which of the columns in its files it is."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def items(self, rows: np.ndarray) -> list[Item]: ...

    @abstractmethod
    def digests(self, hashes: FileHashes, observer: Observer) -> tuple[np.ndarray, Faults]:
        """A hash of each sample's content."""

    @abstractmethod
    def files(self) -> Sequence[Path | str]:
        """Where its samples are read from."""

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Only where `field` is known."""
        return np.stack(self.items(rows))

    def exact(self, rows: np.ndarray) -> np.ndarray:
        """As `take`, but large whole numbers are not rounded to float32."""
        return self.take(rows)

    def faults(self) -> Faults:
        """Those that are quick to find."""
        return {}

    def close(self) -> None:  # noqa: B027 - not every column holds something open.
        """Frees open files. Reading opens them again."""


class FileColumn(Column):
    def __init__(self, root: Path, names: PackedNames) -> None:
        self.root, self._prefix, self.names = root, os.path.join(root, ""), names  # noqa: PTH118
        self._looks: np.ndarray | None = None
        """From `faults`, for `digests`, which would otherwise ask the file system about every file again."""

    def __len__(self) -> int:
        return len(self.names)

    def path(self, row: int) -> str:
        return self._paths([row])[0]

    def _paths(self, rows: Iterable[int]) -> list[str]:
        return paths_below(self._prefix, self.names.at_rows(rows, "surrogateescape"))

    def files(self) -> list[str]:
        return self._paths(range(len(self)))

    def items(self, rows: np.ndarray) -> list[Item]:
        return [*self._paths(rows.tolist())]

    def digests(self, hashes: FileHashes, observer: Observer) -> tuple[np.ndarray, Faults]:
        paths, looks, self._looks = self._paths(range(len(self))), self._looks, None
        with Workers(len(self)) as workers, observer.progress("Checking files", len(self)) as advance:
            looks = self._looked_at() if looks is None else looks
            entries, errors = hashes.entries(paths, looks, advance, workers.map, extras_of_file)
        self.extras = entries["kind"].copy()
        return entries["digest"].copy(), {row: unopened(error) for row, error in errors.items()}

    def faults(self) -> Faults:
        self._looks = self._looked_at()
        return {row: self._fault(row) for row in np.flatnonzero(self._looks["size"] <= 0).tolist()}

    def _looked_at(self) -> np.ndarray:
        rows = range(len(self))
        if len(rows) <= 4 * _LOOKS_IN_A_TASK:  # Starting the workers would take longer.
            return look_at(self._paths(rows))
        tasks = (self._paths(rows[start : start + _LOOKS_IN_A_TASK]) for start in rows[::_LOOKS_IN_A_TASK])
        with Workers(len(rows) // _LOOKS_IN_A_TASK) as workers:
            return np.concatenate(list(workers.map(look_at, tasks)))

    def _fault(self, row: int) -> str:
        path = Path(self.path(row))
        try:
            path.stat()
        except OSError as error:
            return unopened(error)
        return Fault.EMPTY if path.is_file() else "this is not a file"


def unopened(error: OSError) -> str:
    missing = isinstance(error, FileNotFoundError | NotADirectoryError)
    return Fault.MISSING if missing else f"the file cannot be read ({error.strerror})"


class ArrayColumn(Column):
    """A user's array in Caffe's order and BGR. Bytes stay bytes, and all other numbers become float32."""

    field: Field

    def __init__(
        self, array: StoredArray, *, channels_last: bool = False, rgb: bool = False, is_input: bool = False
    ) -> None:
        shape = array.shape[1:]
        self.channels_last = channels_last and len(shape) == 3
        if self.channels_last:
            shape = (shape[2], *shape[:2])
        if is_input and len(shape) in (0, 2):
            shape = (1, *shape)
        self._flipped = rgb and len(shape) == 3 and shape[0] == 3 and shape != (3, 1, 1)  # That is a vector.
        self.array = array
        self.field = Field(shape, "uint8" if array.dtype in (np.uint8, np.bool_) else "float32")
        self.in_place = array.random_access and bool(array.files)
        self.identity = f"rows of {array.name} {self.field} {self.channels_last} {self._flipped}"

    def __len__(self) -> int:
        return self.array.shape[0]

    def files(self) -> Sequence[Path]:
        return self.array.files

    def exact(self, rows: np.ndarray) -> np.ndarray:
        values = self.array.take(rows)
        if self.channels_last:
            values = values.transpose(0, 3, 1, 2)
        if self._flipped:
            values = values[:, ::-1]
        return values.reshape(len(rows), *self.field.shape)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.exact(rows), self.field.dtype)

    def items(self, rows: np.ndarray) -> list[Item]:
        return list(self.take(rows))

    def digests(self, hashes: FileHashes, observer: Observer) -> tuple[np.ndarray, Faults]:
        def read_all() -> Index:
            digests, finite = np.zeros(len(self), DIGEST), np.ones(len(self), bool)
            with observer.progress(f"Checking {self.array.name}", len(self)) as advance, np.errstate(over="ignore"):
                for rows in blocks(len(self), self.field):
                    values = self.take(rows)
                    digests[rows] = digests_of(values)
                    if values.dtype != np.uint8:
                        finite[rows] = np.isfinite(values).reshape(len(rows), -1).all(axis=1)
                    advance(len(rows))
            return {"digests": digests, "finite": finite}

        index = hashes.index(self.array.files, self.identity, read_all)
        return index["digests"], dict.fromkeys(np.flatnonzero(~index["finite"]).tolist(), Fault.NOT_FINITE)

    def close(self) -> None:
        self.array.close()
