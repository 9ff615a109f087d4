"""Columns of numbers as people write them: with either decimal mark, thousands marks, currency signs and units."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from orchestrator.data.cells import NO_NUMBER, narrowed
from orchestrator.formats.grid import as_flags, distinct_texts, is_numeric
from orchestrator.rows import grouped_by

_CELLS_AT_ONCE = 2**19
"""Short columns are read together, since each call into pyarrow has a cost of its own."""
_SIMPLE = r"^[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,3})?$"
_DOUBTFUL = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_CODE = r"^(0[0-9]+|[0-9]{17,})$"
"""Leading zeros, or more digits than any number keeps."""
_CURRENCY = (
    r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿₫₦₱]|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|Rs\.?|Rp|kr\.?|元)"
)
_WRITTEN = re.compile(
    rf"(?P<sign>[+\-–(]?) ?(?P<before>{_CURRENCY})? ?(?P<inner>[+\-(]?)"
    r"(?P<digits>[0-9][0-9., '’]*(?<=[0-9])(?:[eE][+-]?[0-9]{1,3})?|[.,][0-9]+)"
    r" ?(?P<after>(?:[^\W\d_]|[%‰°$€£¥₹₩₽])(?:[^\W\d_]|[/°.·% ]){0,14}[23]?)?(?P<closing>\)?)"
)
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[., '’])(?:[0-9]{2,3}(?P=mark))*[0-9]{3}(?:(?!(?P=mark))[.,][0-9]+)?")
_POWERS = 10.0 ** np.arange(17)
_LONGEST = 60
OTHER_MARK = {".": ",", ",": "."}


class Shows(IntFlag):
    """What one cell says beside its value."""

    POINT = 1
    COMMA = 2
    """These two are decimal marks."""
    DOUBTFUL_POINT = 4
    DOUBTFUL_COMMA = 8
    """As in 1,234. The value is that of a decimal mark."""
    CODE = 16
    WORD = 32
    """It is neither a number nor missing."""


_SURE = {".": Shows.POINT, ",": Shows.COMMA}
DOUBTFUL = {".": Shows.DOUBTFUL_POINT, ",": Shows.DOUBTFUL_COMMA}


@dataclass(frozen=True)
class Readings:
    """One column, read as numbers as far as it can be."""

    values: np.ndarray
    """NaN for what is missing, or a word."""
    shows: np.ndarray
    units: Mapping[str, np.ndarray]
    """The rows that have each."""

    @functools.cached_property
    def shown(self) -> int:
        return int(np.bitwise_or.reduce(self.shows))

    @property
    def marks(self) -> set[str]:
        """The decimal marks that it is sure to have."""
        return {mark for mark, flag in _SURE.items() if self.shown & flag.value}

    def rows(self, flag: Shows) -> np.ndarray:
        return np.flatnonzero(self.shows & flag.value) if self.shown & flag.value else np.zeros(0, int)

    def with_decimal(self, mark: str) -> np.ndarray:
        if not len(thousands := self.rows(DOUBTFUL[OTHER_MARK[mark]])):
            return self.values
        values = self.values.copy()
        values[thousands] = np.round(values[thousands] * 1000)
        return values


def read_numbers(columns: Sequence[pa.Array]) -> list[Readings]:
    found = {position: _typed(column) for position, column in enumerate(columns) if is_numeric(column)}
    texts = [position for position in range(len(columns)) if position not in found]
    rows = len(columns[0]) if columns else 0
    step = max(1, _CELLS_AT_ONCE // max(1, rows))
    for start in range(0, len(texts), step):
        positions = texts[start : start + step]
        values, shows, unit_of, units = _read(pa.concat_arrays([columns[position] for position in positions]))
        for slot, position in enumerate(positions):
            own = slice(slot * rows, (slot + 1) * rows)
            found[position] = Readings(values[own], shows[own], _rows_by_unit(unit_of[own], units) if units else {})
    return [found[position] for position in range(len(columns))]


def _rows_by_unit(unit_of: np.ndarray, units: list[str]) -> dict[str, np.ndarray]:
    return {units[unit_of[rows[0]] - 1]: rows for rows in grouped_by(np.flatnonzero(unit_of), unit_of)}


def _typed(column: pa.Array) -> Readings:
    values = np.array(column.to_numpy(zero_copy_only=False), np.float64)
    is_code = np.abs(values) >= 1e16 if pa.types.is_integer(column.type) else False
    return _finite(values, np.zeros(len(values), np.uint8) | np.uint8(Shows.CODE) * is_code)


def _finite(values: np.ndarray, shows: np.ndarray) -> Readings:
    infinite = np.abs(values) > np.finfo(np.float32).max
    values[infinite], shows[infinite] = np.nan, Shows.WORD
    return Readings(values, shows, {})


def _read(cells: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
    """Also each cell's unit, counted from 1, and those units."""
    lengths = pc.binary_length(cells).to_numpy()
    point, comma = (pc.find_substring(cells, mark).to_numpy() for mark in ".,")

    def has(pattern: str, may_have: np.ndarray) -> np.ndarray:
        """A pattern is slow, so it is tried only where it can match."""
        found = np.zeros(len(cells), np.uint8)
        if len(rows := np.flatnonzero(may_have)):
            found[rows] = as_flags(pc.match_substring_regex(cells.take(rows), pattern))
        return found

    simple, is_simple = pc.replace_substring(cells, ",", ".") if (comma >= 0).any() else cells, lengths > 0
    try:
        numbers = pc.if_else(is_simple, simple, None).cast(pa.float64())
    except pa.ArrowInvalid:
        is_simple = has(_SIMPLE, is_simple).view(bool)
        numbers = pc.if_else(is_simple, simple, None).cast(pa.float64())
    values, mark = np.array(numbers.to_numpy(zero_copy_only=False)), np.maximum(point, comma)
    shows = (point >= 0).view(np.uint8) | (comma >= 0).view(np.uint8) << 1
    shows <<= 2 * has(_DOUBTFUL, (mark > 0) & (lengths - mark == 4))
    may_be_code = (mark < 0) & ((lengths > 16) | ((lengths > 1) & (np.abs(values) < _POWERS[lengths.clip(1, 17) - 1])))
    shows |= has(_CODE, may_be_code) * np.uint8(Shows.CODE)
    unit_of, units = np.zeros(len(cells), np.int32), dict[str, int]()
    if len(rest := np.flatnonzero(~is_simple)):  # Each distinct one of these is read once, in Python.
        words, codes = distinct_texts(cells.take(rest))
        own_values, own_shows, own_units = zip(*map(_written, words), strict=True)
        values[rest], shows[rest] = np.array(own_values)[codes], np.array(own_shows)[codes]
        unit_of[rest] = np.array([units.setdefault(unit, len(units) + 1) if unit else 0 for unit in own_units])[codes]
    _finite(values, shows)
    return values, shows, unit_of, list(units)


