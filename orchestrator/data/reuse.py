"""Records that an earlier or interrupted conversion already made, found by a hash of their content and kind."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import xxhash

from orchestrator.data.stores import ENTRY, INDEX_FOLDER, INDEX_SUFFIX, indexed_store, read_index
from orchestrator.formats.arrays import map_file
from orchestrator.formats.lmdb_store import data_file
from orchestrator.workspace.files import content_key
from orchestrator.workspace.hashes import DIGEST

_LEFTOVERS = "leftovers"
_MAX_STORES = 64
"""Open at once."""


def record_ids(digests: np.ndarray, *settings: object) -> np.ndarray:
    salt = np.frombuffer(xxhash.xxh3_128_digest(content_key(*settings).encode()), "<u8")
    return (np.ascontiguousarray(digests).view("<u8").reshape(-1, 2) ^ salt).view(DIGEST).reshape(-1)


def _indexes(folder: Path) -> list[Path]:
    patterns = (f"{INDEX_FOLDER}/*{INDEX_SUFFIX}", f"{_LEFTOVERS}/*/{INDEX_FOLDER}/*{INDEX_SUFFIX}")
    return [index for pattern in patterns for index in sorted(folder.glob(pattern))]


def set_aside(folder: Path) -> None:
    """Clears a folder for another attempt. Attempts write in one order, so only the one that came furthest is kept."""
    leftovers = folder / _LEFTOVERS
    if written := [path for path in folder.iterdir() if path != leftovers]:
        number = max((int(attempt.name) for attempt in leftovers.glob("*")), default=0) + 1
        (leftovers / str(number)).mkdir(parents=True)
        for path in written:
            path.rename(leftovers / str(number) / path.name)

    def progress(attempt: Path) -> int:
        return sum(index.stat().st_size for index in _indexes(attempt) if indexed_store(index).exists())

    for attempt in sorted(leftovers.glob("*"), key=progress)[:-1]:
        shutil.rmtree(attempt)


def discard_leftovers(folder: Path) -> None:
    shutil.rmtree(folder / _LEFTOVERS, ignore_errors=True)


class KnownRecords:
    """For the records with the given ids, where a copy lies."""

    def __init__(self, ids: np.ndarray, folders: Iterable[Path]) -> None:
        self._files: list[np.ndarray] = []
        self._file_of = np.full(len(ids), -1, np.int16)
        self._entries = np.zeros(len(ids), ENTRY)
        for index in (index for folder in folders for index in _indexes(folder)):
            lacking = np.flatnonzero(self._file_of < 0)
            if not len(lacking) or len(self._files) == _MAX_STORES:
                break
            try:
                self._look_in(index, ids[lacking], lacking)
            except (OSError, ValueError):  # Cleaned away meanwhile, or cut off before its first byte.
                continue

    def _look_in(self, index: Path, ids: np.ndarray, positions: np.ndarray) -> None:
        entries = read_index(index)
        if not len(entries):
            return
        heads = entries["id"].copy().view("<u8")[::2]
        order = np.argsort(heads)
        nearest = entries[order[np.searchsorted(heads[order], ids.view("<u8")[::2]).clip(max=len(order) - 1)]]
        if (found := nearest["id"] == ids).any():
            self._files.append(map_file(data_file(indexed_store(index))))
            self._file_of[positions[found]], self._entries[positions[found]] = len(self._files) - 1, nearest[found]

    def fetch(self, positions: np.ndarray) -> Sequence[bytes | None]:
        """None for a record that is unknown, or whose copy is damaged."""
        payloads: list[bytes | None] = [None] * len(positions)
        for slot in np.flatnonzero(self._file_of[positions] >= 0).tolist():
            _, offset, size, checksum = self._entries[positions[slot]].item()
            payload = self._files[self._file_of[positions[slot]]][offset : offset + size].tobytes()
            if xxhash.xxh3_64_intdigest(payload) == checksum:
                payloads[slot] = payload
        return payloads
