"""Hashes of files' content, remembered by path, size, mtime, ctime and inode."""

import os
import struct
import time
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import xxhash

from orchestrator.workspace.files import content_key, replacing
from orchestrator.workspace.layout import Workspace

DIGEST = np.dtype("V16")
Index = dict[str, np.ndarray]
_FORMAT = 1
_FOLDER, _FILES = "hashes", f"files-{_FORMAT}.npz"
_ENTRY = np.dtype([("path", "u8"), ("state", "u8"), ("digest", DIGEST)])
_STATE = struct.Struct("qqqQ").pack
_BLOCK = 1 << 20
_CHUNK = 256
# A file can change again within one tick of its file system's clock, unnoticed. Ticks are 2 s at most, on FAT.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


class FileHashes:
    """Without a workspace, nothing is remembered beyond this object."""

    def __init__(self, workspace: Workspace | None, writable: bool) -> None:
        self._workspace, self._writable = workspace, writable
        self._known = _load(workspace) if workspace else np.zeros(0, _ENTRY)
        self._changed: list[np.ndarray] = []
        self._indexes: dict[Path, Index] = {}

    def of(self, paths: Iterable[Path | str]) -> list[str]:
        """Raises OSError for a file that cannot be read."""
        digests, errors = self.digests([str(path) for path in paths])
        for error in errors.values():
            raise error
        return [digest.hex() for digest in digests.tolist()]

    def digests(
        self, paths: Sequence[str], advance: Callable[[int], None] = lambda done: None
    ) -> tuple[np.ndarray, dict[int, OSError]]:
        """A digest for each path, and by position the errors of those that cannot be read."""
        digests = np.zeros(len(paths), DIGEST)
        errors: dict[int, OSError] = {}
        known_paths = np.ascontiguousarray(self._known["path"])
        fresh, block = [], memoryview(bytearray(_BLOCK))
        for start in range(0, len(paths), _CHUNK):
            chunk = paths[start : start + _CHUNK]
            entries, settled = _states(chunk)
            unknown = np.ones(len(chunk), bool)
            if len(known_paths):
                nearest = self._known[np.searchsorted(known_paths, entries["path"]).clip(max=len(known_paths) - 1)]
                unknown = (nearest["path"] != entries["path"]) | (nearest["state"] != entries["state"])
                entries["digest"] = nearest["digest"]
            found = entries["digest"]
            for row in np.flatnonzero(unknown).tolist():
                try:
                    found[row] = _digest(chunk[row], block)
                except OSError as error:
                    errors[start + row] = OSError(error.errno, error.strerror, chunk[row])
                    settled[row] = False
            digests[start : start + len(chunk)] = entries["digest"]
            advance(len(chunk))
            fresh.append(entries[unknown & settled])
        if any(len(entries) for entries in fresh):
            self._changed += fresh
            self._known = _merged(*fresh, self._known)
        return digests, errors

    def index(self, files: Sequence[Path], purpose: str, build: Callable[[], Index]) -> Index:
        """What `build` learns from reading a whole store, remembered for as long as the store's files stay the same."""
        if self._workspace is None or not files:
            return build()
        paths = [str(file.resolve()) for file in files]
        entries, settled = _states(paths)
        # Named by the store's place, so that a changed store's index replaces its old one.
        memory = self._workspace.root / _FOLDER / f"{content_key(_FORMAT, purpose, paths[0])}.npz"
        known = self._indexes.get(memory) or _read(memory)
        if np.array_equal(known.get("files", ()), entries["state"]):
            return known
        index = {**build(), "files": entries["state"]}
        if settled.all():
            self._indexes[memory] = index
        return index

    def save(self) -> None:
        if self._workspace is None or not self._writable or not (self._changed or self._indexes):
            return
        with self._workspace.lock("hashes"):
            if self._changed:
                entries = _merged(*reversed(self._changed), _load(self._workspace))
                self._indexes[self._workspace.root / _FOLDER / _FILES] = {"entries": entries}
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
    return entries[np.unique(entries["path"], return_index=True)[1]]


def _states(paths: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Entries without digests, and whether each file is old enough to be remembered."""
    names, states, changed = [], [], []
    now = time.time_ns()
    for path in paths:
        names.append(xxhash.xxh3_64_intdigest(path.encode("utf-8", "surrogatepass")))
        try:
            stat = os.stat(path)  # noqa: PTH116 - a Path for each of a million files costs more than the call.
        except OSError:
            states.append(0)
            changed.append(now)
        else:
            states.append(
                xxhash.xxh3_64_intdigest(_STATE(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino))
            )
            changed.append(stat.st_ctime_ns)
    entries = np.zeros(len(paths), _ENTRY)
    entries["path"], entries["state"] = np.array(names, np.uint64), np.array(states, np.uint64)
    times = np.array(changed, np.int64)
    return entries, np.abs(now - times) > np.where(times % 10_000_000, _FINE_TICK_NS, _COARSE_TICK_NS)


def _digest(path: str, block: memoryview) -> bytes:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A named pipe must not hang the scan.
    try:
        digest = xxhash.xxh3_128()
        while size := os.readv(descriptor, [block]):
            digest.update(block[:size])
        return digest.digest()
    finally:
        os.close(descriptor)
