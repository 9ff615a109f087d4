"""What the tasks with classes share: a probability for each class, and answers that are right or wrong."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from orchestrator.errors import listing
from orchestrator.options import Shape
from orchestrator.rows import Rows, SparseRows, for_each_row, row_ids
from orchestrator.tasks.section import (
    CLEARLY,
    Figure,
    PerClass,
    ScoredSplit,
    Section,
    Share,
    Subsection,
    TextTable,
    Verdict,
    first_few,
    like_a_constant,
)
from orchestrator.tasks.task import CsvColumns, Task, as_cell, in_few_words, shortest

_Z_95 = 1.959964
_MOST_ANSWERS, _MOST_NAMED = 20, 10


@dataclass(frozen=True)
class ClassTask(Task):
    """Its `count` gives `hits`, `actual` and `predicted` for each class, and the `right` among all `samples`."""

    for_rare_classes: ClassVar[str]
    """What to do about one that is never predicted."""

    @abstractmethod
    def certainty(self, scores: np.ndarray) -> np.ndarray:
        """The probability of each decision."""

    @abstractmethod
    def decisions(self, scores: Rows) -> np.ndarray:
        """How often each class is predicted."""

    @abstractmethod
    def compare(self, section: Section, classes: PerClass, scores: Rows, truth: Rows) -> tuple[int, int]:
        """Fills the section's `like_guessing`. Gives the wrong decisions, and those of the best constant answer."""

    @abstractmethod
    def trust(self, scores: Rows, truth: Rows, split: ScoredSplit) -> list[Subsection]:
        """How far its scores can be relied on."""

    def is_right(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """For each decision."""
        return np.asarray(self.decide(scores).reshape(len(truth), -1) == truth.reshape(len(truth), -1))

    def confidence(self, scores: np.ndarray) -> np.ndarray:
        """For each sample, the probability of its least certain decision."""
        return np.asarray(self.certainty(scores).reshape(len(scores), -1).min(axis=1))

    def confident_and_right(self, scores: Rows, truth: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For each sample, its `confidence`, and whether all its decisions are right."""
        right = for_each_row(lambda own, true: np.asarray(self.is_right(own, true).all(axis=1)), scores, truth)
        return for_each_row(self.confidence, scores), right

    def exported_names(self, shape: Shape) -> Sequence[str]:
        return self.output_names(shape[0])

    def ranks(self, shape: Shape) -> bool:
        return math.prod(shape[1:]) == 1

    def prediction_columns(self, scores: np.ndarray, top: int | None) -> CsvColumns:
        labels = [as_cell(label) for label in self.in_words(self.decide(scores))]
        columns: CsvColumns = [("label", labels), ("score", shortest(self.confidence(scores)))]
        ranks = list(enumerate(zip(*best_few(self, scores, top), strict=True), 1)) if top else []
        for rank, pairs in ranks[self.exclusive :]:  # Where classes exclude each other, the best is the label.
            columns += [(f"{key}_{rank}", [pair[key] for pair in pairs]) for key in ("label", "score")]
        unsure = self.unsure(scores)
        return columns if unsure is None else [*columns, ("unsure", [str(each).lower() for each in unsure])]

    @property
    def comparison_titles(self) -> list[str]:
        return [*super().comparison_titles, "confidence", "correct"]

    def comparison_cells(self, scores: np.ndarray, truth: np.ndarray | None = None) -> list[list]:
        right = [""] * len(scores) if truth is None else self.is_right(scores, truth).all(1).astype(int).tolist()
        return [*super().comparison_cells(scores, truth), shortest(self.confidence(scores)), right]

    @property
    def facts(self) -> list[str]:
        return [*super().facts, f"{len(self.labels.names):,} classes"]

    def section(self, split: ScoredSplit) -> Section:
        section, scores, truth = super().section(split), split.scores, split.truth
        if scores is None or not len(scores):
            return section
        if truth is None:
            sure = for_each_row(self.confidence, scores)
            section.subsections.append(self._commonest_answers(scores))
            section.examples_title, shown = "The least confident predictions", first_few(np.arange(len(sure)), sure)
        else:
            self._measure(section, scores, truth, is_tuned=bool(split.untuned))
            section.subsections += self.trust(scores, truth, split)
            sure = for_each_row(self._confidence_in_mistakes, scores, truth)
            section.examples_title, shown = (
                "The most confident mistakes",
                first_few(np.flatnonzero(sure > -np.inf), -sure),
            )
        section.examples = self.examples(split, shown, (f"{sure[index]:.0%} sure" for index in shown))
        return section

    def _measure(self, section: Section, scores: Rows, truth: Rows, is_tuned: bool) -> None:
        counts = self.count_all(scores, truth)
        names, right = self.output_names(scores.shape[1]), int(counts["right"].sum())
        section.classes = classes = PerClass(names, counts["hits"], counts["actual"], counts["predicted"])
        baseline, answer = _commonest(truth)
        section.accuracy = share = Share(right / len(truth), wilson_interval(right, len(truth)), baseline)
        title, said = "Accuracy" if answer.size == 1 else "All labels right", self.in_words(answer[None])[0]
        interval = "95% confidence interval {:.1%} to {:.1%}".format(*share.interval)
        section.figures.pop("accuracy", None)
        section.figures = {
            "accuracy": Figure(title, f"{share.value:.1%}", interval + "; tuned on these samples" * is_tuned),
            "baseline": Figure(
                "Majority-class baseline",
                f"{baseline:.1%}",
                "" if said is None else f"always answering {in_few_words(said)}",
            ),
            **section.figures,
        }
        if never := [names[at] for at in np.flatnonzero((classes.actual > 0) & (classes.predicted == 0))]:
            evidence = f"No sample is taken for {listing(never, _MOST_NAMED)}, though some are labelled so."
            section.remarks.append(Verdict("bad", "Never predicted", evidence, self.for_rare_classes))
        section.is_compared, (errors, constant) = True, self.compare(section, classes, scores, truth)
        if errors >= CLEARLY * constant:
            evidence = (
                f"On validation it makes {errors:,} wrong decisions, and always giving the commonest answer "
                f"would make {constant:,}."
            )
            rare = " If the rare classes are what matters, judge it by their recall and precision below."
            section.like_a_constant = verdict = like_a_constant(evidence, rare)
            if not constant:
                section.like_a_constant = verdict._replace(
                    tone="note", advice="Validation needs samples of more than one class."
                )

    def _confidence_in_mistakes(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """For each sample, the probability of its most certain wrong decision; -inf if it has none."""
        return np.where(self.is_right(scores, truth), -np.inf, self.certainty(scores).reshape(len(scores), -1)).max(
            axis=1
        )

    def _commonest_answers(self, scores: Rows) -> Subsection:
        names, counts = self.output_names(scores.shape[1]), self.decisions(scores)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_ANSWERS]
        rows = [[names[index], f"{counts[index]:,}"] for index in commonest if counts[index]]
        return Subsection(
            "The commonest predictions",
            "predictions.csv has each sample's.",
            tables=[TextTable(["Class", "Predicted"], rows)],
        )


def best_few(task: Task, scores: np.ndarray, top: int) -> list[list[dict[str, Any]]]:
    """For each sample, its best classes with their scores. A tie goes to the higher index, as in Caffe's Accuracy."""
    rows = scores.reshape(len(scores), -1)
    names, order = task.output_names(rows.shape[1]), np.argsort(rows, axis=1, kind="stable")[:, ::-1][:, :top]
    return [
        [{"label": names[index], "score": score} for index, score in zip(indices, values, strict=True)]
        for indices, values in zip(order, shortest(np.take_along_axis(rows, order, axis=1)), strict=True)
    ]


def best_class(scores: np.ndarray) -> np.ndarray:
    """Along axis 1, with ties as in `best_few`."""
    return np.asarray(scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1))


def cut_down(scores: np.ndarray, best: int, wanted: np.ndarray) -> SparseRows:
    """Only the `wanted` scores, and so many of the best others of each row."""
    kept = wanted.copy()
    np.put_along_axis(kept, np.argpartition(np.where(wanted, -1, scores), -best, axis=1)[:, -best:], True, axis=1)
    kept[np.arange(len(scores)), best_class(scores)] = True  # Of many equal ones, it is the answer.
    return SparseRows(np.where(kept, scores, 0))


def wilson_interval(right: int, count: int) -> tuple[float, float]:
    """The 95% interval of a share. Unlike the normal one, it holds for few samples and near 100%."""
    spread = _Z_95 * math.sqrt(right * (count - right) / count + _Z_95**2 / 4)
    centre, scale = right + _Z_95**2 / 2, count + _Z_95**2
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def _commonest(truth: Rows) -> tuple[float, np.ndarray]:
    """The share of the commonest answer, and that answer."""
    ids = truth[:].ravel() if math.prod(truth.shape[1:]) == 1 else row_ids(truth)
    _, first, counts = np.unique(ids, return_index=True, return_counts=True)
    return counts.max() / len(truth), truth[first[[counts.argmax()]]][0]
