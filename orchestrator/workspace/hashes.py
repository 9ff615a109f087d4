"""Hashes of files' content, remembered by path, size, mtime, ctime and inode."""

import functools
import os
import stat
import struct
import time
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import xxhash

from orchestrator.workspace.disk import opened_ahead
from orchestrator.workspace.files import content_key, replacing
from orchestrator.workspace.layout import Workspace

DIGEST = np.dtype("V16")
Index = dict[str, np.ndarray]
KindOf = Callable[[str, bytes], int]
"""From a file's path and first bytes, a small number that is remembered with its hash."""
_FORMAT = 1
_FOLDER, _FILES = "hashes", "files-2.npz"
_ENTRY = np.dtype([("path", "u8"), ("state", "u8"), ("digest", DIGEST), ("kind", "u1")])
_CONTENT = np.dtype([("digest", DIGEST), ("kind", "u1")])
_LOOK = np.dtype([("path", "u8"), ("state", "u8"), ("size", "i8"), ("settled", "?")])
_STATE = struct.Struct("qqqQ").pack
_64_BITS = (1 << 64) - 1
"""A file's number has up to 128 on Windows."""
_BLOCK = 1 << 20
_CHUNK = 1024
_TASK_BYTES, _OPENING_BYTES = 32 << 20, 16 << 10
"""To open a file takes about as long as to read the latter."""
# A file can change again within one tick of its file system's clock, unnoticed. Ticks are 2 s at most, on FAT.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


def short_ids(digests: np.ndarray) -> np.ndarray:
    """The first 64 bits of each, as numbers, which NumPy sorts and mixes quickly."""
    return digests.view("<u8")[::2]


