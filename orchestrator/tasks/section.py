"""What a task has to say of a scored split, as plain data. The report sets it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from orchestrator.errors import rounded
from orchestrator.rows import Rows

_MOST_EXAMPLES = 24
CLEARLY = 0.97
"""Of a constant answer's error, which a model must stay below."""


class Metric(NamedTuple):
    title: str
    rises: bool
    """Whether more is better."""
    is_share: bool = False

    def shown(self, value: float) -> str:
        return f"{value:.1%}" if self.is_share else rounded(value)

    @property
    def in_a_sentence(self) -> str:
        return self.title[0].lower() + self.title[1:] if self.title[1:2].islower() else self.title


class ColumnLosses(NamedTuple):
    """By how much a metric worsens when each column of a table is shuffled, most first."""

    metric: Metric
    losses: dict[str, float]


@dataclass(frozen=True)
class ScoredSplit:
    names: Sequence[str]
    metrics: Mapping[str, float]
    """Without the split's name: accuracy, loss. Empty for samples without labels."""
    scores: Rows | None
    """A row for each sample, as `Task.compact` leaves it. None if they were not kept, or are whole pictures."""
    truth: Rows | None
    """A row for each sample. None if the samples have no labels."""
    pixels: Callable[[np.ndarray], np.ndarray] | None = None
    """The `data` field of the samples at these indices, as a dataset gives it."""
    outputs: dict[str, float] = field(default_factory=dict)
    """The network's own losses and metrics, by blob."""
    heat: Callable[[np.ndarray], list[np.ndarray]] | None = None
    """The heat maps of the samples at these indices, in the size of their `pixels`."""
    masks: Callable[[np.ndarray], Iterable["MaskExample"]] | None = None
    """Of the samples at these indices."""
    columns: ColumnLosses | None = None
    untuned: Mapping[str, float] = field(default_factory=dict)
    """Where the thresholds were chosen on these very samples: what those of `metrics` were before."""
    without_leaks: tuple[int, Mapping[str, float]] | None = None
    """How many are copies of training samples, and the main metric of the rest."""


class Figure(NamedTuple):
    title: str
    value: str
    note: str = ""


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


@dataclass
class Plot:
    """Of one share against another."""

    title: str
    x_title: str
    lines: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    marks: dict[str, tuple[float, float]] = field(default_factory=dict)
    """A point on some of the lines."""
    diagonal: bool = False
    from_zero: bool = True


class Subsection(NamedTuple):
    title: str
    text: str
    plots: Sequence[Plot] = ()
    tables: Sequence[TextTable] = ()


class Example(NamedTuple):
    sample: int
    predicted: str
    true: str
    remark: str


class MaskExample(NamedTuple):
    """All three in the image's own proportions."""

    image: np.ndarray
    """Height × width × channels."""
    truth: np.ndarray | None
    predicted: np.ndarray


class Verdict(NamedTuple):
    tone: Literal["good", "note", "bad"]
    title: str
    evidence: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.title}. {self.evidence} {self.advice}".strip()


class Share(NamedTuple):
    """Of the samples whose labels are all right."""

    value: float
    interval: tuple[float, float]
    baseline: float
    """That of always giving the commonest answer."""


@dataclass(frozen=True)
class PerClass:
    names: list[str]
    hits: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray

    @property
    def iou(self) -> np.ndarray:
        return ratio(self.hits, self.actual + self.predicted - self.hits)

    @property
    def recall(self) -> np.ndarray:
        return ratio(self.hits, self.actual)

    @property
    def precision(self) -> np.ndarray:
        return ratio(self.hits, self.predicted)

    @property
    def f1(self) -> np.ndarray:
        return ratio(2 * self.hits, self.actual + self.predicted)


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
class PerTarget:
    """For each target, or for all values together where they are a map or too many to list."""

    names: list[str]
    truth: np.ndarray
    predicted: np.ndarray
    count: np.ndarray
    mae: np.ndarray
    rmse: np.ndarray
    baseline_rmse: np.ndarray
    """Of always answering the mean."""


@dataclass
class Section:
    """A task fills the parts that it has."""

    figures: dict[str, Figure] = field(default_factory=dict)
    classes: PerClass | None = None
    confusions: Confusions | None = None
    targets: PerTarget | None = None
    legend: list[tuple[str, tuple[int, ...]]] = field(default_factory=list)
    """Where masks are shown, each class's name and RGB. `classes` and `confusions` then count pixels."""
    subsections: list[Subsection] = field(default_factory=list)
    headline: Verdict | None = None
    """What the page begins with."""
    remarks: list[Verdict] = field(default_factory=list)
    """What follows the verdict on the training."""
    examples_title: str = ""
    examples: list[Example] = field(default_factory=list)
    accuracy: Share | None = None
    is_compared: bool = False
    """Whether the answers were compared with guessing and with a constant answer, in the next two."""
    like_guessing: str | None = None
    """The evidence, if guessing would do about as well."""
    like_a_constant: Verdict | None = None


def like_a_constant(evidence: str, more_advice: str = "") -> Verdict:
    advice = "Look at the curves, try another `solver.base_lr`, and check the labels."
    return Verdict("bad", "No better than a constant answer", evidence, advice + more_advice)


def first_few(indices: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The samples to show, lowest in `order` first."""
    return indices[np.argsort(order[indices], kind="stable")[:_MOST_EXAMPLES]]


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)
