"""Text files: read in whatever encoding people saved them, and written as CSV that is safe to open in a spreadsheet."""

import csv
import itertools
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from orchestrator.errors import InputError, Place, Problem

# Among all encodings, a short list is often taken for the wrong one.
_OTHER_ENCODINGS = ["utf_16", "utf_32", "gb18030", "cp1252"]
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_DOUBTFUL = re.compile(r"\r|\n[\s=+\-@]")
"""A quick test of many rows, each cell after a newline."""
_BATCH = 256
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def read_text(path: Path, encoding: str | None = None) -> str:
    """With every kind of line ending as a newline."""
    fix = "save it as UTF-8 text, or name its encoding in `data.encoding`"
    try:
        raw = path.read_bytes()
        text = raw.decode(encoding) if encoding else _decoded(raw)
    except OSError as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", place=Place(path))) from None
    except UnicodeError:
        raise InputError(Problem(f"this is not {encoding} text", fix, Place(path))) from None
    if text is None or "\0" in text:
        raise InputError(Problem("this is not text in a known encoding", fix, Place(path)))
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _decoded(raw: bytes) -> str | None:
    # UTF-8 is not up for detection, which takes words as plain as maçã for GBK.
    with suppress(UnicodeDecodeError):
        return raw.decode()
    from charset_normalizer import from_bytes

    best = from_bytes(raw, threshold=math.inf, cp_isolation=_OTHER_ENCODINGS, preemptive_behaviour=False).best()
    return None if best is None else str(best)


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
