"""Places for the boxes of a graph that flows downwards, by Sugiyama's method: rows, then order, then positions."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

_ACROSS, _DOWN = 16, 30
_ROUNDS = 100
_MOST_WORK = 100_000
"""Spots times rounds. A huge graph gets fewer rounds, and only looks less tidy."""
_CHAIN_WEIGHT = 10
"""Of a line that neither forks nor joins, so that it stays straight."""


@dataclass(eq=False)
class Spot:
    """A box, or where a line passes through a row."""

    width: float
    height: float = 0
    x: float = 0
    """Of its middle."""
    top: float = 0
    bottom: float = 0
    """That of its row."""
    above: list["Spot"] = field(default_factory=list)
    below: list["Spot"] = field(default_factory=list)


def placed(sizes: Sequence[tuple[float, float]], sources: Sequence[Sequence[int]]) -> tuple[list[Spot], list[Spot]]:
    """The boxes' spots, and those of the lines that pass rows. The top left corner of it all is at 0, 0."""
    boxes, ranks = [Spot(*size) for size in sizes], list[int]()
    for read in sources:
        ranks.append(max((ranks[source] + 1 for source in read), default=0))
    for index in (index for index, read in enumerate(sources) if not read):  # An input lies just above its readers.
        ranks[index] = min((rank for rank, read in zip(ranks, sources, strict=True) if index in read), default=1) - 1
    rows: list[list[Spot]] = [[] for _ in range(max(ranks) + 1)]
    lanes = [[box] for box in boxes]  # All that read one box share its line.
    for index, read in enumerate(sources):
        rows[ranks[index]].append(boxes[index])
        for source in read:
            lane = lanes[source]
            while ranks[source] + len(lane) < ranks[index]:
                rows[ranks[source] + len(lane)].append(Spot(0))
                _link(lane[-1], rows[ranks[source] + len(lane)][-1])
                lane.append(lane[-1].below[-1])
            _link(lane[ranks[index] - ranks[source] - 1], boxes[index])
    spots = [spot for row in rows for spot in row]
    rounds = max(1, min(_ROUNDS, _MOST_WORK // len(spots)))
    _order(rows, min(rounds, 3))
    for _ in range(rounds):
        for row in (*rows, *reversed(rows)):
            _settle(row)
    left, top = min(spot.x - spot.width / 2 for spot in spots), 0.0
    for row in rows:
        bottom = top + max((spot.height for spot in row), default=0)
        for spot in row:
            spot.x, spot.top, spot.bottom = spot.x - left, top, bottom
        top = bottom + _DOWN + 4 * min(len(row) - 1, 4)
    return boxes, [spot for lane in lanes for spot in lane[1:]]


def _link(upper: Spot, lower: Spot) -> None:
    upper.below.append(lower)
    lower.above.append(upper)


def _order(rows: list[list[Spot]], rounds: int) -> None:
    """Each row by where its neighbours are in the row before, downwards and upwards in turn."""
    for sweep in range(2 * rounds + 1):
        for before, row in itertools.pairwise(rows[::-1] if sweep % 2 else rows):
            places, last = {spot: place for place, spot in enumerate(before)}, 0.0
            wanted = {}
            for spot in row:
                neighbours = spot.below if sweep % 2 else spot.above
                wanted[spot] = last = statistics.fmean(map(places.__getitem__, neighbours)) if neighbours else last
            row.sort(key=wanted.__getitem__)


def _pull(upper: Spot, lower: Spot) -> int:
    return _CHAIN_WEIGHT if len(upper.below) == len(lower.above) == 1 else 1


def _settle(row: list[Spot]) -> None:
    """As near its neighbours as each can be, in this order and without overlap: by pooling adjacent violators."""
    gaps = ((left.width + right.width) / 2 + _ACROSS for left, right in itertools.pairwise(row))
    offsets = list(itertools.accumulate(gaps, initial=0.0))
    pools: list[tuple[float, float, int]] = []
    for spot, offset in zip(row, offsets, strict=False):
        pulls = [(each.x, _pull(each, spot)) for each in spot.above]
        pulls += [(each.x, _pull(spot, each)) for each in spot.below]
        weight = float(sum(pull for _, pull in pulls)) or 1
        total, count = sum((x - offset) * pull for x, pull in pulls), 1
        while pools and pools[-1][0] / pools[-1][1] >= total / weight:
            earlier = pools.pop()
            total, weight, count = total + earlier[0], weight + earlier[1], count + earlier[2]
        pools.append((total, weight, count))
    starts = (total / weight for total, weight, count in pools for _ in range(count))
    for spot, start, offset in zip(row, starts, offsets, strict=False):
        spot.x = start + offset
