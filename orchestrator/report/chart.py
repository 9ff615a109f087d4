"""Charts as data for `chart.html`. Places are percentages, so a chart fits any width, and its text stays text."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib import ticker

COLOURS = {
    "first": "#2f6fde",
    "second": "#e8710a",
    "third": "#1e9e5a",
    "fourth": "#a070e0",
    "fifth": "#b3a912",
    "sixth": "#12a5b8",
}
"""The looks that tell lines apart, as chart.css has them on a light page."""
_MARGIN = 4
_BELOW_THE_SCALE = 105
_FAR_OUTSIDE = 900
_DECADES = 30
"""The ratio of the ends from which an axis is logarithmic."""
_MOST_TICKS = 6
_MOST_NAMES = 16
_CHARACTERS_ACROSS = 36
"""Of a phone's chart."""


@dataclass(frozen=True)
class AxisScale:
    low: float
    high: float
    log: bool = False
    marked: Sequence[tuple[float, str]] = ()
    """Its ticks, unless they are to be round numbers."""
    whole: bool = False
    percent: bool = False

    @classmethod
    def around(cls, values: Iterable[float], log: bool | None = None) -> "AxisScale":
        """Unless `log` says, it is logarithmic where the values span decades."""
        known = [each for each in values if math.isfinite(each)] or [0.0, 1.0]
        low, high = min(known), max(known)
        if high - low <= 1e-9 * abs(high):
            room = abs(high) / 50 or 1
            return cls(low - room, high + room)
        return cls(low, high, low > 0 and (high >= _DECADES * low if log is None else log))

    @classmethod
    def of_shares(cls, values: Iterable[float]) -> "AxisScale":
        around = cls.around(values, log=False)
        return cls(max(0, around.low), around.high if around.low > 1 else min(1, around.high) or 1, percent=True)

    @classmethod
    def of_names(cls, names: Sequence[str]) -> "AxisScale":
        """For the values 0, 1, 2 and so on."""
        return cls(-0.4, len(names) - 0.6, marked=list(enumerate(names))[:: math.ceil(len(names) / _MOST_NAMES)])

    def at(self, value: float) -> float:
        """Below 0 or above 100 for what lies outside."""
        if self.log and value <= 0:
            return -_FAR_OUTSIDE
        low, high, at = map(math.log if self.log else float, (self.low, self.high, value))
        return round(
            min(max(_MARGIN + (100 - 2 * _MARGIN) * (at - low) / (high - low), -_FAR_OUTSIDE), _FAR_OUTSIDE), 1
        )

    def moved(self, value: float, percent: float) -> float:
        share = percent / (100 - 2 * _MARGIN)
        return value * (self.high / self.low) ** share if self.log else value + share * (self.high - self.low)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.at(value), label) for value, label in self.labelled]

    @property
    def labelled(self) -> Sequence[tuple[float, str]]:
        return self.marked or self._round_numbers()

    @property
    def longest_label(self) -> int:
        return max((len(label) for _, label in self.labelled), default=0)

    @property
    def is_crowded(self) -> bool:
        """Whether its labels would touch, side by side."""
        needed = ((len(a) + len(b) + 2) / 2 / (y - x or 0.1) for (x, a), (y, b) in itertools.pairwise(self.ticks))
        return 100 * max(needed, default=0) > _CHARACTERS_ACROSS

    def _round_numbers(self) -> list[tuple[float, str]]:
        most = _MOST_TICKS - 1 if max(-self.low, self.high) < 1e5 else 3  # Long numbers need room.
        locator: ticker.Locator = ticker.MaxNLocator(
            most, steps=[1, 2, 5, 10], integer=self.whole, min_n_ticks=3 - self.whole
        )
        if self.log and self.high >= 10 * self.low:
            locator = ticker.LogLocator(subs=(1, 3) if self.high < 300 * self.low else (1,), numticks=_MOST_TICKS)
        slack = 1e-9 * (self.low if self.log else self.high - self.low)
        values = [x for x in locator.tick_values(self.low, self.high) if self.low - slack <= x <= self.high + slack]
        return [(x, f"{100 * x:.8g}%" if self.percent else _label(x)) for x in values]


def _label(value: float) -> str:
    if value == 0 or 1e-4 <= abs(value) < 1e10:
        return f"{value + 0:,.10g}"
    return np.format_float_scientific(value, precision=8, trim="-", exp_digits=1).replace("+", "")


class Line(NamedTuple):
    points: Sequence[tuple[float, float]]
    look: str
    """Classes of chart.css."""
    tip: str = ""


class Dot(NamedTuple):
    x: float
    y: float | None
    """None is below the scale, for a trial that has no value."""
    look: str
    tip: str = ""


@dataclass
class Chart:
    title: str
    x_title: str
    x: AxisScale
    y: AxisScale
    lines: list[Line] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    """Later ones lie on top."""
    note: str = ""
    legend: dict[str, str] = field(default_factory=dict)
    """What each look stands for."""

    def path(self, line: Line) -> str:
        return " ".join(f"{self.x.at(x):g},{100 - self.y.at(y):.4g}" for x, y in line.points)

    def placed_dots(self) -> list[tuple[float, float, Dot]]:
        """Less those that an equal one hides. One that is off the scale becomes an arrow at its edge."""
        placed = {}
        for dot in self.dots:
            x, y = self.x.at(dot.x), _BELOW_THE_SCALE if dot.y is None else round(100 - self.y.at(dot.y), 1)
            if dot.y is not None and not 0 <= y <= 100:
                y, dot = (0, dot._replace(look="above")) if y < 0 else (100, dot._replace(look="below"))
            placed[round(x * 2), round(y), dot.look] = x, y, dot
        return list(placed.values())
