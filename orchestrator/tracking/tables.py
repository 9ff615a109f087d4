"""Numbers, times and tables as text. Cells are never read as markup."""

import re

from rich import box
from rich.cells import cell_len
from rich.table import Column, Table
from rich.text import Text

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_NUMERIC = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?( ?(%|[kMGT]?B|bytes?))?|-?")


def shown_safely(text: str) -> str:
    """A file's name may hold control codes, which a terminal would obey."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def _cells(rows: list[list[str]]) -> list[list[str]]:
    return [[shown_safely(re.sub(r"[\n\t]+", " ", cell)) for cell in row] for row in rows]


def _numeric_columns(header: list[str], rows: list[list[str]]) -> list[bool]:
    return [all(_NUMERIC.fullmatch(row[column]) for row in rows) for column in range(len(header))]


def rich_table(header: list[str], rows: list[list[str]]) -> Table:
    columns = (
        Column(Text(shown_safely(name)), justify="right" if numeric else "left", overflow="fold")
        for name, numeric in zip(header, _numeric_columns(header, rows), strict=True)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in _cells(rows):
        table.add_row(*map(Text, row))
    return table


def plain_table(header: list[str], rows: list[list[str]]) -> str:
    """One line a row, however long."""
    lines = _cells([header, *rows])
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    numeric = _numeric_columns(header, rows)

    def padded(cell: str, width: int, to_the_right: bool) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if to_the_right else cell + space

    return "\n".join("  ".join(map(padded, line, widths, numeric)).rstrip() for line in lines)
