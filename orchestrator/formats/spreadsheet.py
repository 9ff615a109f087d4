"""CSV that is safe to open in a spreadsheet."""

import csv
import itertools
import re
from collections.abc import Iterable
from typing import TextIO

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_DOUBTFUL = re.compile(r"\r|\n[\s=+\-@]")
"""A quick test of many rows, each cell after a newline."""
_BATCH = 256
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_text(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, quoted or not. A leading apostrophe keeps it text."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


class CsvWriter:
    def __init__(self, stream: TextIO) -> None:
        self._plain = csv.writer(stream, lineterminator="\n")
        # Before Python 3.13, a carriage return is quoted only if the line ending has one.
        self._quoting = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)

    def writerow(self, row: Iterable[object]) -> None:
        cells = tuple(row)
        has_return = any(isinstance(cell, str) and "\r" in cell for cell in cells)
        (self._quoting if has_return else self._plain).writerow(map(as_text, cells))

    def writerows(self, rows: Iterable[Iterable[object]]) -> None:
        remaining = map(tuple, rows)
        while batch := list(itertools.islice(remaining, _BATCH)):
            if _DOUBTFUL.search("\n".join(("", *map(str, itertools.chain.from_iterable(batch))))):
                for row in batch:
                    self.writerow(row)
            else:
                self._plain.writerows(batch)


def csv_writer(stream: TextIO) -> CsvWriter:
    return CsvWriter(stream)
