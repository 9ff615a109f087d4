"""The journal's events as series."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator.workspace.journal import Event


@dataclass(frozen=True)
class Curve:
    iterations: np.ndarray
    values: np.ndarray

    def smoothed(self) -> np.ndarray:
        """Each value's mean with its neighbours, over a twenty-fifth of the curve, and over fewer near its ends."""
        positions = np.arange(len(self.values))
        reach = np.minimum(len(positions) // 50, positions)
        first, after = positions - reach, np.minimum(positions + reach + 1, len(positions))
        sums = np.concatenate([[0], np.cumsum(self.values)])
        return (sums[after] - sums[first]) / (after - first)

    def around(self, iteration: float) -> float:
        """The mean of the tenth of the curve that is nearest to an iteration."""
        nearest = np.argsort(np.abs(self.iterations - iteration), kind="stable")[: max(1, len(self.values) // 10)]
        return float(self.values[nearest].mean())

    @property
    def recent(self) -> float:
        return self.around(self.iterations[-1])


def curves_of(events: Sequence[Event]) -> dict[str, Curve]:
    points: dict[str, list[tuple[int, float]]] = {}
    for event in events:
        for name, value in event.metrics.items():
            if np.isfinite(value):
                points.setdefault(name, []).append((event.iteration, value))
    return {name: Curve(*map(np.array, zip(*sorted(pairs), strict=True))) for name, pairs in points.items()}
