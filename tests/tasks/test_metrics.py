"""Our additive counts against scikit-learn's figures."""

import numpy as np
import pytest
from sklearn import metrics

from orchestrator.labels import LabelMap
from orchestrator.tasks.task import task_of

RANDOM = np.random.default_rng(0)


def in_two_batches(labels, scores, truth):
    task = task_of(labels)
    first, second = (task.count(scores[part], truth[part]) for part in (np.s_[:7], np.s_[7:]))
    concluded = task.conclude({name: first[name] + second[name] for name in first})
    return {name: concluded[name] for name in task.metrics}


def test_classes():
    scores, truth = RANDOM.random((400, 20)), RANDOM.integers(0, 20, 400)
    found = in_two_batches(LabelMap(task="classify", names=tuple("abcdefghijklmnopqrst")), scores, truth)
    assert found == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, scores.argmax(1)),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, scores.argmax(1)),
            "top5": metrics.top_k_accuracy_score(truth, scores, k=5),
        }
    )


def test_a_sample_with_several_labels_is_right_when_all_are():
    truth = RANDOM.integers(0, 3, (10, 4))
    said = truth.copy()
    said[[1, 8, 9], 2] += 1
    scores = np.eye(3)[said % 3].transpose(0, 2, 1)
    assert in_two_batches(LabelMap(task="classify", names=tuple("abc"), shape=(4,)), scores, truth) == {"accuracy": 0.7}


def test_multilabel():
    scores, truth = RANDOM.random((50, 3)), RANDOM.integers(0, 2, (50, 3))
    found = in_two_batches(LabelMap(task="multilabel", names=tuple("abc"), shape=(3,)), scores, truth)
    assert found == pytest.approx(
        {
            "f1": metrics.f1_score(truth, scores > 0.5, average="micro"),
            "macro_f1": metrics.f1_score(truth, scores > 0.5, average="macro"),
            "accuracy": metrics.accuracy_score(truth, scores > 0.5),
        }
    )


def test_regression_leaves_out_blank_targets():
    scores, truth = RANDOM.random((20, 2)), RANDOM.random((20, 2))
    truth[::3, 1] = np.nan
    known = ~np.isnan(truth)
    assert in_two_batches(LabelMap(task="regress", shape=(2,)), scores, truth) == pytest.approx(
        {
            "mae": metrics.mean_absolute_error(truth[known], scores[known]),
            "rmse": metrics.root_mean_squared_error(truth[known], scores[known]),
        }
    )
