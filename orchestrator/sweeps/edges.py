"""A best value at the edge of those that were tried, and the values beyond it."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.config.overrides import Override
from orchestrator.sweeps.interval import Interval
from orchestrator.sweeps.ranking import Ranking, Setting
from orchestrator.sweeps.trials import Axis, interval_of
from orchestrator.workspace.standings import REPEATS

Allows = Callable[[Override], bool]
"""Whether the best setting could run with this value instead."""
_AMOUNTS = ("convert.", "mean.", "network.", "solver.", "transform.")
"""Elsewhere a number is a name, such as that of a column or a file."""
_NEAR, _NEAR_IF_OUTERMOST = 0.1, 0.25
"""Of an interval, at each end. A search seldom draws the end itself, and a short one may not come close."""
_LONGEST_STEP = 10
"""As a factor."""


@dataclass(frozen=True)
class Edge:
    best: Override
    is_top: bool
    further: Axis
    """The values to add, or the wider interval."""


def edges(ranking: Ranking, axes: Sequence[Axis], allows: Allows) -> list[Edge]:
    """Only where the value matters, and the key lets one go on."""
    found, is_search = [], any(map(interval_of, axes))
    for best in ranking.best.varied if ranking.best else ():
        if not (best.key.startswith(_AMOUNTS) and best.key not in REPEATS and _is_number(best.value)):
            continue
        axis = next(axis for axis in axes if axis[0].key == best.key)
        if is_search and len(axis) == 2:  # One of two is always at an edge, and they met different drawn values.
            continue
        interval = interval_of(axis)
        edge = _of_interval(ranking, best, interval, allows) if interval else _of_list(ranking, best, axis, allows)
        found += [edge] if edge and edge.further else []
    return found


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _of_list(ranking: Ranking, best: Override, axis: Axis, allows: Allows) -> Edge | None:
    tried = sorted({each.value for each in axis if _is_number(each.value)})
    if len(tried) < 2 or best.value not in (tried[0], tried[-1]):
        return None
    is_top = best.value == tried[-1]
    towards = tried if is_top else tried[::-1]
    neighbour = next((each for each in ranking.settings if _value(each, best.key) == towards[-2]), None)
    if _does_the_same(ranking, neighbour):
        return None
    whole, further = all(type(value) is int for value in tried), list[Override]()
    for value in _continued(towards):
        last = further[-1].value if further else best.value
        if (step := _allowed(best.key, last, value, whole, allows)) is None:
            break
        further.append(Override(best.key, step))
    return Edge(best, is_top, further)


def _does_the_same(ranking: Ranking, rival: Setting | None) -> bool:
    """As the best, and so shows that the value is idle."""
    return bool(rival and rival.scored and ranking.merit(rival) == ranking.merit(ranking.settings[0]))


def _value(setting: Setting, key: str) -> Any:
    return next(each.value for each in setting.varied if each.key == key)


def _continued(values: Sequence[float]) -> Iterator[float]:
    """Two more, by factors or by equal steps, whichever is nearer to how these are spaced."""
    edge, positive = values[-1], [value for value in values if value > 0]
    if edge > 0 and len(positive) > 1 and _is_geometric(positive, has_others=len(positive) < len(values)):
        factors = [later / earlier for earlier, later in itertools.pairwise(positive[-3:])]
        # Two factors that are alike take turns, as in 1, 3, 10, 30.
        first = factors[0] if max(factors) < 1.5 * min(factors) else factors[-1]
        for factor in (first, factors[-1]):
            edge *= min(max(factor, 1 / _LONGEST_STEP), _LONGEST_STEP)
            yield float(f"{edge:.3g}") if isinstance(values[-1], float) else edge
    else:
        step = edge - values[-2]
        yield from (round(edge + count * step, 12 - math.ceil(math.log10(abs(step)))) for count in (1, 2))


def _is_geometric(values: Sequence[float], has_others: bool) -> bool:
    if len(values) == 2:  # 0, 1, 2 is even, and 0, 0.0001, 0.001 is not.
        return max(values) / min(values) >= (2.5 if has_others else 2)

    def unevenness(points: Sequence[float]) -> float:
        return statistics.pstdev(math.log(abs(later - earlier)) for earlier, later in itertools.pairwise(points))

    return unevenness([math.log(value) for value in values]) < unevenness(values)


def _allowed(key: str, edge: float, wanted: float, whole: bool, allows: Allows) -> float | None:
    """`wanted`, or where a limit is in the way, a value half way to the usual ones: 0 below, and 1 above."""
    if wanted < edge:
        choices = [wanted] if edge <= 0 else [wanted if wanted > 0 else edge / 2]
    else:
        choices = [wanted, *[(edge + 1) / 2] * (edge < 1 <= wanted)]
    for choice in choices:
        value = round(choice) if whole else float(f"{choice:.12g}")
        if whole and value in (edge, 0) and value != choice and allows(Override(key, choice)):
            value = float(f"{choice:.3g}")  # A rate of 1 or 10 is typed as a whole number, though it need not be one.
        if (value - edge) * (wanted - edge) > 0 and allows(Override(key, value)):
            return value
    return None


def _of_interval(ranking: Ranking, best: Override, interval: Interval, allows: Allows) -> Edge | None:
    """It grows by half."""
    share, drawn = interval.share_of(best.value), [_value(each, best.key) for each in ranking.settings]
    is_top = share > 0.5
    near = _NEAR_IF_OUTERMOST if best.value == (max(drawn) if is_top else min(drawn)) else _NEAR
    if near < share < 1 - near or _does_the_same(ranking, ranking.settings[-1]):
        return None
    end = interval.high if is_top else interval.low
    wanted = interval.exactly_at(1.5 if is_top else -0.5)
    if interval.log:
        wanted = float(f"{min(max(wanted, end / _LONGEST_STEP), end * _LONGEST_STEP):.3g}")
    new = _allowed(best.key, end, wanted, interval.whole, allows)
    if new is None or (interval.whole and new != round(new)) or (interval.log and new <= 0):
        return None
    wider = replace(interval, high=new) if is_top else replace(interval, low=new)
    return Edge(best, is_top, [Override(best.key, wider)])
