"""A plugin's class as a layer that the rest can trust: whatever it returns or raises is checked here."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import ValidationError
from pydantic_core import InitErrorDetails

from orchestrator.errors import InputError, Place, Problem
from orchestrator.network.fillers import Filler
from orchestrator.network.layer import Call, Layer, Loss, Result, ShapeError, Slot, Tally, Window, batched
from orchestrator.network.plugins.code import Plugin
from orchestrator.network.plugins.faults import defined_at, raised_at, reason, scope_of
from orchestrator.network.plugins.results import (
    TRIAL_BATCH,
    BadResult,
    check_gradient,
    check_operations,
    checked_outputs,
)
from orchestrator.options import Shape, mistake
from orchestrator.randomness import Randomness
from orchestrator.tf import Tensor, tf

Answer = TypeVar("Answer")
_FORWARD_FIX = (
    "`forward(self, call)` finds its tensors in `call.inputs`, for a batch of any size, with channels last. "
    "It is traced once: use TensorFlow's operations on them, and tf.where in place of `if`"
)


class Guard(Layer):
    """It comes before the plugin's class among the bases."""

    plugin: ClassVar[Plugin]
    defined_by: ClassVar[Any]
    """The plugin's class."""

    @classmethod
    def model_validate(cls, obj: Any, **settings: Any) -> Self:
        try:
            layer = super().model_validate(obj, **settings)
            super().model_validate(layer.model_dump(mode="json", exclude_none=True))  # As a model folder keeps it.
        except ValidationError as error:
            details = _in_plain_words(error)
        except Exception as error:
            place = raised_at(error, cls.plugin, defined_at(cls.defined_by, cls.plugin))
            fix = "a layer needs no `__init__`; its keys are fields that hold numbers, text, true or false, and lists"
            details = [_refusal(f"the keys of `{cls.__name__}` fail at {place}: {reason(error)}", fix, "type", obj)]
        else:
            return layer
        raise ValidationError.from_exception_data(cls.__name__, details)

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        def checked(answer: Any) -> list[Shape]:
            is_one = isinstance(answer, tuple) and not any(isinstance(each, tuple | list) for each in answer)
            found, wanted = [_shape(each) for each in ([answer] if is_one else answer)], len(self.output or [""])
            if len(found) != wanted:
                raise ValueError(f"it gives {len(found)} shapes, and the layer has {wanted} under `output`")
            if isinstance(self, Loss) and found[0]:
                raise ValueError(f"a loss is one number, and not {batched(found[0])}")
            if any(shape[:1] not in ((), *(each[:1] for each in shapes)) for shape in found):
                raise ValueError(f"it gives {found}, but each shape must begin with the batch, `shapes[0][0]`")
            return found

        return self._asked("output_shapes", shapes, checked, "return a list with a tuple of sizes for each output")

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        def checked(answer: Any) -> list[Slot]:
            found = [each._replace(shape=_shape(each.shape), filler=_filler(each.filler)) for each in answer]
            if len({each.role for each in found if each.role.isidentifier()}) < len(found):
                raise ValueError("each slot needs a name of its own, of letters, digits and `_`")
            return found

        return self._asked("slots", shapes, checked, 'return a list such as [Slot("weight", (8, 3), "xavier")]')

    def multiply_adds(self, shapes: Sequence[Shape]) -> int:
        return self._asked("multiply_adds", shapes, operator.index, "return a whole number")

    def window(self, shapes: Sequence[Shape]) -> Window | None:
        if self.defined_by.window is Layer.window:
            return _assumed_window(shapes[0], self.output_shapes(shapes)[0])

        def checked(answer: Any) -> Window | None:
            pairs = (np.broadcast_to(np.asarray(each, float), 2).tolist() for each in answer or ())
            return None if answer is None else Window(*map(tuple, pairs))

        return self._asked("window", shapes, checked, "return (size, stride), or None for the whole image")

    def _asked(self, method: str, shapes: Sequence[Shape], checked: Callable[[Any], Answer], fix: str) -> Answer:
        """A `ShapeError` is shown at the layer's line in the pipeline file, so it names the plugin's line itself."""
        try:
            return checked(getattr(super(), method)(list(shapes)))
        except ShapeError as error:
            place = raised_at(error, self.plugin, self.place_of(method))
            raise ShapeError(f"{error.message} ({place})", error.fix, error.at) from error
        except Exception as error:
            place = raised_at(error, self.plugin, self.place_of(method))
            raise ShapeError(f"fails in `{method}` at {place}: {reason(error)}", fix) from error

    def place_of(self, method: str) -> Place:
        """Of the plugin's method, else of its class."""
        found = getattr(self.defined_by, method)
        is_own = found.__module__.partition(".")[0] != __name__.partition(".")[0]
        return defined_at(found if is_own else self.defined_by, self.plugin)

    def forward(self, call: Call) -> Result:
        layer, place = f"layer `{call.name}` ({self.type})", self.place_of("forward")
        try:
            for training in sorted({call.training, self.phase == "train"}):
                self._rehearse(call, training)
            with scope_of(self.type, self.plugin, place):
                return self._outputs(call)
        except BadResult as error:
            raise InputError(Problem(f"{layer} {error.message}", error.fix, place)) from None
        except Exception as error:
            place = raised_at(error, self.plugin, place)
            raise InputError(Problem(f"{layer} fails in `forward`: {reason(error)}", _FORWARD_FIX, place)) from error

    def _outputs(self, call: Call) -> list[Tensor | Tally]:
        return checked_outputs(super().forward(replace(call, inputs=list(call.inputs))), call, isinstance(self, Loss))

    def _rehearse(self, call: Call, training: bool) -> None:
        """Traces it alone, for another batch: what would fail only in validation or in an export then fails at once."""

        def alone(inputs: list[Tensor], weights: list[Tensor], samples: Tensor) -> None:
            randomness = Randomness(0, 0) if training else None
            given = {"inputs": inputs, "weights": weights, "samples": samples, "updates": []}
            first, *_ = self._outputs(replace(call, training=training, randomness=randomness, **given))
            if training and isinstance(self, Loss) and any(self.loss_weight or (1,)):
                check_gradient(first, inputs)

        batch = TRIAL_BATCH if training else None
        inputs = [tf.TensorSpec([batch, *each.shape[1:]][: len(each.shape)], each.dtype) for each in call.inputs]
        weights = [tf.TensorSpec(each.shape, each.dtype) for each in call.weights]
        traced = tf.function(alone, autograph=False)
        check_operations(traced.get_concrete_function(inputs, weights, tf.TensorSpec((), tf.int32)).graph)


