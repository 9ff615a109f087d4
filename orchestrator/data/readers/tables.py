"""Tables: Parquet, JSON Lines and workbooks by their names; text by its first lines."""

import itertools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.data.cells import number_in
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.names import natural
from orchestrator.data.readers.paths import names_files, root_for
from orchestrator.data.readers.reader import READERS, Reader, Request
from orchestrator.data.samples import Samples
from orchestrator.data.tables.titles import LABEL_TITLES, PATH_TITLES, folded
from orchestrator.formats.delimiters import SPACES, delimiter_of, first_rows, usual_width
from orchestrator.options import matching

if TYPE_CHECKING:
    from orchestrator.data.tables.sheet import Sheet

WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq", ".parq")
_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".csv", ".tsv")
TABLE_SUFFIXES = (*_DELIMITED, *_PARQUET, *_JSON, *WORKBOOKS)


@READERS.register("table")
class TableFile(Reader):
    def recognises(self, path: Path, start: bytes) -> bool:
        return bool(parquet_files(path)) or (path.is_file() and path.suffix.lower() in (*_JSON, *WORKBOOKS))

    def read(self, path: Path, request: Request) -> Samples:
        return read_table(path, request)


def read_table(path: Path, request: Request, text: str | None = None) -> Samples:
    from orchestrator.data.tables.reading import table_samples

    return table_samples(sheet_for(path, request, text), request)


def sheet_for(path: Path, request: Request, text: str | None = None) -> "Sheet":
    from orchestrator.data.tables.sheet import open_sheet

    sheets = {} if request.sheets is None else request.sheets
    if path not in sheets:
        sheets[path] = open_sheet(path, request.options, text)
    return sheets[path]


def parquet_files(path: Path) -> list[Path]:
    """One file, those of a name with a `*` in it, or a folder of nothing but one table's parts."""
    if not path.is_dir():
        found = matching(path)
        return (
            sorted(found, key=lambda file: natural(file.name))
            if all(file.suffix.lower() in _PARQUET for file in found)
            else []
        )
    names = []
    with os.scandir(path) as entries:
        for name in (entry.name for entry in entries if entry.name[0] not in "._"):
            if not name.lower().endswith(_PARQUET):
                return []
            names.append(name)
    are_parts = len({re.split("[0-9]", name)[0] for name in names}) == 1  # Not train and test.
    return [path / name for name in sorted(names, key=natural)] if are_parts else []


def is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in _JSON or re.match(r'\s*\{\s*"', text) is not None


def is_table(path: Path, text: str, request: Request) -> bool:
    """Or else a list: a path and its labels on each line."""
    if is_json(path, text):
        return True
    delimiter, asked = delimiter_of(text, is_sample_name), request.options.columns
    rows, width = first_rows(text, delimiter or SPACES), usual_width(text, delimiter or SPACES)[0]
    titles = {folded(title) for title in (asked.path or "", *asked.label, *asked.features) if title}
    if delimiter and path.suffix.lower() in _DELIMITED:
        return True
    if titles and all(title.isdigit() and int(title) <= width for title in titles):
        return True
    above = list(itertools.takewhile(lambda cells: not any(map(is_sample_name, cells)), rows))
    headings = {folded(cell) for cells in above for cell in (*cells, " ".join(cells))}
    if any(not title.isdigit() for title in titles & headings) or (delimiter and headings & PATH_TITLES):
        return True
    if len(above) < len(rows) or width < 2 or names_files(root_for(path, request), [cells[0] for cells in rows[-3:]]):
        return False
    has_values = sum(number_in(cell) is not None for cell in rows[-1]) > 2
    return bool(headings.intersection(LABEL_TITLES)) or (width > 2 and bool(delimiter or has_values))
