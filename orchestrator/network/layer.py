"""What every layer is: its keys, a shape rule in plain Python, and a computation.

A new layer is one file in layers/ with a subclass that registers itself. A user's own is a plain subclass in a plugin,
so what docs/reference/plugins.md shows of this file is public.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, TypeAlias, cast

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from orchestrator.network.fillers import Filler
from orchestrator.network.layout import to_caffe
from orchestrator.options import Count, Number, Options, Shape, Whole, as_list, mistake, one_of, shown
from orchestrator.randomness import Randomness
from orchestrator.registry import Registry
from orchestrator.tf import Tensor, compiled, tf

_LISTED = BeforeValidator(as_list)
_SHORT = PlainSerializer(lambda values: values[0] if len(values) == 1 else list(values))
_SQUARE = PlainSerializer(lambda pair: pair[0] if pair[0] == pair[1] else list(pair))
Size = Annotated[Whole, Field(ge=0)]
Phase = Literal["train", "test"]
PHASES: tuple[Phase, ...] = ("train", "test")
MANY = 1_000_000
"""The upper bound of a layer that takes any number of inputs or outputs."""
_WORTH_COMPILING = 2**16
"""Values in a sample."""


def _pair(value: Any) -> Any:
    values = as_list(value)
    if len(values) not in (1, 2):
        raise mistake(f"expected one number or two, got {len(values)}", "write one number, or [height, width]")
    return values[0], values[-1]


def _name(value: Any) -> Any:
    return str(value) if isinstance(value, int | str) else value


def _width(value: Any) -> Any:
    if value == "classes":
        return value
    if isinstance(value, bool) or not str(value).isdecimal() or int(value) < 1:
        raise mistake(f"expected a count of outputs, got `{value}`", "write a whole number from 1 up, or `classes`")
    return int(value)


def _one_or_list(kind: str) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [{"type": kind}, {"type": "array", "items": {"type": kind}}]})


_PAIRED = BeforeValidator(_pair)

Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[tuple[Name, ...], _LISTED, _SHORT, _one_or_list("string")]
Numbers = Annotated[tuple[Number, ...], _LISTED, _SHORT, _one_or_list("number")]
Flags = Annotated[tuple[bool, ...], _LISTED, _SHORT, _one_or_list("boolean")]
Sizes = Annotated[tuple[Size, ...], _LISTED, _SHORT, _one_or_list("integer")]
CountPair = Annotated[tuple[Count, Count], _PAIRED, _SQUARE, _one_or_list("integer")]
SizePair = Annotated[tuple[Size, Size], _PAIRED, _SQUARE, _one_or_list("integer")]
Width = Annotated[
    int | Literal["classes"],
    PlainValidator(_width),
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1}, {"const": "classes"}]}),
]


class ShapeError(Exception):
    """A layer cannot take its inputs. The message goes on from "layer `name` "; `at` is the key to point to."""

    def __init__(self, message: str, fix: str = "", at: str | None = None) -> None:
        super().__init__(message)
        self.message, self.fix, self.at = message, fix, at


class Tally(NamedTuple):
    """A mean in two parts, so that batches and replicas can be added up."""

    total: Tensor
    count: Tensor

    @property
    def value(self) -> Tensor:
        return self.total / tf.maximum(self.count, 1.0)


class Slot(NamedTuple):
    """A parameter that a layer needs."""

    role: str
    shape: Shape
    filler: Filler
    statistic: bool = False
    """Set by the forward pass, and never by the solver."""


class Window(NamedTuple):
    """What one value of an output image is computed from, in pixels of the input: (height, width) each."""

    size: tuple[float, float] = (1, 1)
    stride: tuple[float, float] = (1, 1)
    """Below 1 where the output is larger than the input."""


@functools.cache
def _compiled(function: Callable[..., Tensor], *settings: Any) -> Callable[..., Tensor]:
    """All layers share it, so that it is compiled once for each shape.

    Its gradient computes the function again, which is quicker than writing all that lies between to memory."""
    forward = compiled(functools.partial(function, *settings))
    backward = compiled(lambda inputs, gradient: tf.gradients(function(*settings, *inputs), inputs, gradient))

    def with_gradient(*inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        return forward(*inputs), functools.partial(backward, list(inputs))

    return cast(Callable[..., Tensor], tf.custom_gradient(with_gradient))


def with_bias(x: Tensor, bias: Tensor | None = None) -> Tensor:
    """Along the last axis. A CPU's gradient of BiasAdd sums in bfloat16, and a GPU's gradient of a sum in float16."""
    if bias is None:
        return x
    return x + bias if x.dtype == tf.bfloat16 else tf.nn.bias_add(x, bias)


Kernels = Literal["portable", "cpu", "gpu"]
"""What a pass is written for. `portable` runs on any device and in every export, and the others are faster on theirs.

