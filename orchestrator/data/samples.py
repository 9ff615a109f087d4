"""What a source holds, before its labels mean anything."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import xxhash

from orchestrator.data.cells import canonical, is_blank, likeness
from orchestrator.data.columns import Column, Faults, FileColumn, its_mask
from orchestrator.data.names import Names, PackedNames
from orchestrator.data.options import Columns, SplitName
from orchestrator.errors import Finding, InputError, Place, Problem, listing
from orchestrator.options import matching

MAX_PROBLEMS = 100
MAX_FILES = 100
"""Named in one finding."""

Cells = tuple[str, ...]


@dataclass(frozen=True)
class WrittenLabels:
    """Labels as text. Each distinct spelling is kept, and later interpreted, once."""

    values: list[Cells]
    codes: np.ndarray
    """For each sample, its index in `values`."""
    titles: Cells = ()
    """The columns' names."""
    are_names: bool = False
    """Folders' names are never junk, whatever the others look like."""
    numbers: np.ndarray | None = None
    """In place of `values`, where a table has read them as amounts: a row for each sample."""
    marks_blanks: bool = False
    """Whether only an empty text is blank. In memory, `N/A` and `null` are names like any other."""

    def is_blank(self, cell: str) -> bool:
        return not cell.strip() if self.marks_blanks else is_blank(cell)

    def only(self, rows: np.ndarray) -> "WrittenLabels":
        if self.numbers is not None:
            return replace(self, codes=np.arange(len(rows)), numbers=self.numbers[rows])
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return replace(self, values=[self.values[code] for code in used.tolist()], codes=codes)

    @classmethod
    def of(cls, rows: Iterable[Cells], titles: Cells = (), are_names: bool = False) -> "WrittenLabels":
        known: dict[Cells, int] = {}
        codes = np.fromiter((known.setdefault(cells, len(known)) for cells in rows), np.int32)
        return cls(list(known), codes, titles, are_names)


@dataclass(frozen=True)
class Skipped:
    name: str
    source: str
    line: int | None
    reason: str


@dataclass(frozen=True)
class Samples:
    origin: Path
    names: Names
    columns: dict[str, Column]
    """`data`, and any other fields. `label` is here where the source has its labels as an array."""
    labels: WrittenLabels | None = None
    lines: np.ndarray | None = None
    groups: np.ndarray | None = None
    """A hash of each sample's group."""
    chosen: Columns | None = None
    """The columns that were read from a table, for the other splits to follow."""
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: Sequence[Skipped] = ()
    """A table's rows that are not among these."""
    unread: Sequence[Problem] = ()
    """Why, for those that `on_error: skip` has left out."""
    parts: Mapping[SplitName, "Samples"] = field(default_factory=dict)
    """The rows that a split column gives to val and test."""
    row_hashes: np.ndarray | None = None
    """For folds of a table: of all of a row's cells, so that other input columns get the same folds."""

    def __len__(self) -> int:
        return len(self.names)

    def place(self, row: int) -> Place:
        return Place(self.origin, None if self.lines is None else int(self.lines[row]))

    def problems(self, faults: Faults, fix: str, kind: str = "") -> list[Problem]:
        """One for each sample, up to a limit, with the fix after the last."""
        rows = sorted(faults)
        problems = [self._problem(row, faults[row]) for row in rows[:MAX_PROBLEMS]]
        if len(rows) > MAX_PROBLEMS:
            problems.append(Problem(f"and {len(rows) - MAX_PROBLEMS:,} more like these", place=Place(self.origin)))
        return [*problems[:-1], *(replace(last, fix=fix, kind=kind) for last in problems[-1:])]

    def failure(self, row: int, error: InputError) -> InputError:
        """The error, at this sample."""
        problem = error.problems[0]
        return InputError(*self.problems({row: problem.message}, problem.fix, problem.kind))

    def faults(self) -> Faults:
        """Those that are quick to find."""
        faults = Faults()
        for name, column in self.columns.items():
            own = column.faults()
            if name == "label" and isinstance(column, FileColumn):
                own = {row: faults.get(row) or f"{its_mask(column.path(row))}: {why}" for row, why in own.items()}
            faults |= own
        return faults

    def sound_rows(self, faults: Faults) -> np.ndarray:
        return np.delete(np.arange(len(self)), list(faults))

    def _problem(self, row: int, reason: str) -> Problem:
        if isinstance(self.names, PackedNames):
            return Problem(f"{self.names[row]}: {reason}", place=self.place(row))
        return Problem(f"row {row}: {reason}" if self.lines is None else reason, place=self.place(row))

    def files(self, *, images: bool) -> Iterator[Path | str]:
        yield from matching(self.origin)
        for column in self.columns.values():
            if images or not isinstance(column, FileColumn):
                yield from column.files()

    def close(self) -> None:
        for column in self.columns.values():
            column.close()


def group_hashes(groups: Iterable[str]) -> np.ndarray:
    """`P01` and `p01` are one patient. The spelling that sorts first stands for them."""
    written = [canonical(group) for group in groups]
    first = {likeness(group): group for group in sorted(set(written), reverse=True)}
    hashes = {group: xxhash.xxh3_64_intdigest(first[likeness(group)].encode()) for group in set(written)}
    return np.fromiter(map(hashes.__getitem__, written), np.uint64)


def also_in(lines: Sequence[int | None]) -> str:
    """For a message that stands for several rows."""
    return f"; so too in {'line' if len(lines) == 1 else 'lines'} {listing(lines, 5)}" if lines else ""
