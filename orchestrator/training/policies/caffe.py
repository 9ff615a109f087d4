"""Caffe's seven policies."""

import math

from orchestrator.training.policies import PolicySettings, policy


@policy("fixed")
def fixed(iteration: int, settings: PolicySettings) -> float:
    return 1.0


@policy("step", gamma="0.1", stepsize="1000")
def step(iteration: int, settings: PolicySettings) -> float:
    return math.pow(settings.gamma, iteration // settings.stepsize)


@policy("exp", gamma="0.999")
def exp(iteration: int, settings: PolicySettings) -> float:
    return math.pow(settings.gamma, iteration)


@policy("inv", gamma="0.0001", power="0.75")
def inv(iteration: int, settings: PolicySettings) -> float:
    return math.pow(1 + settings.gamma * iteration, -settings.power)


@policy("multistep", gamma="0.1", stepvalue="[1000, 2000]")
def multistep(iteration: int, settings: PolicySettings) -> float:
    # Caffe passes at most one step value an iteration, so equal or unordered values take effect one after another.
    passed, earliest = 0, 0
    for value in settings.stepvalue:
        earliest = max(earliest, value) + 1
        passed += iteration >= earliest - 1
    return math.pow(settings.gamma, passed)


@policy("poly", spans_run=True, power="1")
def poly(iteration: int, settings: PolicySettings) -> float:
    return math.pow(1 - iteration / settings.max_iter, settings.power)


@policy("sigmoid", gamma="-0.01", stepsize="1000")
def sigmoid(iteration: int, settings: PolicySettings) -> float:
    # 1 / (1 + exp(-x)), in a form that cannot overflow.
    return (1 + math.tanh(settings.gamma * (iteration - settings.stepsize) / 2)) / 2
