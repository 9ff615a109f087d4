"""How well a class's score sets its samples apart from the others, at every threshold."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from orchestrator.rows import Rows, in_blocks
from orchestrator.tasks.section import Metric, Plot, Subsection, TextTable

METRICS = {"average_precision": Metric("Average precision", True), "auc": Metric("AUC", True)}
"""Each is a mean over the classes that have samples both with and without them."""
_LEAST_AUC, _AS_MANY_SAMPLES = 0.6, 20
_IN_A_PLOT, _MOST_PLOTS, _MOST_POINTS = 6, 2, 100


@dataclass(frozen=True)
class Tradeoff:
    """For each distinct score, from the highest: the samples that have at least that."""

    scores: np.ndarray
    hits: np.ndarray
    said: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, present: np.ndarray, actual: int, known: int) -> "Tradeoff":
        """Of the `known` samples, those that are not given tie at 0."""
        order = np.argsort(-scores, kind="stable")
        ordered = np.append(scores[order], 0)
        last = np.append(np.flatnonzero(np.diff(ordered)), len(scores))
        hits, said = np.append(np.cumsum(present[order]), actual), np.append(np.arange(1, len(scores) + 1), known)
        return cls(ordered[last], hits[last].astype(np.int32), said[last].astype(np.int32))

    @property
    def is_measurable(self) -> bool:
        return bool(0 < self.hits[-1] < self.said[-1])

    @property
    def recall(self) -> np.ndarray:
        return np.asarray(self.hits / self.hits[-1])

    @property
    def precision(self) -> np.ndarray:
        return np.asarray(self.hits / self.said)

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    @property
    def auc(self) -> float:
        """Under the ROC curve."""
        false = self.said - self.hits
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, false / false[-1])))

    def best_threshold(self, usual: float) -> float:
        """For a high F1. It stays `usual` where that is about as good, or where the scores say nothing of the class."""
        if not self.is_measurable or self.auc < _LEAST_AUC:
            return usual
        actual, above = self.hits[-1], int((self.scores > usual).sum())
        f1 = (2.0 * self.hits / (self.said + actual))[:-1]
        at_usual = f1[above - 1] if above else 0
        if at_usual and at_usual >= f1.max() - np.sqrt(f1.max() * (1 - f1.max()) / actual) / 2:
            return usual
        # A few samples put the best F1 anywhere, so the hits that the scores themselves expect count too.
        expected = np.cumsum(self.scores * np.diff(self.said, prepend=0))
        hits = float(actual) * self.hits + _AS_MANY_SAMPLES * np.minimum(expected * actual / expected[-1], self.said)
        best = int(np.where(f1 > at_usual, (hits / (self.said + actual))[:-1], 0).argmax())
        high, low = map(float, self.scores[best : best + 2])
        spellings = (float(f"{(high + low) / 2:.{digits}g}") for digits in range(2, 10))
        return next((each for each in spellings if abs(each - (high + low) / 2) < (high - low) / 4), low)


def tradeoffs(
    scores: Rows, truth: Rows, flags: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], floor: float = 0
) -> list[Tradeoff]:
    """For each class. `flags` says of a block of labels which classes are present, and which are known either way.

    Scores up to the `floor` count as 0.
    """
    actual, known, entries = 0, 0, []
    for block, labels in in_blocks(scores, truth):
        block, (present, counts) = block.reshape(len(block), -1), flags(labels)
        actual, known = actual + present.sum(axis=0), known + counts.sum(axis=0)
        kept = (block > floor) & counts
        entries.append((kept.nonzero()[1].astype(np.int32), block[kept], present[kept]))
    classes, values, present = map(np.concatenate, zip(*entries, strict=True))
    order = np.argsort(classes, kind="stable")
    members = np.split(order, np.searchsorted(classes[order], np.arange(1, scores.shape[1])))
    totals = zip(members, np.ravel(actual).tolist(), np.ravel(known).tolist(), strict=True)
    return [Tradeoff.of(values[own], present[own], with_it, either) for own, with_it, either in totals]


def mean_metrics(found: list[Tradeoff]) -> dict[str, float]:
    figures = [(each.average_precision, each.auc) for each in found if each.is_measurable]
    return dict(zip(METRICS, np.mean(figures, axis=0).tolist(), strict=True)) if figures else {}


def subsections(
    found: list[Tradeoff], names: list[str], thresholds: np.ndarray | None, note: str = ""
) -> list[Subsection]:
    """The curves and the table, with the weakest classes first. Without `thresholds`, the likelier of two wins."""
    measured = {at: each.average_precision for at, each in enumerate(found) if each.is_measurable}
    if not (order := sorted(measured, key=measured.__getitem__)):
        return []
    shown, plots = order[: _IN_A_PLOT * _MOST_PLOTS], []
    for start in range(0, len(shown), _IN_A_PLOT):
        plots.append(plot := Plot("Precision", "recall"))
        for at in shown[start : start + _IN_A_PLOT]:
            own = found[at]
            points = np.unique(np.searchsorted(own.recall, np.linspace(0, 1, _MOST_POINTS)[1:]))
            # As steps.
            plot.lines[names[at]] = np.append(0, own.recall[points].repeat(2)[:-1]), own.precision[points].repeat(2)
            if above := int((own.scores > (0.5 if thresholds is None else thresholds[at])).sum()):
                plot.marks[names[at]] = own.recall[above - 1], own.precision[above - 1]
    header = ["Class", "Average precision", "AUC"]
    rows = [[names[at], f"{measured[at]:.3f}", f"{found[at].auc:.3f}"] for at in order]
    if thresholds is not None:
        header.append("Threshold")
        rows = [[*row, f"{thresholds[at]:g}"] for row, at in zip(rows, order, strict=True)]
    weakest = f" The curves are of the {len(shown)} weakest classes." * (len(shown) < len(order))
    return [
        Subsection(
            "Precision and recall",
            f"A dot is where the model decides.{note}{weakest}",
            plots,
            [TextTable(header, rows)],
        )
    ]
