"""From labels as the sources have them to the `label` field and the `LabelMap`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from orchestrator.data.cells import is_blank, not_a_number, number_in, uses_decimal_comma
from orchestrator.data.columns import Column, Faults, Field, FileColumn
from orchestrator.data.kinds.kind import FieldKind
from orchestrator.data.memory import InMemory
from orchestrator.data.options import DataOptions, SplitName
from orchestrator.data.samples import Cells, Samples, WrittenLabels, also_in
from orchestrator.data.tables.titles import quoted
from orchestrator.errors import Finding, InputError, Place, Problem, Problems
from orchestrator.labels import LabelMap
from orchestrator.options import Shape, is_map
from orchestrator.rows import Rows
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer

Splits = Mapping[SplitName, Samples]
Read = TypeVar("Read")
NO_LABEL = "the label is missing"
OTHER_TASK = "other task"
"""The kind of problem that labels have when they are sound, but for another task."""
MAX_IN_MEMORY = 256
"""Values of one sample's label. Larger ones are read batch by batch."""
_IN_NAMES = "if the paths hold them, `data.label_pattern` says where"
_IN_MEMORY = "give (inputs, labels); or name a dict's entry in `data.keys.label`, or a frame's in `data.columns.label`"
_WHERE_MASKS_GO = (
    "write each image's mask after it in a list, or name the masks' column in `data.columns.label`, their array in "
    "`data.keys.label`, or their folder as in {data: images, label: masks}"
)
_MAX_FLOAT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Targets:
    """One source's labels, small enough to keep in memory."""

    values: Rows
    """As `LabelMap` describes."""
    stored: Rows
    """As a store holds them: the user's own numbers, where there are such."""

    @property
    def field(self) -> Field:
        return Field(self.values.shape[1:], self.values.dtype.name)


@dataclass(frozen=True)
class Labelling:
    map: LabelMap
    targets: Mapping[SplitName, Targets]
    """Without the splits that have no labels, or whose labels stay in a column."""
    columns: Mapping[SplitName, Column] = field(default_factory=dict)
    """Labels that are read batch by batch, as a field with a kind: a source's own column, or one of listed files."""
    findings: list[Finding] = field(default_factory=list)
    faults: Mapping[SplitName, Faults] = field(default_factory=dict)
    """Of the samples whose labels cannot be used, which `on_error: skip` leaves out."""


class Access(NamedTuple):
    """For a task that must read every label's file to know its classes."""

    hashes: FileHashes
    observer: Observer


@dataclass(frozen=True)
class LabelEncoder(ABC):
    """All that the data path needs to know of a task. Before the labels are read, `labels` has only the task's name."""

    labels: LabelMap

    as_stored: ClassVar[bool] = False
    """Whether fields reach the network's own loss layers just as they are stored, with labels or without."""
    allows_blanks: ClassVar[bool] = False
    """Whether part of a label may be missing, as NaN."""
    may_be_empty: ClassVar[bool] = False
    """Whether a row with nothing for its label has one all the same."""
    amounts: ClassVar[bool] = False
    """Whether labels are amounts, which can be blended and may be too large."""
    exclusive: ClassVar[bool] = False
    """Whether a label picks one of the classes, so that a table's column of words can be it, and two cannot."""
    per_pixel: ClassVar[bool] = False
    """Whether a label is a mask of its image: readers then pair the two, and the network sees the whole image."""

    @abstractmethod
    def encode(self, splits: Splits, options: DataOptions, known: LabelMap | None, access: Access) -> Labelling:
        """Takes the splits that have labels. `known` is a trained model's map, which they are then matched to."""

    def beside(self, data: FieldKind) -> Self:
        """Once it is known how the input is read."""
        return self

    def label_kind(self) -> FieldKind | None:
        """Of labels that stay in a column. None takes them as they are stored."""
        return None

    @property
    def ignored(self) -> str:
        """What of the labels counts in no score. Scores that differ in this cannot be compared."""
        return ""

    def fit(self, targets: Targets) -> Self:
        """With what it learns from the training samples alone. Only what is in its `labels` is kept."""
        return self

    def is_one_label(self, words: Sequence[str]) -> bool:
        """Whether these words after a path in a list are one name, such as `golden retriever`."""
        return False

    def classes_of(self, values: Rows) -> np.ndarray | None:
        """Where each sample has one class: a split keeps their shares, and `solver.balance` draws by them."""
        return None

    def strata(self, values: Rows) -> tuple[np.ndarray, np.ndarray] | None:
        """What folds keep the shares of: positions of samples, and for each a number. One may have several, or none."""
        classes = self.classes_of(values)
        return None if classes is None else (np.arange(len(classes)), classes)

    def class_counts(self, values: Rows) -> np.ndarray | None:
        """Where there are classes, how often each occurs."""
        return None

    def from_stored(self, stored: np.ndarray) -> np.ndarray:
        """From `Targets.stored` to `Targets.values`."""
        return stored

    def as_written(self, values: np.ndarray) -> Iterable[str]:
        """Some samples' labels, each as a list would have it."""
        return (" ".join(map(str, row)) for row in values.reshape(len(values), -1))


