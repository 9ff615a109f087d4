"""What each part of the validation samples adds to a metric, so that two runs can be compared part by part.

A sample's part goes by a hash, so it is the same in every run, fold and split. What is kept grows neither with the
samples nor with the classes.
"""

import math
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from orchestrator.data.identity import sample_ids
from orchestrator.data.split import Split, mixed
from orchestrator.rows import picked
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tasks.task import Counts, Task, added_up

SHARES = "shares.json"
PARTS = 64
"""More would hardly tell a smaller difference."""
_FEWEST_GROUPS = 10
"""Fewer say too little of how groups vary, so their samples count one by one."""


class Shares(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: Literal[1] = 1
    sizes: list[int]
    """The samples in each part."""
    metrics: dict[str, list[float]]
    """Of a mean over samples, a part's share is its samples' sum, divided by the count of all."""


def part_numbers(split: Split, *, is_fold: bool = False) -> np.ndarray:
    """Each sample's part. A group's samples, and copies, tend to be right or wrong together, so they share one."""
    groups, units = split.samples.groups, sample_ids(split)
    if groups is not None and len(np.unique(groups if is_fold else groups[split.rows])) >= _FEWEST_GROUPS:
        units = groups[split.rows]
    return (mixed(units) % np.uint64(PARTS)).astype(np.uint8)


def counts_by_part(parts: np.ndarray, count: Callable[[np.ndarray], Counts]) -> dict[int, Counts]:
    """`count` takes the positions of some samples."""
    return {part: count(np.flatnonzero(parts == part)) for part in np.unique(parts).tolist()}


def shares_of(
    parts: np.ndarray, counts: Mapping[int, Counts], conclude: Callable[[Counts], Mapping[str, float]]
) -> Shares:
    """By leaving out each part in turn, as a jackknife does, which suits any metric."""
    sizes, total = np.bincount(parts, minlength=PARTS), added_up(counts.values())
    whole = conclude(total)
    shares = {name: [0.0] * PARTS for name in whole}
    for part, own in counts.items():
        rest = 1 - sizes[part] / len(parts)
        without = conclude({name: total[name] - own.get(name, 0) for name in total}) if rest else whole
        for name, value in whole.items():
            shares[name][part] = float(value - rest * without[name])
    return Shares(sizes=sizes.tolist(), metrics={name: own for name, own in shares.items() if math.isfinite(sum(own))})


def shares_of_rows(parts: np.ndarray, scored: ScoredSplit, task: Task, metric: str) -> Shares | None:
    """With no second pass through the network. None unless the rows that were kept give the metric again."""
    scores, truth = scored.scores, scored.truth
    if scores is None or truth is None or metric not in task.metrics:
        return None
    counts = counts_by_part(parts, lambda rows: task.count_all(picked(scores, rows), picked(truth, rows)))
    again = task.conclude(added_up(counts.values()))
    same = [name for name in task.metrics if math.isclose(again[name], scored.metrics[name])]

    def conclude(own: Counts) -> dict[str, float]:
        return {name: value for name, value in task.conclude(own).items() if name in same}

    return shares_of(parts, counts, conclude) if metric in same else None
