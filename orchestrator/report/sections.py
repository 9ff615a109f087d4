"""What the page shows of one scored split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from orchestrator.engine.decisions import Label, confidence, decide, in_words, output_names
from orchestrator.labels import LabelMap
from orchestrator.report import pictures, plots
from orchestrator.report.content import ScoredSplit
from orchestrator.report.measures import ClassMeasures, Confusions, Measures, PerClass, TargetMeasures
from orchestrator.rows import Rows, column_sums, for_each_row

MOST_CLASSES = 20
"""In a matrix, or in a table that is not folded away."""
_MOST_IN_GALLERY = 24
_MOST_PAIRS = 10
_TITLES = {"val": "Validation", "test": "Test"}
_METRICS = {
    "balanced_accuracy": "Balanced accuracy",
    "top5": "Top-5 accuracy",
    "f1": "F1",
    "mae": "Mean absolute error",
    "rmse": "Root mean square error",
    "accuracy": "Accuracy",
    "loss": "Loss",
}


@dataclass(frozen=True)
class Figure:
    title: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Matrix:
    names: list[str]
    counts: np.ndarray
    shares: np.ndarray
    """Of all the samples of each row's class."""


@dataclass(frozen=True)
class Example:
    name: str
    picture: bytes | None
    predicted: str
    true: str | None
    figure: str


@dataclass
class Section:
    name: str
    title: str
    count: int
    figures: list[Figure]
    chart: bytes | None = None
    matrix: Matrix | None = None
    pairs: list[tuple[str, str, int, float]] = field(default_factory=list)
    """The commonest mistakes: the true class, the predicted one, how often, and the share of the true class."""
    classes: list[tuple[str, int | None, int, float, float, float]] = field(default_factory=list)
    """A class's name, its samples in training and here, its precision, recall and F1."""
    targets: list[tuple[str, int, float, float, float]] = field(default_factory=list)
    answers: list[tuple[str, int]] = field(default_factory=list)
    """For samples without labels, how often each class was predicted."""
    gallery_title: str = ""
    gallery: list[Example] = field(default_factory=list)


def build_section(
    name: str, labels: LabelMap, split: ScoredSplit, measures: Measures | None, class_counts: Sequence[int] | None
) -> Section:
    section = Section(name, _TITLES.get(name, name), len(split.names), _figures(labels, split, measures))
    if split.scores is None or labels.task == "custom" or not section.count:
        return section
    if isinstance(measures, TargetMeasures):
        section.chart = plots.predicted_against_true(measures)
        columns = (measures.names, measures.count, measures.mae, measures.rmse, measures.baseline_rmse)
        section.targets = list(zip(*columns, strict=True))
        errors = measures.sample_error
        worst = _first(np.flatnonzero(errors > 0), -errors)
        section.gallery_title = "The largest errors"
        section.gallery = _gallery(labels, split, split.scores, worst, [f"off by {errors[i]:.3g}" for i in worst])
        return section
    if labels.task == "regress":
        return section
    if measures is None or split.truth is None:
        sure = for_each_row(partial(confidence, labels), split.scores)
        section.answers = _answers(labels, split.scores)
        section.gallery_title, shown = "The least confident predictions", _first(np.arange(len(sure)), sure)
    else:
        sure = for_each_row(partial(_confidence_in_mistakes, labels), split.scores, split.truth)
        section.classes = _class_rows(measures.classes, class_counts)
        if measures.confusions:
            section.chart = plots.confusion(measures.confusions, measures.classes.names)
            section.matrix = _matrix(measures.confusions, measures.classes)
            section.pairs = _pairs(measures.confusions, measures.classes)
        section.gallery_title, shown = "The most confident mistakes", _first(np.flatnonzero(~measures.right), -sure)
    section.gallery = _gallery(labels, split, split.scores, shown, [f"{sure[i]:.0%} sure" for i in shown])
    return section


