"""Each column's type, found from all its cells, and its values in that type."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from orchestrator.data.cells import NO_NUMBER, not_a_number
from orchestrator.data.options import DataOptions, DateOrder
from orchestrator.data.tables.column import Feature
from orchestrator.data.tables.dates import ORDERS, has_an_order, read_dates
from orchestrator.data.tables.numbers import DOUBTFUL, Readings, Shows, is_currency
from orchestrator.data.tables.sheet import Sheet
from orchestrator.data.tables.titles import in_yaml, words_in
from orchestrator.errors import Place, Problem, listing

OPEN_DECIMAL, OPEN_DATE_ORDER = "decimal", "date_order"
"""Kinds of problem, each named after the key that settles it."""
_FEW = 20
"""Distinct values, up to which a column may be a category whatever they look like."""
_STRAYS = 0.05
"""The share of a column's cells that can be mistakes."""
_MEASURES = {
    *("mg", "g", "kg", "t", "lb", "oz", "mm", "cm", "m", "km", "in", "ft", "mi", "ml", "cl", "l"),
    *("k", "bn", "kb", "mb", "gb", "tb", "w", "kw", "°c", "°f"),
}
_EXCEL_EPOCH = 25569
_WORDS_TRIED = 50


@dataclass(frozen=True)
class Typed:
    feature: Feature
    values: np.ndarray
    """As a `TableColumn` holds them."""
    words: Sequence[str] = ()
    bad: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """The rows whose cell is not of the type."""
    problem: Problem | None = None
    """Where the file leaves open how to read it."""


def typed_columns(
    sheet: Sheet, columns: Sequence[int], options: DataOptions, known: Mapping[int, Feature] | None = None
) -> list[Typed]:
    """`known` are the types that are settled, by `columns.types` or by training."""
    known, readings = known or {}, sheet.numbers(columns)
    # The whole table has one way to write numbers, and one to write dates.
    is_doubtful = any(each.shown & (Shows.DOUBTFUL_POINT | Shows.DOUBTFUL_COMMA).value for each in readings)
    everything = sheet.numbers(range(len(sheet.titles))) if is_doubtful else readings
    marks = {mark for each in everything if len(each.rows(Shows.WORD)) <= _STRAYS * len(sheet) for mark in each.marks}
    found, dates = {}, {}
    for column, numbers in zip(columns, readings, strict=True):
        feature = known.get(column)
        if feature.type == "number" if feature else _are_numbers(sheet, column, numbers):
            found[column] = _number(sheet, column, numbers, options, marks, feature)
        elif (not feature or feature.type == "date") and (days := _days(sheet, column, numbers, feature, options)):
            dates[column] = days
        else:
            words, codes = sheet.words(column)
            found[column] = Typed(Feature(title=sheet.titles[column], type="category"), codes, words)
    orders = {next(iter(days)) for days in dates.values() if len(days) == 1} - {None}
    found |= {column: _date(sheet, column, days, orders, options, known.get(column)) for column, days in dates.items()}
    return [found[column] for column in columns]


def _are_numbers(sheet: Sheet, column: int, numbers: Readings) -> bool:
    """Most cells are, and the others look like mistakes."""
    if not numbers.shown & (Shows.WORD | Shows.CODE).value and not numbers.units:
        return True
    strays, values = numbers.rows(Shows.WORD), numbers.values[~np.isnan(numbers.values)]
    is_whole = bool((values == np.round(values)).all())
    if len(values) <= len(strays) or (numbers.shown & Shows.CODE.value and is_whole):
        return False
    is_few = is_whole and len(np.unique(values)) <= min(_FEW, len(values) / 3)
    if len(numbers.units) > 1 and not (
        all(unit in _MEASURES or is_currency(unit) for unit in numbers.units) and not is_few
    ):
        strays = np.concatenate([strays, *sorted(numbers.units.values(), key=len)[:-1]])
    elif numbers.units and not _usual_unit(numbers, sheet.titles[column]):
        strays = np.concatenate([strays, *numbers.units.values()])
    counts = Counter(sheet.texts(column, strays))
    if not is_whole and len(values) > len(strays) and len(np.unique(values)) > _FEW:
        return True  # As a category, it would be lost.
    if is_few and any(count > 1 and not word.startswith("#") for word, count in counts.items()):
        return False  # Such as 0, 1, 2 and 3+.
    return len(strays) <= max(1, _STRAYS * len(values)) or (
        len(counts) <= 3 and not is_few and len(values) > 2 * len(strays)
    )


def _usual_unit(numbers: Readings, title: str) -> str:
    """One `5k` among plain numbers is a mistake, and one `$5` is not."""
    if not numbers.units:
        return ""
    unit = max(numbers.units, key=lambda unit: len(numbers.units[unit]))
    is_common = 2 * sum(map(len, numbers.units.values())) >= np.count_nonzero(~np.isnan(numbers.values))
    return unit if is_common or is_currency(unit) or unit == "%" or unit in words_in(title) else ""


