"""LMDB environments. Readers learn where each value lies in data.mdb, and then need only a mapping of that file."""

import ctypes
import errno
import mmap
import os
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import lmdb
import numpy as np

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.arrays import damaged
from orchestrator.system import DISK_FULL_CODES, MAPS_FILL_FILES, patiently

DATA_FILE = "data.mdb"
MAX_KEY_BYTES = 511
_SMALLEST_NODE = 16
# A page starts with its number, and with where the list of its nodes ends. A node starts with flags and its key's size.
_PAGE, _NODE, _PAGE_NUMBER = struct.Struct("N4xH2x"), struct.Struct("4xHH"), struct.Struct("N")
_ON_OWN_PAGES = 1
_BYTE = np.dtype(np.uint8)
# A process may have an environment open only once, so readers take turns, and none keeps it.
_READING = threading.RLock()
# LMDB reports a write that was cut short as EIO.
_NO_ROOM = {errno.EDQUOT: errno.EDQUOT, errno.EFBIG: errno.EFBIG}
_NO_ROOM |= dict.fromkeys((errno.EIO, *DISK_FULL_CODES), errno.ENOSPC)
_FIRST_MAP_BYTES = 1 << (24 if MAPS_FILL_FILES else 28)


def data_file(path: Path) -> Path:
    return path / DATA_FILE if path.is_dir() else path


@contextmanager
def reading_lmdb(path: Path) -> Iterator[tuple[int, Iterator[tuple[bytes, bytes, int]]]]:
    """The number of records, and in key order each one's key, value, and the value's offset in the data file.

    Nothing is written, not even a lock file.
    """
    file = data_file(path).resolve()
    with _READING:
        try:
            with lmdb.open(bytes(file), subdir=False, readonly=True, lock=False, create=False) as environment:
                needed = _used_bytes(environment)
                if (size := file.stat().st_size) < needed:  # Reading on would end in SIGBUS.
                    raise damaged(file, f"it has {size} bytes of {needed}")
                with environment.begin(buffers=True) as transaction:
                    located = _located(environment, transaction.cursor(), file)
                    yield environment.stat()["entries"], ((bytes(k), bytes(v), offset) for k, v, offset in located)
        except lmdb.Error as error:
            if _code(error) == 0:  # The binding refused by itself, before it asked LMDB.
                message = "this program already has the LMDB open, and LMDB allows that only once"
                raise InputError(Problem(message, "close the environment first", Place(path))) from None
            raise damaged(file, str(error).removeprefix(f"{file}: ")) from None


class LmdbWriter:
    """Writes a new environment in the format that Caffe reads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.mkdir(exist_ok=True)  # On Windows, the binding would misread a name that is not ASCII.
        with self._explained():
            self._environment = lmdb.open(
                bytes(path), map_size=_FIRST_MAP_BYTES, create=False, lock=False, sync=False, lib_version=0
            )

    def write(self, records: Sequence[tuple[bytes, bytes]]) -> None:
        """One transaction of keys and values. Keys must ascend, from one call to the next too."""
        with self._explained():
            while True:
                try:
                    with self._environment.begin(write=True) as transaction:
                        _, added = transaction.cursor().putmulti(records, append=True)
                    break
                except lmdb.MapFullError:
                    self._environment.set_mapsize(self._environment.info()["map_size"] * 2)
        if added != len(records):
            raise ValueError("keys must be written in ascending order")

    def settled(self, sizes: np.ndarray) -> int:
        """Of the latest values, with these sizes, how many stay where they are.

        A later write copies the last leaf page, with the values on it. One of half a page has pages of its own.
        """
        page = self._environment.stat()["psize"]
        first = max(len(sizes) - page // _SMALLEST_NODE, 0)
        movable = np.flatnonzero(sizes[first:] < page // 2)
        return first + int(movable[0]) if len(movable) else len(sizes)

    def offsets(self, keys: Sequence[bytes]) -> list[int]:
        """Where the values of the latest keys lie in the data file.

        The leaf pages tell. Asked for a value, the binding would touch each page that it lies on.
        """
        size, found = self._environment.stat()["psize"], list[int]()
        with self._environment.begin(buffers=True) as transaction:
            cursor = transaction.cursor()
            while len(found) < len(keys):
                cursor.set_key(keys[len(found)])
                start, inside = divmod(_address(cursor.key()), size)
                found += _offsets_in_leaf(ctypes.string_at(start * size, size), inside - _NODE.size)
        return found

    def close(self) -> None:
        with suppress(lmdb.Error):  # It is closed already, as after a failure to grow.
            used = _used_bytes(self._environment)
            self._environment.close()
            if MAPS_FILL_FILES:
                patiently(os.truncate, self._path / DATA_FILE, used)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except lmdb.Error as error:
            if meant := _NO_ROOM.get(_code(error)):
                raise OSError(meant, os.strerror(meant), str(self._path)) from error
            raise


def _used_bytes(environment: Any) -> int:
    return (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]


def _code(error: Exception) -> int:
    """An errno, or one of LMDB's own negative codes."""
    return getattr(error, "code", 0)


def _offsets_in_leaf(page: bytes, first_node: int) -> Iterator[int]:
    """Of the values from that node on. Each follows its key, or else the number of its first page does."""
    number, end = _PAGE.unpack_from(page)
    nodes = memoryview(page)[_PAGE.size : end].cast("H").tolist()
    for node in nodes[nodes.index(first_node) :]:
        flags, key_size = _NODE.unpack_from(page, node)
        value = node + _NODE.size + key_size
        if flags & _ON_OWN_PAGES:
            yield _PAGE_NUMBER.unpack_from(page, value)[0] * len(page) + _PAGE.size
        else:
            yield number * len(page) + value


def _located(environment: Any, cursor: Any, file: Path) -> Iterator[tuple[Any, Any, int]]:
    if not cursor.first():
        return
    base = _map_address(cursor.key(), environment.stat()["psize"], file)
    for key, value in cursor:
        yield key, value, _address(value) - base if len(value) else 0


def _address(view: memoryview) -> int:
    address: int = np.frombuffer(view, _BYTE).__array_interface__["data"][0]
    return address


def _map_address(key: memoryview, page_size: int, file: Path) -> int:
    """Where LMDB has mapped the file, which it does not tell. A key lies in a page, which starts with its number."""
    address, step, size = _address(key), min(page_size, mmap.PAGESIZE), file.stat().st_size
    with file.open("rb") as stream:
        for inside in range(address % step, page_size, step):
            offset = ctypes.c_size_t.from_address(address - inside).value * page_size
            if 0 < offset < size:
                stream.seek(offset)
                if stream.read(inside + len(key)) == ctypes.string_at(address - inside, inside + len(key)):
                    return address - inside - offset
    raise damaged(file, "a page has the wrong number")
