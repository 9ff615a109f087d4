"""Kept features: a file of records of one size, each with its sample's id, a checksum and float32 values.

A record counts only if its checksum holds, so a file that a kill cut short needs no repair.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

_ID = "V16"


def record_type(views: int, width: int) -> np.dtype:
    return np.dtype([("id", _ID), ("checksum", "<u8"), ("values", "<f4", (views, width))])


def map_records(path: Path, record: np.dtype) -> np.ndarray:
    """The system reads them as they are needed."""
    count = path.stat().st_size // record.itemsize
    return np.memmap(path, record, "r", shape=count) if count else np.empty(0, record)


def _checksum(sample: bytes, values: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(values.tobytes(), xxhash.xxh3_64_intdigest(sample))


def _is_sound(record: np.void) -> bool:
    return bool(record["checksum"]) and record["checksum"] == _checksum(record["id"].tobytes(), record["values"])


def is_intact(path: Path, record: np.dtype) -> bool:
    return all(map(_is_sound, map_records(path, record)))


class KnownFeatures:
    """The records of earlier files, by id."""

    def __init__(self, paths: Iterable[Path], record: np.dtype) -> None:
        self._files: list[np.ndarray] = []
        for path in paths:
            with suppress(OSError):  # Another run may have just finished its folder, which then has another name.
                self._files.append(map_records(path, record))
        self._orders = [np.argsort(records["id"]) for records in self._files]
        self._ids = [np.asarray(records["id"][order]) for records, order in zip(self._files, self._orders, strict=True)]

    def get(self, sample: bytes) -> np.ndarray | None:
        wanted = np.frombuffer(sample, _ID)[0]
        for records, order, ids in zip(self._files, self._orders, self._ids, strict=True):
            at = np.searchsorted(ids, wanted)
            if at < len(ids) and ids[at] == wanted and _is_sound(record := records[order[at]]):
                return record["values"]
        return None


class FeatureWriter:
    """It takes records in any order, and keeps those that the file has."""

    def __init__(self, path: Path, record: np.dtype, count: int) -> None:
        self._record = record
        path.touch()
        self._file = path.open("r+b", buffering=0)
        self._file.truncate(count * record.itemsize)

    def has(self, position: int) -> bool:
        self._file.seek(position * self._record.itemsize)
        return _is_sound(np.frombuffer(self._file.read(self._record.itemsize), self._record)[0])

    def put(self, position: int, sample: bytes, values: np.ndarray) -> None:
        # Not through a map, where a full disk would kill the process.
        content = memoryview(np.array((sample, _checksum(sample, values), values), self._record).tobytes())
        self._file.seek(position * self._record.itemsize)
        while content:
            content = content[self._file.write(content) :]

    def close(self) -> None:
        self._file.close()
