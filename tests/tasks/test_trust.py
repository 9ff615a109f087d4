"""Precision and recall, thresholds, calibration and setting answers aside."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from orchestrator.labels import LabelMap
from orchestrator.tasks.calibration import calibration, setting_aside
from orchestrator.tasks.multilabel import IGNORED
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tasks.task import task_of

pytestmark = pytest.mark.filterwarnings("error")


def tags(*names):
    return task_of(LabelMap(task="multilabel", names=names, shape=(len(names),)))


@given(st.lists(st.tuples(st.integers(0, 8), st.sampled_from([0, 1, IGNORED])), min_size=1, max_size=30))
def test_average_precision_and_auc_are_scikit_learn_s_with_ties_and_blanks(pairs):
    scores, truth = np.float32(pairs)[:, :1] / 8, np.uint8(pairs)[:, 1:]
    found, known = tags("a").measure_ranking(scores, truth), truth != IGNORED
    if len(set(truth[known])) < 2:
        assert found == {}
        return
    given = truth[known], scores[known]
    assert found == pytest.approx({"average_precision": average_precision_score(*given), "auc": roc_auc_score(*given)})
    tuned = tags("a").with_thresholds(tags("a").tuned(scores, truth))
    assert tuned.measure(scores, truth)["f1"] == pytest.approx(f1_score(truth[known], scores[known] > tuned.thresholds))


@pytest.mark.parametrize("names", [("no", "yes"), ("a", "b", "c")])
def test_only_two_classes_have_curves(names):
    random, task = np.random.default_rng(0), task_of(LabelMap(task="classify", names=names))
    scores, truth = random.dirichlet(np.ones(len(names)), 50).astype(np.float32), random.integers(0, 2, 50)
    titles = [each.title for each in task.section(ScoredSplit(["a"] * 50, {}, scores, truth)).subsections]
    assert titles == ["Precision and recall"] * (len(names) == 2) + ["Calibration", "Setting unsure answers aside"]
    if len(names) == 2:
        precisions = [average_precision_score(truth == at, scores[:, at]) for at in (0, 1)]
        expected = {"average_precision": np.mean(precisions), "auc": roc_auc_score(truth, scores[:, 1])}
        assert task.measure_ranking(scores, truth) == pytest.approx(expected)


def drawn(seed, count, classes=3):
    """True probabilities: of a common class, a rare one, and of others that never occur."""
    random, scores = np.random.default_rng(seed), np.full((count, classes), 1e-4, np.float32)
    scores[:, 0], scores[:, 1] = random.choice([0.02, 0.98], count), random.choice([0.002, 0.25], count, p=[0.7, 0.3])
    scores *= random.uniform(0.99, 1, scores.shape)
    return scores, (random.random(scores.shape) < scores.round(3)).astype(np.uint8)


def test_a_rare_class_gets_a_threshold_that_serves_on_new_samples_and_the_others_keep_theirs():
    task = tags("common", "rare", "absent")
    thresholds = task.tuned(*drawn(0, 200))
    assert (thresholds[0], thresholds[2]) == (0.5, 0.5) and 0.002 < thresholds[1] < 0.25
    scores, truth = drawn(1, 2000)
    assert f1_score(truth[:, 1], task.with_thresholds(thresholds).decide(scores)[:, 1]) > 0.33
    assert tags("common").tuned(scores[:, :1], truth[:, :1]) == ()


@given(st.integers(0, 10**6), st.floats(0, 3))
def test_a_threshold_is_changed_only_for_a_better_f1(seed, skill):
    random = np.random.default_rng(seed)
    truth = (np.arange(80) < 4).astype(np.uint8)[:, None]
    scores = (1 / (1 + np.exp(3 - skill * truth - random.normal(size=truth.shape)))).astype(np.float32)
    if thresholds := tags("a").tuned(scores, truth):
        assert f1_score(truth, scores > np.float32(thresholds)) > f1_score(truth, scores > 0.5)


def test_the_kept_scores_of_many_classes_give_the_figures_of_all():
    task, (scores, truth) = tags(*map(str, range(300))), drawn(0, 200, classes=300)
    few = task.compact(scores, truth, None)
    assert few[0].matrix.nnz < scores.size / 8 and task.tuned(*few) == task.tuned(scores, truth) != ()
    tuned = task.with_thresholds(task.tuned(*few))
    assert tuned.measure(*few) == tuned.measure(scores, truth)
    assert task.measure_ranking(*few) == pytest.approx(task.measure_ranking(scores, truth))


@pytest.mark.parametrize("name", ["classify", "multilabel"])
def test_a_class_that_is_never_predicted_is_named_unless_it_never_occurs(name):
    task = task_of(LabelMap(task=name, names=("moss", "rust", "ice"), shape=(3,) * (name == "multilabel")))
    truth = np.array([0, 0, 1]) if name == "classify" else np.eye(3, dtype=np.uint8)[[0, 0, 1]]
    (remark,) = task.section(ScoredSplit(["a"] * 3, {}, np.float32([[0.7, 0.2, 0.1]] * 3), truth)).remarks
    assert str(remark).startswith("Never predicted. No sample is taken for rust, though")


@pytest.mark.parametrize(
    ("right", "said"),
    [
        (60, "too high. Over 10 ranges of the score, the expected calibration error is 17.5%"),
        (95, "are true. Over 10 ranges of the score, the expected calibration error is 0.0%"),
    ],
)
def test_calibration_sets_each_range_of_scores_against_how_often_it_is_true(right, said):
    found = calibration([(np.full(100, 0.95), np.arange(100) < right), (np.full(100, 0.55), np.arange(100) < 55)], "it")
    assert said in found.text
    np.testing.assert_allclose(found.plots[0].lines[""], [[0.55, 0.95], [0.55, right / 100]])


def test_the_table_sets_aside_just_what_a_threshold_marks_as_unsure():
    confidence, right = np.float32([0.55, 0.7, 0.7, 0.92, 0.92]), np.array([0, 0, 1, 1, 1], bool)
    assert setting_aside(confidence, right, "").tables[0].rows == [
        ["none", "0.0%", "60.0%"],
        ["0.6", "20.0%", "75.0%"],
        ["0.8", "60.0%", "100.0%"],
    ]
    task = task_of(LabelMap(task="classify", names=("a", "b"))).at_threshold(0.7)
    assert task.unsure(np.column_stack([confidence, 1 - confidence])) == [True, False, False, False, False]
