"""Which of a table's first rows has the titles, if any has."""

import itertools
import re
import statistics
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from orchestrator.data.cells import is_blank
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.tables.titles import COLUMNS_TRIED, folded

FirstRows = Mapping[int, list[str]]
"""By their position in the grid, without blank ones and comments."""


def is_value(cell: str) -> bool:
    """Loosely: a number, an amount or a date."""
    return re.match(r"[-+(]?[$€£¥]? ?[.,]?\d[\d.,:/ T+eE-]*\W{0,2}$", cell) is not None


def filled_width(cells: Sequence[str]) -> int:
    return next((len(cells) - back for back, cell in enumerate(reversed(cells)) if cell), 0)


def find_header(rows: FirstRows, width: int, known: Collection[str]) -> tuple[list[str], int, int]:
    """The titles, their row, and the row of the first sample. One of the `known` titles speaks for a row."""
    filled = {row: sum(map(bool, cells)) for row, cells in rows.items()}
    usual = statistics.median_high(filled.values()) if rows else 0
    full = [row for row in rows if filled[row] >= min(2, width) and 2 * filled[row] > usual]
    for row in itertools.takewhile(lambda row: not any(map(is_sample_name, rows[row])), full):
        # A shop may be named Target, so such a word must not come again in its column, nor follow a row as full.
        is_first = all(filled[earlier] < filled[row] for earlier in full if earlier < row)
        titled = [at for at, cell in enumerate(rows[row]) if folded(cell) in known]
        if titled and (
            (is_first and rows[row][titled[0]] not in _under(rows, row, titled[0])) or _tops_values(rows, row)
        ):
            return rows[row], row, row + 1
        if sum(map(is_value, rows[row])) * 2 > filled[row] > 2:
            break
    # A heading may have a few cells too, such as a date beside its caption.
    full = [row for row in full if filled_width(rows[row]) >= min(usual, 3) or row >= full[-1] or _is_sample(rows, row)]
    if not full:
        return [], -1, next(iter(rows), 0)
    if _is_sample(rows, full[0]):
        return [], -1, min(row for row in rows if row == full[0] or any(map(is_sample_name, rows[row])))
    return rows[full[0]], full[0], full[0] + 1


def _under(rows: FirstRows, row: int, position: int) -> list[str]:
    below = (cells[position] for later, cells in rows.items() if later > row and len(cells) > position)
    return [cell for cell in below if not is_blank(cell, among_numbers=True)]


def _tops_values(rows: FirstRows, row: int) -> bool:
    """Whether it has a word over a column of numbers, dates or image names."""
    for position, cell in enumerate(rows[row][:COLUMNS_TRIED]):
        if not (is_value(cell) or is_blank(cell, among_numbers=True)):
            under = _under(rows, row, position)
            if 2 * sum(is_value(each) or is_sample_name(each) for each in under) > len(under):
                return True
    return False


def _is_sample(rows: FirstRows, row: int) -> bool:
    """It has a value, or a word that comes again below, and nothing that only a header has."""
    cells = rows[row][:COLUMNS_TRIED]
    if any(map(is_sample_name, rows[row])):
        return True
    below = next((others for later, others in rows.items() if later > row), [])
    if _tops_values(rows, row) or (_counts_up(cells) and not _counts_up(below[:COLUMNS_TRIED])):
        return False
    return any(is_value(cell) or cell in _under(rows, row, position) for position, cell in enumerate(cells))


def _counts_up(cells: list[str]) -> bool:
    """As years do, and the numbers that pandas gives to columns without titles."""
    numbers = [int(cell) for cell in cells if cell.isascii() and cell.isdigit() and len(cell) < 9]
    is_all = len(numbers) > 2 and len(numbers) == sum(map(is_value, cells))
    return is_all and (numbers[0] == 0 or 1800 < numbers[0] < 2200) and set(np.diff(numbers).tolist()) == {1}