XLA takes a GPU's form wherever it runs."""


@dataclass
class Call:
    """One run of a layer. Tensors are in the runtime layout, weights and shapes in Caffe's order."""

    name: str
    inputs: list[Tensor]
    weights: list[Tensor]
    shapes: list[Shape]
    """Of the inputs. The first axis is that of `batch_size` samples, while the tensors may hold any number."""
    output_shapes: list[Shape]
    training: bool
    randomness: Randomness | None
    samples: Tensor
    batch_size: int
    updates: list[Tensor] = field(default_factory=list)
    """New values for the weights, which a layer with statistics puts here."""
    draws: int = 0
    """How often `uniform` has been called."""
    kernels: Kernels = "portable"

    def compiled(self, function: Callable[..., Tensor], *settings: Any) -> Callable[..., Tensor]:
        """A module's function of `settings` and then tensors. On a CPU it is one XLA kernel, where that repays."""
        is_worth_it = self.kernels == "cpu" and math.prod(self.shapes[0][1:]) >= _WORTH_COMPILING
        return _compiled(function, *settings) if is_worth_it else functools.partial(function, *settings)

    @property
    def batches(self) -> Tensor:
        """The count in the tally of a plain sum: its value is then the sum over one whole batch."""
        return tf.cast(self.samples, tf.float32) / self.batch_size

    def uniform(self, shape: Sequence[int] = ()) -> Tensor:
        """float32 from 0 up to 1, of this shape for each sample. A resumed run gets the same numbers."""
        if self.randomness is None:
            raise ValueError("random numbers are for training: draw them under `if call.training:`")
        self.draws += 1
        numbers = self.randomness.uniform(f"uniform/{self.name}/{self.draws}", self.samples, math.prod(shape))
        return tf.reshape(numbers, (-1, *shape))

    def class_rows(self, axis: int = 1) -> tuple[Tensor, Tensor]:
        """The first input as a row of class scores for each label, and the second as those labels' integers."""
        shape = self.shapes[0]
        axis %= len(shape)
        scores = self.inputs[0]
        if len(shape) == 4 and axis == 1:
            scores = tf.reshape(scores, (-1, shape[1]))
        elif len(shape) > 2:
            grouped = tf.reshape(to_caffe(scores), (-1, shape[axis], math.prod(shape[axis + 1 :])))
            scores = tf.reshape(tf.transpose(grouped, (0, 2, 1)), (-1, shape[axis]))
        return scores, tf.cast(tf.reshape(to_caffe(self.inputs[1]), (-1,)), tf.int32)

    def paired(self) -> tuple[Tensor, Tensor]:
        """The first two inputs, in one shape and with their values in one order."""
        first, second = self.inputs[:2]
        if self.shapes[0] == self.shapes[1]:
            return first, second
        width = math.prod(self.shapes[0][1:])
        return tf.reshape(to_caffe(first), (-1, width)), tf.reshape(to_caffe(second), (-1, width))


Result: TypeAlias = Tensor | Tally | list[Tensor | Tally]


class PluginIdentity(Protocol):
    """The plugin that a layer type comes from."""

    @property
    def name(self) -> str: ...

    @property
    def sha256(self) -> str: ...


