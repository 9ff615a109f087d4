"""CSV and TSV: a row for each sample, with an image's path or with the input's numbers."""

import contextlib
import itertools
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from orchestrator.data.cells import clean, not_a_number, number_in, uses_decimal_comma
from orchestrator.data.columns import ArrayColumn, Column, Faults
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.names import Names, RowNames
from orchestrator.data.options import Columns
from orchestrator.data.readers.paths import is_comment, listed_files, root_for
from orchestrator.data.readers.reader import Request
from orchestrator.data.readers.table_columns import KNOWN_TITLES, PATH_TITLES, Roles, assign_roles, folded
from orchestrator.data.samples import Cells, Samples, WrittenLabels, group_hashes
from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.arrays import MemoryArray

Row = tuple[int, list[str]]
"""A line's number and its cells."""

_DELIMITERS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=([\t !#-~])"?\n')
_PREVIEW_ROWS = 50
_HEAD = re.compile(r"(?:(?:[ \t;|,]*\n|[#/].*\n)*+.*\n?){,60}")
"""Lines enough to tell the delimiter, however many blank ones and comments lie between them."""
_ROWS_AT_ONCE = 128
_LONGEST_ROW = 2**22
_LONGEST_CELL = 2**17
_PLAIN = re.compile(r"[0-9.eE+-]*")
"""Cells, joined, that need none of the care for how people type. A table of pixels has millions of them."""


def is_table(path: Path, text: str, request: Request) -> bool:
    """By its extension, by `data.columns`, or by a header. Text that no delimiter divides is a list."""
    head, is_asked, is_named = (
        _head(text),
        request.options.columns != Columns(),
        path.suffix.lower() in (".csv", ".tsv"),
    )
    words = (folded(word[0]) for word in re.finditer(f"[^{_DELIMITERS}\"'\n]+", head))
    if not (is_asked or is_named or _EXCEL_HINT.match(head)) and PATH_TITLES.isdisjoint(words):
        return False  # A plain list need not wait for pyarrow to load.
    rows = [cells for _, cells in _preview(path, head, _delimiter(path, head))]
    header = _named_header(rows, request)
    if is_asked and header is not None:
        return True
    if not rows or _usual_width(rows) < 2:
        return False
    return is_named or (
        header is not None and len(rows[header]) > 1 and not PATH_TITLES.isdisjoint(map(folded, rows[header]))
    )


def read_table(path: Path, text: str, request: Request) -> Samples:
    delimiter = _delimiter(path, _head(text))
    rows = _rows(path, text, delimiter)
    preview = list(itertools.islice(rows, _PREVIEW_ROWS))
    header, start = _header([cells for _, cells in preview], request)
    if start == len(preview):
        raise InputError(Problem("there are no samples below the header", place=Place(path)))
    place = Place(path, preview[max(start - 1, 0)][0])
    roles = assign_roles(header, [cells for _, cells in preview[start:]], place, request)
    notes = [f"{path}:{line} is taken as a heading" for line, _ in preview[: start - bool(header)]] + roles.notes
    lines, listed, groups, label_codes, spellings = array("i"), [], [], array("i"), dict[Cells, int]()
    features, faults = array("f"), Faults()
    decimal_comma = uses_decimal_comma(cell for _, cells in preview[start:] for cell in cells)
    for line, cells in itertools.chain(preview[start:], rows):
        if cells == header:  # Files that were joined repeat it.
            continue
        if any(cells[roles.width :]):
            faults[len(lines)] = (
                f"the row has {len(cells)} cells, and the table {roles.width}; quote any with a {delimiter!r}"
            )
        elif "\n" in "".join(cells) and any("\n" in cell and _holds_a_row(cell, delimiter, roles) for cell in cells):
            faults[len(lines)] = "a quote is not closed, so the next rows are taken into its cell"
        cells += [""] * (roles.width - len(cells))
        if roles.path is not None:
            listed.append(cells[roles.path])
        elif fault := _add_features(features, cells, roles, decimal_comma):
            faults[len(lines)] = fault
        if roles.group is not None:
            groups.append(clean(cells[roles.group]))
            if not groups[-1]:
                faults[len(lines)] = "the group is blank"
        label_codes.append(spellings.setdefault(tuple(cells[column] for column in roles.labels), len(spellings)))
        lines.append(line)
    names: Names
    data: Column
    if roles.path is not None:
        names, data = listed_files(root_for(path, request), listed, request.options.encoding)
    else:
        values = np.frombuffer(features, np.float32).reshape(len(lines), len(roles.features))
        names, data = RowNames(path.name, len(lines)), ArrayColumn(MemoryArray(values, path.name))
    titles = tuple(header[column] for column in roles.labels) if header else ()
    labels = WrittenLabels(list(spellings), np.array(label_codes), titles) if any(map(any, spellings)) else None
    hashed = group_hashes(groups) if groups else None
    samples = Samples(path, names, {"data": data}, labels, np.array(lines), hashed, roles.chosen, notes=notes)
    if faults:
        raise InputError(*samples.problems(faults, "correct these rows, or pick other columns in `data.columns`"))
    return samples


def _holds_a_row(cell: str, delimiter: str, roles: Roles) -> bool:
    cells = cell.split("\n")[1].split(delimiter)
    fits = len(cells) == roles.width and (roles.path is None or is_sample_name(cells[roles.path].strip()))
    return fits or len(cell) > _LONGEST_CELL


def _add_features(features: array, cells: list[str], roles: Roles, decimal_comma: bool) -> str | None:
    picked = [cells[column] for column in roles.features]
    if not decimal_comma and _PLAIN.fullmatch("".join(picked)):
        with contextlib.suppress(ValueError):
            features.fromlist(list(map(float, picked)))
            return None
    values = [number_in(cell, decimal_comma) for cell in picked]
    features.extend(value or 0 for value in values)
    if None not in values:
        return None
    column = roles.features[values.index(None)]
    return f"in column {column + 1}, " + (not_a_number(cells[column]) if cells[column] else "the cell is blank")


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    """Without blank rows and comments."""
    import pyarrow

    line = 1
    try:
        for row in _parsed(text, delimiter):
            joined = "".join(row)
            cells = list(row) if _PLAIN.fullmatch(joined) else [_unwrapped(cell.strip()) for cell in row]
            if any(cells) and not _is_remark(cells) and not (line == 1 and _EXCEL_HINT.match(text)):
                yield line, cells
            line += 1 + joined.count("\n")
    except pyarrow.ArrowInvalid:
        line = text.replace('""', "").rpartition('"')[0].count("\n") + 1
        raise InputError(Problem("a row is too long to be read", "close its quotes", Place(path, line))) from None


def _parsed(text: str, delimiter: str) -> Iterator[tuple[str, ...]]:
    """Every row, as wide as it is written. pyarrow takes one width at a time, and sets the other rows aside."""
    from pyarrow import csv, py_buffer, string

    widths, aside = dict[int, int](), defaultdict[int, list[str]](list)

    def set_aside(row: csv.InvalidRow) -> str:
        widths[row.number] = row.actual_columns
        aside[row.actual_columns].append(row.text)
        return "skip"

    def of_width(text: str, width: int) -> Iterator[tuple[str, ...]]:
        names = list(map(str, range(width)))
        table = csv.read_csv(
            py_buffer(text.encode()),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=_LONGEST_ROW),  # Threads number no rows.
            csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, string())),
        )
        return (
            row
            for batch in table.to_batches(_ROWS_AT_ONCE)
            for row in zip(*(cells.to_pylist() for cells in batch), strict=True)
        )

    if ' "' in text:  # pyarrow takes a quote after a space for part of the cell.
        text = re.sub(rf'(?m)(^|{re.escape(delimiter)}) *("(?:[^"]++|"")*+")', r"\1\2", text)
    usual = of_width(text + "\n", _usual_width([line.split(delimiter) for line in _head(text).split("\n")]))
    others = {width: of_width("\n".join(rows) + "\n", width) for width, rows in aside.items()}
    for number in itertools.count(1):
        if (row := next(others[widths[number]] if number in widths else usual, None)) is None:
            return
        yield row


