"""Any number of classes for each sample: a 0 or 1 for each class, or the names of those present."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.data.cells import BLANK, FLAGS, QUOTES, UNSURE, canonical, clean, flag_in, is_blank, number_in
from orchestrator.data.class_list import read_classes
from orchestrator.data.labelling import (
    Access,
    Labelling,
    Splits,
    Targets,
    common_shape,
    faults_of,
    for_each,
    label_array,
    label_problems,
    other_width,
    usual_width,
)
from orchestrator.data.numbering import Numbering, number_classes
from orchestrator.data.options import DataOptions
from orchestrator.data.samples import Cells, Samples, WrittenLabels
from orchestrator.errors import Finding, InputError, Place, Problem, listing
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network
from orchestrator.network.head import Head
from orchestrator.rows import WIDE, Rows, SparseRows, column_sums, for_each_row, in_blocks, picked
from orchestrator.tasks import precision_recall
from orchestrator.tasks.calibration import calibration, setting_aside
from orchestrator.tasks.classes import ClassTask, cut_down
from orchestrator.tasks.section import Metric, PerClass, ScoredSplit, Section, Subsection, Verdict
from orchestrator.tasks.task import ACCURACY, TASKS, Counts, Label, Task

THRESHOLD = 0.5
"""The probability above which a class is present, unless the model has its own."""
_WORTH_CHECKING = 0.05
_BEST_KEPT = 32
"""Of each sample's scores, where the classes are very many."""
IGNORED = 255
"""In a label: whether the class is present is not known."""
_MEANINGS = {"absent": 0, "present": 1, "ignore": IGNORED}
_MARKS = re.compile("[;|,，；、]")
_FIX = "`data.task: multilabel` takes a 0 or 1 for each class, or names; for one class in a sample use `classify`"


@dataclass(frozen=True)
class _Flags:
    values: np.ndarray
    """0, 1, `UNSURE` or `BLANK`."""
    titles: Cells = ()


