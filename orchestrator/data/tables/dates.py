"""Dates and times as people write them, as days since 1970. A time with a zone becomes UTC."""

import datetime
import functools
import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from dateutil import parser

from orchestrator.data.cells import clean
from orchestrator.data.options import DateOrder

_TIME = re.compile(
    r"(?:^|[ T,_]+)(?P<hour>[0-2]?[0-9]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-6][0-9](?:[.,][0-9]+)?))?"
    r" ?(?P<half>[AaPp])?(?:\.?[Mm]\.?)? ?(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<hours>[01][0-9]):?(?P<minutes>[0-5][0-9])?)?$"
)
_YEAR_FIRST = re.compile(
    r"([12][0-9]{3})(?:[-/.年] ?([0-9]{1,2})(?:[-/.月] ?([0-9]{1,2})[日.]?|月)?|([01][0-9])([0-3][0-9]))"
)
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?([12][0-9]{3}|[0-9]{2})")
_MONTH = re.compile(r"(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
_COMPACT = re.compile(r"^([0-9]{8})T([0-9]{2})([0-9]{2})([0-9]{2})")
_EPOCH = datetime.date(1970, 1, 1).toordinal()
_LONGEST = 50
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")


class _Years(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """As POSIX has it. dateutil's own rule moves with today's date."""
        return year if year > 99 else year + (2000 if year < 69 else 1900)


_YEARS = _Years()


def read_dates(words: Sequence[str], order: DateOrder) -> np.ndarray:
    """NaN for what is no date in this order."""
    day_of = functools.cache(functools.partial(_day, order=order))
    days = np.full(len(words), np.nan)
    for position, word in enumerate(words):
        if 3 < len(word) <= _LONGEST:
            word = _COMPACT.sub(r"\1 \2:\3:\4", clean(word)) if "T" in word else clean(word)
            time = _TIME.search(word)
            days[position] = (
                (day_of(word[: time.start()]) if time.start() else 0) + _part_of_day(time) if time else day_of(word)
            )
    return days


def has_an_order(word: str) -> bool:
    """Whether it could be read with the day or the month first."""
    return _YEAR_LAST.match(word) is not None


def _day(text: str, order: DateOrder) -> float:
    with suppress(ValueError, OverflowError):
        if parts := _YEAR_FIRST.fullmatch(text):
            year, month, day = (*map(int, filter(None, parts.groups())), 1)[:3]
        elif parts := _YEAR_LAST.fullmatch(text):
            by_letter = dict(zip(order, map(int, parts.group(1, 3, 4)), strict=True))
            year, month, day = _YEARS.convertyear(by_letter["y"]), by_letter["m"], by_letter["d"]
        elif parts := re.fullmatch(r"([A-Za-z]{3})-([0-9]{2})", text):  # A spreadsheet's month.
            year, month, day = _YEARS.convertyear(int(parts[2])), _YEARS.month(parts[1]) or 0, 1
        elif _MONTH.search(text) and re.search(r"[0-9]{4}|[0-9]\D+[0-9]{2}", text):
            with warnings.catch_warnings(action="ignore"):
                year, month, day = parser.parse(text, _YEARS, default=datetime.datetime(1970, 1, 1)).timetuple()[:3]
        else:
            return math.nan
        return datetime.date(year, month, day).toordinal() - _EPOCH
    return math.nan


def _part_of_day(time: re.Match[str]) -> float:
    hour = int(time["hour"]) % 12 + 12 * (time["half"] in "Pp") if time["half"] else int(time["hour"])
    zone = int(f"{time['sign']}1") * (60 * int(time["hours"]) + int(time["minutes"] or 0)) if time["sign"] else 0
    return ((60 * hour + int(time["minute"]) - zone) * 60 + float((time["second"] or "0").replace(",", "."))) / 86400