def label_splits(
    splits: Splits, options: DataOptions, task: LabelEncoder, access: Access, known: LabelMap | None = None
) -> Labelling:
    labelled = {
        name: samples
        for name, samples in splits.items()
        if has_labels(samples) and (name != "test" or task.as_stored or task.per_pixel or not _all_alike(samples))
    }
    problems = Problems()
    for name, samples in splits.items():
        needed = not task.as_stored or "train" in labelled or (known is not None and bool(known.shape))
        if needed and name != "test" and name not in labelled:
            fix = _IN_MEMORY if isinstance(getattr(options, name), InMemory) else _where_labels_go(samples)
            fix = _WHERE_MASKS_GO if task.per_pixel and fix != _IN_MEMORY else fix
            problems.add(Problem(f"the `{name}` samples have no labels", fix, samples.place(0)))
    problems.raise_any()
    return task.encode(labelled, options, known, access)


def _where_labels_go(samples: Samples) -> str:
    if samples.lines is not None:
        return f"write a label after each path of a list, or name a table's in `data.columns.label`; {_IN_NAMES}"
    if samples.origin.is_dir() and isinstance(samples.columns["data"], FileColumn):
        if tables := sorted(path.name for path in samples.origin.iterdir() if path.suffix in (".csv", ".jsonl")):
            return f"if {tables[0]} has them, name that file in place of its folder"
        return f"give a folder with a subfolder for each class, which may be the one above; {_IN_NAMES}"
    return (
        "HDF5 and npz need an array named `label` (or named in `data.keys`), IDX a labels file beside the images, and "
        "others a store of labels: {data: images_lmdb, label: labels_lmdb}"
    )


def has_labels(samples: Samples) -> bool:
    return samples.labels is not None or "label" in samples.columns


def _all_alike(samples: Samples) -> bool:
    """A test set's one label is a placeholder."""
    if samples.labels is not None and samples.labels.numbers is None:
        return len(set(samples.labels.values)) == 1
    if samples.labels is None and math.prod(label_shape(samples)) > MAX_IN_MEMORY:
        return False
    values = numbers_in(samples, True, "") if samples.labels else label_array(samples)
    return bool((values == values[0]).all() or np.isnan(values).all())


def label_shape(samples: Samples) -> Shape:
    """Of a `label` column. A Datum holds a vector as (n, 1, 1) or (1, 1, n)."""
    stored = samples.columns["label"].field
    if stored is None:
        raise InputError(Problem("the labels are not arrays of one shape", place=Place(samples.origin)))
    return stored.shape if is_map(stored.shape) else (math.prod(stored.shape),)


def label_array(samples: Samples) -> np.ndarray:
    """A whole `label` column, in its own type."""
    column, rows = samples.columns["label"], np.arange(len(samples))
    return column.exact(rows).reshape(len(rows), *label_shape(samples))


def faults_of(labels: WrittenLabels, reasons: Mapping[int, str]) -> Faults:
    """From reasons for distinct values to reasons for the samples that have them."""
    rows = np.flatnonzero(np.isin(labels.codes, list(reasons)))
    return {row: reasons[code] for row, code in zip(rows.tolist(), labels.codes[rows].tolist(), strict=True)}


def label_problems(samples: Samples, faults: Faults, fix: str, kind: str = "") -> list[Problem]:
    """One for each line of a list, and one for a table's column."""
    if not (faults and samples.labels and samples.labels.titles):
        return samples.problems(faults, fix, kind)
    first, *others = sorted(faults)
    more = also_in([samples.place(row).line for row in others])
    column = f"in the {'column' if len(samples.labels.titles) == 1 else 'columns'} {quoted(samples.labels.titles)}"
    return [Problem(f"{column}, {faults[first]}{more}", fix, samples.place(first), kind=kind)]


def usual_width(labels: WrittenLabels) -> int:
    widths = np.array([len(cells) for cells in labels.values])[labels.codes]
    return int(np.bincount(widths[widths > 0], minlength=2)[1:].argmax()) + 1


def other_width(cells: Cells, width: int) -> str:
    return f"there are {len(cells)} labels, where most samples have {width}" if cells else NO_LABEL


def numbers_in(samples: Samples, blanks_allowed: bool, fix: str) -> np.ndarray:
    """Written labels as (samples, numbers), with NaN for a blank."""
    labels = samples.labels
    assert labels is not None
    if labels.numbers is not None:
        return labels.numbers
    width, reasons = usual_width(labels), {}
    decimal_comma = uses_decimal_comma(cell for cells in labels.values for cell in cells)
    table = np.full((len(labels.values), width), np.nan)
    for code, cells in enumerate(labels.values):
        if len(cells) != width:
            reasons[code] = other_width(cells, width)
            continue
        for position, cell in enumerate(cells):
            if (number := number_in(cell, decimal_comma)) is not None and abs(number) <= _MAX_FLOAT:
                table[code, position] = number
            elif not is_blank(cell, among_numbers=True):
                reasons[code] = not_a_number(cell)
            elif not blanks_allowed:
                reasons[code] = NO_LABEL
    if reasons:
        raise InputError(*label_problems(samples, faults_of(labels, reasons), fix))
    return table[labels.codes]


def common_shape(splits: Splits, shapes: Mapping[SplitName, Shape], known: LabelMap | None) -> Shape:
    expected = known.shape if known else shapes["train"]
    problems = Problems()
    for name, shape in shapes.items():
        if shape != expected:
            message = f"each label here has the shape {shape or (1,)}, and in training {expected or (1,)}"
            problems.add(Problem(message, "give every split the same labels", Place(splits[name].origin)))
    problems.raise_any()
    return expected


def for_each(splits: Splits, read: Callable[[Samples], Read]) -> dict[SplitName, Read]:
    """Reports the mistakes of all splits at once."""
    problems, results = Problems(), {}
    for name, samples in splits.items():
        with problems.gather():
            results[name] = read(samples)
    problems.raise_any()
    return results
