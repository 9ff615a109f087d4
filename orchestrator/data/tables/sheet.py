"""A table's titles and the rows that are samples: without its headings, blank rows, comments and row of units."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.data.cells import clean, is_blank, number_in
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.options import DataOptions
from orchestrator.data.readers.tables import WORKBOOKS, is_json, parquet_files
from orchestrator.data.tables.header import filled_width, find_header, is_value
from orchestrator.data.tables.numbers import Readings, read_numbers
from orchestrator.data.tables.titles import KNOWN_TITLES, folded
from orchestrator.errors import InputError, Place, Problem, listing
from orchestrator.formats.delimited import read_delimited
from orchestrator.formats.delimiters import SPACES, delimiter_of, first_rows, usual_width
from orchestrator.formats.grid import Grid, as_flags, as_texts, distinct_texts, is_numeric
from orchestrator.formats.json_lines import read_json
from orchestrator.formats.parquet import read_parquet
from orchestrator.formats.text import read_text
from orchestrator.formats.workbook import read_workbook

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 50, 200
_LAST_ROWS = 5


@dataclass(frozen=True)
class Sheet:
    path: Path
    titles: list[str]
    """Each is another. Without a header, they count from 1."""
    has_header: bool
    place: Place
    """Of the header."""
    grid: Grid
    """Of the same columns."""
    rows: np.ndarray
    """Those of the grid that are below the header and not blank."""
    notes: list[str]
    files: Sequence[Path] = ()
    """None for a data frame."""
    twice: Collection[str] = ()
    """The titles that several columns had."""
    _numbers: dict[int, Readings] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def lines(self) -> np.ndarray:
        return self.grid.lines[self.rows]

    @functools.cached_property
    def _by_title(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for column, title in enumerate(self.titles):
            found[folded(title)].append(column)
        return dict(found)

    def column(self, title: str) -> int | None:
        """By its title in any case and spacing. A title that is wanted must be only one column's."""
        found = self._by_title.get(folded(title), [])
        found = [column for column in found if self.titles[column] == clean(title)] or found
        if len(found) > 1:
            raise InputError(Problem(f"{len(found)} columns are named `{title}`", "rename all but one", self.place))
        return found[0] if found else None

    def cells(self, column: int) -> pa.Array:
        cells, rows = self.grid.columns[column], self.rows
        is_stretch = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        return cells.slice(rows[0], len(rows)) if is_stretch else cells.take(rows)

    def texts(self, column: int, positions: np.ndarray | slice = slice(None)) -> list[str]:
        """A blank is an empty one."""
        return list(as_texts(self.grid.columns[column].take(self.rows[positions])).to_pylist())

    def first_texts(self, column: int) -> list[str]:
        """Those that are not blank."""
        return list(filter(None, self.texts(column, slice(_PREVIEW_ROWS))))

    def words(self, column: int) -> tuple[list[str], np.ndarray]:
        return distinct_texts(self.cells(column))

    def numbers(self, columns: Sequence[int]) -> list[Readings]:
        if new := [column for column in columns if column not in self._numbers]:
            self._numbers.update(zip(new, read_numbers([self.cells(column) for column in new]), strict=True))
        return [self._numbers[column] for column in columns]

    def without(self, positions: Collection[int]) -> "Sheet":
        return replace(self, rows=np.delete(self.rows, list(positions)), _numbers={}) if len(positions) else self


def open_sheet(path: Path, options: DataOptions, text: str | None = None) -> Sheet:
    """`text` is the file's, where that has been read."""
    if files := parquet_files(path):
        sheet = sheet_of(path, read_parquet(files))
    else:
        files, sheet = [path], _read_sheet(path, options, text)
    return with_blanks(replace(sheet, files=files), options.missing)


def with_blanks(sheet: Sheet, missing: Collection[str]) -> Sheet:
    """In place of the cells that are one of these words or numbers."""
    if not missing:
        return sheet
    words = pa.array([word.casefold() for word in missing])
    numbers = [number for word in missing if (number := number_in(word)) is not None]
    columns = []
    for cells, read in zip(sheet.grid.columns, read_numbers(sheet.grid.columns), strict=True):
        is_missing = np.isin(read.values, numbers) | as_flags(pc.is_in(pc.utf8_lower(as_texts(cells)), words))
        columns.append(pc.if_else(is_missing, None if is_numeric(cells) else "", cells))
    return replace(sheet, grid=replace(sheet.grid, columns=columns))


