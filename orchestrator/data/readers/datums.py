"""LMDB and LevelDB stores of Caffe's Datums."""

import struct
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from orchestrator.data.columns import Column, Fault, Faults, Field, Item, digest_of
from orchestrator.data.names import PackedNames
from orchestrator.data.readers.reader import READERS, Reader, Request
from orchestrator.data.samples import Samples, WrittenLabels
from orchestrator.data.stores import unpacked
from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.arrays import FileWatch, read_at
from orchestrator.formats.datum import Packing, decode_datum, locate, untag_floats
from orchestrator.formats.leveldb_store import LevelDbReader, is_leveldb, leveldb_files
from orchestrator.formats.lmdb_store import DATA_FILE, data_file, reading_lmdb
from orchestrator.workspace.hashes import DIGEST, FileHashes, Index
from orchestrator.workspace.observer import Observer

_ENTRY = np.dtype(
    [
        *[("digest", DIGEST), ("key_end", "<i8"), ("offset", "<i8"), ("size", "<u4"), ("shape", "<i4", 3)],
        *[("label", "<i4"), ("labelled", "?"), ("floats", "?"), ("finite", "?"), ("packing", "u1")],
    ]
)
_PACK_ENTRY = struct.Struct("<16sqqI3ii???B").pack
_PROGRESS_STEP = 1024


def _index(records: Iterable[tuple[bytes, bytes, int]], advance: Callable[[int], None]) -> Index:
    """Everything that later needs to be known of each record, from one pass over the store."""
    entries, keys, faults, start = bytearray(), bytearray(), {}, 0
    for row, (key, value, offset) in enumerate(records):
        keys += key
        try:
            content, label = decode_datum(value)
        except InputError as error:
            faults[row] = error.problems[0].message
            entries += _PACK_ENTRY(b"", len(keys), 0, 0, 0, 0, 0, 0, False, False, True, 0)
            continue
        packing, start, size = locate(value, content, start)
        shape, floats = ((0, 0, 0), False) if isinstance(content, bytes) else (content.shape, content.itemsize > 1)
        finite = not floats or np.isfinite(content).all()
        place = (len(keys), offset + start, size)
        entries += _PACK_ENTRY(
            digest_of(content), *place, *shape, label or 0, label is not None, floats, finite, packing
        )
        if row % _PROGRESS_STEP == _PROGRESS_STEP - 1:
            advance(_PROGRESS_STEP)
    return {
        "entries": np.frombuffer(entries, _ENTRY),
        "keys": np.frombuffer(keys, np.uint8),
        "faulty": np.array(list(faults), np.int64),
        "reasons": np.array(list(faults.values()), str),
    }


class DatumColumn(Column):
    def __init__(self, path: Path, index: Index, watch: FileWatch) -> None:
        self._path, self._entries, self._watch = path, index["entries"], watch
        self._faults = dict(zip(index["faulty"].tolist(), index["reasons"].tolist(), strict=True))
        self.names = PackedNames(index["keys"].tobytes(), self._entries["key_end"])
        sound = self._entries[self._entries["size"] > 0]
        if len(self._entries) and not len(sound):
            message = f"no record is a readable Datum; {self.names[0]}: {self._faults[0]}"
            raise InputError(
                Problem(message, "give a store of Caffe's Datums, such as convert_imageset writes", Place(path))
            )
        self.encoded = bool((sound["packing"] == Packing.ENCODED).all())
        self._packing = None
        if len(sound) and sound["shape"].all() and (sound[["shape", "floats"]] == sound[["shape", "floats"]][0]).all():
            self.field = Field(tuple(sound["shape"][0].tolist()), "float32" if sound["floats"][0] else "uint8")
            if (sound["packing"] == sound["packing"][0]).all() and sound["packing"][0] != Packing.SCATTERED:
                self._packing = Packing(sound["packing"][0])

    def __len__(self) -> int:
        return len(self._entries)

    def faults(self) -> Faults:
        return self._faults

    def digests(self, hashes: FileHashes, observer: Observer) -> tuple[np.ndarray, Faults]:
        not_finite = np.flatnonzero(~self._entries["finite"]).tolist()
        return self._entries["digest"].copy(), dict.fromkeys(not_finite, Fault.NOT_FINITE)

    def samples(self, request: Request) -> Samples:
        labels = None
        # Caffe reads a label that is not set as 0.
        if self._entries["labelled"].any() or request.task.as_stored:
            sound, stored = self._entries["size"] > 0, self._entries["label"]
            # A damaged record must not add a class.
            values, codes = np.unique(np.where(sound, stored, stored[sound][:1]), return_inverse=True)
            labels = WrittenLabels([(str(value),) for value in values.tolist()], codes.astype(np.int32))
        return Samples(self._path, self.names, {"data": self}, labels)


