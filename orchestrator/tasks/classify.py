"""One class for each sample, or one for each of several positions, as in a captcha."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator.data.audit.suspects import RIVALS
from orchestrator.data.cells import canonical, flag_in, number_in, whole_in
from orchestrator.data.labelling import (
    MAX_IN_MEMORY,
    NO_LABEL,
    OTHER_TASK,
    Access,
    Labelling,
    Splits,
    Targets,
    common_shape,
    faults_of,
    for_each,
    label_array,
    label_problems,
    label_shape,
    other_width,
    usual_width,
)
from orchestrator.data.numbering import number_classes
from orchestrator.data.options import DataOptions
from orchestrator.data.samples import Samples, WrittenLabels
from orchestrator.errors import Finding, InputError, Place, Problem, Problems
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network
from orchestrator.network.graph import Blob
from orchestrator.network.head import Head, lies_over
from orchestrator.options import Shape, is_map, shown
from orchestrator.rows import WIDE, Rows, for_each_row, in_blocks
from orchestrator.tasks import precision_recall
from orchestrator.tasks.calibration import calibration, setting_aside
from orchestrator.tasks.classes import ClassTask, best_class, cut_down
from orchestrator.tasks.section import Confusions, Metric, PerClass, ScoredSplit, Section, Subsection, ratio
from orchestrator.tasks.task import ACCURACY, TASKS, Counts, Label, Task

_CLASSES_FOR_TOP5 = 20
_INT32 = range(-(2**31), 2**31)
_FOR_SEVERAL = "for any number of classes in a sample, set `data.task: multilabel`"
_FOR_NUMBERS = "to predict numbers, set `data.task: regress`"


@dataclass(frozen=True)
class _Words:
    words: list[str]
    codes: np.ndarray
    """Indices into `words`: (samples,) or (samples, labels)."""
    one_hot: bool = False

    @property
    def are_flags(self) -> bool:
        return self.codes.ndim > 1 and set(self.words) == {"0", "1"}

    def counts(self) -> dict[str, int]:
        return dict(zip(self.words, np.bincount(self.codes.ravel(), minlength=len(self.words)).tolist(), strict=True))


@TASKS.register("classify")
class Classify(ClassTask):
    """A label is class indices, of shape () or (labels,). The output is probabilities: (classes, *that shape)."""

    order, exclusive = 0, True
    losses, activation = ("SoftmaxWithLoss", "HingeLoss"), "Softmax"
    meaning = "Along axis 1, a probability for each line of labels.txt."
    for_rare_classes = "Add samples of such a class, or set `solver.balance: true` to draw classes evenly."

    def encode(self, splits: Splits, options: DataOptions, known: LabelMap | None, access: Access) -> Labelling:
        listed = options.classes is not None or known is not None
        read = for_each(splits, lambda samples: _from_text(samples, listed) if samples.labels else _from_array(samples))
        if any(words.one_hot for words in read.values()) and (
            other := next((name for name, words in read.items() if words.are_flags), None)
        ):
            message = "some rows here have several 1s or none, and those of another split have one each"
            raise InputError(Problem(message, _FOR_SEVERAL, Place(splits[other].origin), kind=OTHER_TASK))
        shape = common_shape(splits, {name: words.codes.shape[1:] for name, words in read.items()}, known)
        everywhere = {word for words in read.values() for word in words.words}
        numbering = number_classes(read["train"].counts() if "train" in read else {}, everywhere, options, known)
        problems, targets = Problems(), {}
        own_numbers = _own_numbers(numbering.labels)
        for name, words in read.items():
            values = np.array([numbering.index(word) for word in words.words], np.int32)[words.codes]
            unknown = np.argwhere(values < 0)
            faults = {where[0]: words.words[words.codes[tuple(where)]] for where in unknown.tolist()}
            reasons = {word: numbering.unknown(word) for word in list(dict.fromkeys(faults.values()))[:200]}
            faults = {row: reasons.get(word, word) for row, word in faults.items()}
            problems.add(
                *label_problems(splits[name], faults, "correct the labels, or list every class in `data.classes`")
            )
            targets[name] = Targets(values, values if own_numbers is None else own_numbers[values])
        if len(numbering.labels) < 2 and options.renumber and not known:
            message = f"every training sample has the label `{numbering.labels[0]}`, so there is nothing to tell apart"
            problems.add(
                Problem(
                    message,
                    "give samples of two classes or more, or another `data.task`",
                    Place(splits["train"].origin),
                )
            )
        problems.raise_any()
        findings = list(numbering.findings)
        if any(words.one_hot for words in read.values()):
            message = "Each label is a row with a single 1, so the class is the position of that 1."
            findings.append(Finding("renumbered", len(numbering.labels), message))
        if "train" in read and read["train"].are_flags:
            message = f"Some labels have several 1s among 0s, or none, so each place gets a softmax; {_FOR_SEVERAL}."
            findings.append(Finding("several_ones", shape[0], message))
        names = numbering.names if listed else _as_folders_spell(numbering.names, splits["train"])
        label_map = LabelMap(task=self.labels.task, labels=numbering.labels, names=names, shape=shape)
        return Labelling(label_map, targets, findings=findings)

    def from_stored(self, stored: np.ndarray) -> np.ndarray:
        if (own_numbers := _own_numbers(self.labels.labels)) is None:
            return stored.astype(np.int32)
        order = np.argsort(own_numbers)
        return np.asarray(order[np.searchsorted(own_numbers, stored, sorter=order)], np.int32)

    def is_one_label(self, words: Sequence[str]) -> bool:
        return not all(len(word) == 1 or number_in(word) is not None for word in words)

    def is_plausible(self, samples: int) -> bool:
        words = self.labels.labels
        are_flags = self.labels.shape and all(flag_in(word) is not None for word in words)
        are_amounts = len(words) > max(20, samples / 2) and words[0].lstrip("-").isdigit()
        return not (are_flags or are_amounts)

    def classes_of(self, values: Rows) -> np.ndarray | None:
        return values[:] if self.has_one_class else None

    def class_counts(self, values: Rows) -> np.ndarray:
        return np.bincount(values[:].ravel(), minlength=len(self.labels.names))

    def as_written(self, values: np.ndarray) -> Iterable[str]:
        words = self.labels.labels.__getitem__
        return (
            (" ".join(map(words, row)) for row in values.tolist()) if values.ndim > 1 else map(words, values.tolist())
        )

    @property
    def output_shape(self) -> Shape:
        return len(self.labels.labels or self.labels.names), *self.labels.shape

    def reshaped(self, head: Head, scores: Blob) -> Blob:
        (classes, *label), size = self.output_shape, math.prod(scores.shape[1:])
        positions = math.prod(label)
        needs = f"there are {classes} classes" + f" for each of {shown(self.labels.shape)} labels" * (positions > 1)
        if size < classes * positions or size % positions or not lies_over(scores, self.output_shape):
            raise head.wrong_size(scores, needs, self)
        shape = (size // positions, *label)
        fitted = scores if scores.shape[1:] == shape else head.add("scores", "Reshape", scores, shape=[0, *shape])
        if shape == self.output_shape:
            return fitted
        head.notes.append(
            f"`{head.sizing_layer(scores).key}` has {size} outputs, but {needs}: predictions use only the first. "
            "`num_output: classes` gives just enough."
        )
        names = [head.binder.free_name("class_scores"), head.binder.free_name("spare_scores")]
        return head.add("class_scores", "Slice", fitted, slice_point=classes, output=names)

    def add_accuracy(self, head: Head, scores: Blob) -> str:
        several = len(self.labels.shape) == 1 and self.labels.shape[0] > 1
        if not several and (own := head.own_accuracy(scores)):
            return own.outputs[0].name
        ignored = head.label_loss.layer.model_dump(include={"ignore_label"}) if head.label_loss else {}
        return head.add("accuracy", "Accuracy", scores, head.label, whole_sample=several, **ignored).name

    @property
    def metrics(self) -> dict[str, Metric]:
        metrics = {"accuracy": ACCURACY}
        if self.has_one_class:
            metrics["balanced_accuracy"] = Metric("Balanced accuracy", True, True)
            if len(self.labels.names) >= _CLASSES_FOR_TOP5:
                metrics["top5"] = Metric("Top-5 accuracy", True, True)
        return metrics

    def count(self, scores: np.ndarray, truth: np.ndarray) -> Counts:
        classes, truth = scores.shape[1], truth.reshape(len(truth), -1).astype(np.int64)
        said = self.decide(scores).reshape(truth.shape)
        counts = {
            "hits": np.bincount(truth[said == truth], minlength=classes),
            "actual": np.bincount(truth.ravel(), minlength=classes),
            "predicted": np.bincount(said.ravel(), minlength=classes),
            "right": np.array([(said == truth).all(axis=1).sum()]),
            "samples": np.array([len(truth)]),
        }
        if "top5" in self.metrics:
            rows = scores.reshape(len(truth), -1)
            own = np.take_along_axis(rows, truth, axis=1)
            ahead = (rows > own) | ((rows == own) & (np.arange(classes) > truth))
            counts["top5"] = np.array([(ahead.sum(axis=1) < 5).sum()])
        return counts

    def conclude(self, counts: Counts) -> dict[str, float]:
        samples = counts["samples"].sum()
        return {
            "accuracy": counts["right"].sum() / samples,
            "balanced_accuracy": np.nanmean(ratio(counts["hits"], counts["actual"])),
            "top5": np.sum(counts.get("top5", 0)) / samples,
        }

    def compact(self, scores: np.ndarray, truth: np.ndarray | None, network: Network) -> tuple[Rows, Rows | None]:
        if scores.ndim != 2 or scores.shape[1] <= WIDE:
            return scores, truth
        is_label = np.arange(scores.shape[1]) == (
            np.full((len(scores), 1), -1) if truth is None else truth.reshape(-1, 1)
        )
        return cut_down(scores, RIVALS, is_label), truth

    @property
    def ranking_metrics(self) -> dict[str, Metric]:
        return precision_recall.METRICS if self.has_one_class and len(self.labels.names) == 2 else {}

    def measure_ranking(self, scores: Rows, truth: Rows) -> dict[str, float]:
        return precision_recall.mean_metrics(self._tradeoffs(scores, truth))

    def _tradeoffs(self, scores: Rows, truth: Rows) -> list[precision_recall.Tradeoff]:
        def flags(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return labels.reshape(-1, 1) == np.arange(2), np.ones((len(labels), 2), bool)

        return precision_recall.tradeoffs(scores, truth, flags) if self.ranking_metrics else []

    def trust(self, scores: Rows, truth: Rows, split: ScoredSplit) -> list[Subsection]:
        blocks = (
            (self.certainty(own).ravel(), self.is_right(own, true).ravel()) for own, true in in_blocks(scores, truth)
        )
        advice = "`orchestrator predict --threshold T` marks the answers whose score is below T as `unsure`."
        return [
            *precision_recall.subsections(self._tradeoffs(scores, truth), self.output_names(2), None),
            calibration(blocks, "its answers"),
            setting_aside(*self.confident_and_right(scores, truth), advice),
        ]

    def at_threshold(self, threshold: float) -> Task:
        return self.with_thresholds([threshold])

    def unsure(self, scores: np.ndarray) -> list[bool] | None:
        thresholds = self.labels.thresholds
        return (~(self.confidence(scores) >= np.float32(thresholds[0]))).tolist() if thresholds else None

    def to_explain(self, scores: np.ndarray, truth: np.ndarray | None) -> np.ndarray:
        """The answer against the mean of the classes."""
        wanted = np.full_like(scores, -1 / scores.shape[1])
        np.put_along_axis(wanted, best_class(scores)[:, None], 1 - 1 / scores.shape[1], axis=1)
        return wanted

    def decide(self, scores: np.ndarray) -> np.ndarray:
        best = best_class(scores)
        return best if self.labels.shape else best.reshape(len(scores), *(size for size in best.shape[1:] if size > 1))

    def certainty(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(scores.max(axis=1))

    def decisions(self, scores: Rows) -> np.ndarray:
        return self.class_counts(for_each_row(self.decide, scores))

    def rows_in_words(self, rows: np.ndarray) -> list[Label]:
        names = self.output_names(int(rows.max(initial=0)) + 1)
        words = [[names[int(index)] for index in row] for row in rows]
        return [row[0] if len(row) == 1 else row for row in words]

    def fits_a_row(self, shape: Shape) -> bool:
        return not is_map(shape[1:])

    def compare(self, section: Section, classes: PerClass, scores: Rows, truth: Rows) -> tuple[int, int]:
        true, size = truth[:].reshape(len(truth), -1).astype(np.int64), len(classes.names)
        cells, counts = np.unique(
            true * size + for_each_row(self.decide, scores).reshape(true.shape), return_counts=True
        )
        order = np.argsort(-counts, kind="stable")
        section.confusions = Confusions(cells[order] // size, cells[order] % size, counts[order])
        if section.accuracy and _is_at_chance(classes):
            section.like_guessing = (
                f"Validation accuracy is {section.accuracy.value:.1%}, and always giving the commonest answer "
                f"would score {section.accuracy.baseline:.1%}."
            )
        return true.size - int(classes.hits.sum()), sum(len(column) - np.bincount(column).max() for column in true.T)


def _is_at_chance(classes: PerClass) -> bool:
    """By the mean recall, since a balanced training may rightly score below the commonest class's share."""
    if (present := classes.actual > 0).sum() < 2:
        return False
    chance = 1 / present.sum()
    noise = chance * math.sqrt(chance * (1 - chance) * (1 / classes.actual[present]).sum())
    return bool(classes.recall[present].mean() - chance <= np.clip(2 * noise, 0.02 * chance, 0.25 * (1 - chance)))