def _figures(labels: LabelMap, split: ScoredSplit, measures: Measures | None) -> list[Figure]:
    figures, metrics = [], dict(split.metrics)
    if isinstance(measures, ClassMeasures):
        low, high = measures.interval
        metrics.pop("accuracy", None)
        commonest = _words(in_words(labels, measures.commonest.reshape(1, *labels.shape))[0])
        figures = [
            Figure(
                "Accuracy" if measures.commonest.size == 1 else "All labels right",
                f"{measures.accuracy:.1%}",
                f"95% confidence interval {low:.1%} to {high:.1%}",
            ),
            Figure(
                "Majority-class baseline", f"{measures.baseline:.1%}", commonest and f"always answering {commonest}"
            ),
        ]
    for name in sorted(metrics, key=lambda name: name == "loss"):
        value = f"{metrics[name]:.1%}" if name.endswith(("accuracy", "top5")) else f"{metrics[name]:.4g}"
        figures.append(Figure(_METRICS.get(name, name), value))
    return figures


def _confidence_in_mistakes(labels: LabelMap, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each sample, the probability of its most certain wrong decision."""
    decided = decide(labels, scores)
    chosen = np.maximum(scores, 1 - scores) if labels.task == "multilabel" else scores.max(axis=1)
    wrong = decided != truth.reshape(decided.shape)
    return np.where(wrong, chosen.reshape(decided.shape), 0).reshape(len(scores), -1).max(axis=1)


def _first(indices: np.ndarray, order: np.ndarray) -> np.ndarray:
    return indices[np.argsort(order[indices], kind="stable")[:_MOST_IN_GALLERY]]


def _words(label: Label, most: int = 6) -> str:
    if label is None:
        return ""
    if isinstance(label, list):
        return ", ".join(map(_words, label[:most])) + ", …" * (len(label) > most) or "none"
    return label if isinstance(label, str) else "blank" if np.isnan(label) else f"{label:.4g}"


def _gallery(
    labels: LabelMap, split: ScoredSplit, scores: Rows, indices: np.ndarray, figures: list[str]
) -> list[Example]:
    if not len(indices):
        return []
    images = pictures.thumbnails(split.pixels(indices)) if split.pixels else None
    predicted = in_words(labels, decide(labels, scores[indices]))
    true = None if split.truth is None else in_words(labels, split.truth[indices])
    return [
        Example(
            split.names[index],
            images[row] if images else None,
            _words(predicted[row]),
            _words(true[row]) if true else None,
            figures[row],
        )
        for row, index in enumerate(indices.tolist())
    ]


def _answers(labels: LabelMap, scores: Rows) -> list[tuple[str, int]]:
    names = output_names(labels, scores.shape[1])
    if labels.task == "multilabel":
        counts = column_sums(partial(decide, labels), scores)
    else:
        counts = np.bincount(for_each_row(partial(decide, labels), scores).ravel(), minlength=len(names))
    return [(names[index], counts[index]) for index in np.argsort(-counts, kind="stable") if counts[index]]


def _class_rows(
    classes: PerClass, trained: Sequence[int] | None
) -> list[tuple[str, int | None, int, float, float, float]]:
    """In their own order, or the weakest first if they are many."""
    precision, recall, f1 = classes.precision, classes.recall, classes.f1
    order = np.argsort(f1, kind="stable") if len(f1) > MOST_CLASSES else np.arange(len(f1))
    in_training = dict(enumerate(() if trained is None else trained))
    return [(classes.names[i], in_training.get(i), classes.actual[i], precision[i], recall[i], f1[i]) for i in order]


def _matrix(confusions: Confusions, classes: PerClass) -> Matrix | None:
    """Of all classes, or else of those in the commonest mistakes."""
    shown = np.arange(len(classes.names))
    if len(shown) > MOST_CLASSES:
        wrong = confusions.true != confusions.predicted
        involved = np.column_stack([confusions.true[wrong], confusions.predicted[wrong]]).ravel()
        shown = np.sort(list(dict.fromkeys(involved.tolist()))[:MOST_CLASSES])
    if not len(shown):
        return None
    counts = confusions.among(shown)
    return Matrix([classes.names[i] for i in shown], counts, counts / np.maximum(classes.actual[shown, None], 1))


def _pairs(confusions: Confusions, classes: PerClass) -> list[tuple[str, str, int, float]]:
    cells = np.flatnonzero(confusions.true != confusions.predicted)[:_MOST_PAIRS]
    rows = zip(confusions.true[cells], confusions.predicted[cells], confusions.count[cells], strict=True)
    return [
        (classes.names[true], classes.names[taken], count, count / classes.actual[true]) for true, taken, count in rows
    ]
