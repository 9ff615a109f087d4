"""Update rules as pure functions, with Caffe's formulas and Caffe's history (h, then v)."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.tf import Tensor, tf

History = tuple[Tensor, ...]


@dataclass(frozen=True)
class Coefficients:
    rate: Tensor
    """The learning rate times the parameter's lr_mult."""
    count: Tensor
    """Which update this is, from 1."""
    momentum: float
    momentum2: float
    rms_decay: float
    delta: float


@dataclass(frozen=True)
class Rule:
    update: Callable[[Tensor, History, Coefficients], tuple[Tensor, History]]
    """From the gradient and the history: what to subtract from the weight, and the new history."""
    slots: int
    defaults: dict[str, float]
    reads: tuple[str, ...]
    """The solver's keys that it uses, beyond the rate and the decay."""
    lasting_share: float
    """For `base_lr: auto`: the rate that suits a whole run, over the one that is fastest in its first iterations.

    It is measured, and highest for the rules whose first steps are much longer than their later ones."""
    follows_gradient: bool = False
    """Whether its steps grow with the gradient, and add up under momentum. The others scale theirs."""
    decoupled: bool = False
    """Whether weight decay bypasses the rule. In Caffe's six it is added to the gradient."""


def _sgd(gradient: Tensor, history: History, c: Coefficients) -> tuple[Tensor, History]:
    # The rate is inside the history, unlike PyTorch's: a drop in the rate reaches the update gradually.
    h = c.momentum * history[0] + c.rate * gradient
    return h, (h,)


def _nesterov(gradient: Tensor, history: History, c: Coefficients) -> tuple[Tensor, History]:
    h = c.momentum * history[0] + c.rate * gradient
    return (1 + c.momentum) * h - c.momentum * history[0], (h,)


def _adagrad(gradient: Tensor, history: History, c: Coefficients) -> tuple[Tensor, History]:
    h = history[0] + tf.square(gradient)
    return c.rate * gradient / (tf.sqrt(h) + c.delta), (h,)


def _average(old: Tensor, new: Tensor, keep: float) -> Tensor:
    return keep * old + (1 - keep) * new


def _rmsprop(gradient: Tensor, history: History, c: Coefficients) -> tuple[Tensor, History]:
    h = _average(history[0], tf.square(gradient), c.rms_decay)
    return c.rate * gradient / (tf.sqrt(h) + c.delta), (h,)


def _adadelta(gradient: Tensor, history: History, c: Coefficients) -> tuple[Tensor, History]:
    h = _average(history[0], tf.square(gradient), c.momentum)
    step = gradient * tf.sqrt((history[1] + c.delta) / (h + c.delta))
    return c.rate * step, (h, _average(history[1], tf.square(step), c.momentum))


def _adam(gradient: Tensor, history: History, c: Coefficients) -> tuple[Tensor, History]:
    h = _average(history[0], gradient, c.momentum)
    v = _average(history[1], tf.square(gradient), c.momentum2)
    correction = tf.sqrt(1 - tf.pow(c.momentum2, c.count)) / (1 - tf.pow(c.momentum, c.count))
    return (c.rate * correction) * h / (tf.sqrt(v) + c.delta), (h, v)


_ADAM_KEYS = ("momentum", "momentum2", "delta")
RULES = {
    "SGD": Rule(_sgd, 1, {"base_lr": 0.01, "momentum": 0.9}, ("momentum",), 0.25, follows_gradient=True),
    "Nesterov": Rule(_nesterov, 1, {"base_lr": 0.01, "momentum": 0.9}, ("momentum",), 0.25, follows_gradient=True),
    "AdaGrad": Rule(_adagrad, 1, {"base_lr": 0.01}, ("delta",), 1),
    "RMSProp": Rule(_rmsprop, 1, {"base_lr": 0.0005}, ("rms_decay", "delta"), 1),
    "AdaDelta": Rule(_adadelta, 2, {"base_lr": 1.0, "momentum": 0.95, "delta": 1e-6}, ("momentum", "delta"), 0.5),
    "Adam": Rule(_adam, 2, {"base_lr": 0.001, "momentum": 0.9}, _ADAM_KEYS, 0.2),
    "AdamW": Rule(_adam, 2, {"base_lr": 0.001, "momentum": 0.9, "weight_decay": 0.01}, _ADAM_KEYS, 0.2, decoupled=True),
}
