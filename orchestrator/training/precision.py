"""What `solver.precision` comes to on a device, and the loss scale that float16 needs."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.inference.devices import Devices
from orchestrator.network.graph import Graph
from orchestrator.network.layer import Kernels

Dtype = Literal["float32", "bfloat16", "float16"]

_FIRST_SCALE = 2.0**15
_GROWTH_INTERVAL = 2000
_HEAVY_LAYERS = ("Convolution", "Deconvolution", "Attention")
"""They use each weight many times for a sample. Without them, converting the weights costs what 16 bits would save."""
_DETOUR_COST = 300
"""On a CPU, turning a value into float32 and back costs what bfloat16 saves on so many multiply-adds."""


def compute_dtype(precision: str, graph: Graph, devices: Devices, kernels: Kernels) -> Dtype:
    """Of the products in a training step. Weights, statistics and losses are float32 whatever it is."""
    if not devices.has_bfloat16:
        # On such a CPU, TensorFlow's bfloat16 kernels are slow and also sum in it: 5% off over a batch of 256.
        return "float16" if precision == "mixed" and devices.kind == "gpu" else "float32"
    return "bfloat16" if precision == "mixed" or (precision == "auto" and _gains(graph, kernels)) else "float32"


def _gains(graph: Graph, kernels: Kernels) -> bool:
    saved = detours = 0
    for node in graph.nodes:
        shapes = [blob.shape for blob in node.inputs]
        if kernels == "cpu" and node.layer.is_slow_in_bfloat16(shapes):
            detours += math.prod(shapes[0][1:])
        elif node.layer.type in _HEAVY_LAYERS:
            saved += node.layer.multiply_adds(shapes)
    return saved > _DETOUR_COST * detours


@dataclass
class LossScale:
    """Keeps small float16 gradients from rounding to 0: halved on an overflow, doubled after a calm stretch."""

    active: bool
    value: float = _FIRST_SCALE
    calm: int = 0

    @classmethod
    def resumed(cls, dtype: Dtype, notes: dict[str, Any]) -> "LossScale":
        return cls(dtype == "float16", *notes.get("loss_scale", ()))

    def notes(self) -> dict[str, Any]:
        return {"loss_scale": [self.value, self.calm]} if self.active else {}

    def adapt(self, gradients_finite: bool) -> None:
        self.calm = self.calm + 1 if gradients_finite else 0
        if not gradients_finite:
            self.value = max(1.0, self.value / 2)
        elif self.active and self.calm == _GROWTH_INTERVAL:
            self.value, self.calm = self.value * 2, 0
