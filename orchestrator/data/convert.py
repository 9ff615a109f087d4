"""Conversion: what cannot be read where it is goes into stores, and all is then opened as datasets."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from orchestrator.data.columns import ArrayColumn, Faults
from orchestrator.data.copying import (
    FieldJob,
    KnownRecords,
    RecordCounts,
    copy_split,
    discard_leftovers,
    record_ids,
    set_aside,
)
from orchestrator.data.dataset import Dataset, Take, decoding
from orchestrator.data.kinds.array import Array
from orchestrator.data.kinds.kind import FieldKind
from orchestrator.data.options import ConvertOptions, SplitName
from orchestrator.data.scan import Scan
from orchestrator.data.split import Split, fits_datum
from orchestrator.data.stores import (
    INDEX_FOLDER,
    FieldStore,
    Records,
    index_file,
    name_stores,
    prepare_stores,
    read_index,
)
from orchestrator.data.unreadable import fault_problems, skipped_from, unreadable_finding, write_skipped
from orchestrator.data.workers import Workers
from orchestrator.errors import Finding, Problems, counted
from orchestrator.formats.arrays import MemoryArray
from orchestrator.formats.datum import Packing
from orchestrator.rows import picked
from orchestrator.workspace.files import require_space
from orchestrator.workspace.hashes import DIGEST
from orchestrator.workspace.observer import Observer

FORMAT = 1
_DESCRIPTION = "conversion.json"


@dataclass(frozen=True)
class Conversion:
    counts: dict[str, int]
    skipped: int
    """By the scan and the conversion together. The finding here counts them all, and so replaces the scan's."""
    findings: list[Finding]
    decoded: int
    """Samples that no earlier store had."""


class Stored(NamedTuple):
    """Where a conversion has a split's samples."""

    home: SplitName
    """The split that it was stored as."""
    kept: np.ndarray
    """The positions in the split of the samples that could be decoded."""
    records: np.ndarray
    """Their positions in the stores."""


def conversion_settings(scan: Scan, options: ConvertOptions) -> list[Any]:
    """All that decides what is stored."""
    kinds = {name: scan.manifest.kinds_in_key(name) for name in scan.splits}
    stored = {name: sorted(_stores(scan, name, options, Path())) for name in scan.splits}
    return [scan.stored_key, options.backend, kinds, stored, scan.manifest.options.on_error]


def store_bytes(scan: Scan, options: ConvertOptions) -> int:
    return sum(
        store.record_bytes() * len(split)
        for name, split in scan.splits.items()
        for store in _stores(scan, name, options, Path()).values()
    )


def convert(scan: Scan, options: ConvertOptions, folder: Path, earlier: Sequence[Path], observer: Observer) -> None:
    """Fills `folder`, using what an interrupted attempt left there and the records of `earlier` conversions."""
    set_aside(folder)
    require_space(folder, store_bytes(scan, options), "conversion")
    sources = [folder, *(other for other in earlier if other != folder)]
    tally = RecordCounts()
    try:
        faults = _write(scan, options, folder, sources, {}, tally, observer)
        problems = Problems()
        for name, split in scan.splits.items():
            if faults[name] and (scan.manifest.options.on_error == "fail" or len(faults[name]) == len(split)):
                problems.add(*fault_problems(split.samples, faults[name], name))
        problems.raise_any()
        if options.backend == "hdf5" and any(faults.values()):
            # Its datasets were sized for every sample, so they are copied into ones that fit.
            set_aside(folder)
            require_space(folder, store_bytes(scan, options), "conversion")
            _write(scan, options, folder, sources, faults, RecordCounts(), observer)
    finally:
        scan.manifest.close()
    discard_leftovers(folder)
    if tally.copied:
        observer.note(
            f"Decoded {counted(tally.decoded, 'sample')}, and copied {tally.copied:,} from earlier conversions."
        )
    skipped = [
        *scan.skipped,
        *(one for name, split in scan.splits.items() for one in skipped_from(split.samples, faults[name])),
    ]
    if skipped:
        write_skipped(folder, skipped)
    counts: dict[str, int] = {name: len(split) - len(faults[name]) for name, split in scan.splits.items()}
    conversion = Conversion(counts, len(skipped), unreadable_finding(skipped), tally.decoded)
    unread = {
        name: np.flatnonzero(np.isin(split.rows, list(faults[name]))).tolist() for name, split in scan.splits.items()
    }
    description = {"format": FORMAT, **asdict(conversion), "left_out": unread}
    (folder / _DESCRIPTION).write_text(json.dumps(description), encoding="utf-8")


def read_conversion(folder: Path) -> Conversion:
    described = json.loads((folder / _DESCRIPTION).read_bytes())
    findings = [Finding(**{**finding, "files": tuple(finding["files"])}) for finding in described["findings"]]
    return Conversion(described["counts"], described["skipped"], findings, described["decoded"])


def left_out(folder: Path) -> dict[str, list[int]]:
    """For each split, the positions of the samples that could not be decoded."""
    return dict(json.loads((folder / _DESCRIPTION).read_bytes())["left_out"])


