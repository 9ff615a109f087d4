"""The stores that conversion writes, in Caffe's formats, and the index through which they are read again."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np
import xxhash
from numpy.lib.stride_tricks import sliding_window_view

from orchestrator.data.columns import Field
from orchestrator.data.kinds.kind import FieldKind
from orchestrator.formats.arrays import map_file
from orchestrator.formats.datum import Packing, frame, untag_floats
from orchestrator.formats.hdf5 import lay_out
from orchestrator.formats.lmdb_store import DATA_FILE, MAX_KEY_BYTES, LmdbWriter, data_file
from orchestrator.workspace.disk import Flusher
from orchestrator.workspace.hashes import DIGEST

INDEX_FOLDER = "index"
INDEX_SUFFIX = ".records1"
ENTRY = np.dtype([("id", DIGEST), ("offset", "<i8"), ("size", "<i8"), ("checksum", "<u8")])
"""One record: the hash of its source's content and its field's kind, and its values' place in the data file."""
Payload = bytes | memoryview

_PAGE, _PAGE_HEADER, _RECORD_OVERHEAD = 4096, 16, 80
_ENCODED_SHARE = 0.1
"""Of the raw size: about what photos take as JPEG, and so the least to ask for."""


def index_file(folder: Path, store: str, position: int = 0) -> Path:
    return folder / INDEX_FOLDER / f"{store}.{position}{INDEX_SUFFIX}"


def indexed_store(index: Path) -> Path:
    return index.parent.parent / index.stem.rpartition(".")[0]


