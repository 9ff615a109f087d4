"""The convert stage: what cannot be read where it is goes into stores, and all is then opened as splits."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from orchestrator.data.columns import ArrayColumn, Column, Faults
from orchestrator.data.copying import Job, Tally, copy_split
from orchestrator.data.dataset import Field
from orchestrator.data.options import ConvertOptions, SplitName
from orchestrator.data.part import Part, fits_datum
from orchestrator.data.recipe import Recipe
from orchestrator.data.records import Records
from orchestrator.data.reuse import KnownRecords, discard_leftovers, record_ids, set_aside
from orchestrator.data.scan import Scan
from orchestrator.data.split import Reader, Split, decoding
from orchestrator.data.stores import (
    INDEX_FOLDER,
    Store,
    index_file,
    indexed_store,
    name_stores,
    prepare_stores,
    read_index,
)
from orchestrator.data.texts import counted
from orchestrator.data.unreadable import fault_problems, skipped_from, unreadable_finding, write_skipped
from orchestrator.data.workers import Workers
from orchestrator.errors import Finding, Problems
from orchestrator.formats.arrays import MemoryArray
from orchestrator.formats.datum import Packing
from orchestrator.formats.lmdb_store import data_file
from orchestrator.rows import picked
from orchestrator.workspace.disk import require_space
from orchestrator.workspace.files import content_key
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


def convert_key(scan: Scan, options: ConvertOptions) -> str:
    recipes = {
        split: {name: recipe.settings() for name, recipe in scan.survey.recipes_of(split).items()}
        for split in scan.parts
    }
    stored = {split: sorted(_stores(scan, split, options, Path())) for split in scan.parts}
    return content_key(
        "convert", FORMAT, scan.stored_key, options.backend, recipes, stored, scan.survey.options.on_error
    )


def store_bytes(scan: Scan, options: ConvertOptions) -> int:
    return sum(
        store.record_bytes() * len(part)
        for split, part in scan.parts.items()
        for store in _stores(scan, split, options, Path()).values()
    )


def convert(scan: Scan, options: ConvertOptions, folder: Path, earlier: Sequence[Path], observer: Observer) -> None:
    """Fills `folder`, using what an interrupted attempt left there and the records of `earlier` conversions."""
    set_aside(folder)
    require_space(folder, store_bytes(scan, options), "conversion")
    sources = [folder, *(other for other in earlier if other != folder)]
    tally = Tally()
    try:
        faults = _write(scan, options, folder, sources, {}, tally, observer)
        problems = Problems()
        for split, part in scan.parts.items():
            if faults[split] and (scan.survey.options.on_error == "fail" or len(faults[split]) == len(part)):
                problems.add(*fault_problems(part.samples, faults[split], split))
        problems.raise_any()
        if options.backend == "hdf5" and any(faults.values()):
            # Its datasets were sized for every sample, so they are copied into ones that fit.
            set_aside(folder)
            require_space(folder, store_bytes(scan, options), "conversion")
            _write(scan, options, folder, sources, faults, Tally(), observer)
    finally:
        scan.survey.close()
    discard_leftovers(folder)
    if tally.copied:
        observer.note(
            f"Decoded {counted(tally.decoded, 'sample')}, and copied {tally.copied:,} from earlier conversions."
        )
    skipped = [
        *scan.skipped,
        *(one for split, part in scan.parts.items() for one in skipped_from(part.samples, faults[split])),
    ]
    if skipped:
        write_skipped(folder, skipped)
    counts: dict[str, int] = {split: len(part) - len(faults[split]) for split, part in scan.parts.items()}
    conversion = Conversion(counts, len(skipped), unreadable_finding(skipped), tally.decoded)
    unread = {
        split: np.flatnonzero(np.isin(part.rows, list(faults[split]))).tolist() for split, part in scan.parts.items()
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


def _data_index(folder: Path, split: str) -> Path | None:
    return next(filter(Path.exists, (index_file(folder, name) for name in (f"{split}_lmdb", f"{split}.h5"))), None)


def stored_checksums(folder: Path, split: str) -> np.ndarray | None:
    """Of each sample's stored `data`. None for a split that is read in place."""
    return read_index(index)["checksum"] if (index := _data_index(folder, split)) else None


def stored_reader(folder: Path, split: str, recipe: Recipe, backend: str) -> Callable[[int], np.ndarray]:
    """A sample's `data` by its position, from a folder that another pipeline has made."""
    store = name_stores(folder, split, {"data": recipe}, backend)["data"]
    records = _records(store)
    if store.packing == Packing.ENCODED:
        return lambda position: recipe.array(records.content(position))
    return lambda position: records.take(np.array([position]), recipe.field, store.packing)[0]