@TASKS.register("multilabel")
class Multilabel(ClassTask):
    """A label is a 0 or 1 for each class, and the output a probability for each."""

    order, may_be_empty, has_thresholds = 1, True, True
    losses, activation = ("SigmoidCrossEntropyLoss", "EuclideanLoss"), "Sigmoid"
    meaning = "For each line of labels.txt, the probability that it applies."
    for_rare_classes = "Add samples of such a class, or give `predict` a lower `--threshold`."

    def encode(self, splits: Splits, options: DataOptions, known: LabelMap | None, access: Access) -> Labelling:
        listed = read_classes(options)
        names = known.names if known else listed.names if listed else ()
        # One rule for all splits, or `fire truck` would be one class in train and two in val.
        texts = [
            cell for samples in splits.values() if samples.labels for cells in samples.labels.values for cell in cells
        ]
        spaces_divide = not any(map(_MARKS.search, texts)) and not any(" " in name for name in names)
        read = for_each(splits, lambda samples: _read(samples, spaces_divide))
        flags = {name: labels for name, labels in read.items() if isinstance(labels, _Flags)}
        if known or "train" not in flags:
            tags = {name: _tag_counts(labels) for name, labels in read.items() if isinstance(labels, WrittenLabels)}
            numbering = number_classes(tags.get("train", {}), set().union(*tags.values()), options, known)
        else:
            numbering = _column_classes(flags["train"], names)
        meanings, findings = _meanings(flags.values(), options, known)
        read |= {name: _Flags(_settled(own.values, meanings), own.titles) for name, own in flags.items()}
        by_samples = {id(splits[name]): labels for name, labels in read.items()}
        values = for_each(splits, lambda samples: _as_flags(by_samples[id(samples)], samples, numbering))
        shape = common_shape(splits, {name: table.shape[1:] for name, table in values.items()}, known)
        label_map = LabelMap(
            task=self.labels.task, labels=numbering.labels, names=numbering.names, shape=shape, learned=meanings
        )
        if (
            known
            and any(IGNORED in own.values for own in read.values() if isinstance(own, _Flags))
            and not self.ignores
        ):
            message = "some labels here are blank or unsure, and the model was trained without such"
            raise InputError(Problem(message, "say what they mean, as with `--data blank_label=absent`"))
        targets = {name: Targets(table, table) for name, table in values.items()}
        return Labelling(label_map, targets, findings=[*numbering.findings, *findings])

    @property
    def ignores(self) -> bool:
        return "ignore" in self.labels.learned.values()

    def add_head(self, head: Head) -> None:
        own = head.label_loss
        if self.ignores and own and getattr(own.layer, "ignore_label", None) != IGNORED:
            fix = f"use a SigmoidCrossEntropyLoss with `ignore_label: {IGNORED}`, or remove the layer"
            raise InputError(head.binder.source.problem(own.key, "would learn the blank and unsure labels", fix))
        super().add_head(head)

    def loss_settings(self) -> Mapping[str, Any]:
        return {"ignore_label": IGNORED} if self.ignores else {}

    def is_right(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.asarray(super().is_right(scores, truth) | (truth == IGNORED))

    def is_plausible(self, samples: int) -> bool:
        return len(self.labels.names) > 1

    def is_one_label(self, words: Sequence[str]) -> bool:
        """`encode` divides it, by one rule for all splits."""
        return True

    @property
    def may_be_positions(self) -> bool:
        """Though it may have as many classes as the image has pixels."""
        return False

    def strata(self, values: Rows) -> tuple[np.ndarray, np.ndarray]:
        present = for_each_row(lambda block: (block == 1).sum(axis=1), values)
        return np.repeat(np.arange(len(values)), present), for_each_row(lambda block: (block == 1).nonzero()[1], values)

    def class_counts(self, values: Rows) -> np.ndarray:
        return column_sums(lambda block: block == 1, values)

    def as_written(self, values: np.ndarray) -> Iterable[str]:
        return (";".join(self.labels.labels[index] for index in np.flatnonzero(row == 1)) for row in values)

    @property
    def metrics(self) -> dict[str, Metric]:
        return {"f1": Metric("F1", True), "macro_f1": Metric("Macro F1", True), "accuracy": ACCURACY}

    def count(self, scores: np.ndarray, truth: np.ndarray) -> Counts:
        said, present = (self.decide(scores.reshape(len(truth), -1)) == 1) & (truth != IGNORED), truth == 1
        return {
            "hits": (said & present).sum(axis=0),
            "actual": present.sum(axis=0),
            "predicted": said.sum(axis=0),
            "right": np.array([(said == present).all(axis=1).sum()]),
            "samples": np.array([len(truth)]),
        }

    def conclude(self, counts: Counts) -> dict[str, float]:
        found, either = 2 * counts["hits"], counts["actual"] + counts["predicted"]
        return {
            "f1": found.sum() / max(1, either.sum()),
            "macro_f1": (found / np.maximum(1, either)).mean(),
            "accuracy": counts["right"].sum() / counts["samples"].sum(),
        }

    def compact(self, scores: np.ndarray, truth: np.ndarray | None, network: Network) -> tuple[Rows, Rows | None]:
        if scores.shape[1] <= WIDE:
            return scores, truth
        wanted = (self.decide(scores) == 1) | (truth == 1)
        return cut_down(scores, _BEST_KEPT, wanted), None if truth is None else SparseRows(truth)

    @property
    def ranking_metrics(self) -> dict[str, Metric]:
        return precision_recall.METRICS

    def measure_ranking(self, scores: Rows, truth: Rows) -> dict[str, float]:
        return precision_recall.mean_metrics(_tradeoffs(scores, truth))

    def tuned(self, scores: Rows, truth: Rows) -> tuple[float, ...]:
        floor = _floor(scores)
        chosen = tuple(max(floor, each.best_threshold(THRESHOLD)) for each in _tradeoffs(scores, truth))
        return chosen if set(chosen) != {THRESHOLD} else ()

    def at_threshold(self, threshold: float) -> Task:
        return self.with_thresholds([threshold] * len(self.labels.names))

    def exported_thresholds(self) -> Sequence[float]:
        return self.labels.thresholds or [THRESHOLD] * len(self.labels.names)

    @functools.cached_property
    def thresholds(self) -> np.ndarray:
        return np.array(self.exported_thresholds(), np.float32)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return (scores > self.thresholds).astype(np.int32)

    def certainty(self, scores: np.ndarray) -> np.ndarray:
        return np.where(self.decide(scores), scores, 1 - scores)

    def to_explain(self, scores: np.ndarray, truth: np.ndarray | None) -> np.ndarray:
        """The classes that it finds, or else the nearest miss. Of a mistake, the class that it is most wrong about."""
        classes = np.arange(scores.shape[1])
        if truth is None:
            nearest = (scores - self.thresholds).argmax(axis=1)
            return (self.decide(scores) | (classes == nearest[:, None])).astype(np.float32)
        worst = np.where(self.is_right(scores, truth), -1, self.certainty(scores)).argmax(axis=1)
        return (classes == worst[:, None]).astype(np.float32)

    def trust(self, scores: Rows, truth: Rows, split: ScoredSplit) -> list[Subsection]:
        # Most classes are plainly absent from most samples, and would drown the rest.
        least = max(_floor(scores), _WORTH_CHECKING)
        blocks = ((own, true, (own > least) & (true != IGNORED)) for own, true in in_blocks(scores, truth))
        note = " The thresholds were tuned on these samples." * bool(split.untuned)
        advice = (
            "A sample's score is the probability of its least certain decision, as `orchestrator predict` prints it."
        )
        return [
            *precision_recall.subsections(
                _tradeoffs(scores, truth), self.output_names(scores.shape[1]), self.thresholds, note
            ),
            calibration(
                ((own[kept], true[kept] == 1) for own, true, kept in blocks), f"classes that score over {least:.2g}"
            ),
            setting_aside(*self.confident_and_right(scores, truth), advice + note),
        ]

    def section(self, split: ScoredSplit) -> Section:
        section, scores = super().section(split), split.scores
        if split.untuned and scores is not None:
            names, changed = self.labels.names, np.flatnonzero(self.thresholds != THRESHOLD)
            own = listing(f"{self.thresholds[at]:g} for {names[at]}" for at in changed)
            evidence = (
                f"In place of {THRESHOLD}, the model has {own}. "
                "They were chosen on validation, for each class's F1, so tuned figures may flatter."
            )
            if unseen := [names[at] for at in changed[self.with_thresholds(()).decisions(scores)[changed] == 0]]:
                evidence += f" At {THRESHOLD}, {listing(unseen)} would never be predicted."
            section.remarks.append(
                Verdict("note", "Tuned thresholds", evidence, "`predict --threshold T` replaces them.")
            )
        return section

    def decisions(self, scores: Rows) -> np.ndarray:
        return column_sums(self.decide, scores)

    def rows_in_words(self, rows: np.ndarray) -> list[Label]:
        names = self.output_names(rows.shape[1])
        return [[names[index] for index in np.flatnonzero(row == 1)] for row in rows]

    def compare(self, section: Section, classes: PerClass, scores: Rows, truth: Rows) -> tuple[int, int]:
        hits, actual = classes.hits.sum(), classes.actual
        # Guessing without looking, however often, has the class's share as its precision.
        known = column_sums(lambda block: block != IGNORED, truth)
        by_chance = (classes.predicted * actual / np.maximum(known, 1)).sum()
        if actual.any() and hits <= by_chance + 0.05 * (actual.sum() - by_chance):
            section.like_guessing = "On validation, it finds the classes no more often than guessing would."
        errors = int((actual + classes.predicted).sum() - 2 * hits)
        if self.labels.thresholds:  # A low one buys a rare class with wrong decisions: no fault of the training.
            usual = self.with_thresholds(()).count_all(scores, truth)
            errors = min(errors, int((actual + usual["predicted"] - 2 * usual["hits"]).sum()))
        return errors, int(np.minimum(actual, known - actual).sum())


def _floor(scores: Rows) -> float:
    """Every score above it has been kept."""
    if not isinstance(scores, SparseRows):
        return 0
    least_kept = for_each_row(lambda block: np.partition(block, -_BEST_KEPT, axis=1)[:, -_BEST_KEPT], scores)
    return min(THRESHOLD, float(least_kept.max()))


def _tradeoffs(scores: Rows, truth: Rows) -> list[precision_recall.Tradeoff]:
    return precision_recall.tradeoffs(scores, truth, lambda labels: (labels == 1, labels != IGNORED), _floor(scores))


def _tag_counts(labels: WrittenLabels) -> Counter[str]:
    counts: Counter[str] = Counter()
    for cells, count in zip(labels.values, np.bincount(labels.codes, minlength=len(labels.values)), strict=True):
        counts.update(dict.fromkeys(cells, int(count)))
    return counts


def _meanings(
    flags: Collection[_Flags], options: DataOptions, known: LabelMap | None
) -> tuple[dict[str, str], list[Finding]]:
    """What a blank and -1 stand for, of those that occur."""
    counts = {mark: sum(int((own.values == mark).sum()) for own in flags) for mark in (0, BLANK, UNSURE)}
    usual = {
        BLANK: ("blank_label", "blank labels", options.blank_label, counts[0] or counts[UNSURE]),
        UNSURE: ("unsure_label", "unsure labels (-1)", options.unsure_label, counts[0]),
    }
    meanings, sentences = dict(known.learned if known else {}), []
    for mark, (key, word, given, has_no) in usual.items():
        if counts[mark]:
            meanings[key] = given or meanings.get(key) or ("ignore" if has_no else "absent")
            if not given and meanings[key] == "ignore":
                sentences.append(
                    f"Left out of the loss and the scores: {counts[mark]:,} {word}; `data.{key}` gives them a meaning."
                )
    ignored = sum(counts[mark] for mark, (key, *_) in usual.items() if meanings.get(key) == "ignore")
    return meanings, [Finding("unknown_label", ignored, " ".join(sentences))] if sentences else []


def _settled(values: np.ndarray, meanings: Mapping[str, str]) -> np.ndarray:
    """Negative marks count from the end."""
    blank, unsure = (_MEANINGS[meanings.get(key, "ignore")] for key in ("blank_label", "unsure_label"))
    return np.array([0, 1, blank, unsure], np.uint8)[values] if values.dtype == np.int8 else values


def _column_classes(train: _Flags, names: tuple[str, ...]) -> Numbering:
    count = train.values.shape[1]
    labels = train.titles or tuple(map(str, range(count)))
    if names and len(names) != count:
        message = f"there are {len(names)} names, and each sample has a 0 or 1 for {count} classes"
        raise InputError(Problem(message, "give a name for each", key=("data", "classes")))
    return Numbering(names if set(names) == set(labels) else labels, names or labels, "train's classes")


def _read(samples: Samples, spaces_divide: bool) -> _Flags | WrittenLabels:
    labels = samples.labels
    if labels is None:
        values = label_array(samples)
        if values.ndim > 2:
            raise InputError(Problem(f"each label has the shape {values.shape[1:]}", _FIX, Place(samples.origin)))
        is_nan = np.isnan(values)
        if len(wrong := np.argwhere((values != 0) & (values != 1) & (values != UNSURE) & ~is_nan)):
            raise InputError(*samples.problems({int(wrong[0, 0]): f"{values[tuple(wrong[0])]:g} is not 0 or 1"}, _FIX))
        return _Flags(np.where(is_nan, np.int8(BLANK), values).astype(np.int8))
    in_columns = len(labels.titles) > 1
    rows = [cells if in_columns else _divided(cells, spaces_divide and not labels.are_names) for cells in labels.values]
    spelled, titles = [tuple(map(canonical, cells)) for cells in rows], labels.titles if in_columns else ()
    labels = WrittenLabels(spelled, labels.codes, titles, marks_blanks=labels.marks_blanks)
    words = {word.casefold() for cells in labels.values for word in cells}
    numbers = all(number_in(word) is not None or is_blank(word) for word in words)
    one_width = len(set(map(len, labels.values))) == 1
    flag_share = np.array([bool(cells) and all(word.casefold() in FLAGS for word in cells) for cells in labels.values])
    if (
        words <= set(FLAGS)
        or (numbers and one_width)
        or (usual_width(labels) > 2 and flag_share[labels.codes].mean() > 0.5)
        or (in_columns and (words & set(FLAGS) or all(flag_in(word) is not None for word in words)))
    ):
        return _flags(labels, samples)
    return WrittenLabels(
        [tuple(word for word in cells if not labels.is_blank(word)) for cells in spelled], labels.codes
    )


def _divided(cells: Cells, spaces_divide: bool) -> Cells:
    parts = [part.strip(f" []{QUOTES}") for cell in cells for part in _MARKS.split(cell)]
    return tuple(word for part in parts for word in (part.split() if spaces_divide else [part]) if word)


def _flags(labels: WrittenLabels, samples: Samples) -> _Flags:
    width, reasons = usual_width(labels), {}
    for code, cells in enumerate(labels.values):
        if len(cells) != width:
            reasons[code] = other_width(cells, width)
        elif wrong := [cell for cell in cells if flag_in(cell) is None]:
            reasons[code] = f"`{wrong[0][:80]}` is not 0 or 1"
    if reasons:
        raise InputError(*label_problems(samples, faults_of(labels, reasons), _FIX))
    table = np.array([[flag_in(cell) for cell in cells] for cells in labels.values], np.int8)
    return _Flags(table[labels.codes], tuple(map(clean, labels.titles)))


def _as_flags(labels: _Flags | WrittenLabels, samples: Samples, numbering: Numbering) -> Rows:
    if isinstance(labels, _Flags):
        order = [numbering.index(canonical(title)) for title in labels.titles]
        return (
            labels.values[:, np.argsort(order)]
            if sorted(order) == list(range(labels.values.shape[1]))
            else labels.values
        )
    present, reasons = set(), {}
    for code, cells in enumerate(labels.values):
        for word in cells:
            if (index := numbering.index(word)) >= 0:
                present.add((code, index))
            else:
                reasons[code] = numbering.unknown(word)
    if reasons:
        fix = "correct the labels, or list every class in `data.classes`"
        raise InputError(*label_problems(samples, faults_of(labels, reasons), fix))
    shape, places = (len(labels.values), len(numbering.labels)), tuple(np.array(list(present), int).reshape(-1, 2).T)
    if shape[1] > WIDE:
        return picked(SparseRows((np.ones(len(present), np.uint8), places), shape=shape), labels.codes)
    table = np.zeros(shape, np.uint8)
    table[places] = 1
    return table[labels.codes]