def _as_folders_spell(names: tuple[str, ...], train: Samples) -> tuple[str, ...]:
    """A folder named 007 has the label 7, and results show 007."""
    spelled: dict[str, str] = {}
    for (folder,) in train.labels.values if train.labels and train.labels.are_names else ():
        if (other := spelled.setdefault(canonical(folder), folder)) != folder:
            message = f"the folders `{other}` and `{folder}` would be one class"
            raise InputError(Problem(message, "merge them, or rename one", Place(train.origin)))
    return tuple(spelled.get(name, name) for name in names)


def _own_numbers(labels: Sequence[str]) -> np.ndarray | None:
    """What a store holds for each class, where all the labels are whole numbers that it can hold."""
    numbers = [whole_in(label) for label in labels]
    return np.array(numbers, np.int32) if all(each is not None and each in _INT32 for each in numbers) else None


def _from_text(samples: Samples, listed: bool) -> _Words:
    labels = samples.labels
    assert labels is not None
    width = usual_width(labels)
    if width > 1 and (ones := _single_ones(labels, width)) is not None:
        hot = _distinct(ones[labels.codes], one_hot=True)
        titles = [canonical(labels.titles[int(word)]) for word in hot.words] if labels.titles else hot.words
        return _Words(titles, hot.codes, one_hot=True)
    reasons, fixes = ({}, []) if labels.are_names else _mistakes(labels, width, listed)
    if reasons:
        faults = faults_of(labels, reasons)
        if len(faults) > len(samples) / 2:  # The task is wrong, not the lines.
            faults = dict([min(faults.items())])
        kind = OTHER_TASK if {_FOR_SEVERAL, _FOR_NUMBERS}.intersection(fixes) else ""
        raise InputError(*label_problems(samples, faults, "; ".join(fixes), kind))
    words: dict[str, int] = {}
    table = np.array([[words.setdefault(canonical(cell), len(words)) for cell in cells] for cells in labels.values])
    return _Words(list(words), (table[:, 0] if width == 1 else table).astype(np.int32)[labels.codes])


