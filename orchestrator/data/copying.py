"""One split from its source into its stores: known records are copied, the others decoded, all in order."""

import itertools
import math
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from orchestrator.data.columns import Column, Faults, Item, digest_of, read_items
from orchestrator.data.kinds.kind import FieldKind, MismatchError
from orchestrator.data.split import Split, fits_datum
from orchestrator.data.stores import (
    ENTRY,
    INDEX_FOLDER,
    INDEX_SUFFIX,
    FieldStore,
    Payload,
    indexed_store,
    read_index,
)
from orchestrator.data.unreadable import reason_of
from orchestrator.data.workers import TRAY_BYTES, Workers, ended_abruptly
from orchestrator.errors import InputError, Problem
from orchestrator.formats.arrays import map_file
from orchestrator.formats.datum import Packing, tag_floats
from orchestrator.formats.lmdb_store import data_file
from orchestrator.workspace.files import content_key
from orchestrator.workspace.hashes import DIGEST, short_ids

_LEFTOVERS = "leftovers"
_MAX_STORES = 64
"""Open at once."""
_TASK_SAMPLES, _TASK_SOURCE_BYTES = 512, 8 << 20
"""The latter are those of the samples before any resizing."""
Outcome = Payload | InputError


def record_ids(digests: np.ndarray, *settings: object) -> np.ndarray:
    """By which the records of an earlier or interrupted conversion are found."""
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
        heads = short_ids(entries["id"].copy())
        order = np.argsort(heads)
        nearest = entries[order[np.searchsorted(heads[order], short_ids(ids)).clip(max=len(order) - 1)]]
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


@dataclass(frozen=True)
class FieldJob:
    """One field's work. Without a store, its samples are only checked."""

    column: Column
    kind: FieldKind
    digests: np.ndarray
    ids: np.ndarray
    store: FieldStore | None
    known: KnownRecords


@dataclass
class RecordCounts:
    decoded: int = 0
    copied: int = 0


def copy_split(
    split: Split,
    numbers: np.ndarray,
    jobs: Mapping[str, FieldJob],
    workers: Workers,
    tally: RecordCounts,
    advance: Callable[[int], None],
) -> Faults:
    """Returns the samples that were left out, by their row in the source. `numbers` go into the keys."""
    faults: Faults = {}
    for positions, outcomes in _outcomes(split, jobs, workers, tally):
        sound = np.ones(len(positions), bool)
        for results in outcomes.values():
            for slot, error in enumerate(results):
                if isinstance(error, InputError):
                    row = int(split.rows[positions[slot]])
                    if isinstance(error, MismatchError):
                        raise split.samples.failure(row, error)
                    faults[row], sound[slot] = reason_of(error), False
        if sound.any():
            payloads = {name: list(itertools.compress(results, sound)) for name, results in outcomes.items()}
            _store(split, positions[sound], numbers, jobs, payloads)
        advance(len(positions))
    return faults


def _store(
    split: Split,
    positions: np.ndarray,
    numbers: np.ndarray,
    jobs: Mapping[str, FieldJob],
    payloads: Mapping[str, Sequence[Any]],
) -> None:
    """One transaction in each store."""
    names = split.names.at_rows(positions.tolist())
    keys = [f"{number:08d}_{name}".encode() for number, name in zip(numbers[positions].tolist(), names, strict=True)]
    labels = split.targets.stored[positions].tolist() if fits_datum(split) and split.targets else None
    for name, job in jobs.items():
        if job.store:
            own = labels if labels and name == "data" else [None] * len(keys)
            job.store.add(keys, payloads[name], own, job.ids[positions])


def _outcomes(
    split: Split, jobs: Mapping[str, FieldJob], workers: Workers, tally: RecordCounts
) -> Iterator[tuple[np.ndarray, dict[str, list[Outcome]]]]:
    """Keeps a few tasks ahead for each worker, and no more, so memory stays level.

    Payloads are good only until the next are asked for.
    """
    stored = sum(job.kind.field.nbytes for job in jobs.values())
    source = sum(math.prod(job.kind.source_shape or ()) for job in jobs.values())
    step = max(
        1, min(TRAY_BYTES // stored, _TASK_SOURCE_BYTES // source, _TASK_SAMPLES, len(split) // (4 * workers.count))
    )
    ahead: deque[tuple[np.ndarray, dict[str, Callable[[], list[Outcome]]]]] = deque()
    try:
        for start in range(0, len(split), step):
            positions = np.arange(start, min(start + step, len(split)))
            ahead.append(
                (positions, {name: _begin(job, split, positions, workers, tally) for name, job in jobs.items()})
            )
            while len(ahead) > (workers.ahead if start + step < len(split) else 0):
                positions, finishers = ahead.popleft()
                yield positions, {name: finish() for name, finish in finishers.items()}
    except BrokenExecutor:
        raise ended_abruptly(split.names[positions[0]]) from None


def _begin(
    job: FieldJob, split: Split, positions: np.ndarray, workers: Workers, tally: RecordCounts
) -> Callable[[], list[Outcome]]:
    outcomes: list[Any] = list(job.known.fetch(positions))
    slots = [slot for slot, payload in enumerate(outcomes) if payload is None]
    rows = split.rows[positions[slots]]
    task: Callable[[], list[Outcome]] | None = None
    made: list[Outcome] = []
    if job.kind.is_ready(job.column) and not job.kind.encoded:
        if slots:
            made = [values.tobytes() for values in job.column.exact(rows).astype(job.kind.field.dtype, copy=False)]
    else:
        tally.decoded, tally.copied = tally.decoded + len(slots), tally.copied + len(outcomes) - len(slots)
        if slots:
            digests = job.digests[positions[slots]].tolist()
            task = workers.begin(_make, job.kind, job.column.items(rows), digests, job.store is not None)

    def finish() -> list[Outcome]:
        tagged = job.store is not None and job.store.packing == Packing.TAGGED
        for slot, outcome in zip(slots, task() if task else made, strict=True):
            if tagged and not isinstance(outcome, InputError):
                outcome = tag_floats(np.frombuffer(outcome, job.kind.field.dtype))
            outcomes[slot] = outcome
        return outcomes

    return finish


def _make(kind: FieldKind, items: Sequence[Item], digests: Sequence[bytes], keep: bool) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for item, content, digest in zip(items, read_items(items), digests, strict=True):
        try:
            if isinstance(content, InputError):
                raise content
            if isinstance(item, str) and digest_of(content) != digest:
                raise MismatchError(Problem("the file changed during this run", "give the command again"))
            payload = kind.payload(content)
            outcomes.append(payload if keep else b"")
        except InputError as error:
            outcomes.append(error)
    return outcomes