def _is_remark(cells: list[str]) -> bool:
    """#1.png is a file, #12 a number and #DIV/0! a mistake. NumPy writes a header as a comment."""
    if not is_comment(cells[0]) or any(folded(cell) in KNOWN_TITLES for cell in cells[1:]):
        return False
    return cells[0].startswith(("# ", "// ")) or not (any(cells[1:]) or is_sample_name(cells[0]))


def _head(text: str) -> str:
    return next(_HEAD.finditer(text))[0]


def _unwrapped(cell: str) -> str:
    """Spreadsheets protect text as ="01", and some programs quote with apostrophes."""
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell


def _preview(path: Path, text: str, delimiter: str) -> list[Row]:
    return list(itertools.islice(_rows(path, text, delimiter), _PREVIEW_ROWS))


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _delimiter(path: Path, text: str) -> str:
    """The one that divides most rows, and sets image names apart. A comma, which may be a decimal one, comes last."""
    if hint := _EXCEL_HINT.match(text):
        return hint[1]

    def merit(delimiter: str) -> tuple[int, int]:
        rows = [cells for _, cells in _preview(path, text, delimiter) if len(cells) > 1]
        return sum(any(map(is_sample_name, cells)) for cells in rows), len(rows)

    present = [delimiter for delimiter in _DELIMITERS if delimiter in text] or ["\t"]
    return max(present, key=merit) if len(present) > 1 else present[0]


def _named_header(rows: list[list[str]], request: Request) -> int | None:
    asked = request.options.columns
    titles = KNOWN_TITLES | {folded(title) for title in (asked.path or "", *asked.label, *asked.features) if title}
    for position, cells in enumerate(rows):
        if any(map(is_sample_name, cells)):
            return None
        filled = sum(map(bool, cells))
        if any(folded(cell) in titles for cell in cells) and filled >= min(2, _usual_width(rows)):
            return position
        if filled > 1 and sum(number_in(cell) is not None for cell in cells) * 2 > filled:
            return None
    return None


def _header(rows: list[list[str]], request: Request) -> tuple[list[str], int]:
    """The titles, if there are any, and the position of the first sample."""
    if (position := _named_header(rows, request)) is not None:
        return rows[position], position + 1
    with_image = (position for position, cells in enumerate(rows) if any(map(is_sample_name, cells)))
    numeric = (
        position
        for position, cells in enumerate(rows)
        if len(cells) >= _usual_width(rows)
        and sum(number_in(c) is not None for c in cells) * 2 >= sum(map(bool, cells))
    )
    start = next(itertools.chain(with_image, numeric), 1)
    above = rows[start - 1] if start else []
    return (above if sum(map(bool, above)) > 1 else []), start