def _single_ones(labels: WrittenLabels, width: int) -> np.ndarray | None:
    """Where each label has its 1, if each has one among 0s, blanks or -1s."""
    found = []
    for cells in labels.values:
        flags = list(map(flag_in, cells))
        if len(cells) != width or flags.count(1) != 1 or None in flags or not (labels.titles or set(flags) == {0, 1}):
            return None
        found.append(flags.index(1))
    return np.array(found)


def _mistakes(labels: WrittenLabels, width: int, listed: bool) -> tuple[dict[int, str], list[str]]:
    """Names among numbers are junk, unless the classes are listed; then the list decides."""
    numeric = np.array([all(number_in(cell) is not None for cell in cells) for cells in labels.values])
    among_numbers = not listed and numeric[labels.codes].mean() >= 0.5
    reasons, fixes, has_plus = {}, dict[str, None](), ("+",) in labels.values
    are_flags = width > 1 and all(flag_in(cell) is not None for cells in labels.values for cell in cells)
    for code, cells in enumerate(labels.values):
        fractions = [cell for cell in cells if number_in(cell) is not None and whole_in(cell) is None]
        if not cells or any(labels.is_blank(cell) and not (cell == "-" and has_plus) for cell in cells):
            reasons[code] = NO_LABEL + (f" (`{cells[0]}`)" if len(cells) == 1 and cells[0] else "")
            fixes[_FOR_SEVERAL if are_flags else "give each sample its label"] = None
        elif len(cells) != width:
            reasons[code] = other_width(cells, width)
            fixes[_FOR_SEVERAL] = None
        elif fractions:
            reasons[code] = f"the label {fractions[0]} is not a whole number, as `data.task: classify` needs"
            fixes[_FOR_NUMBERS] = None
        elif among_numbers and not numeric[code] and (width == 1 or any(len(cell) > 1 for cell in cells)):
            reasons[code] = f"the label `{' '.join(cells)[:80]}` is not a number, as the others are"
            fixes["correct it, or if it is a class, list the classes in `data.classes`"] = None
        elif width == 1 and not listed and any(mark in cells[0] for mark in ";|"):
            reasons[code] = f"the label `{cells[0][:80]}` looks like several"
            fixes[_FOR_SEVERAL] = None
    return reasons, list(fixes)