def _written(cell: str) -> tuple[float, int, str]:
    """The value, what it shows, and the unit."""
    cell = narrowed(cell)
    if cell.casefold() in NO_NUMBER:
        return math.nan, 0, ""
    # As in 12,- and 12-
    cell = re.sub(r"^([0-9.,]*[0-9])-$", r"-\1", re.sub(r"(?<=[0-9])([.,])[-–]+(?=$| )", r"\g<1>0", cell))
    parts = _WRITTEN.fullmatch(cell) if len(cell) <= _LONGEST else None
    if not parts or ("(" in parts["sign"] + parts["inner"]) != bool(parts["closing"]):
        return math.nan, Shows.WORD, ""
    digits, shows = parts["digits"], 0
    if re.match(_DOUBTFUL, digits):
        shows = DOUBTFUL[digits[-4]]
        if digits[-4] == "," and parts["before"] in ("$", "US$", "£", "¥", "₹"):  # None has a decimal comma.
            digits, shows = digits.replace(",", ""), 0
    else:
        if grouped := _GROUPED.fullmatch(digits):
            digits, shows = digits.replace(grouped["mark"], ""), _SURE.get(OTHER_MARK.get(grouped["mark"], ""), 0)
        if not re.match(_SIMPLE, digits):
            return math.nan, Shows.WORD, ""
        shows |= Shows.POINT * ("." in digits) | Shows.COMMA * ("," in digits)
    is_negative = not set("-–(").isdisjoint(parts["sign"] + parts["inner"])  # Accountants write a loss as (12).
    unit = (parts["before"] or "") + (parts["after"] or "").strip(" .")
    unit = unit.casefold().removesuffix("s") if len(unit) > 2 else unit.casefold()
    return float(digits.replace(",", ".")) * (-1 if is_negative else 1), shows, unit


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit, re.IGNORECASE) is not None
