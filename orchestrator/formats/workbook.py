"""A sheet of an Excel workbook as a grid."""

import itertools
import warnings
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.errors import InputError, Place, Problem, did_you_mean, listing
from orchestrator.formats.arrays import damaged
from orchestrator.formats.grid import MAX_PYTHON_CELLS, Grid, column_of

_MAX_UNPACKED = 4 * 10**9


def read_workbook(path: Path, sheet: str | None) -> Grid:
    """The named sheet, or else the fullest. A formula gives the value that was saved with it."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED:
                raise _too_large(path)
        with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, True, data_only=True)) as book:
            shown = [each for each in book.worksheets if each.sheet_state == "visible"]
            if sheet is not None and sheet not in book.sheetnames:
                problem = Problem(f"there is no sheet `{sheet}`", did_you_mean(sheet, book.sheetnames), Place(path))
                raise InputError(problem)
            sheets = {each.title: _filled_rows(path, each) for each in (shown if sheet is None else [book[sheet]])}
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, TypeError, zlib.error, EOFError) as error:
        raise damaged(path, f"it is not a workbook, or has a password: {error}") from None
    name = max(sheets, key=lambda name: sum(len(row) - row.count(None) for row in sheets[name].values()))
    rows, others = sheets[name], [other for other in sheets if other != name and sheets[other]]
    columns = list(map(column_of, itertools.zip_longest(*rows.values()))) or [column_of(())]
    note = f"{path}: the sheet `{name}` is read, and not {listing(others)}; `data.sheet` picks another"
    return Grid(columns, np.array(list(rows), int), notes=[note] * bool(others))


def _filled_rows(path: Path, sheet: Any) -> dict[int, list[Any]]:
    sheet.reset_dimensions()  # Programs state them wrongly, and a stray format makes them a million rows.
    rows, widest = {}, 0
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        row = list(cells)
        while row and row[-1] is None:
            row.pop()
        if row:
            rows[number], widest = row, max(widest, len(row))
            if len(rows) * widest > MAX_PYTHON_CELLS:
                raise _too_large(path)
    return rows


def _too_large(path: Path) -> InputError:
    limits = f"{MAX_PYTHON_CELLS:,} cells in a sheet, and {_MAX_UNPACKED // 10**9} GB unpacked"
    return InputError(Problem(f"the workbook is over the limit of {limits}", "save it as Parquet or CSV", Place(path)))
