"""What LSTM and RNN have in common: their two forms, and the loop over the steps.

With one input, each sample is a sequence. With `cont` beside it, the blobs are Caffe's, steps × streams × ..., and each
sample is one whole batch of Caffe's (whole_batches.py). In both, a sample starts from no state but what it is given.
"""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

from pydantic import Field

from orchestrator.network.fillers import Filler, constant, named
from orchestrator.network.layer import MANY, Call, Layer, ParameterizedLayer, ShapeError, Slot, axis_of
from orchestrator.network.layers.inner_product import along_last_axis
from orchestrator.network.layout import to_caffe
from orchestrator.options import Count, Shape, Whole, shown
from orchestrator.tf import Tensor, tf

State = list[Tensor]
"""Each part is streams × `num_output`, and the first is the hidden one."""
_MOST_UNROLLED = 16
"""Steps. More are a loop, which is quicker to trace and compile, but which not every export can hold."""


class Recurrent(ParameterizedLayer):
    num_output: Count = Field(description="The size of the state, and of each step's output.")
    weight_filler: Filler = Field(named("xavier"), description="How all the weights start.")
    bias_filler: Filler = Field(constant(0), description="How the biases start.")
    axis: Whole | None = Field(
        None, description="With one input, the axis of the steps. Default: 2, the rows, for an image, and else 1."
    )
    last_step: bool = Field(False, description="With one input, give only the last step's output, as a vector.")
    expose_hidden: bool = Field(
        False, description="With `cont`: the last inputs are the state to start from, and further outputs the last one."
    )

    takes = gives = (1, MANY)
    caffe_params = ("recurrent_param",)
    precision = "float32"  # Rounding would add up from step to step.
    gates: ClassVar[int]
    """The sums that a step needs for each of `num_output`."""
    states: ClassVar[int]
    parameter_count: ClassVar[int]
    """Without a static input."""

    def step(self, sums: Tensor, state: State) -> State:
        """From the weighted sums of the inputs and of the hidden state."""
        raise NotImplementedError

    def read_out(self, hidden: Tensor, weights: Sequence[Tensor]) -> Tensor:
        """The output from the hidden states, with the weights of any slots that a subclass adds."""
        return hidden

    def _exposed(self) -> int:
        return self.states * self.expose_hidden

    def _has_static(self, inputs: int) -> bool:
        return inputs > 2 + self._exposed()

    def _step_axis(self, shape: Shape) -> int:
        return axis_of((2 if len(shape) == 4 else 1) if self.axis is None else self.axis, shape)

    def _features(self, shapes: Sequence[Shape]) -> int:
        shape = shapes[0]
        return math.prod(shape[2:]) if len(shapes) > 1 else math.prod(shape[1:]) // shape[self._step_axis(shape)]

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        exposed, shape = self._exposed(), shapes[0]
        if len(shapes) not in ((2 + exposed, 3 + exposed) if exposed else (1, 2, 3)):
            fix = (
                f"give it the steps, `cont`, any static input, and with `expose_hidden` the {self.states} of its state"
            )
            raise ShapeError(f"cannot take {len(shapes)} inputs", fix, "input")
        if (count := len(self.output) if self.output else 1) != 1 + exposed:
            fix = f"name its output, and with `expose_hidden` the {self.states} of its last state"
            raise ShapeError(f"has {count} outputs, but needs {1 + exposed}", fix, "output")
        if len(shapes) == 1:
            steps = shape[self._step_axis(shape)]
            return [(shape[0], self.num_output) if self.last_step else (shape[0], steps, self.num_output)]
        self._check_streams(shapes)
        return [(*shape[:2], self.num_output), *[(1, shape[1], self.num_output)] * exposed]

    def _check_streams(self, shapes: Sequence[Shape]) -> None:
        shape, cont, *others = shapes
        if self.axis is not None or self.last_step:
            key = "last_step" if self.last_step else "axis"
            raise ShapeError(f"has `{key}` beside `cont`, with which axis 0 is the steps", "remove one of them", key)
        if len(shape) < 3 or cont != shape[:2]:
            message = (
                f"needs steps×streams×features and a `cont` of steps×streams, but gets {shown(shape)} and {shown(cont)}"
            )
            raise ShapeError(message, "Reshape them; or give it one input, of which each sample is a sequence", "input")
        if self._has_static(len(shapes)) and (static := others.pop(0))[:1] != shape[1:2]:
            message = f"has {shape[1]} streams, but its static input is {shown(static)}"
            raise ShapeError(message, "give that a row for each stream", "input")
        for given in others:
            if given != (state := (1, shape[1], self.num_output)):
                message = f"starts from a state of {shown(state)}, but gets {shown(given)}"
                raise ShapeError(message, "give it 1×streams×`num_output`", "input")

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        rows, filler = self.gates * self.num_output, self.weight_filler
        static = [math.prod(shapes[2][1:])] if self._has_static(len(shapes)) else []
        return [
            Slot("weight", (rows, self._features(shapes)), filler),
            Slot("bias", (rows,), self.bias_filler),
            *(Slot("static_weight", (rows, width), filler) for width in static),
            Slot("hidden_weight", (rows, self.num_output), filler),
        ]

    def _steps_in_a_row(self, shapes: Sequence[Shape]) -> int:
        return math.prod(shapes[0][1:]) // self._features(shapes)

    def multiply_adds(self, shapes: Sequence[Shape]) -> int:
        matrices = (slot.shape for slot in self.slots(shapes) if len(slot.shape) == 2 and slot.role != "static_weight")
        return self._steps_in_a_row(shapes) * sum(map(math.prod, matrices))

    def inner_values(self, shapes: Sequence[Shape]) -> int:
        """Each step's sums, gates and state."""
        return self._steps_in_a_row(shapes) * (2 * self.gates + self.states) * self.num_output

    def window(self, shapes: Sequence[Shape]) -> None:
        return None

    def forward(self, call: Call) -> list[Tensor]:
        return self._in_streams(call) if len(call.inputs) > 1 else [self._in_samples(call)]

    def _in_samples(self, call: Call) -> Tensor:
        shape, (weight, bias, hidden_weight, *more) = call.shapes[0], call.weights
        axis = self._step_axis(shape)
        others = (each for each in range(1, len(shape)) if each != axis)
        steps = tf.transpose(to_caffe(call.inputs[0]), (0, axis, *others))
        sums = along_last_axis(tf.reshape(steps, (-1, shape[axis], weight.shape[1])), weight, bias)
        hidden, state = self._run(call, sums, hidden_weight)
        return self.read_out(state[0] if self.last_step else hidden, more)

    def _in_streams(self, call: Call) -> list[Tensor]:
        (steps, streams, *_), (x, cont, *given) = call.shapes[0], map(to_caffe, call.inputs)
        weight, bias, *weights = call.weights

        def by_stream(blob: Tensor, width: int) -> Tensor:
            return tf.reshape(_swapped(blob, steps, streams, width), (-1, steps, width))

        sums = along_last_axis(by_stream(x, weight.shape[1]), weight, bias)
        if self._has_static(len(call.inputs)):
            static, static_weight = given.pop(0), weights.pop(0)
            sums += along_last_axis(tf.reshape(static, (-1, 1, static_weight.shape[1])), static_weight)
        # As in Caffe, no gradient flows into the first state, or back from the last.
        start = [tf.stop_gradient(tf.reshape(part, (-1, self.num_output))) for part in given]
        hidden, state = self._run(call, sums, weights[0], tf.stop_gradient(by_stream(cont, 1)), start)
        output = _swapped(self.read_out(hidden, weights[1:]), streams, steps, self.num_output)
        blobs = [output, *map(tf.stop_gradient, state[: self._exposed()])]
        return [tf.reshape(blob, (-1, streams, self.num_output)) for blob in blobs]

    def _run(
        self, call: Call, sums: Tensor, weight: Tensor, cont: Tensor | None = None, start: State | None = None
    ) -> tuple[Tensor, State]:
        """Every step's hidden state, and the last state. All but the states are streams × steps × values."""

        def advance(state: State, own_sums: Tensor, goes_on: Tensor | None = None) -> State:
            state = state if goes_on is None else [part * goes_on for part in state]
            return self.step(own_sums + tf.matmul(state[0], weight, transpose_b=True), state)

        state = start or [tf.zeros_like(sums[:, 0, : self.num_output])] * self.states
        loop = _unrolled if call.kernels == "portable" or sums.shape[1] <= _MOST_UNROLLED else _looped
        return loop(advance, state, [sums] if cont is None else [sums, cont])


def _swapped(blob: Tensor, outer: int, inner: int, width: int) -> Tensor:
    """Each sample's outer × inner rows as inner × outer."""
    return tf.transpose(tf.reshape(blob, (-1, outer, inner, width)), (0, 2, 1, 3))


def _unrolled(advance: Callable[..., State], state: State, sequences: list[Tensor]) -> tuple[Tensor, State]:
    hidden = []
    for inputs in zip(*(tf.unstack(each, axis=1) for each in sequences), strict=True):
        state = advance(state, *inputs)
        hidden.append(state[0])
    return tf.stack(hidden, 1), state


def _looped(advance: Callable[..., State], state: State, sequences: list[Tensor]) -> tuple[Tensor, State]:
    by_step = [tf.transpose(each, (1, 0, 2)) for each in sequences]
    states = tf.scan(lambda state, inputs: advance(state, *inputs), by_step, state, parallel_iterations=1)
    return tf.transpose(states[0], (1, 0, 2)), [part[-1] for part in states]


def reads_streams(layer: Layer) -> bool:
    """Whether it is recurrent in Caffe's form, where axis 0 is time."""
    return isinstance(layer, Recurrent) and len(layer.input or ()) > 1
