import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from orchestrator.labels import LabelMap
from orchestrator.tasks.classes import wilson_interval
from orchestrator.tasks.custom import AS_STORED
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tasks.task import task_of

RANDOM = np.random.default_rng(0)


def split(scores, truth):
    return ScoredSplit([str(row) for row in range(len(scores))], {}, np.asarray(scores), np.asarray(truth))


def measure(labels, scored):
    return task_of(labels).section(scored)


def assert_agrees_with_scikit_learn(classes, truth, predicted):
    labels = range(len(classes.names))
    expected = metrics.precision_recall_fscore_support(truth, predicted, labels=labels, zero_division=np.nan)
    np.testing.assert_allclose([classes.precision, classes.recall, classes.f1, classes.actual], expected)


@pytest.mark.parametrize(("right", "count"), [(0, 5), (12, 13), (13, 13), (9100, 10000)])
def test_the_interval_is_wilsons(right, count):
    assert wilson_interval(right, count) == pytest.approx(
        binomtest(right, count).proportion_ci(method="wilson"), abs=1e-6
    )


def test_classes_agree_with_scikit_learn_though_one_is_absent_and_outputs_are_spare():
    scores, truth = RANDOM.random((200, 6)), RANDOM.choice([0, 1, 3, 4], 200)
    measures = measure(LabelMap(task="classify", names=tuple("abcde")), split(scores, truth))
    assert_agrees_with_scikit_learn(measures.classes, truth, scores.argmax(1))
    matrix = metrics.confusion_matrix(truth, scores.argmax(1))
    np.testing.assert_array_equal(measures.confusions.among(np.arange(6)), matrix)
    np.testing.assert_array_equal(measures.confusions.among(np.array([1, 4])), matrix[np.ix_([1, 4], [1, 4])])
    assert measures.accuracy.value == metrics.accuracy_score(truth, scores.argmax(1))
    assert measures.accuracy.baseline == np.bincount(truth).max() / 200


def test_several_classes_at_once_agree_with_scikit_learn():
    scores, truth = RANDOM.random((200, 3)), RANDOM.integers(0, 2, (200, 3))
    measures = measure(LabelMap(task="multilabel", names=tuple("abc"), shape=(3,)), split(scores, truth))
    assert_agrees_with_scikit_learn(measures.classes, truth, scores > 0.5)
    assert measures.accuracy.value == metrics.accuracy_score(truth, scores > 0.5)


def test_a_sample_with_several_labels_is_right_when_all_are():
    scores = np.eye(3)[[[0, 1], [2, 2]]].transpose(0, 2, 1)
    measures = measure(LabelMap(task="classify", names=tuple("abc"), shape=(2,)), split(scores, [[0, 1], [2, 0]]))
    assert (measures.accuracy.value, [example.sample for example in measures.examples]) == (0.5, [1])
    assert measures.classes.recall.tolist() == [0.5, 1, 1]


def test_blank_targets_count_for_nothing():
    truth = [[1, np.nan], [3, 10], [np.nan, np.nan]]
    measures = measure(LabelMap(task="regress", shape=(2,)), split([[2, 99], [0, 8], [5, 5]], truth))
    assert (measures.targets.count.tolist(), measures.targets.mae.tolist()) == ([2, 1], [2, 2])
    np.testing.assert_allclose([measures.targets.rmse, measures.targets.baseline_rmse], [[5**0.5, 2], [1, 0]])
    assert [(example.sample, example.remark) for example in measures.examples] == [(1, "off by 2.5"), (0, "off by 1")]


@pytest.mark.parametrize(
    ("scores", "truth", "task"),
    [([[0.2, 0.8]], [1], "classify"), ([[2.0, 8.0]], [1], "custom"), ([[0.2, 0.8]], [0.5], "custom")],
)
def test_a_custom_network_is_a_classifier_only_if_it_acts_as_one(scores, truth, task):
    assert AS_STORED.for_report([split(scores, truth)]).labels.task == task
