"""Rows that sum up the others, as spreadsheets have them."""

import math

import numpy as np
import pyarrow.compute as pc

from orchestrator.data.tables.numbers import Readings, Shows
from orchestrator.data.tables.sheet import Sheet
from orchestrator.formats.grid import as_flags, is_numeric

_TOTAL = (
    r"^((grand|sub|overall)[ -]?)?(totals?|totaal|totale?|sum|summe?|somme|suma|gesamt(summe|ergebnis)?|average|mean|"
    r"итого|合计|总计|合計|小计)\s*:?$|^total |\stotal$"
)
_MOST_AT_THE_END = 5
_FEWEST_ROWS = 6
_ROWS_TRIED, _COLUMNS_TRIED = 1000, 200


def total_rows(sheet: Sheet) -> list[int]:
    """Their positions: by a title, at the table's end or beside a sum; or by the sums alone, in the last row."""
    titled = np.zeros(len(sheet), bool)
    for column in range(min(3, len(sheet.titles))):
        if not is_numeric(cells := sheet.cells(column)):
            titled |= as_flags(pc.match_substring_regex(cells, _TOTAL, ignore_case=True))
    numbers = sheet.numbers(range(min(len(sheet.titles), _COLUMNS_TRIED)))

    def sums_up(row: int, parts: np.ndarray) -> list[bool]:
        """For each column in which the row has a number other than 0."""
        return [_is_sum(each, row, parts) for each in numbers if abs(each.values[row]) > 0]

    plain, found, start = np.flatnonzero(~titled), [], 0
    is_rare = titled.sum() <= _MOST_AT_THE_END and len(plain) > 1
    for row in np.flatnonzero(titled).tolist():
        is_at_end = is_rare and row > plain[-1]
        if is_at_end or any(sums_up(row, plain if row in (0, len(sheet) - 1) else np.arange(start, row))):
            found.append(row)
        elif not found and row > _ROWS_TRIED and not is_rare:  # It is a category of that name.
            break
        start = row + 1
    if len(sheet) >= _FEWEST_ROWS and not titled[-1]:
        filled = [each for each in numbers if abs(each.values[-1]) > 0]
        is_total = len(filled) > 1 and all(_is_sum(each, -1, plain[:-1]) for each in filled)
        found += [len(sheet) - 1] * is_total
    return found


def _is_sum(column: Readings, row: int, parts: np.ndarray) -> bool:
    """Whichever the decimal mark turns out to be."""
    marks = ".," if column.shown & (Shows.DOUBTFUL_POINT | Shows.DOUBTFUL_COMMA).value else "."
    sums = ((np.nansum(values[parts]), values[row]) for values in map(column.with_decimal, marks))
    return any(math.isclose(*pair, rel_tol=2e-3) for pair in sums) and bool(np.count_nonzero(column.values[parts]) > 1)
