"""Each task's metrics, from counts that add up over batches and workers, so that every sample weighs the same."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from orchestrator.engine.decisions import decide
from orchestrator.labels import LabelMap

Counts = dict[str, np.ndarray]
_CLASSES_FOR_TOP5 = 20
_HIGHER_IS_BETTER = re.compile("acc|top|f1")


@dataclass(frozen=True)
class TaskMetrics:
    names: tuple[str, ...]
    """The first is the one to monitor by default."""
    count: Callable[[LabelMap, np.ndarray, np.ndarray], Counts]
    """From a batch's scores and true labels."""
    conclude: Callable[[Counts], dict[str, float]]


def _count_classes(labels: LabelMap, scores: np.ndarray, truth: np.ndarray) -> Counts:
    truth = truth.astype(np.int64)
    right = (decide(labels, scores) == truth).all(axis=tuple(range(1, truth.ndim)))
    if labels.shape:
        return {"right": np.array([right.sum()]), "samples": np.array([len(right)])}
    scores = scores.reshape(len(truth), -1)
    own = np.take_along_axis(scores, truth[:, None], axis=1)
    classes = scores.shape[1]
    ahead = (scores > own) | ((scores == own) & (np.arange(classes) > truth[:, None]))
    return {
        "right": np.bincount(truth, right, classes),
        "samples": np.bincount(truth, minlength=classes),
        "top5": np.array([(ahead.sum(axis=1) < 5).sum()]),
    }


def _conclude_classes(counts: Counts) -> dict[str, float]:
    right, samples = counts["right"], counts["samples"]
    return {
        "accuracy": right.sum() / samples.sum(),
        "balanced_accuracy": (right[samples > 0] / samples[samples > 0]).mean(),
        "top5": np.sum(counts.get("top5", 0)) / samples.sum(),
    }


def _count_tags(labels: LabelMap, scores: np.ndarray, truth: np.ndarray) -> Counts:
    said, present = decide(labels, scores.reshape(len(truth), -1))[:, : truth.shape[1]] == 1, truth == 1
    return {
        "found": (said & present).sum(axis=0),
        "wrong": (said != present).sum(axis=0),
        "right": np.array([(said == present).all(axis=1).sum()]),
        "samples": np.array([len(truth)]),
    }


def _conclude_tags(counts: Counts) -> dict[str, float]:
    twice_found, wrong = 2 * counts["found"], counts["wrong"]
    return {
        "f1": twice_found.sum() / max(1, twice_found.sum() + wrong.sum()),
        "macro_f1": (twice_found / np.maximum(1, twice_found + wrong)).mean(),
        "accuracy": counts["right"].sum() / counts["samples"].sum(),
    }


def _count_errors(labels: LabelMap, scores: np.ndarray, truth: np.ndarray) -> Counts:
    errors = (scores.reshape(truth.shape).astype(np.float64) - truth)[~np.isnan(truth)]
    return {"sums": np.array([len(errors), np.abs(errors).sum(), np.square(errors).sum()])}


def _conclude_errors(counts: Counts) -> dict[str, float]:
    targets, absolute, squared = counts["sums"]
    return {"mae": absolute / max(1, targets), "rmse": np.sqrt(squared / max(1, targets))}


def task_metrics(labels: LabelMap) -> TaskMetrics | None:
    if labels.task == "classify":
        names: tuple[str, ...] = ("accuracy",) if labels.shape else ("accuracy", "balanced_accuracy")
        names += ("top5",) if not labels.shape and len(labels.names) >= _CLASSES_FOR_TOP5 else ()
        return TaskMetrics(names, _count_classes, _conclude_classes)
    if labels.task == "multilabel":
        return TaskMetrics(("f1", "macro_f1", "accuracy"), _count_tags, _conclude_tags)
    if labels.task == "regress":
        return TaskMetrics(("mae", "rmse"), _count_errors, _conclude_errors)
    return None


def higher_is_better(metric: str) -> bool:
    """Exact for the tasks' metrics. For a layer's own, a guess from its name."""
    return _HIGHER_IS_BETTER.search(metric.rpartition("/")[2]) is not None


def common_monitor(monitors: Iterable[str]) -> str:
    """The first, to rank several runs by. One run without validation does not take validation from the others."""
    return max(monitors, key=lambda monitor: monitor.startswith("val/"))
