"""One split from its source into its stores: known records are copied, the others decoded, all in order."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.data.columns import Column, Faults, Item, digest_of, read_item
from orchestrator.data.kinds.kind import FieldKind, MismatchError
from orchestrator.data.reuse import KnownRecords
from orchestrator.data.split import Split, fits_datum
from orchestrator.data.stores import FieldStore, plain_bytes
from orchestrator.data.unreadable import faults_among
from orchestrator.data.workers import TRAY_BYTES, Workers, ended_abruptly
from orchestrator.errors import InputError, Problem
from orchestrator.formats.datum import Packing, tag_floats

_TASK_SAMPLES = 512
_COMMIT_BYTES, _COMMIT_SAMPLES, _COMMIT_SECONDS = 2 << 20, 4096, 1

Outcome = bytes | InputError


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
    waiting = _Waiting(split, numbers, jobs)
    for positions, outcomes in _outcomes(split, jobs, workers, tally):
        rows, found = split.rows[positions], Faults()
        for results in outcomes.values():
            found |= faults_among(split.samples, rows, results)
        faults |= found
        sound = ~np.isin(rows, list(found))
        waiting.add(
            positions[sound], {name: list(itertools.compress(results, sound)) for name, results in outcomes.items()}
        )
        advance(len(positions))
    waiting.commit()
    return faults


class _Waiting:
    """Records gathered for one transaction. A kill loses at most these."""

    def __init__(self, split: Split, numbers: np.ndarray, jobs: Mapping[str, FieldJob]) -> None:
        self._split, self._numbers, self._jobs = split, numbers, jobs
        self._reset()

    def _reset(self) -> None:
        self._positions: list[int] = []
        self._payloads: dict[str, list[bytes]] = {name: [] for name in self._jobs}
        self._size, self._since = 0, time.monotonic()

    def add(self, positions: np.ndarray, payloads: Mapping[str, list[Any]]) -> None:
        self._positions += positions.tolist()
        for name, contents in payloads.items():
            self._payloads[name] += contents
            self._size += sum(map(len, contents))
        full = self._size >= _COMMIT_BYTES or len(self._positions) >= _COMMIT_SAMPLES
        if full or time.monotonic() - self._since >= _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        if positions := self._positions:
            names, numbers = self._split.names.at_rows(positions), self._numbers[positions].tolist()
            keys = [f"{number:08d}_{name}".encode() for number, name in zip(numbers, names, strict=True)]
            labels = (
                self._split.targets.stored[np.array(positions)].tolist()
                if fits_datum(self._split) and self._split.targets
                else None
            )
            for name, job in self._jobs.items():
                if job.store:
                    own = labels if labels and name == "data" else [None] * len(keys)
                    job.store.add(keys, self._payloads[name], own, job.ids[positions])
        self._reset()


def _outcomes(
    split: Split, jobs: Mapping[str, FieldJob], workers: Workers, tally: RecordCounts
) -> Iterator[tuple[np.ndarray, dict[str, list[Outcome]]]]:
    """Keeps a few tasks ahead for each worker, and no more, so memory stays level."""
    sample_bytes = sum(
        max(plain_bytes(job.kind.field), math.prod(job.kind.source_shape or ())) for job in jobs.values()
    )
    step = max(1, min(TRAY_BYTES // sample_bytes, _TASK_SAMPLES, len(split) // (4 * workers.count)))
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
            if tagged and isinstance(outcome, bytes):
                outcome = tag_floats(np.frombuffer(outcome, job.kind.field.dtype))
            outcomes[slot] = outcome
        return outcomes

    return finish


def _make(kind: FieldKind, items: Sequence[Item], digests: Sequence[bytes], keep: bool) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for item, digest in zip(items, digests, strict=True):
        try:
            content = read_item(item)
            if isinstance(item, str) and digest_of(content) != digest:
                raise MismatchError(Problem("the file changed during this run", "give the command again"))
            payload = kind.payload(content)
            outcomes.append(payload if keep else b"")
        except InputError as error:
            outcomes.append(error)
    return outcomes