def stored_as(folder: Path, name: str, parts: Mapping[str, np.ndarray]) -> Stored:
    """`parts` are those of the scan."""
    home = cast(SplitName, "train" if name in parts else name)
    unread = left_out(folder)[home]
    positions = parts[name] if name in parts else np.arange(read_conversion(folder).counts[home] + len(unread))
    kept = np.flatnonzero(~np.isin(positions, unread))
    return Stored(home, kept, positions[kept] - np.searchsorted(unread, positions[kept]))


def _data_index(folder: Path, name: str) -> Path | None:
    return next(filter(Path.exists, (index_file(folder, store) for store in (f"{name}_lmdb", f"{name}.h5"))), None)


def stored_checksums(folder: Path, stored: Stored) -> np.ndarray | None:
    """Of each sample's stored `data`. None for a split that is read in place."""
    return read_index(index)["checksum"][stored.records] if (index := _data_index(folder, stored.home)) else None


def stored_reader(folder: Path, stored: Stored, kind: FieldKind, backend: str) -> Callable[[int], np.ndarray]:
    """A sample's `data` by its position, from a folder that another pipeline has made."""
    store = name_stores(folder, stored.home, {"data": kind}, backend)["data"]
    records = Records(store.index, stored.records)
    if store.packing == Packing.ENCODED:
        return lambda position: kind.decode(records.content(position))
    return lambda position: records.take(np.array([position]), kind.field, store.packing)[0]


@contextmanager
def open_datasets(scan: Scan, options: ConvertOptions, folder: Path) -> Iterator[dict[str, Dataset]]:
    datasets: dict[str, Dataset] = {}
    for name, split in scan.splits.items():
        stored = stored_as(folder, name, scan.parts)
        kept = split if len(stored.kept) == len(split) else split.only(stored.kept)
        stores = _stores(scan.stored, stored.home, options, folder)
        readers = {
            field: _reader(store, kept, stored) for field, store in stores.items() if field in split.samples.columns
        }
        datasets[name] = Dataset(scan.manifest, name, kept, readers)
    with closing(scan.manifest):
        yield datasets


def _stores(scan: Scan, name: SplitName, options: ConvertOptions, folder: Path) -> dict[str, FieldStore]:
    split = scan.splits[name]
    columns = split.samples.columns
    kinds = {
        field: kind
        for field, kind in scan.manifest.kinds_of(name).items()
        if field in columns and not kind.stays_in(columns[field])
    }
    if "data" in kinds and split.targets and (options.backend == "hdf5" or not fits_datum(split)):
        stored = split.targets.stored
        kinds["label"] = Array(shape=stored.shape[1:], dtype=stored.dtype.name)
    return name_stores(folder, name, kinds, options.backend)


def _write(
    scan: Scan,
    options: ConvertOptions,
    folder: Path,
    sources: Sequence[Path],
    unread: dict[SplitName, Faults],
    tally: RecordCounts,
    observer: Observer,
) -> dict[SplitName, Faults]:
    (folder / INDEX_FOLDER).mkdir()
    faults: dict[SplitName, Faults] = {}
    with Workers(sum(scan.counts.values())) as workers:
        for name, whole in scan.splits.items():
            numbers = np.flatnonzero(~np.isin(whole.rows, list(unread.get(name, ()))))
            split, stores = whole.only(numbers), _stores(scan, name, options, folder)
            jobs = _jobs(scan.manifest.kinds_of(name), split, stores, options, sources)
            faults[name] = {}
            if jobs:
                with ExitStack() as stack:
                    advance = stack.enter_context(observer.progress(f"Converting {name}", len(split)))
                    for store in stores.values():
                        stack.callback(store.close)
                    prepare_stores(stores, len(split))
                    faults[name] = copy_split(split, numbers, jobs, workers, tally, advance)
                    for store in stores.values():
                        store.flusher.wait()
    return faults


def _jobs(
    kinds: Mapping[str, FieldKind],
    split: Split,
    stores: dict[str, FieldStore],
    options: ConvertOptions,
    sources: Sequence[Path],
) -> dict[str, FieldJob]:
    jobs = {}
    for field, kind in kinds.items():
        column, store = split.samples.columns.get(field), stores.get(field)
        if column is not None and (store or not kind.is_ready(column)):
            ids = record_ids(split.digests[field], FORMAT, options.backend, kind.in_key())
            kind = kind if store else kind.model_copy(update={"encoded": False})
            jobs[field] = FieldJob(
                column, kind, split.digests[field], ids, store, KnownRecords(ids, sources if store else ())
            )
    if "label" in stores and "label" not in jobs and split.targets:
        # A row that is not in this split gets a neighbour's label, which nothing reads.
        by_row = picked(split.targets.stored, np.searchsorted(split.rows[:-1], np.arange(len(split.samples))))
        ids = np.zeros(len(split), DIGEST)
        store = stores["label"]
        jobs["label"] = FieldJob(ArrayColumn(MemoryArray(by_row)), store.kind, ids, ids, store, KnownRecords(ids, ()))
    return jobs


def _reader(store: FieldStore, split: Split, stored: Stored) -> Take:
    records, form, packing = Records(store.index, stored.records), store.kind.field, store.packing
    if packing == Packing.ENCODED:
        kind = store.kind.model_copy(update={"greys": True})  # Conversion has seen that they are grey.
        return decoding(split, kind, lambda positions: [records.content(position) for position in positions.tolist()])
    return lambda positions: records.take(positions, form, packing)
