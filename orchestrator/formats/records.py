"""JSON Lines, Excel's workbooks and data frames, each as a grid."""

import io
import itertools
import json
import re
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from orchestrator.errors import InputError, Place, Problem, did_you_mean, listing
from orchestrator.formats.arrays import damaged
from orchestrator.formats.grid import Grid, HeldBlobs, column_of, typed_column
from orchestrator.formats.pillow import file_content, is_pillow_image

_MAX_UNPACKED = 4 * 10**9
_MAX_SHEET_CELLS = 10**8
_MAX_DEPTH = 100
_DEEP = re.compile(rf"(?:[\[{{][^\[\]{{}}]*+){{{_MAX_DEPTH + 1}}}")
_AN_OBJECT = 'write an object on each line, such as {"file_name": "1.png", "label": "cat"}'


def read_json(path: Path, text: str) -> Grid:
    """An object on each line, or one list of objects."""
    from pyarrow import json as arrow_json

    if _DEEP.search(text):
        raise InputError(Problem(f"values are nested more than {_MAX_DEPTH} deep", _AN_OBJECT, Place(path)))
    if re.match(r"\s*\[", text):
        return _from_records(path, dict(enumerate(_loaded(path, text), 1)))
    content = text.encode()
    numbers = [number for number, line in enumerate(io.BytesIO(content), 1) if not line.isspace()]
    with suppress(pa.ArrowException):  # A column has values of several types, or some line is no object.
        table = arrow_json.read_json(pa.py_buffer(content), arrow_json.ReadOptions(block_size=2**24))
        if table.num_rows == len(numbers):
            return Grid(list(map(typed_column, table.columns)), np.array(numbers), table.column_names)
    records: dict[int, Any] = {}
    for number, line in enumerate(io.BytesIO(content), 1):
        with suppress(ValueError, RecursionError):
            records |= {} if line.isspace() else {number: None}
            records[number] = json.loads(line)
    return _from_records(path, records)


def _loaded(path: Path, text: str) -> list[Any]:
    try:
        return list(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise InputError(Problem("this is not JSON", _AN_OBJECT, Place(path, getattr(error, "lineno", None)))) from None


def _from_records(path: Path, by_line: Mapping[int, Any]) -> Grid:
    records = [record if isinstance(record, dict) else {} for record in by_line.values()]
    if len(records) == 1 and all(isinstance(cells, dict) for cells in records[0].values()):  # pandas' own default.
        rows = dict.fromkeys(row for cells in records[0].values() for row in cells)
        columns = [column_of(map(cells.get, rows)) for cells in records[0].values()]
        if columns:
            return Grid(columns, np.arange(1, len(rows) + 1), list(records[0]))
    titles = list(dict.fromkeys(key for record in records for key in record))
    if not titles or len(titles) * len(records) > _MAX_SHEET_CELLS:
        raise InputError(Problem("this JSON is not a table", _AN_OBJECT, Place(path)))
    columns = [column_of(record.get(title) for record in records) for title in titles]
    faults = {row: "the line is not a JSON object" for row, record in enumerate(records) if not record}
    return Grid(columns, np.array(list(by_line)), titles, faults=faults)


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
            if len(rows) * widest > _MAX_SHEET_CELLS:
                raise _too_large(path)
    return rows


def _too_large(path: Path) -> InputError:
    limits = f"{_MAX_SHEET_CELLS:,} cells in a sheet, and {_MAX_UNPACKED // 10**9} GB unpacked"
    return InputError(Problem(f"the workbook is over the limit of {limits}", "save it as Parquet or CSV", Place(path)))


def frame_grid(frame: Any) -> Grid:
    """Of a pandas DataFrame. A named index is a column too."""
    if all(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns, blobs, arrays = [], {}, {}
    for position, (_, cells) in enumerate(frame.items()):
        if cells.dtype == object and any(isinstance(cell, bytes) or is_pillow_image(cell) for cell in cells):
            contents = (file_content(cell) if is_pillow_image(cell) else cell for cell in cells)
            blobs[position] = HeldBlobs([content if isinstance(content, bytes) else b"" for content in contents])
            columns.append(column_of([""] * len(cells)))
        elif held := _held_arrays(cells):
            arrays[position] = held  # A vector may be a label, which is read from its text.
            pairs = zip(cells, held, strict=True)
            columns.append(column_of(cell if own is None or own.ndim < 2 else f"<{own.shape}>" for cell, own in pairs))
        elif cells.dtype.kind in "iufm":
            columns.append(typed_column(pa.array(_for_arrow(cells))))
        else:
            columns.append(column_of(cells.tolist()))
    titles = [str(title) for title in frame.columns]
    return Grid(columns, np.arange(1, len(frame) + 1), titles, blobs=blobs, arrays=arrays, marks_blanks=True)


def _held_arrays(cells: Any) -> list[np.ndarray | None]:
    """Empty unless some cell holds numbers as an array, a tensor or a list."""

    def numbers(cell: Any) -> np.ndarray | None:
        if not (isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0):
            return None
        with suppress(ValueError, TypeError, RuntimeError):
            values = np.asarray(cell)
            values = np.array(values.tolist()) if values.dtype == object else values  # Arrow nests arrays in arrays.
            return values if values.size and values.dtype.kind in "buif" else None
        return None

    found = list(map(numbers, cells)) if cells.dtype.kind == "O" else []
    return found if any(each is not None for each in found) else []


def _for_arrow(cells: Any) -> Any:
    """It takes no sparse column, nor one in another machine's byte order, as FITS files give."""
    cells = cells.sparse.to_dense() if hasattr(cells, "sparse") else cells
    return cells if getattr(cells.dtype, "isnative", True) else cells.astype(cells.dtype.newbyteorder("="))
