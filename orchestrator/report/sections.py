"""A task's section on one split, with the charts, tables and pictures that the page shows of it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from orchestrator.data.audit.deep import Exhibit
from orchestrator.report import pictures, plots, run_charts
from orchestrator.tasks.section import Confusions, Example, PerClass, ScoredSplit, Section

MOST_CLASSES = 20
"""In a matrix, or in a table that is not folded away."""
_MOST_PAIRS = 10
_MOST_HEAT_MAPS = 8
"""Each costs a pass through the whole network, even where its features were kept."""
_TITLES = {"val": "Validation", "test": "Test"}


@dataclass(frozen=True)
class Matrix:
    names: list[str]
    counts: np.ndarray
    shares: np.ndarray
    """Of all the samples of each row's class."""


class Card(NamedTuple):
    """One entry of a gallery."""

    title: str
    remark: str
    true: str
    names: list[str]
    pictures: list[bytes]

    @property
    def width(self) -> int:
        return len(self.pictures)


class SplitView:
    def __init__(self, name: str, split: ScoredSplit, section: Section, class_counts: Sequence[int] | None) -> None:
        self.name, self.title, self.split, self.section = name, _TITLES.get(name, name), split, section
        classes, confusions, targets = section.classes, section.confusions, section.targets
        self.classes = _class_rows(classes, class_counts) if classes and not section.legend else []
        self.confusion = plots.confusion(confusions, classes.names) if classes and confusions else None
        if classes and confusions:
            self.matrix, self.pairs = _matrix(confusions, classes), _pairs(confusions, classes)
        self.scatter = run_charts.predicted_against_true(targets) if targets else []
        self.subsections = [(each, list(map(run_charts.of_plot, each.plots))) for each in section.subsections]
        self.gallery = [] if section.legend else _gallery(split, section.examples)
        self.masks = _mask_cards(split, section) if section.legend else []
        self.regions = _region_rows(classes, section) if classes and section.legend else []


def cards_of(exhibits: Sequence[Exhibit]) -> list[Card]:
    return [
        Card(
            each.title,
            each.remark,
            "",
            each.names,
            [small for data in each.data for small in pictures.thumbnails(data)],
        )
        for each in exhibits
    ]


def _gallery(split: ScoredSplit, examples: Sequence[Example]) -> list[Card]:
    shown = np.array([example.sample for example in examples])
    pixels = list(split.pixels(shown)) if split.pixels and examples else []
    heat = split.heat(shown[:_MOST_HEAT_MAPS]) if split.heat and examples else []
    small = list(itertools.starmap(pictures.thumbnails, itertools.zip_longest(pixels, heat))) or [[]] * len(examples)
    return [
        Card(example.predicted, example.remark, example.true, [split.names[example.sample]], own)
        for example, own in zip(examples, small, strict=True)
    ]


def _mask_cards(split: ScoredSplit, section: Section) -> list[Card]:
    examples, colours = section.examples, [colour for _, colour in section.legend]
    masks = split.masks(np.array([example.sample for example in examples])) if split.masks else ()
    return [
        Card(example.predicted, example.remark, "", [split.names[example.sample]], pictures.side_by_side(own, colours))
        for example, own in zip(examples, masks, strict=False)
    ]


def _region_rows(classes: PerClass, section: Section) -> list[tuple]:
    """As `_class_rows`, of pixels."""
    figures = (
        classes.actual / max(1, classes.actual.sum()),
        classes.precision,
        classes.recall,
        classes.f1,
        classes.iou,
    )
    rows = [(*entry, *own) for entry, *own in zip(section.legend, *figures, strict=True)]
    return [rows[at] for at in np.argsort(classes.iou, kind="stable")] if len(rows) > MOST_CLASSES else rows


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
