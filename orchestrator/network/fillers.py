"""Caffe's fillers: the values that a parameter starts from."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from orchestrator.options import Number, Options, Shape, Whole, mistake, one_of

_KINDS = ("constant", "uniform", "gaussian", "xavier", "msra", "bilinear", "positive_unitball")
_FANS = ("FAN_IN", "FAN_OUT", "AVERAGE")


class Filler(Options):
    """A name such as `xavier`, a number for a constant, or a mapping of these keys."""

    type: Annotated[
        Literal["constant", "uniform", "gaussian", "xavier", "msra", "bilinear", "positive_unitball"], one_of(*_KINDS)
    ] = Field("constant", description="How the values are drawn.")
    value: Number = Field(0, description="The value of `constant`.")
    min: Number = Field(0, description="The lowest value of `uniform`.")
    max: Number = Field(1, description="The highest value of `uniform`.")
    mean: Number = Field(0, description="The mean of `gaussian`.")
    std: Number = Field(1, ge=0, description="The deviation of `gaussian`.")
    sparse: Whole = Field(-1, ge=-1, description="For `gaussian`, the mean count of non-zero weights for each input.")
    variance_norm: Annotated[Literal["FAN_IN", "FAN_OUT", "AVERAGE"], one_of(*_FANS)] = Field(
        "FAN_IN", description="The count of connections that `xavier` and `msra` scale by."
    )

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, written: Any) -> Any:
        if isinstance(written, str):
            return {"type": written}
        return {"value": written} if isinstance(written, int | float) else written

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.type == "uniform" and self.min > self.max:
            raise mistake(f"the filler's min, {self.min:g}, is above its max, {self.max:g}", "swap them", at="min")
        return self

    def draw(self, shape: Shape, random: np.random.Generator) -> np.ndarray:
        match self.type:
            case "constant":
                return np.full(shape, self.value, np.float32)
            case "uniform":
                values = self.min + (self.max - self.min) * random.random(shape, np.float32)
            case "gaussian":
                values = self.mean + self.std * random.standard_normal(shape, np.float32)
                if self.sparse >= 0:
                    values *= random.random(shape, np.float32) < self.sparse / shape[0]
            case "xavier":
                values = math.sqrt(3 / self._fan(shape)) * (2 * random.random(shape, np.float32) - 1)
            case "msra":
                values = math.sqrt(2 / self._fan(shape)) * random.standard_normal(shape, np.float32)
            case "bilinear":
                values = np.ones(shape) * math.prod(np.ix_(*map(_tent, shape[-2:])))
            case "positive_unitball":
                values = random.random(shape, np.float32)
                values /= values.sum(tuple(range(1, len(shape))), keepdims=True)
        return np.asarray(values, np.float32)

    def _fan(self, shape: Shape) -> float:
        outputs, inputs, *_ = (*shape, 1, 1)
        fan_in, fan_out = math.prod(shape) / outputs, math.prod(shape) / inputs
        return {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}[self.variance_norm]


def _tent(size: int) -> np.ndarray:
    factor = math.ceil(size / 2)
    centre = (2 * factor - 1 - factor % 2) / (2 * factor)
    return 1 - np.abs(np.arange(size) / factor - centre)


def constant(value: float) -> Filler:
    return Filler.model_construct(value=float(value))


def named(kind: Literal["xavier", "msra"]) -> Filler:
    return Filler.model_construct(type=kind)