def _assumed_window(given: Shape, made: Shape) -> Window | None:
    """Each pixel of the output comes from the part of the image that it covers."""
    if len(given) != 4 or len(made) != 4:
        return Window() if given == made else None
    down, across = given[2] / made[2], given[3] / made[3]
    return Window((max(down, 1), max(across, 1)), (down, across))


def _shape(sizes: Any) -> Shape:
    if not isinstance(sizes, tuple | list) or not all(hasattr(size, "__index__") and size > 0 for size in sizes):
        raise ValueError(f"{sizes!r} is not a tuple of whole numbers from 1 up")
    return tuple(map(operator.index, sizes))


def _filler(written: Any) -> Filler:
    try:
        return Filler.model_validate(written)
    except ValidationError as error:
        raise ValueError(f"the filler {written!r} is not valid: {error.errors()[0]['msg']}") from None


def _refusal(message: str, fix: str, key: str, value: Any) -> InitErrorDetails:
    return InitErrorDetails(type=mistake(message, fix), loc=(key,), input=value)


def _in_plain_words(error: ValidationError) -> list[InitErrorDetails]:
    """Pydantic's errors for what no built-in layer has: a union of types, and a validator that raises ValueError."""
    details, wanted = [], dict[tuple[str, str], list[str]]()
    for each in error.errors():
        key, context = str(next(iter(each["loc"]), "type")), each.get("ctx", {})
        if each["type"] == "mistake":
            details.append(InitErrorDetails(type=mistake(**context), loc=each["loc"], input=each["input"]))
        elif each["type"] in ("missing", "extra_forbidden") and isinstance(each["loc"][-1], str):
            details.append(InitErrorDetails(type=each["type"], loc=each["loc"], input=each["input"]))
        elif "error" in context:
            details.append(_refusal(str(context["error"]) or f"`{key}` is refused", "", key, each["input"]))
        else:
            said = each["msg"].removeprefix("Input should be ").partition(", unable")[0]
            wanted.setdefault((key, str(each["input"])), []).append(said)
    for (key, value), kinds in wanted.items():
        details.append(_refusal(f"`{key}` cannot be `{value}`", f"it must be {' or '.join(kinds)}", key, value))
    return details