@contextmanager
def open_splits(scan: Scan, options: ConvertOptions, folder: Path) -> Iterator[dict[str, Split]]:
    unread = left_out(folder)
    splits: dict[str, Split] = {}
    for split, part in scan.parts.items():
        kept = part.without(unread[split])
        stores = _stores(scan, split, options, folder)
        readers = {name: _reader(store, kept) for name, store in stores.items() if name in part.samples.columns}
        splits[split] = Split(kept, scan.survey.task, scan.survey.recipes_of(split), readers)
    with closing(scan.survey):
        yield splits


def _stays(column: Column, recipe: Recipe) -> bool:
    """Whether training reads the user's own store."""
    as_wanted = column.encoded and recipe.source_shape is not None and recipe.source_shape[1:] == recipe.field.shape[1:]
    return column.in_place and (recipe.is_ready(column) or as_wanted)


def _stores(scan: Scan, split: SplitName, options: ConvertOptions, folder: Path) -> dict[str, Store]:
    part = scan.parts[split]
    columns = part.samples.columns
    recipes = {
        name: recipe
        for name, recipe in scan.survey.recipes_of(split).items()
        if name in columns and not _stays(columns[name], recipe)
    }
    if "data" in recipes and part.targets and (options.backend == "hdf5" or not fits_datum(part)):
        stored = part.targets.stored
        recipes["label"] = Recipe(Field(stored.shape[1:], stored.dtype.name))
    return name_stores(folder, split, recipes, options.backend)


def _write(
    scan: Scan,
    options: ConvertOptions,
    folder: Path,
    sources: Sequence[Path],
    unread: dict[SplitName, Faults],
    tally: Tally,
    observer: Observer,
) -> dict[SplitName, Faults]:
    (folder / INDEX_FOLDER).mkdir()
    faults: dict[SplitName, Faults] = {}
    with Workers(sum(scan.counts.values())) as workers:
        for split, whole in scan.parts.items():
            numbers = np.flatnonzero(~np.isin(whole.rows, list(unread.get(split, ()))))
            part, stores = whole.only(numbers), _stores(scan, split, options, folder)
            jobs = _jobs(scan.survey.recipes_of(split), part, stores, options, sources)
            faults[split] = {}
            if jobs:
                with ExitStack() as stack:
                    advance = stack.enter_context(observer.progress(f"Converting {split}", len(part)))
                    for store in stores.values():
                        stack.callback(store.close)
                    prepare_stores(stores, len(part))
                    faults[split] = copy_split(part, numbers, jobs, workers, tally, advance)
    return faults


def _jobs(
    recipes: Mapping[str, Recipe],
    part: Part,
    stores: dict[str, Store],
    options: ConvertOptions,
    sources: Sequence[Path],
) -> dict[str, Job]:
    jobs = {}
    for name, recipe in recipes.items():
        column, store = part.samples.columns.get(name), stores.get(name)
        if column is not None and (store or not recipe.is_ready(column)):
            ids = record_ids(part.digests[name], FORMAT, options.backend, recipe.settings())
            recipe = recipe if store else replace(recipe, encoded=False)
            jobs[name] = Job(
                column, recipe, part.digests[name], ids, store, KnownRecords(ids, sources if store else ())
            )
    if "label" in stores and "label" not in jobs and part.targets:
        # A row that is not in this split gets a neighbour's label, which nothing reads.
        by_row = picked(part.targets.stored, np.searchsorted(part.rows[:-1], np.arange(len(part.samples))))
        ids = np.zeros(len(part), DIGEST)
        store = stores["label"]
        jobs["label"] = Job(ArrayColumn(MemoryArray(by_row)), store.recipe, ids, ids, store, KnownRecords(ids, ()))
    return jobs


def _records(store: Store) -> Records:
    entries = read_index(store.index)
    return Records(data_file(indexed_store(store.index)), entries["offset"], entries["size"])


def _reader(store: Store, part: Part) -> Reader:
    records, field, packing = _records(store), store.recipe.field, store.packing
    if packing == Packing.ENCODED:
        recipe = replace(store.recipe, greys=True)
        return decoding(part, recipe, lambda positions: [records.content(position) for position in positions.tolist()])
    return lambda positions: records.take(positions, field, packing)