def _from_array(samples: Samples) -> _Words:
    shape = label_shape(samples)
    if len(shape) > 1:
        message = f"each label has the shape {shape}, which `data.task: classify` cannot take"
        fix = "set `data.task: regress`; or for a class at each pixel, `data.task: segment`"
        raise InputError(Problem(message, fix, Place(samples.origin), kind=OTHER_TASK))
    values = label_array(samples)
    if shape[0] > 1 and ((values == 1).sum(axis=1) == 1).all() and ((values != 0).sum(axis=1) == 1).all():
        return _distinct(values.argmax(axis=1), one_hot=True)
    if shape[0] > MAX_IN_MEMORY:
        message = f"each sample has {shape[0]} labels, too many for `data.task: classify`"
        raise InputError(
            Problem(message, "set `data.task` to multilabel or regress", Place(samples.origin), kind=OTHER_TASK)
        )
    if values.dtype.kind == "f" and len(
        wrong := np.argwhere(~(np.abs(values) < 2.0**53) | (values != np.round(values)))
    ):
        row, position = wrong[0].tolist()
        reason = f"the label {values[row, position]:g} is not a whole number, as `data.task: classify` needs"
        raise InputError(*samples.problems({row: reason}, _FOR_NUMBERS, OTHER_TASK))
    return _distinct(values[:, 0] if shape == (1,) else values)


def _distinct(values: np.ndarray, one_hot: bool = False) -> _Words:
    distinct, codes = np.unique(values, return_inverse=True)
    return _Words([str(int(value)) for value in distinct.tolist()], codes.reshape(values.shape), one_hot)
