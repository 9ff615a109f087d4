"""From a network's outputs to labels, for the report and for prediction alike."""

import numpy as np

from orchestrator.labels import LabelMap

Label = str | float | list[str] | list[float] | None
"""A class; a target; several of either; or None where no few words can say it, as for a map of pixels."""

THRESHOLD = 0.5
"""The probability above which a class of a multilabel task is present."""


def output_names(labels: LabelMap, count: int) -> list[str]:
    """A name for each of `count` outputs. A network may have more outputs than the data has classes."""
    return [*labels.names[:count], *(f"output {index}" for index in range(len(labels.names), count))]


def ranking(scores: np.ndarray) -> np.ndarray:
    """Class indices along axis 1, best first. A tie goes to the higher index, as in Caffe's Accuracy."""
    return np.argsort(scores, axis=1, kind="stable")[:, ::-1]


def decide(labels: LabelMap, scores: np.ndarray) -> np.ndarray:
    """What a batch of outputs predicts, in the form of a dataset's `label` field."""
    if labels.task == "classify":
        best = np.asarray(scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1))
        return best if labels.shape else best.reshape(len(scores), *(size for size in best.shape[1:] if size > 1))
    if labels.task == "multilabel":
        return (scores > THRESHOLD).astype(np.int32)
    return scores


def confidence(labels: LabelMap, scores: np.ndarray) -> np.ndarray:
    """For each sample of a task with classes, the probability of its least certain decision."""
    chosen = np.maximum(scores, 1 - scores) if labels.task == "multilabel" else scores.max(axis=1)
    return np.asarray(chosen.reshape(len(scores), -1).min(axis=1))


def in_words(labels: LabelMap, values: np.ndarray) -> list[Label]:
    """A batch of true or decided labels, as the user's class names or numbers."""
    rows = values.reshape(len(values), -1)
    if sum(size > 1 for size in values.shape[1:]) > 1:
        return [None] * len(values)
    if labels.task == "multilabel":
        names = output_names(labels, rows.shape[1])
        return [[names[index] for index in np.flatnonzero(row)] for row in rows]
    if labels.task == "classify":
        names = output_names(labels, int(rows.max(initial=0)) + 1)
        words: list = [[names[int(index)] for index in row] for row in rows]
    else:
        words = shortest(rows)
    return [row[0] if len(row) == 1 else row for row in words]


def shortest(values: np.ndarray) -> list:
    """Nested lists of numbers with no more digits than their type holds: 0.1, not 0.10000000149011612."""
    return list(values.astype(str).astype(float).tolist())


def as_cell(label: Label) -> str | float:
    """A label for one cell of a table."""
    if isinstance(label, list):
        return ";".join(map(str, label))
    return "" if label is None else label
