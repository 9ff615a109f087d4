"""The `solver` section."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from orchestrator.errors import Problem
from orchestrator.options import Count, ExistingPath, Number, Options, Whole, as_list, as_number, mistake, one_of, whole
from orchestrator.training.policies import POLICIES
from orchestrator.training.rules import RULES

AUTO = "auto"
_EPOCHS = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*(?:epochs?|ep)", re.IGNORECASE)
_MOST_ITERATIONS = 10**10
_NEVER = (0, "0 epochs")


def _interval(value: Any) -> int | str:
    if epochs := _EPOCHS.fullmatch(str(value).strip()):
        return f"{float(epochs[1]):g} epochs"
    if re.fullmatch(r"\d{1,12}(\.0*)?", str(whole(value)).strip()):
        return int(float(value))
    raise mistake(f"expected iterations or epochs, got `{value}`", "write a whole number such as 500, or `2 epochs`")


def _rate(value: Any) -> Any:
    if str(value).casefold() == AUTO:
        return AUTO
    if isinstance(value, str) and as_number(value) is None:
        raise mistake(f"expected a number, got `{value}`", "write a number with a point, such as 0.01, or `auto`")
    return value


Interval = Annotated[int | str, BeforeValidator(_interval)]
Rate = Annotated[Annotated[Number, Field(ge=0)] | Literal["auto"], BeforeValidator(_rate)]
Decay = Annotated[Number, Field(ge=0, lt=1)]


class SolverOptions(Options):
    """How the network is trained. Lengths are iterations, or epochs where written as `2 epochs`."""

    type: Annotated[str, one_of(*RULES)] = Field(
        "SGD", description="The update rule: " + ", ".join(RULES) + ".", json_schema_extra={"examples": [*RULES]}
    )
    batch_size: Count = Field(64, description="Samples in a training batch, over all devices together.")
    test_batch_size: Count | None = Field(
        None, description="Samples in a validation batch; it does not change the result. Default: `batch_size`."
    )
    iter_size: Count = Field(1, description="Batches whose gradients are averaged for each update.")
    max_iter: Annotated[Count, Field(le=_MOST_ITERATIONS)] | None = Field(
        None, description="Updates to make. Without it or `epochs`: 10 epochs, and at least 300 updates."
    )
    epochs: Annotated[Number, Field(gt=0, le=_MOST_ITERATIONS)] | None = Field(
        None, description="Passes over the training data, instead of `max_iter`."
    )
    base_lr: Rate = Field(
        0.01,
        description="The learning rate, or `auto` for a short test to pick it. "
        "Adam and AdamW default to 0.001, RMSProp to 0.0005, AdaDelta to 1.",
    )
    momentum: Decay = Field(
        0.0,
        description="Momentum, or Adam's first decay. Default: 0.9; AdaDelta 0.95; AdaGrad and RMSProp have none.",
    )
    momentum2: Decay = Field(0.999, description="Adam's second decay.")
    rms_decay: Decay = Field(0.99, description="RMSProp's decay.")
    delta: Number = Field(1e-8, gt=0, description="What adaptive rules add before dividing. AdaDelta defaults to 1e-6.")
    weight_decay: Number = Field(
        0.0005, ge=0, description="Added to the gradient, times the weight. AdamW applies it directly (default 0.01)."
    )
    regularization_type: Annotated[Literal["L2", "L1"], one_of("L2", "L1")] = Field(
        "L2", description="L1 decays by the weight's sign instead of its value."
    )
    clip_gradients: Annotated[Number, Field(gt=0)] | None = Field(
        None, description="The largest L2 norm of all gradients together, summed over `iter_size` as in Caffe."
    )
    lr_policy: Annotated[str, one_of(*POLICIES)] = Field(
        "fixed",
        description="How the rate changes: " + ", ".join(POLICIES) + ".",
        json_schema_extra={"examples": [*POLICIES]},
    )
    gamma: Number | None = Field(None, description="The factor of `step`, `multistep`, `exp`, `inv` and `sigmoid`.")
    power: Number | None = Field(None, description="The exponent of `inv` and `poly`.")
    stepsize: Interval | None = Field(None, description="The length of `step`'s steps; the midpoint of `sigmoid`.")
    stepvalue: (
        Annotated[tuple[Interval, ...], BeforeValidator(as_list, json_schema_input_type=int | str | list[int | str])]
        | None
    ) = Field(None, description="Where `multistep` multiplies the rate by `gamma`.")
    warmup: Interval = Field(0, description="A first stretch over which the rate rises evenly, under any policy.")
    head_first: Interval = Field(
        0,
        description="A first stretch in which only the head learns: the last layer with weights, and any that "
        "`network.weights` did not fill. The rest then joins, and its rate rises evenly.",
    )
    layer_decay: Annotated[Number, Field(gt=0, le=1)] = Field(
        1.0, description="The factor by which the rate falls with each block or layer below the head, such as 0.75."
    )
    ema: Decay = Field(
        0.0,
        description="Validate and keep a moving average of the weights. "
        "The value is how much of the average each update keeps, such as 0.999.",
    )
    shuffle: bool = Field(True, description="A fresh order for each epoch. False reads in stored order, as Caffe does.")
    rand_skip: Annotated[Whole, Field(ge=0)] = Field(
        0, description="Start at a random one of the first so many samples, as Caffe's ImageData does."
    )
    balance: bool = Field(False, description="Draw every class equally often.")
    test_interval: Interval | None = Field(
        None, description="How often to validate; 0 means only at the end. Default: about ten times in the run."
    )
    test_initialization: bool = Field(False, description="Validate before the first update too.")
    display: Interval | None = Field(
        None, description="How often to log the training loss. Default: about 50 times, and at least every 100."
    )
    average_loss: Count | None = Field(
        None, description="Iterations that a logged training value is the mean of. Default: `display`."
    )
    snapshot: Interval | None = Field(
        None, description="How often to keep a snapshot; 0 means only at the end. Default: about five times."
    )
    keep_snapshots: Count | None = Field(
        None, description="Keep only this many of the latest snapshots, and the best. Default: all."
    )
    monitor: str | None = Field(
        None,
        description="The metric that says what is best. Default: val/accuracy, val/f1, val/mae or val/loss, by task.",
    )
    early_stop: Count | None = Field(None, description="Stop after this many validations in a row without a new best.")
    final_weights: Annotated[Literal["best", "last"], one_of("best", "last")] | None = Field(
        None, description="The weights of the run's model and metrics. Default: `best` with `early_stop`, else `last`."
    )
    solverstate: ExistingPath | None = Field(
        None, description="A Caffe .solverstate to go on from, with its iteration, history and weights."
    )
    precision: Annotated[Literal["float32", "auto", "mixed"], one_of("float32", "auto", "mixed")] = Field(
        "float32",
        description="`auto` trains in bfloat16 where that is faster. `mixed` takes it wherever the hardware has it, "
        "and float16 on a GPU that lacks it.",
    )
    xla: bool | None = Field(
        None, description="Compile the network with XLA. Default: on a GPU, unless `deterministic` is set."
    )
    deterministic: bool | None = Field(
        None, description="Use only operations that repeat bit for bit. Default: on a CPU, unless `xla` is set."
    )

    @property
    def rate(self) -> float:
        """`base_lr`, for those who come after the range test."""
        assert not isinstance(self.base_lr, str)
        return self.base_lr

    @property
    def ends_with_best(self) -> bool:
        return self.final_weights == "best" if self.final_weights else bool(self.early_stop)

    @property
    def goes_by_depth(self) -> bool:
        """Whether a layer's place in the network changes how it learns."""
        return self.head_first not in _NEVER or self.layer_decay < 1

    @property
    def follows_validation(self) -> bool:
        """Whether when it validates can change the run's model."""
        return bool(self.early_stop) or self.ends_with_best


