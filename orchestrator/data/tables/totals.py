"""Rows that sum up the others, as spreadsheets have them."""

import math

import numpy as np
import pyarrow.compute as pc

from orchestrator.data.tables.numbers import Readings, Shows
from orchestrator.data.tables.sheet import Sheet
from orchestrator.data.tables.titles import COLUMNS_TRIED
from orchestrator.formats.grid import as_flags, is_numeric

_TOTAL = (
    r"((grand|sub|overall)[ -]?)?(totals?|totaal|totale?|sum|summe?|somme|suma|gesamt(summe|ergebnis)?|"
    r"итого|合计|总计|合計|小计)\s*:?"
)
_DOUBTFUL = r"total .*|.* total|(average|mean)\s*:?"
"""A firm or a grade may have such a name."""
_MOST_AT_THE_END = 5
_FEWEST_ROWS = 6
_ROWS_TRIED, _TITLES_TRIED = 1000, 12


def total_rows(sheet: Sheet) -> list[int]:
    """Their positions: by a title, at the table's end or beside a sum; or by the sums alone, in the last row."""
    numbers = sheet.numbers(range(min(len(sheet.titles), COLUMNS_TRIED)))
    titled, is_sure = np.zeros((2, len(sheet)), bool)
    for column, each in enumerate(numbers[:_TITLES_TRIED]):
        words = sheet.cells(column).take(rows := each.rows(Shows.WORD))
        if len(rows) and not is_numeric(words):
            titled[rows] |= as_flags(pc.match_substring_regex(words, f"^({_TOTAL}|{_DOUBTFUL})$", ignore_case=True))
            sure = rows[as_flags(pc.match_substring_regex(words, f"^{_TOTAL}$", ignore_case=True))]
            is_sure[sure] |= len(set(sheet.cells(column).take(sure).to_pylist())) == len(sure)

    def sums_up(row: int, parts: np.ndarray) -> list[bool]:
        """For each column in which the row has a number other than 0."""
        return [_is_sum(each, row, parts) for each in numbers if abs(each.values[row]) > 0]

    plain, found, start = np.flatnonzero(~titled), [], 0
    for row in np.flatnonzero(titled).tolist() if len(plain) > 1 else ():
        is_at_end = row > plain[-1] and len(sheet) - plain[-1] <= _MOST_AT_THE_END
        parts = [np.arange(start, row), *[plain] * bool(is_at_end or row == 0)]
        if (is_at_end and (is_sure[row] or _are_means(numbers, row, plain))) or any(
            any(sums_up(row, own)) for own in parts
        ):
            found.append(row)
        elif not found and row > _ROWS_TRIED and titled.sum() > _MOST_AT_THE_END:  # It is a category of that name.
            break
        start = row + 1
    if len(sheet) >= _FEWEST_ROWS and not titled[-1] and len(plain) > 2:
        agreeing, has_words = (
            sums_up(len(sheet) - 1, plain[:-1]),
            any(each.shows[-1] & Shows.WORD.value for each in numbers),
        )
        stands_alone = (
            agreeing == [True]
            and not has_words
            and sum(not np.isnan(each.values[-1]) for each in numbers) == 1 < len(numbers)
        )
        found += [len(sheet) - 1] * (stands_alone or 2 * sum(agreeing) > max(2, len(agreeing)))
    return found


def _are_means(numbers: list[Readings], row: int, parts: np.ndarray) -> bool:
    filled = [
        each.values for each in numbers if not np.isnan(each.values[row]) and not np.isnan(each.values[parts]).all()
    ]
    return bool(filled) and all(math.isclose(np.nanmean(values[parts]), values[row], rel_tol=0.01) for values in filled)


def _is_sum(column: Readings, row: int, parts: np.ndarray) -> bool:
    """Whichever the decimal mark turns out to be."""
    marks = ".," if column.shown & (Shows.DOUBTFUL_POINT | Shows.DOUBTFUL_COMMA).value else "."
    sums = ((np.nansum(values[parts]), values[row]) for values in map(column.with_decimal, marks))
    return any(math.isclose(*pair, rel_tol=2e-3) for pair in sums) and bool(np.count_nonzero(column.values[parts]) > 1)
