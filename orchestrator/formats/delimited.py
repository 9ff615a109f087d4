"""CSV and its like, as a grid of text."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.delimiters import EXCEL_HINT, SPACES, usual_width
from orchestrator.formats.grid import Grid, as_flags

_LONGEST_ROW = 2**22
_BYTES_FOR_A_COLUMN = 2**12
"""pyarrow makes an array for each column of each block, so a wide table needs large blocks."""
_LONGEST_CELL = 2**17
MAX_COLUMNS = 1_000_000


def read_delimited(path: Path, text: str, delimiter: str, width: int = 0) -> Grid:
    """Every row, with `width` columns or as many as most of the first rows have."""
    width = width or usual_width(text, delimiter)[0]
    if width > MAX_COLUMNS:
        message = f"the table has {width:,} columns, and the limit is {MAX_COLUMNS:,}"
        raise InputError(Problem(message, "save it as arrays, with numpy.savez", Place(path)))
    text = EXCEL_HINT.sub("", text, count=1) if EXCEL_HINT.match(text) else text
    mark = "\t" if delimiter == SPACES else delimiter
    if delimiter == SPACES:
        text = re.sub(r'("[^"\n]*")|[ \t]+', lambda found: found[1] or mark, re.sub(r"(?m)^[ \t]+|[ \t]++$", "", text))
    if ' "' in text:  # pyarrow takes a quote after a space for part of the cell.
        text = re.sub(rf'(?m)(^|{re.escape(mark)}) *("(?:[^"]++|"")*+")', r"\1\2", text)
    try:
        columns, ragged = _all_rows(text, mark, width)
    except pa.ArrowInvalid:
        line = text.replace('""', "").rpartition('"')[0].count("\n") + 1
        raise InputError(Problem("a row is too long to be read", "close its quotes", Place(path, line))) from None
    heights, faults = np.ones(len(columns[0]), np.int64), {}
    if '"' in text and text.count("\n") + (not text.endswith("\n")) != len(heights):
        for row, cell in _cells_of_several_lines(columns, ragged):
            heights[row] += cell.count("\n")
            if len(cell) > _LONGEST_CELL or cell.split("\n")[1].count(mark) == width - 1 > 0:
                faults[row] = "a quote is not closed, so the next rows are taken into its cell"
    has_wrappers = "'" in text or '="' in text
    for position in range(width):
        columns[position] = _bare(columns[position], has_wrappers)
    ragged = {row: [cell.strip() for cell in cells] for row, cells in ragged.items()}
    return Grid(columns, np.cumsum(heights) - heights + 1, delimiter=delimiter, ragged=ragged, faults=faults)


def _all_rows(text: str, delimiter: str, width: int) -> tuple[list[pa.Array], dict[int, list[str]]]:
    """pyarrow takes one width at a time. The other rows are cut or padded to it, and also given as they are."""
    columns, aside = _of_width(text, delimiter, width)
    if not aside:
        return columns, {}
    ragged: dict[int, list[str]] = {}
    for other, texts in aside.items():
        own = _of_width("\n".join(texts.values()), delimiter, other)[0]
        ragged |= zip(texts, map(list, zip(*(column.to_pylist() for column in own), strict=True)), strict=False)
    is_ragged = np.zeros(len(columns[0]) + len(ragged), bool)
    is_ragged[list(ragged)] = True
    order = pa.array(np.argsort(np.argsort(is_ragged, kind="stable")))
    rows = [ragged[row] for row in sorted(ragged)]
    for position, column in enumerate(columns):
        added = pa.array([cells[position] if position < len(cells) else "" for cells in rows], column.type)
        columns[position] = pa.concat_arrays([column, added]).take(order)
    return columns, ragged


def _of_width(text: str, delimiter: str, width: int) -> tuple[list[pa.Array], dict[int, dict[int, str]]]:
    """The columns, and the text of the other rows by their width and position."""
    aside: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: csv.InvalidRow) -> str:
        aside[row.actual_columns][row.number - 1] = row.text
        return "skip"

    names, content = list(map(str, range(width))), (text if text.endswith("\n") else text + "\n").encode()
    block = min(max(_LONGEST_ROW, width * _BYTES_FOR_A_COLUMN), 2**30)
    columns = csv.read_csv(
        pa.py_buffer(content),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=block),  # Threads number no rows.
        csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string() if len(content) < 2**31 else pa.large_string())
        ),
    ).columns
    del content
    for position in range(width):  # One at a time, so that the table is never in memory twice.
        columns[position] = columns[position].combine_chunks()
    return columns, aside


def _cells_of_several_lines(columns: list[pa.Array], ragged: Mapping[int, list[str]]) -> Iterator[tuple[int, str]]:
    for column in columns:
        rows = np.flatnonzero(as_flags(pc.match_substring(column, "\n")))
        yield from zip(rows.tolist(), column.take(rows).to_pylist(), strict=True)
    yield from ((row, cell) for row, cells in ragged.items() for cell in cells[len(columns) :] if "\n" in cell)


def _bare(column: pa.Array, has_wrappers: bool) -> pa.Array:
    """Spreadsheets protect text as ="01", and some programs quote with apostrophes."""
    column = pc.utf8_trim_whitespace(column)
    if has_wrappers and pc.any(pc.or_(pc.starts_with(column, "'"), pc.starts_with(column, '="'))).as_py():
        return pc.replace_substring_regex(column, r"""^(?:="(.*)"|'(.*)'|'([0-9=+@-].*))$""", r"\1\2\3")
    return column
