"""The input that exports and the served model take: float32, channels last, RGB, neither cropped nor scaled."""

import math
from dataclasses import dataclass

import numpy as np

from orchestrator.options import Shape
from orchestrator.tf import Tensor, tf
from orchestrator.transform.preprocessing import Preprocessing


@dataclass(frozen=True)
class PlainInput:
    preprocessing: Preprocessing

    @property
    def is_image(self) -> bool:
        """False for a vector, even one that a Datum had to give three axes, such as 256×1×1."""
        shape = self.preprocessing.shape
        return len(shape) == 3 and max(shape) < math.prod(shape)

    @property
    def name(self) -> str:
        return "pixels" if self.is_image else "values"

    @property
    def shape(self) -> Shape:
        shape = self.preprocessing.shape
        if self.is_image:
            return (*shape[1:], shape[0])
        return (math.prod(shape),) if len(shape) == 3 else shape

    def from_samples(self, samples: np.ndarray) -> np.ndarray:
        """From a batch as a dataset gives it."""
        if self.is_image:
            samples = swap_red_and_blue(samples.transpose(0, 2, 3, 1))
        return np.ascontiguousarray(samples, np.float32).reshape(-1, *self.shape)

    def preprocessed(self, batch: Tensor) -> Tensor:
        """The network's input."""
        if not self.is_image:
            return self.preprocessing.apply(tf.reshape(batch, (-1, *self.preprocessing.shape)))
        return self.preprocessing.apply_to_nhwc(tf.gather(batch, [2, 1, 0], axis=3) if self.shape[2] == 3 else batch)


def swap_red_and_blue(channels_last: np.ndarray) -> np.ndarray:
    return channels_last[..., ::-1] if channels_last.shape[-1] == 3 else channels_last
