import numpy as np
import pytest

from orchestrator.labels import LabelMap
from orchestrator.report.curves import Curve
from orchestrator.report.verdicts import verdicts
from orchestrator.tasks.section import ScoredSplit, Section
from orchestrator.tasks.task import task_of

STEPS = np.arange(0, 1001, 20)
SETTLES = 0.2 + 2 * np.exp(-STEPS / 100)
FALLS = 2.2 - STEPS / 600
FLAT = np.full(len(STEPS), 0.69)


def measured(task, scores, truth, shape=()):
    labels = LabelMap(task=task, names=("a", "b"), shape=shape)
    return task_of(labels).section(ScoredSplit([""] * len(truth), {}, np.array(scores, float), np.array(truth)))


def classified(first_as_first, first_as_second, second_as_first, second_as_second):
    cells = np.repeat(range(4), [first_as_first, first_as_second, second_as_first, second_as_second])
    return measured("classify", np.eye(2)[cells % 2], cells // 2)


def titles(validation, **values):
    names = {"train": "train/loss", "val": "val/loss", "accuracy": "train/accuracy", "wait": "input_wait"}
    curves = {names[name]: Curve(STEPS, np.broadcast_to(each, STEPS.shape)) for name, each in values.items()}
    return [verdict.title for verdict in verdicts(curves, validation or Section())]


GOOD = classified(95, 5, 5, 95)
CONSTANT = "No better than a constant answer"
RARE = [[1, 0]] * 2 + [[0, 0]] * 18
TAGS = [[1, 0], [0, 1], [0, 0], [1, 1]] * 10


@pytest.mark.parametrize(
    ("expected", "validation", "curves"),
    [
        ("Learned and settled", GOOD, {"train": SETTLES, "val": SETTLES, "accuracy": 0.97}),
        ("Learned and settled", classified(2, 0, 0, 2), {"train": SETTLES, "val": SETTLES, "accuracy": 1.0}),
        # Balanced training: below the commonest class's 95%, though it finds the rare class.
        (CONSTANT, classified(850, 100, 5, 45), {"train": SETTLES, "val": SETTLES, "accuracy": 0.9}),
        (CONSTANT, classified(850, 100, 5, 45), {"train": FALLS, "val": FALLS}),
        (CONSTANT, classified(20, 0, 0, 0), {"train": SETTLES, "val": SETTLES}),
        # One target is found, and the other is far worse than its mean.
        (CONSTANT, measured("regress", [[1, 9], [3, 9]], [[1, 0], [3, 1]], (2,)), {"train": SETTLES, "val": SETTLES}),
        (
            CONSTANT,
            measured("multilabel", [[1, 0]] * 5 + [[0, 0]] * 15, RARE, (2,)),
            {"train": SETTLES, "val": SETTLES},
        ),
        # 60.9% beside 58.6%.
        ("Close to a constant answer", classified(155, 50, 87, 58), {"train": SETTLES, "val": SETTLES}),
        ("Settled", None, {"train": SETTLES, "val": SETTLES}),
        ("Not learning", classified(52, 48, 49, 51), {"train": FLAT, "val": FLAT, "accuracy": 0.5}),
        # The loss falls, but only to that of always answering the commonest class.
        ("Not learning", classified(950, 0, 50, 0), {"train": SETTLES, "val": SETTLES, "accuracy": 0.95}),
        ("Not learning", measured("regress", [2, 2, 2], [1, 2, 3]), {"train": SETTLES, "val": SETTLES}),
        ("Not learning", measured("multilabel", [[1, 0]] * 40, TAGS, (2,)), {"train": FLAT, "val": FLAT}),
        ("Learned and settled", measured("multilabel", TAGS, TAGS, (2,)), {"train": SETTLES, "val": SETTLES}),
        ("Not learning", None, {"train": FLAT}),
        ("Settled", None, {"train": SETTLES}),
        ("Overfitting", GOOD, {"train": SETTLES, "val": SETTLES + STEPS / 1500}),
        ("Overfitting", classified(75, 25, 25, 75), {"train": SETTLES, "val": SETTLES, "accuracy": 0.99}),
        ("Overfitting", classified(50, 50, 50, 50), {"train": SETTLES, "val": FLAT, "accuracy": 1.0}),
        ("Still improving", GOOD, {"train": FALLS, "val": FALLS}),
        ("Still improving", None, {"train": FALLS}),
    ],
)
def test_the_verdict_on_learning(expected, validation, curves):
    assert titles(validation, **curves) == [expected]


@pytest.mark.parametrize(("wait", "more"), [(0.05, []), (0.6, ["Starved by input"])])
def test_waiting_for_data_gets_a_verdict_of_its_own(wait, more):
    assert titles(GOOD, train=SETTLES, val=SETTLES, wait=wait)[1:] == more


def test_a_few_iterations_have_not_settled():
    flat = Curve(np.array([0, 10, 20]), np.array([0.3, 0.3, 0.3]))
    assert [each.title for each in verdicts({"train/loss": flat, "val/loss": flat}, GOOD)] == ["Too short to judge"]


def test_a_settled_run_does_not_give_the_last_loss_for_the_best_weights():
    curves = dict.fromkeys(("train/loss", "val/loss"), Curve(STEPS, SETTLES))
    assert "at 0.2" in str(verdicts(curves, GOOD)[0])
    assert "of iteration 600" in (said := str(verdicts(curves, GOOD, 600)[0])) and "0.2" not in said


def test_there_is_no_verdict_without_a_training():
    assert titles(GOOD) == []