def _number(
    sheet: Sheet, column: int, numbers: Readings, options: DataOptions, marks: set[str], known: Feature | None
) -> Typed:
    title, problem = sheet.titles[column], None
    unit = (known.unit if known else "") or _usual_unit(numbers, title)
    others = [rows for other, rows in numbers.units.items() if other != unit]
    bad = np.sort(np.concatenate([numbers.rows(Shows.WORD), *others])) if others else numbers.rows(Shows.WORD)
    if not known and sum(map(len, others)) > max(1, _STRAYS * len(sheet)) and unit:
        fix = f"write them all in one unit; or `data.columns.types: {{{in_yaml(title)}: category}}` takes them as words"
        problem = Problem(f"the column `{title}` has several units: {listing(numbers.units)}", fix, sheet.place)
    doubtful = {mark: rows for mark, flag in DOUBTFUL.items() if len(rows := numbers.rows(flag))}
    decimal = _decimal_mark(numbers, marks, options, known, sheet.grid.delimiter)
    if doubtful and not decimal:
        row = int(min(rows[0] for rows in doubtful.values()))
        digits = re.sub("[^0-9.,]", "", sheet.cells(column)[row].as_py()).strip(".")
        message = f"in the column `{title}`, {not_a_number(digits)}"
        fix = 'set `data.decimal` to the decimal mark, "." or ","'
        problem = Problem(message, fix, Place(sheet.path, int(sheet.lines[row])), kind=OPEN_DECIMAL)
    values = numbers.with_decimal(decimal or ".")
    if len(bad):
        values = np.where(np.isin(np.arange(len(values)), bad), np.nan, values)
    feature = Feature(title=title, unit=unit, decimal=decimal, exact=_needs_more_digits(values))
    return Typed(feature, values, bad=bad, problem=problem)


def _decimal_mark(
    numbers: Readings, marks: set[str], options: DataOptions, known: Feature | None, delimiter: str
) -> Literal[".", ","] | None:
    """By the column itself, the key, the table's other columns, the delimiter, and what training had."""
    point = set() if numbers.shown & Shows.DOUBTFUL_COMMA.value or delimiter == ";" else {"."}
    if point and delimiter not in ("", ",") and len(rows := numbers.rows(Shows.DOUBTFUL_POINT)):
        # Who writes 850 would not write 1.200 for a decimal.
        has_zeros = (np.round(numbers.values[rows] * 1000) % 10 == 0).any()
        point = set() if has_zeros and (np.abs(numbers.values[numbers.shows == 0]) > 0).any() else point
    trained = known.decimal if known else None
    evidence = [
        numbers.marks,
        set(options.decimal or ""),
        marks,
        point if delimiter == "," else set(),
        set(trained or ""),
        point,
    ]
    if len(numbers.marks) > 1:
        return options.decimal
    return next(("." if each == {"."} else "," for each in evidence if len(each) == 1), None)


def _needs_more_digits(values: np.ndarray) -> bool:
    large = values[np.abs(values) > 2**24]
    return len(large) > 1 and len(np.unique(large.astype(np.float32))) < len(np.unique(large))


Days = dict[DateOrder | None, np.ndarray]
"""The rows' days, for each order that reads as many cells as any. None is for dates that have no such order."""


def _days(sheet: Sheet, column: int, numbers: Readings, known: Feature | None, options: DataOptions) -> Days:
    """Empty if it holds no dates. What is no date is infinite."""
    words, codes = sheet.words(column)
    is_missing = np.array([word.casefold() in NO_NUMBER or word.startswith("0000-00") for word in words])
    tried = list(itertools.islice(itertools.compress(words, ~is_missing), _WORDS_TRIED))
    if not known and 2 * max(np.isfinite(read_dates(tried, order)).sum() for order in ORDERS) <= len(tried):
        return {}
    orders: Sequence[DateOrder | None] = [None]
    if ordered := next(filter(has_an_order, words), None):
        is_ymd = "ymd" in (options.date_order, known and known.date_order)
        orders = ["ymd"] if is_ymd else ORDERS
    found = {order: read_dates(words, order or "dmy") for order in orders}
    most = max(np.isfinite(days).sum() for days in found.values())
    found = {order: days for order, days in found.items() if np.isfinite(days).sum() == most}
    if len(found) > 1 and ordered and "." in ordered[:3] and not options.date_order:  # Points follow the day.
        del found["mdy"]
    by_row = {
        order: np.where(is_missing, np.nan, np.nan_to_num(days, nan=np.inf))[codes] for order, days in found.items()
    }
    if known:  # A spreadsheet's own count of days.
        is_serial = (numbers.values > 10_000) & (numbers.values < 100_000)
        return {order: np.where(is_serial, numbers.values - _EXCEL_EPOCH, days) for order, days in by_row.items()}
    days = next(iter(by_row.values()))
    return by_row if np.isinf(days).sum() <= max(1, _STRAYS * np.isfinite(days).sum()) else {}


def _date(
    sheet: Sheet, column: int, days: Days, orders: set[DateOrder | None], options: DataOptions, known: Feature | None
) -> Typed:
    title, problem = sheet.titles[column], None
    evidence = [*orders] if len(orders) == 1 else []
    choices = [*days] if len(days) == 1 else [options.date_order, *evidence, known.date_order if known else None]
    order = next((order for order in choices if order in days), None)
    values = days.get(order, next(iter(days.values())))
    if order not in days and len(differing := np.flatnonzero(np.abs(days["dmy"] - days["mdy"]) > 0)):
        cell = sheet.cells(column)[differing[0]]
        message = f"in the column `{title}`, `{cell}` could have the day or the month first"
        problem = Problem(
            message,
            "set `data.date_order` to dmy or mdy",
            Place(sheet.path, int(sheet.lines[differing[0]])),
            kind=OPEN_DATE_ORDER,
        )
    feature, is_bad = Feature(title=title, type="date", date_order=order), np.isinf(values)
    return Typed(feature, np.where(is_bad, np.nan, values), bad=np.flatnonzero(is_bad), problem=problem)