def _read_sheet(path: Path, options: DataOptions, text: str | None) -> Sheet:
    asked = options.columns
    known = KNOWN_TITLES | {folded(title) for title in (asked.path or "", *asked.label, *asked.features)}
    known = {title for title in known if title and not title.isdigit()}
    if path.suffix.lower() in WORKBOOKS:
        return sheet_of(path, read_workbook(path, options.sheet), known)
    text = read_text(path, options.encoding) if text is None else text
    if is_json(path, text):
        return sheet_of(path, read_json(path, text))
    delimiter = delimiter_of(text, is_sample_name)
    delimiter = delimiter or (SPACES if _is_spaced(text, known) else "\t")
    grid = read_delimited(path, text, delimiter)
    first = _first_rows(grid)
    header = find_header(first, len(grid.columns), known)[0]
    # Most rows may leave out their last, blank cells.
    widest = [header] if header else [cells for cells in first.values() if is_sample_name(cells[0])]
    if (width := max(map(filled_width, widest), default=0)) > len(grid.columns):
        grid = read_delimited(path, text, delimiter, width)
    return sheet_of(path, grid, known)


def _is_spaced(text: str, known: Collection[str]) -> bool:
    """Or else it is one column, whose title may have a space."""
    return usual_width(text, SPACES)[1] > 1 and not any(folded(row[0]) in known for row in first_rows(text, "\t")[:5])


def sheet_of(path: Path, grid: Grid, known: Collection[str] = ()) -> Sheet:
    """A row with one of the `known` titles is the header."""
    notes, width = list(grid.notes), len(grid.columns)
    if grid.titles is not None:
        header, rows, place = grid.titles, np.arange(len(grid.lines)), Place(path)
    else:
        first = _first_rows(grid)
        header, at, start = find_header(first, width, known)
        notes += [f"{path}:{grid.lines[row]} is taken as a heading" for row in first if row < start and row != at]
        place = Place(path, int(grid.lines[at if header else start]) if first else None)
        rows = np.arange(start, len(grid.lines))
        passed = _no_samples(grid, rows, header)
        rows = np.setdiff1d(rows, passed, assume_unique=True)
        if whole := [int(grid.lines[row]) for row in passed if _is_whole_remark(grid, row)]:
            notes.append(f"{path}: the rows that start with `# ` are taken as comments: line {listing(sorted(whole))}")
        if len(header) == width - 1 and len(rows) and grid.columns[-1][int(rows[0])].as_py():
            header = ["", *header]  # R writes no title over the rows' names.
    titles = [clean(title) for title in (*header, *[""] * width)[:width]] if header else []
    if titles and grid.titles is None:
        titles[0] = re.sub("^# (?!of )", "", titles[0])
    twice = {title for title, count in Counter(titles).items() if title and count > 1}
    titles = _distinct(titles) or [str(number + 1) for number in range(width)]
    sheet = Sheet(path, titles, bool(header), place, grid, rows, notes, twice=twice)
    if grid.titles is None:
        sheet = _without_footer(_without_units(sheet) if header else sheet)
    if not len(sheet):
        raise InputError(Problem("there are no samples below the header", place=Place(path)))
    return sheet


def _distinct(titles: list[str]) -> list[str]:
    """As pandas names them, so that its frame of this file has the same titles."""
    seen, found = Counter[str](), []
    for position, title in enumerate(titles):
        found.append(f"{title}.{seen[title]}" if title and seen[title] else title or f"Unnamed: {position}")
        seen[title] += 1
    return found


def is_untitled(title: str) -> bool:
    return title.startswith("Unnamed: ")


def _row(grid: Grid, row: int) -> list[str]:
    return list(grid.ragged.get(row) or (column[row].as_py() for column in grid.columns))


