"""JSON Lines, or one JSON list of objects, as a grid."""

import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.grid import MAX_PYTHON_CELLS, Grid, column_of, typed_column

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
    if not titles or len(titles) * len(records) > MAX_PYTHON_CELLS:
        raise InputError(Problem("this JSON is not a table", _AN_OBJECT, Place(path)))
    columns = [column_of(record.get(title) for record in records) for title in titles]
    faults = {row: "the line is not a JSON object" for row, record in enumerate(records) if not record}
    return Grid(columns, np.array(list(by_line)), titles, faults=faults)