class Layer(Options):
    type: str = Field(description="The kind of layer, by Caffe's name.")
    input: Names | None = Field(
        None, description="The layers, outputs or data fields that it reads. Default: the layer before."
    )
    output: Names | None = Field(None, description="Names for its outputs. Default: the layer's name.")
    name: Name | None = Field(None, description="The layer's name in weights files, where that is not its key.")
    phase: Annotated[Phase, one_of(*PHASES)] | None = Field(
        None, description="Use the layer only in training, or only in validation and prediction."
    )
    loss_weight: Numbers | None = Field(
        None, description="The weight of each output in the objective. Default: 1 for a loss, else 0."
    )
    propagate_down: Flags = Field((True,), description="Whether gradients flow back: for all inputs, or for each.")

    takes: ClassVar[tuple[int, int]] = (1, 1)
    """The least and the most inputs."""
    gives: ClassVar[tuple[int, int]] = (1, 1)
    """The least and the most outputs."""
    caffe_params: ClassVar[tuple[str, ...]] = ()
    """The blocks of a prototxt layer that hold these keys."""
    precision: ClassVar[Literal["input", "reduced", "float32"]] = "input"
    """Under mixed precision: follow the input's type, compute in the reduced type, or insist on float32."""
    plugin: ClassVar[PluginIdentity | None] = None

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        """The shape rule, batch axis included. Raises `ShapeError`."""
        return [shapes[0]]

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        return []

    def forward(self, call: Call) -> Result:
        raise NotImplementedError

    def is_slow_in_bfloat16(self, shapes: Sequence[Shape]) -> bool:
        """Whether a CPU has no fast kernel for that, and so keeps it in float32."""
        return False

    def multiply_adds(self, shapes: Sequence[Shape]) -> int:
        """For one sample. As is usual, only products of matrices and convolutions count."""
        return 0

    def window(self, shapes: Sequence[Shape]) -> Window | None:
        """For the receptive field. None where a value of the output depends on the whole image."""
        return Window()

    def inner_values(self, shapes: Sequence[Shape]) -> int:
        """How many values it holds for one sample beside its outputs, where they are many. For estimates of memory."""
        return 0


class ParameterizedLayer(Layer):
    """A layer with parameters."""

    lr_mult: Numbers = Field((1.0,), description="Multiplies the learning rate: one number, or [weights, bias].")
    decay_mult: Numbers = Field((1.0,), description="Multiplies the weight decay: one number, or [weights, bias].")
    param: Names = Field((), description="Names for [weights, bias]. Layers that use one name share that parameter.")


class ScoringLayer(Layer):
    """A loss or a metric: it compares scores with `label`, and its first output is a tally."""

    takes = (2, 2)
    precision = "float32"


class Loss(ScoringLayer):
    activation: ClassVar[str | None] = None
    """The layer that turns this loss's scores into a prediction."""

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        return [()]


LAYERS: Registry[type[Layer]] = Registry("orchestrator.network.layers")


def axis_of(axis: int, shape: Shape, key: str = "axis", batch_allowed: bool = False) -> int:
    """The axis counted from the front."""
    if not -len(shape) <= axis < len(shape):
        fix = f"the axes are 0 (the batch) to {len(shape) - 1}" if shape else "give it an input that is not a loss"
        raise ShapeError(f"has `{key}: {axis}`, but its input is {batched(shape)}", fix, key)
    if axis % len(shape) == 0 and not batch_allowed:
        raise ShapeError(
            f"works along axis 0 of its {batched(shape)} input, which would mix the samples of a batch",
            "use an axis from 1 up; give samples that belong together as channels or as separate fields",
            key,
        )
    return axis % len(shape)


def image_of(shape: Shape) -> Shape:
    """Channels, height and width."""
    if len(shape) != 4:
        raise ShapeError(
            f"needs channels×height×width, but each sample of its input is {shown(shape[1:])}",
            "put it before the first InnerProduct or Flatten; for plain vectors use InnerProduct layers, or a Reshape",
        )
    return shape[1:]


def batched(shape: Shape) -> str:
    return "×".join(["N", *map(str, shape[1:])]) if shape else "one number"
