import math

import pytest

from orchestrator.training.options import SolverOptions, conflicts
from orchestrator.training.policies import POLICIES
from orchestrator.training.schedule import Schedule

RATES = {
    "fixed": ({}, {0: 1, 99: 1}),
    "step": ({"gamma": 0.1, "stepsize": 30}, {29: 1, 30: 0.1, 60: 0.01}),
    "exp": ({"gamma": 0.5}, {0: 1, 3: 0.125}),
    "inv": ({"gamma": 0.1, "power": 2}, {0: 1, 10: 0.25}),
    "multistep": ({"gamma": 0.5, "stepvalue": [10, 10, 50]}, {9: 1, 10: 0.5, 11: 0.25, 49: 0.25, 50: 0.125}),
    "poly": ({"power": 2}, {0: 1, 50: 0.25, 100: 0}),
    "sigmoid": ({"gamma": -20, "stepsize": 50}, {0: 1, 50: 0.5, 51: 1 / (1 + math.exp(20)), 100: 0}),
    "cosine": ({}, {0: 1, 50: 0.5, 100: 0}),
}


def schedule(samples=1000, **settings):
    return Schedule.of(SolverOptions(**settings), samples)


@pytest.mark.parametrize("name", POLICIES)
def test_each_policy_follows_its_formula(name):
    settings, rates = RATES[name]
    made = schedule(lr_policy=name, base_lr=1, max_iter=100, **settings)
    assert {iteration: made.learning_rate(iteration) for iteration in rates} == pytest.approx(rates, abs=1e-12)


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_names_each_parameter_that_it_lacks(name):
    problems = conflicts(SolverOptions(lr_policy=name), {"lr_policy"})
    assert [problem.message for problem in problems] == [f"lr_policy `{name}` needs `{key}`" for key in RATES[name][0]]


@pytest.mark.parametrize("name", POLICIES)
def test_only_a_policy_that_spans_the_run_depends_on_its_length(name):
    short, long = (schedule(lr_policy=name, max_iter=length, **RATES[name][0]) for length in (100, 200))
    assert (short.learning_rate(60) != long.learning_rate(60)) == short.spans_run


def test_warmup_rises_evenly_to_the_policy():
    made = schedule(base_lr=1, warmup=4)
    assert [made.learning_rate(iteration) for iteration in range(5)] == [0.25, 0.5, 0.75, 1, 1]


@pytest.mark.parametrize(
    ("batch_size", "iter_size", "iterations"), [(50, 1, 60), (100, 1, 30), (25, 4, 30), (64, 1, 47)]
)
def test_epochs_show_every_batch_size_the_same_data(batch_size, iter_size, iterations):
    assert schedule(epochs=3, batch_size=batch_size, iter_size=iter_size).max_iter == iterations


def test_intervals_may_be_epochs():
    made = schedule(batch_size=100, test_interval="1 epoch", snapshot="2.5 Epochs", stepvalue=[7, "3 epochs"])
    assert (made.test_interval, made.snapshot, made.curve.stepvalue) == (10, 25, (7, 30))


def test_settings_that_leave_the_weights_alone_do_not_count():
    plain = schedule().weight_settings()
    assert schedule(display=3, max_iter=7, snapshot=2, gamma=0.3, rms_decay=0.5).weight_settings() == plain
    assert schedule(base_lr=0.5).weight_settings() != plain