class LmdbColumn(DatumColumn):
    in_place = True

    def files(self) -> list[Path]:
        return [data_file(self._path)]

    def _read(self, rows: np.ndarray | list[int]) -> np.ndarray:
        """Records of one size."""
        with self._watch.reading():
            size = int(self._entries["size"][rows].max(initial=0))
            return read_at(self.files()[0], self._entries["offset"][rows].tolist(), size)

    def take(self, rows: np.ndarray) -> np.ndarray:
        if self.field is None or self._packing is None:
            return super().take(rows)
        return unpacked(self._read(rows), self.field, self._packing)

    def items(self, rows: np.ndarray) -> list[Item]:
        return [self._item(row) for row in rows.tolist()]

    def _item(self, row: int) -> Item:
        entry, content = self._entries[row], self._read([row]).tobytes()
        if entry["packing"] == Packing.ENCODED:
            return content
        if entry["packing"] == Packing.SCATTERED:
            return decode_datum(content).content
        values = np.frombuffer(content, np.uint8)
        if entry["floats"]:
            values = untag_floats(values) if entry["packing"] == Packing.TAGGED else values.view(np.float32)
        return values.reshape(entry["shape"])


class LevelDbColumn(DatumColumn):
    _reader: LevelDbReader | None = None
    _lock = threading.Lock()

    def files(self) -> list[Path]:
        return leveldb_files(self._path)

    def items(self, rows: np.ndarray) -> list[Item]:
        with self._lock:
            if not self._reader:  # It reads a copy.
                with self._watch.reading():
                    self._reader = LevelDbReader(self._path)
            reader = self._reader
            return [decode_datum(reader.get(self.names.raw(row))).content for row in rows.tolist()]

    def close(self) -> None:
        with self._lock:
            if self._reader:
                self._reader.close()
            self._reader = None


@READERS.register("lmdb")
class Lmdb(Reader):
    def recognises(self, path: Path, start: bytes) -> bool:
        return (path / DATA_FILE).is_file() or (path.is_file() and path.suffix in (".mdb", ".lmdb"))

    def read(self, path: Path, request: Request) -> Samples:
        def read_all() -> Index:
            with (
                reading_lmdb(path) as (count, records),
                request.observer.progress(f"Reading {path.name}", count) as advance,
            ):
                index = _index(records, advance)
                advance(count % _PROGRESS_STEP)
                return index

        files = [data_file(path)]
        watch = FileWatch(files)
        return LmdbColumn(path, request.hashes.index(files, "datums", read_all), watch).samples(request)


@READERS.register("leveldb")
class LevelDb(Reader):
    def recognises(self, path: Path, start: bytes) -> bool:
        return is_leveldb(path)

    def read(self, path: Path, request: Request) -> Samples:
        def read_all() -> Index:
            with closing(LevelDbReader(path)) as reader:
                return _index(((key, value, 0) for key, value in reader), lambda done: None)

        files = [path / "CURRENT", *leveldb_files(path)]
        watch = FileWatch(files)
        return LevelDbColumn(path, request.hashes.index(files, "datums", read_all), watch).samples(request)