def conflicts(solver: SolverOptions, given: set[str]) -> list[Problem]:
    """Mistakes between keys. `given` are the keys that the user wrote, whether or not their values were valid."""
    problems = []

    def add(key: str, message: str, fix: str) -> None:
        problems.append(Problem(message, fix, key=("solver", key)))

    policy = POLICIES[solver.lr_policy]
    for key, typical in policy.needs.items():
        if getattr(solver, key) in (None, ()) and (key not in given or getattr(solver, key) == ()):
            add("lr_policy", f"lr_policy `{solver.lr_policy}` needs `{key}`", f"add it to solver: `{key}: {typical}`")
    if solver.lr_policy == "step" and solver.stepsize in _NEVER:
        add("stepsize", "stepsize is 0", "give the number of iterations between drops of the rate")
    if solver.lr_policy != "sigmoid":
        for key in policy.needs.keys() & {"gamma", "power"}:
            if (getattr(solver, key) or 0) < 0:
                add(key, f"{key} is negative", f"give a positive value, such as {policy.needs[key]}")
    if solver.max_iter is not None and solver.epochs is not None:
        add("epochs", "both `max_iter` and `epochs` are given", "keep one of them")
    if solver.momentum and "momentum" not in RULES[solver.type].reads:
        add("momentum", f"{solver.type} has no momentum", "remove `momentum`, or set it to 0")
    if solver.xla and solver.deterministic:
        add("xla", "XLA has no deterministic gradient for max pooling", "remove `xla` or `deterministic`")
    if solver.solverstate and solver.head_first not in _NEVER:
        fix = "remove `head_first`, or start anew from the state's weights with `network.weights`"
        add("head_first", "a solverstate goes on with a training in which all layers are learning", fix)
    if solver.solverstate and solver.base_lr == AUTO:
        fix = "give the rate that it was trained with, or start anew from the state's weights with `network.weights`"
        add("base_lr", "`auto` tests the start of a training, and a solverstate goes on with one", fix)
    if solver.balance and not solver.shuffle:
        add("balance", "`balance` draws samples at random, which `shuffle: false` forbids", "remove one of them")
    return problems


def idle_keys(solver: SolverOptions) -> set[str]:
    """Keys that neither the chosen rule nor the chosen policy reads."""
    optional = {key for rule in RULES.values() for key in rule.reads}
    optional |= {key for policy in POLICIES.values() for key in policy.needs}
    return optional - {*RULES[solver.type].reads, *POLICIES[solver.lr_policy].needs}
