"""Functions of each value alone, with nothing to learn."""

import math
from typing import Self

from pydantic import Field, field_validator, model_validator

from orchestrator.network.layer import LAYERS, Call, Layer
from orchestrator.options import Number, mistake
from orchestrator.tf import Tensor, tf


@LAYERS.register("ReLU")
class ReLU(Layer):
    """max(x, 0), or a leaky form of it."""

    negative_slope: Number = Field(0, description="What negative values are multiplied by.")

    caffe_params = ("relu_param",)

    def forward(self, call: Call) -> Tensor:
        x = call.inputs[0]
        if self.negative_slope == 0:
            return tf.nn.relu(x)
        if 0 < self.negative_slope < 1:
            return tf.nn.leaky_relu(x, self.negative_slope)
        return tf.where(x > 0, x, self.negative_slope * x)


@LAYERS.register("ELU")
class ELU(Layer):
    """x where it is positive, else alpha × (exp(x) - 1)."""

    alpha: Number = Field(1, description="Very negative values tend to minus this.")

    caffe_params = ("elu_param",)

    def forward(self, call: Call) -> Tensor:
        x = call.inputs[0]
        return tf.where(x > 0, x, self.alpha * (tf.exp(tf.minimum(x, 0)) - 1))


@LAYERS.register("Sigmoid")
class Sigmoid(Layer):
    """1 / (1 + exp(-x))."""

    caffe_params = ("sigmoid_param",)

    def forward(self, call: Call) -> Tensor:
        return tf.sigmoid(call.inputs[0])


@LAYERS.register("Swish")
class Swish(Layer):
    """x × sigmoid(beta × x)."""

    beta: Number = Field(1, description="Multiplies x inside the sigmoid.")

    caffe_params = ("swish_param",)

    def forward(self, call: Call) -> Tensor:
        return call.inputs[0] * tf.sigmoid(self.beta * call.inputs[0])


@LAYERS.register("HardSwish")
class HardSwish(Layer):
    """x × clip(x + 3, 0, 6) / 6, a cheaper Swish."""

    def forward(self, call: Call) -> Tensor:
        return call.inputs[0] * (tf.nn.relu6(call.inputs[0] + 3) * (1 / 6))


@LAYERS.register("GELU")
class GELU(Layer):
    """x × the share of the standard normal distribution that lies below x."""

    approximate: bool = Field(False, description="Use the formula with tanh, which is within 0.0005 of the exact one.")

    def forward(self, call: Call) -> Tensor:
        return call.compiled(_gelu, self.approximate)(call.inputs[0])


def _gelu(approximate: bool, given: Tensor) -> Tensor:
    """In float32. The casts are in here so that they are compiled with it."""
    x = tf.cast(given, tf.float32)
    # TensorFlow's own uses erfc, which ONNX lacks. LiteRT has no erf either, but knows this very form as its GELU.
    y = tf.nn.gelu(x, approximate=True) if approximate else 0.5 * x * (1 + tf.math.erf(x * math.sqrt(0.5)))
    return tf.cast(y, given.dtype)


@LAYERS.register("Clip")
class Clip(Layer):
    """x, kept within a range. From 0 to 6, this is ReLU6."""

    min: Number = Field(description="The lowest result.")
    max: Number = Field(description="The highest result.")

    caffe_params = ("clip_param",)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise mistake(f"`min`, {self.min:g}, is above `max`, {self.max:g}", "swap them", at="min")
        return self

    def forward(self, call: Call) -> Tensor:
        return tf.clip_by_value(call.inputs[0], self.min, self.max)


@LAYERS.register("TanH")
class TanH(Layer):
    """The hyperbolic tangent."""

    caffe_params = ("tanh_param",)

    def forward(self, call: Call) -> Tensor:
        return tf.tanh(call.inputs[0])


@LAYERS.register("AbsVal")
class AbsVal(Layer):
    """The absolute value."""

    def forward(self, call: Call) -> Tensor:
        return tf.abs(call.inputs[0])


@LAYERS.register("BNLL")
class BNLL(Layer):
    """log(1 + exp(x)), also known as softplus."""

    precision = "float32"

    def forward(self, call: Call) -> Tensor:
        # Written out, because LiteRT's own expansion of softplus overflows.
        x = call.inputs[0]
        positive = tf.where(x > 0, x, 0.0)
        return positive + tf.math.log(1 + tf.exp(x - 2 * positive))


@LAYERS.register("Threshold")
class Threshold(Layer):
    """1 where x is above the threshold, else 0. No gradient passes."""

    threshold: Number = Field(0, description="Values above this give 1.")

    caffe_params = ("threshold_param",)

    def forward(self, call: Call) -> Tensor:
        return tf.cast(call.inputs[0] > self.threshold, call.inputs[0].dtype)


class OfLine(Layer):
    """A function of shift + scale × x."""

    scale: Number = Field(1, description="Multiplies x first.")
    shift: Number = Field(0, description="Is added after the scale.")

    precision = "float32"

    def line(self, call: Call) -> Tensor:
        return self.shift + self.scale * call.inputs[0]


@LAYERS.register("Power")
class Power(OfLine):
    """(shift + scale × x) to a power."""

    power: Number = Field(1, description="The exponent.")

    caffe_params = ("power_param",)

    def forward(self, call: Call) -> Tensor:
        if self.power == 0:
            return tf.ones_like(call.inputs[0])
        return self.line(call) if self.power == 1 else tf.pow(self.line(call), self.power)


class WithBase(OfLine):
    base: Number = Field(-1, description="The base; -1 means e.")

    @field_validator("base")
    @classmethod
    def _usable(cls, base: float) -> float:
        if base == 1 or (base <= 0 and base != -1):
            raise mistake(f"{base:g} cannot be a base", "use a positive number other than 1, or -1 for e")
        return base

    @property
    def log_base(self) -> float:
        return 1.0 if self.base == -1 else math.log(self.base)


@LAYERS.register("Exp")
class Exp(WithBase):
    """The base to the power of shift + scale × x."""

    caffe_params = ("exp_param",)

    def forward(self, call: Call) -> Tensor:
        return tf.exp(self.log_base * self.line(call))


@LAYERS.register("Log")
class LogLayer(WithBase):
    """The logarithm of shift + scale × x."""

    caffe_params = ("log_param",)

    def forward(self, call: Call) -> Tensor:
        return tf.math.log(self.line(call)) / self.log_base