class FileHashes:
    """Without a workspace, nothing is remembered beyond this object."""

    def __init__(self, workspace: Workspace | None, writable: bool, afresh: bool = False) -> None:
        """`afresh` trusts nothing that is remembered."""
        self.workspace, self._writable, self._afresh = workspace, writable, afresh
        self._known = _load(workspace) if workspace and not afresh else np.zeros(0, _ENTRY)
        self._changed: list[np.ndarray] = []
        self._indexes: dict[Path, Index] = {}

    def of(self, paths: Iterable[Path | str]) -> list[str]:
        """Raises OSError for a file that cannot be read."""
        names = [str(path) for path in paths]
        entries, errors = self.entries(names, look_at(names))
        for error in errors.values():
            raise error
        return [digest.hex() for digest in entries["digest"].tolist()]

    def entries(
        self,
        paths: Sequence[str],
        looks: np.ndarray,
        advance: Callable[[int], None] = lambda done: None,
        map_over: Callable[..., Iterable[list[bytes | OSError]]] = map,
        kind_of: KindOf | None = None,
    ) -> tuple[np.ndarray, dict[int, OSError]]:
        """A `digest` and a `kind` for each path, and by position the errors of those that cannot be read.

        `looks` are `look_at`'s. `map_over` may share the reading among processes, where there is enough of it.
        """
        entries, unknown = np.zeros(len(paths), _ENTRY), np.ones(len(paths), bool)
        entries["path"], entries["state"] = looks["path"], looks["state"]
        if len(self._known):
            nearest = self._known[np.searchsorted(self._known["path"], looks["path"]).clip(max=len(self._known) - 1)]
            unknown = (nearest["path"] != looks["path"]) | (nearest["state"] != looks["state"])
            entries["digest"], entries["kind"] = nearest["digest"], nearest["kind"]
        rows, errors = np.flatnonzero(unknown), dict[int, OSError]()
        advance(len(paths) - len(rows))
        work = np.cumsum(looks["size"][rows] + _OPENING_BYTES)
        chunks = np.split(rows, np.flatnonzero(np.diff(work // _TASK_BYTES)) + 1)
        tasks = (([paths[row] for row in chunk.tolist()], looks["size"][chunk].tolist()) for chunk in chunks)
        results = (map_over if len(chunks) > 4 else map)(functools.partial(_contents, kind_of), tasks)
        for chunk, found in zip(chunks, results, strict=True):
            for row, error in zip(chunk.tolist(), found, strict=True):
                if isinstance(error, OSError):
                    errors[row], unknown[row] = error, False
            sound = np.frombuffer(b"".join(content for content in found if isinstance(content, bytes)), _CONTENT)
            for name in ("digest", "kind"):
                entries[name][chunk[unknown[chunk]]] = sound[name]
            advance(len(chunk))
        if len(fresh := entries.compress(unknown & looks["settled"])):
            self._changed.append(fresh)
            self._known = _merged(fresh, self._known)
        return entries, errors

    def index(self, files: Sequence[Path | str], purpose: str, build: Callable[[], Index]) -> Index:
        """What `build` learns from reading a whole store, remembered for as long as the store's files stay the same."""
        if not files:
            return build()
        paths = list(map(os.path.realpath, files))
        looks = look_at(paths)
        # Named by the store's place, so that a changed store's index replaces its old one.
        name = f"{content_key(_FORMAT, purpose, paths[0])}.npz"
        memory = self.workspace.root / _FOLDER / name if self.workspace else Path(name)
        known = self._indexes.get(memory) or (_read(memory) if self.workspace and not self._afresh else {})
        if np.array_equal(known.get("files", ()), looks["state"]):
            return known
        index = {**build(), "files": looks["state"]}
        if looks["settled"].all():
            self._indexes[memory] = index
        return index

    def save(self) -> None:
        if self.workspace is None or not self._writable or not (self._changed or self._indexes):
            return
        with self.workspace.lock("hashes"):
            if self._changed:
                entries = _merged(*reversed(self._changed), _load(self.workspace))
                self._indexes[self.workspace.root / _FOLDER / _FILES] = {"entries": entries}
            for path, arrays in self._indexes.items():
                with replacing(path) as partial, partial.open("wb") as file:
                    np.savez(file, **arrays)  # type: ignore[arg-type]
        self._changed, self._indexes = [], {}


def _read(path: Path) -> Index:
    """A damaged memory is only a miss."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return {}


def _load(workspace: Workspace) -> np.ndarray:
    return _read(workspace.root / _FOLDER / _FILES).get("entries", np.zeros(0, _ENTRY))


def _merged(*newest_first: np.ndarray) -> np.ndarray:
    entries = np.concatenate(newest_first)
    return entries.take(np.unique(entries["path"], return_index=True)[1])  # Much faster than indexing records.


def look_at(paths: Sequence[str]) -> np.ndarray:
    """What one `stat` tells of each file: `size` is -1 where there is no plain file."""
    looks, hashed = np.zeros(len(paths), _LOOK), xxhash.xxh3_64_intdigest
    for start in range(0, len(paths), _CHUNK):
        chunk, now, facts = paths[start : start + _CHUNK], time.time_ns(), []
        for path in chunk:
            try:
                found = os.stat(path)  # noqa: PTH116 - a Path for each of a million files costs more than the call.
            except OSError:
                facts.append((0, -1, now))
            else:
                size, changed = found.st_size, found.st_ctime_ns
                state = hashed(_STATE(size, found.st_mtime_ns, changed, found.st_ino & _64_BITS))
                facts.append((state, size if stat.S_ISREG(found.st_mode) else -1, changed))
        own, table = looks[start : start + _CHUNK], np.array(facts, "u8,i8,i8")
        own["path"] = np.array([hashed(path.encode("utf-8", "surrogatepass")) for path in chunk], np.uint64)
        own["state"], own["size"], times = table["f0"], table["f1"], table["f2"]
        own["settled"] = np.abs(now - times) > np.where(times % 10_000_000, _FINE_TICK_NS, _COARSE_TICK_NS)
    return looks


def _contents(kind_of: KindOf | None, paths_and_sizes: tuple[list[str], list[int]]) -> list[bytes | OSError]:
    found: list[bytes | OSError] = []
    paths, sizes = paths_and_sizes
    for path, size, opened in zip(paths, sizes, opened_ahead(paths), strict=True):
        try:
            if isinstance(opened, OSError):
                raise opened
            digest, start = _digest(opened, size)
            found.append(digest + (kind_of(path, start) if kind_of else 0).to_bytes())
        except OSError as error:
            found.append(OSError(error.errno, error.strerror, path))
    return found


def _digest(descriptor: int, size: int) -> tuple[bytes, bytes]:
    """And the first block."""
    block = os.read(descriptor, size + 1 if 0 < size < _BLOCK else _BLOCK)
    if len(block) == size < _BLOCK:  # One byte more was asked for, so this is all.
        return xxhash.xxh3_128_digest(block), block
    digest = xxhash.xxh3_128(block)
    while more := os.read(descriptor, _BLOCK):
        digest.update(more)
    return digest.digest(), block
