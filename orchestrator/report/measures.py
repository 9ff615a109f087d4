"""Figures about a split's predictions."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from orchestrator.engine.decisions import decide, output_names
from orchestrator.labels import LabelMap
from orchestrator.report.content import ScoredSplit
from orchestrator.rows import Rows, SparseRows, column_sums, for_each_row, row_ids

_Z_95 = 1.959964


def wilson_interval(right: int, count: int) -> tuple[float, float]:
    """The 95% interval of a share. Unlike the normal one, it holds for few samples and near 100%."""
    spread = _Z_95 * math.sqrt(right * (count - right) / count + _Z_95**2 / 4)
    centre, scale = right + _Z_95**2 / 2, count + _Z_95**2
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


@dataclass(frozen=True)
class PerClass:
    names: list[str]
    hits: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray

    @property
    def recall(self) -> np.ndarray:
        return _ratio(self.hits, self.actual)

    @property
    def precision(self) -> np.ndarray:
        return _ratio(self.hits, self.predicted)

    @property
    def f1(self) -> np.ndarray:
        return _ratio(2 * self.hits, self.actual + self.predicted)


@dataclass(frozen=True)
class Confusions:
    """The cells of the confusion matrix that are not zero, largest first. All cells would not fit at 20,000 classes."""

    true: np.ndarray
    predicted: np.ndarray
    count: np.ndarray

    def among(self, classes: np.ndarray) -> np.ndarray:
        """The matrix of these classes, which are in ascending order, with true ones down."""
        kept = np.isin(self.true, classes) & np.isin(self.predicted, classes)
        matrix = np.zeros((len(classes), len(classes)), np.int64)
        rows, columns = np.searchsorted(classes, self.true[kept]), np.searchsorted(classes, self.predicted[kept])
        matrix[rows, columns] = self.count[kept]
        return matrix


@dataclass(frozen=True)
class ClassMeasures:
    right: np.ndarray
    """For each sample, whether all its labels are."""
    baseline: float
    """The accuracy of always giving the commonest answer."""
    commonest: np.ndarray
    classes: PerClass
    confusions: Confusions | None
    """None for a multilabel task, where no class is taken for another."""
    errors: int
    """Wrong decisions, of which a sample has one for each label or class."""
    constant_errors: int
    """Those of the best answer that is the same for every sample."""

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(int(self.right.sum()), len(self.right))


@dataclass(frozen=True)
class TargetMeasures:
    """For each target, or for all values together where they are a map or too many to list."""

    names: list[str]
    truth: np.ndarray
    predicted: np.ndarray
    count: np.ndarray
    mae: np.ndarray
    rmse: np.ndarray
    baseline_rmse: np.ndarray
    """Of always answering the mean."""
    sample_error: np.ndarray
    """For each sample, its mean absolute error."""


Measures = ClassMeasures | TargetMeasures
_MOST_TARGETS = 100


def as_classifier(labels: LabelMap, splits: list[ScoredSplit]) -> LabelMap:
    """A network with its own loss layers is reported as a classifier if its outputs and labels are one's."""
    if labels.task != "custom" or not splits:
        return labels
    for split in splits:
        if split.scores is None or split.scores.ndim != 2 or split.scores.shape[1] < 2:
            return labels
        count, width = split.scores.shape
        if isinstance(split.scores, SparseRows):  # Only a softmax's scores are cut down so.
            continue
        if not np.allclose(split.scores.sum(axis=1), 1, atol=0.01):
            return labels
        if split.truth is not None and (
            split.truth[:].size != count or not np.isin(split.truth[:], range(width)).all()
        ):
            return labels
    return LabelMap(task="classify", names=labels.names or tuple(map(str, range(width))))


def measure(labels: LabelMap, split: ScoredSplit) -> Measures | None:
    if split.scores is None or split.truth is None or labels.task == "custom" or not len(split.truth):
        return None
    if labels.task == "regress":
        truth, predicted = (rows[:].reshape(len(rows), -1).astype(np.float64) for rows in (split.truth, split.scores))
        return _measure_targets(labels, truth, predicted)
    names = output_names(labels, split.scores.shape[1])
    if labels.task == "multilabel":
        return _measure_tags(labels, names, split.scores, split.truth)
    truth = split.truth[:].reshape(len(split.truth), -1).astype(np.int64)
    decided = for_each_row(partial(decide, labels), split.scores).reshape(truth.shape)
    known = (truth >= 0) & (truth < len(names))  # A net with its own loss may ignore a label.
    size, true, predicted = len(names), truth[known], decided[known]
    counts = (np.bincount(values, minlength=size) for values in (true[true == predicted], true, predicted))
    cells, cell_counts = np.unique(true * size + predicted, return_counts=True)
    order = np.argsort(-cell_counts, kind="stable")
    return ClassMeasures(
        (truth == decided).all(1),
        *_commonest(truth),
        PerClass(names, *counts),
        Confusions(cells[order] // size, cells[order] % size, cell_counts[order]),
        errors=int((truth != decided).sum()),
        constant_errors=sum(len(column) - np.unique(column, return_counts=True)[1].max() for column in truth.T),
    )


def _commonest(truth: Rows) -> tuple[float, np.ndarray]:
    """The share of the commonest answer, and that answer."""
    ids = truth[:].ravel() if truth.shape[1] == 1 else row_ids(truth)
    _, first, counts = np.unique(ids, return_index=True, return_counts=True)
    return counts.max() / len(truth), truth[first[[counts.argmax()]]][0]


def _measure_tags(labels: LabelMap, names: list[str], scores: Rows, truth: Rows) -> ClassMeasures:
    hits = column_sums(lambda scores, truth: decide(labels, scores) & truth.astype(np.int32), scores, truth)
    classes = PerClass(names, hits, column_sums(np.asarray, truth), column_sums(partial(decide, labels), scores))
    return ClassMeasures(
        for_each_row(lambda scores, truth: (decide(labels, scores) == truth).all(1), scores, truth),
        *_commonest(truth),
        classes,
        None,
        errors=int((classes.actual + classes.predicted - 2 * hits).sum()),
        constant_errors=int(np.minimum(classes.actual, len(truth) - classes.actual).sum()),
    )


def _measure_targets(labels: LabelMap, truth: np.ndarray, predicted: np.ndarray) -> TargetMeasures:
    known = ~np.isnan(truth)
    errors = np.where(known, predicted - truth, 0)
    deviations = np.where(known, truth - _ratio(np.nansum(truth, 0), known.sum(0)), 0)
    sample_error = _ratio(np.abs(errors).sum(1), known.sum(1))
    names = target_names(labels, truth.shape[1])
    if not names:
        names = ["all targets"]
        truth, predicted, known, errors, deviations = (
            values.reshape(-1, 1) for values in (truth, predicted, known, errors, deviations)
        )
    count = known.sum(0)
    rmse, baseline = (np.sqrt(_ratio(np.square(values).sum(0), count)) for values in (errors, deviations))
    mae = _ratio(np.abs(errors).sum(0), count)
    return TargetMeasures(names, truth, predicted, count, mae, rmse, baseline, sample_error)


def target_names(labels: LabelMap, count: int) -> list[str]:
    """Empty where the targets are a map, or too many to list."""
    if count > _MOST_TARGETS or sum(size > 1 for size in labels.shape) > 1:
        return []
    if len(labels.names) == count:
        return list(labels.names)
    return ["target"] if count == 1 else [f"target {index + 1}" for index in range(count)]