def read_index(index: Path) -> np.ndarray:
    content = index.read_bytes()
    return np.frombuffer(content, ENTRY, len(content) // ENTRY.itemsize)


class FieldStore(ABC):
    """One field of one split. Records are added in order, and each batch is in the index once it is in the file."""

    def __init__(self, index: Path, kind: FieldKind) -> None:
        self.index, self.kind = index, kind
        self.flusher = Flusher()

    @property
    @abstractmethod
    def packing(self) -> Packing: ...

    @abstractmethod
    def record_bytes(self) -> int:
        """About what a sample takes on the disk."""

    @abstractmethod
    def add(
        self, keys: Sequence[bytes], payloads: Sequence[Payload], labels: Sequence[int | None], ids: np.ndarray
    ) -> None: ...

    def close(self) -> None:  # noqa: B027 - not every store keeps something open.
        pass

    def _entries(self, payloads: Sequence[Payload], ids: np.ndarray) -> np.ndarray:
        entries = np.zeros(len(payloads), ENTRY)
        entries["id"], entries["size"] = ids, list(map(len, payloads))
        entries["checksum"] = np.fromiter(map(xxhash.xxh3_64_intdigest, payloads), np.uint64)
        return entries

    def _write_index(self, first: int, entries: np.ndarray) -> None:
        with self.index.open("r+b" if first else "wb") as file:
            file.seek(first * ENTRY.itemsize)
            file.write(entries.tobytes())


class LmdbStore(FieldStore):
    def __init__(self, folder: Path, split: str, name: str, kind: FieldKind) -> None:
        self._path = folder / (f"{split}_lmdb" if name == "data" else f"{split}_{quote(name, safe='')}_lmdb")
        super().__init__(index_file(folder, self._path.name), kind)
        self._writer: LmdbWriter | None = None
        self._settled = 0
        self._keys: list[bytes] = []
        self._skips: list[int] = []
        self._unsettled = np.zeros(0, ENTRY)

    @property
    def packing(self) -> Packing:
        if self.kind.encoded:
            return Packing.ENCODED
        return Packing.PLAIN if self.kind.field.dtype == "uint8" else Packing.TAGGED

    def record_bytes(self) -> int:
        per_value = {Packing.PLAIN: 1, Packing.TAGGED: 5, Packing.ENCODED: _ENCODED_SHARE}[self.packing]
        size = int(math.prod(self.kind.field.shape) * per_value) + _RECORD_OVERHEAD
        on_a_page = (_PAGE - _PAGE_HEADER) // size
        return _PAGE // on_a_page if on_a_page > 1 else -(-(size + _PAGE_HEADER) // _PAGE) * _PAGE + _RECORD_OVERHEAD

    def add(
        self, keys: Sequence[bytes], payloads: Sequence[Payload], labels: Sequence[int | None], ids: np.ndarray
    ) -> None:
        self._writer = writer = self._writer or LmdbWriter(self._path)
        packing, shape, records = self.packing, self.kind.field.shape, []
        for key, payload, label in zip(keys, payloads, labels, strict=True):
            before, after = frame(packing, shape, len(payload), label)
            records.append((key[:MAX_KEY_BYTES], b"".join((before, payload, after))))
            self._skips.append(len(before))
        writer.write(records)
        self.flusher.wrote(self._path / DATA_FILE, sum(map(len, payloads)))
        self._keys += [key for key, _ in records]
        entries = np.concatenate([self._unsettled, self._entries(payloads, ids)])
        entries["offset"] = np.add(writer.offsets(self._keys), self._skips)
        self._write_index(self._settled, entries)
        done = writer.settled(entries["size"])
        self._settled += done
        self._keys, self._skips, self._unsettled = self._keys[done:], self._skips[done:], entries[done:]

    def close(self) -> None:
        if self._writer:
            self._writer.close()


class Hdf5Store(FieldStore):
    packing = Packing.PLAIN

    def __init__(self, path: Path, position: int, kind: FieldKind) -> None:
        super().__init__(index_file(path.parent, path.name, position), kind)
        self.start = 0
        self._path, self._count = path, 0

    def record_bytes(self) -> int:
        return self.kind.field.nbytes

    def add(
        self, keys: Sequence[bytes], payloads: Sequence[Payload], labels: Sequence[int | None], ids: np.ndarray
    ) -> None:
        entries = self._entries(payloads, ids)
        entries["offset"] = self.start + (self._count + np.arange(len(payloads))) * self.record_bytes()
        with self._path.open("r+b") as file:
            file.seek(int(entries["offset"][0]))
            file.writelines(payloads)
        self.flusher.wrote(self._path, len(payloads) * self.record_bytes())
        self._write_index(self._count, entries)
        self._count += len(payloads)


def name_stores(folder: Path, split: str, kinds: Mapping[str, FieldKind], backend: str) -> dict[str, FieldStore]:
    """Touches nothing on the disk."""
    if backend == "lmdb":
        return {name: LmdbStore(folder, split, name, kind) for name, kind in kinds.items()}
    path = folder / f"{split}.h5"
    return {name: Hdf5Store(path, position, kinds[name]) for position, name in enumerate(sorted(kinds))}


def prepare_stores(stores: Mapping[str, FieldStore], count: int) -> None:
    """HDF5 needs to know its number of records beforehand."""
    datasets = {name: store for name, store in stores.items() if isinstance(store, Hdf5Store)}
    if datasets:
        path = indexed_store(next(iter(datasets.values())).index)
        fields = {name: (store.kind.field.shape, store.kind.field.dtype) for name, store in datasets.items()}
        for name, start in lay_out(path, count, fields).items():
            datasets[name].start = start


class Records:
    """At known offsets of a store that the workspace has written, read without parsing: training's hot path."""

    def __init__(self, index: Path, positions: np.ndarray | slice = slice(None)) -> None:
        entries = read_index(index)[positions]
        self._bytes = map_file(data_file(indexed_store(index)))
        self._offsets, self.sizes = entries["offset"].astype(np.int64), entries["size"].astype(np.uint32)
        # Row i of this view is the record-sized stretch that starts at byte i, so one indexing gathers a whole batch.
        self._windows = sliding_window_view(self._bytes, int(self.sizes.max(initial=1)))

    def content(self, row: int) -> bytes:
        start = int(self._offsets[row])
        return self._bytes[start : start + int(self.sizes[row])].tobytes()

    def take(self, rows: np.ndarray, field: Field, packing: Packing) -> np.ndarray:
        """For records of one size."""
        return unpacked(self._windows[self._offsets[rows]], field, packing)


def unpacked(content: np.ndarray, field: Field, packing: Packing) -> np.ndarray:
    """From a row of bytes for each sample."""
    values = untag_floats(content) if packing == Packing.TAGGED else content.view(field.dtype)
    return values.reshape(len(content), *field.shape)
