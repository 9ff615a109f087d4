"""Regression targets in the user's units, such as prices, are learned at mean 0 and deviation 1."""

import math
from typing import NamedTuple

import numpy as np

_LARGEST, _SMALLEST = 5, 0.05
"""Within these, a network's usual start and learning rate reach the targets as they are."""


class Units(NamedTuple):
    """One number for each target of a vector; one for all the targets of a map."""

    centre: list[float]
    spread: list[float]


def units_of(targets: np.ndarray, always: bool) -> Units | None:
    """From the training labels, with NaN for a blank. None where they need no scaling."""
    columns = targets.T if targets.ndim == 2 else [targets.ravel()]
    centres, spreads = [], []
    for column in columns:
        known = column[~np.isnan(column)].astype(np.float64)
        centre, spread = (known.mean(), known.std()) if known.size else (0, 0)
        spread = spread or abs(centre) or 1
        # Three digits of the spread, so that a few more samples seldom make it another network.
        digits = 2 - math.floor(math.log10(spread))
        centres.append(round(float(centre), digits))
        spreads.append(round(float(spread), digits))
    usual = max(map(abs, centres + spreads)) <= _LARGEST and min(spreads) >= _SMALLEST
    return Units(centres, spreads) if always or not usual else None
