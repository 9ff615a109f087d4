"""What divides the cells of a text, by its first lines. A plain list need not wait for a table's libraries to load."""

import re
from collections import Counter
from collections.abc import Callable

SPACES = " "
"""Stands for any run of them."""
EXCEL_HINT = re.compile(r'"?sep=([\t !#-~])"?[\t;,]*(?=\n)')
_DELIMITERS = "\t;|,"
_HEAD = re.compile(r"(?:(?:[ \t;|,]*\n|[#/].*\n)*+.*\n?){,60}")
"""Lines enough to tell the delimiter, however many blank ones and comments lie between them."""
_QUOTED = re.compile(r'(?<![^\n\t;|, =])"(?:[^"]|"")*+"')
_MOST_CELLS = 200


def _head(text: str) -> str:
    return next(_HEAD.finditer(text))[0]


def _lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip(_DELIMITERS + " ") and not line.startswith("# ")]


def first_rows(text: str, delimiter: str) -> list[list[str]]:
    """Roughly: only a row's first and last cells are there, and quotes protect nothing."""
    rows = (line.split(None if delimiter == SPACES else delimiter) for line in _lines(_head(text)))
    return [[cell.strip("\"' ") for cell in (*row[:_MOST_CELLS], *row[_MOST_CELLS:][-_MOST_CELLS:])] for row in rows]


def usual_width(text: str, delimiter: str) -> tuple[int, int]:
    """The commonest count of cells in a row, and how many of the first rows have it."""
    lines = _lines(_QUOTED.sub("_", _head(text)))
    widths = [len(line.split()) if delimiter == SPACES else line.count(delimiter) + 1 for line in reversed(lines)]
    return Counter([width for width in widths if width > 1] or [1]).most_common(1)[0]


def delimiter_of(text: str, is_file_name: Callable[[str], bool]) -> str | None:
    """The one that sets file names apart, and divides most rows alike. A comma, which may be a decimal one, is last."""
    if hint := EXCEL_HINT.match(text):
        return hint[1]

    def merit(delimiter: str) -> tuple[int, int]:
        named = sum(len(cells) > 1 and any(map(is_file_name, cells)) for cells in first_rows(text, delimiter))
        width, count = usual_width(text, delimiter)
        return named, count * (width > 1)

    best = max(_DELIMITERS, key=merit)
    if best == "\t" and all(re.search(r"[0-9] {2,}[-0-9]", cells[0]) for cells in first_rows(text, best)[-3:]):
        return None  # Numbers that are aligned with spaces, before a tab.
    dividing = sum(len(cells) > 1 for cells in first_rows(text, best))
    return best if dividing and dividing >= len(_lines(_QUOTED.sub("_", _head(text)))) / 3 else None
