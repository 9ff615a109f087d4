"""What a plugin's `forward` may return, and the operations that it may use."""

import re
from typing import Any

from orchestrator.network.layer import Call, Tally, batched
from orchestrator.options import Shape
from orchestrator.tf import Tensor, tf

TRIAL_BATCH = 1009
"""For tracing a training pass: a size that other axes hardly have."""
_LOSS_FIX = "return the loss of each sample, as floats, or Tally(their sum, their count)"
_REFUSED = {
    r"Random|(Parameterized)?TruncatedNormal|Multinomial|Rng": (
        "draws from TensorFlow's own random numbers, which a resumed run cannot repeat",
        "use `call.uniform(shape)`",
    ),
    r"(Eager)?PyFunc": (
        "calls Python as it runs, which no export can hold",
        "write it with TensorFlow's operations, in place of tf.py_function or tf.numpy_function",
    ),
    r"VarHandleOp|(Read|Assign\w*)VariableOp|Resource": (
        "uses a variable of its own, as Keras's layers do, which would be neither trained nor saved",
        "list its weights in `slots`, and read them from `call.weights`",
    ),
}
"""By the start of an operation's type."""


class BadResult(Exception):
    """The message goes on from "layer `name` "."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.message, self.fix = message, fix


def checked_outputs(result: Any, call: Call, is_loss: bool) -> list[Tensor | Tally]:
    values = list(result) if isinstance(result, list | tuple) and not isinstance(result, Tally) else [result]
    if len(values) != len(call.output_shapes):
        fix = _LOSS_FIX if is_loss else "return one tensor, or a list with one for each output"
        raise BadResult(f"returns {len(values)} values for {len(call.output_shapes)} outputs".removesuffix("s"), fix)
    return [
        _tally(value, call) if (is_loss and not index) or not shape else _tensor(value, shape, call)
        for index, (value, shape) in enumerate(zip(values, call.output_shapes, strict=True))
    ]


def _is_float(value: Any) -> bool:
    return bool(tf.is_tensor(value) and value.dtype.is_floating)


def _described(value: Any) -> str:
    if tf.is_tensor(value):
        return f"a tensor of {value.dtype.name}"
    return "nothing" if value is None else f"a {type(value).__name__}"


def _sizes(shape: Any) -> str:
    return "×".join("N" if size in (None, TRIAL_BATCH) else str(size) for size in shape) or "one number"


def _tally(value: Any, call: Call) -> Tally:
    """A mean as a sum and a count, so that the parts of a batch add up."""
    if isinstance(value, Tally):
        if not all(tf.is_tensor(part) or isinstance(part, int | float) for part in value):
            raise BadResult("returns a Tally of what are not numbers", _LOSS_FIX)
        total, count = (tf.cast(part, tf.float32) for part in value)
        if total.shape.rank or count.shape.rank:
            message = f"returns a Tally of {_sizes(total.shape)} and {_sizes(count.shape)}, and each must be one number"
            raise BadResult(message, "add them up with tf.reduce_sum")
        return Tally(tf.reshape(total, ()), tf.reshape(count, ()))
    if not _is_float(value):
        raise BadResult(f"returns {_described(value)}, and not a loss", _LOSS_FIX)
    value = tf.cast(value, tf.float32)
    if value.shape.rank == 0:
        samples = tf.cast(call.samples, tf.float32)
        return Tally(value * samples, samples)
    if value.shape.rank and list(value.shape).count(TRIAL_BATCH) > 1 + call.shapes[0][1:].count(TRIAL_BATCH):
        message = f"returns {_sizes(value.shape)} losses, as comes of comparing each score with every sample's label"
        raise BadResult(message, "`call.paired()` gives scores and labels in one shape")
    return Tally(tf.reduce_sum(value), tf.cast(tf.size(value), tf.float32))


def _tensor(value: Any, shape: Shape, call: Call) -> Tensor:
    if not _is_float(value):
        fix = "a loss is a subclass of orchestrator.Loss" if isinstance(value, Tally) else "return a tensor of floats"
        raise BadResult(f"returns {_described(value)}", fix)
    source = next(tensor for tensor, given in zip(call.inputs, call.shapes, strict=True) if given[:1] == shape[:1])
    running = (*shape[2:], shape[1]) if len(shape) == 4 else shape[1:]
    wanted = tf.TensorShape([source.shape[0], *running])
    is_fixed = wanted[0] is None and value.shape.rank and value.shape[0] is not None
    if is_fixed or not value.shape.is_compatible_with(wanted):
        runs_as = f", which runs with channels last as {batched((0, *running))}" * (len(shape) == 4)
        message = f"returns {_sizes(value.shape)}, but its `output_shapes` gives {batched(shape)}{runs_as}"
        raise BadResult(message, "correct one of the two; without `output_shapes`, a layer keeps its input's shape")
    if not value.shape[1:].is_fully_defined():
        value = tf.ensure_shape(value, wanted)
    return tf.cast(value, source.dtype)


def check_gradient(loss: Tally, inputs: list[Tensor]) -> None:
    if all(gradient is None for gradient in tf.gradients(loss.total, inputs[:1])):
        fix = "compute it from the scores, without argmax, rounding or comparisons; for a metric, set `loss_weight: 0`"
        raise BadResult("has no gradient, so nothing would be learned", fix)


def check_operations(graph: Any) -> None:
    definition = graph.as_graph_def()
    inner = (node for function in definition.library.function for node in function.node_def)
    kinds = {node.op for node in (*definition.node, *inner)}
    for start, (message, fix) in _REFUSED.items():
        if any(re.match(start, kind) for kind in kinds):
            raise BadResult(message, fix)