def _first_rows(grid: Grid) -> dict[int, list[str]]:
    """Without blank rows and comments."""
    rows = np.arange(len(grid.lines))
    count = max(6, min(_PREVIEW_ROWS, _PREVIEW_ROWS * _PREVIEW_COLUMNS // len(grid.columns)))
    rows = np.setdiff1d(rows, _no_samples(grid, rows, []), assume_unique=True)[:count]
    above = int(rows[0]) - 1 if len(rows) else -1
    # As NumPy writes a header.
    if above >= 0 and _is_whole_remark(grid, above) and not any(map(is_value, _row(grid, above)[1:])):
        rows = np.insert(rows, 0, above) if any(map(is_value, _row(grid, above + 1))) else rows
    picked = pa.array(rows)
    cells = zip(*(column.take(picked).to_pylist() for column in grid.columns), strict=True)
    return {row: list(grid.ragged.get(row, own)) for row, own in zip(rows.tolist(), cells, strict=True)}


def _no_samples(grid: Grid, rows: np.ndarray, header: list[str]) -> list[int]:
    """Blank rows, comments, and the header again, as in files that were joined."""
    blank, first = rows, grid.columns[0].take(rows)
    for column in grid.columns:
        if len(blank):
            blank = blank[as_flags(pc.equal(column.take(blank), ""))]
    found = [row for row in blank.tolist() if not any(grid.ragged.get(row, ()))]
    found += [
        row
        for row in rows[as_flags(pc.match_substring_regex(first, "^(#|// |```)"))].tolist()
        if _is_remark(_row(grid, row), grid.delimiter)
    ]
    if filled := next((position for position, title in enumerate(header[: len(grid.columns)], 1) if title), 0):
        again = rows[as_flags(pc.equal(grid.columns[filled - 1].take(rows), header[filled - 1]))]
        found += [row for row in again.tolist() if _row(grid, row) == header]
    return found


def _is_whole_remark(grid: Grid, row: int) -> bool:
    """With as many cells as a row."""
    return (
        len(grid.columns) > 2
        and row not in grid.ragged
        and grid.columns[0][row].as_py().startswith("# ")
        and all(_row(grid, row))
    )


def _is_remark(cells: list[str], delimiter: str) -> bool:
    """#1.png is a file, #12 a number and #DIV/0! a mistake."""
    if any(folded(cell) in KNOWN_TITLES for cell in cells[1:]):
        return False
    has_cells = any(cells[1:]) and delimiter != SPACES
    return cells[0].startswith(("# ", "// ")) or not (has_cells or is_sample_name(cells[0]))


def _without_units(sheet: Sheet) -> Sheet:
    """A first row that has words over the columns of numbers, and nothing that the other rows have."""
    if len(sheet) < 4:
        return sheet
    picked, units = pa.array(sheet.rows[:_PREVIEW_ROWS]), 0
    for column in sheet.grid.columns[:_PREVIEW_COLUMNS]:
        first, *others = column.take(picked).to_pylist()
        if is_blank(first):
            continue
        if first in others or first.startswith("#") or is_sample_name(first) or re.match(r"\W{0,3}\d(?!/)", first):
            return sheet
        units += sum(map(is_value, others)) > len(others) / 2 and not is_blank(first, among_numbers=True)
    if not units:
        return sheet
    note = f"{sheet.path}:{sheet.lines[0]} is taken as the columns' units"
    return replace(sheet.without([0]), notes=[*sheet.notes, note])


def _without_footer(sheet: Sheet) -> Sheet:
    """Last lines of one cell each, such as `Source: census`, below a table of three columns or more."""
    count = 0
    while len(sheet.titles) > 2 and count < min(_LAST_ROWS, len(sheet) - 1):
        first, *others = _row(sheet.grid, int(sheet.rows[-1 - count]))
        # Else a row of blanks.
        is_prose = not others or ":" in first or first.count(" ") > 1 or first.startswith(("*", "(", "©"))
        if any(others) or is_sample_name(first) or is_value(first) or not is_prose:
            break
        count += 1
    notes = [f"{sheet.path}:{line} is taken as a footnote" for line in sheet.lines[len(sheet) - count :]]
    return replace(sheet.without(range(len(sheet) - count, len(sheet))), notes=sheet.notes + notes) if count else sheet
