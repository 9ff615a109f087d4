"""Mixed precision: which short type to compute in, and the loss scale that float16 needs."""

from dataclasses import dataclass
from typing import Any

_FIRST_SCALE = 2.0**15
_GROWTH_INTERVAL = 2000


def compute_dtype(precision: str, device_kind: str) -> str:
    if precision == "float32":
        return "float32"
    return "float16" if device_kind == "gpu" else "bfloat16"


@dataclass
class LossScale:
    """Keeps small float16 gradients from rounding to 0: halved on an overflow, doubled after a calm stretch."""

    active: bool
    value: float = _FIRST_SCALE
    calm: int = 0

    @classmethod
    def resumed(cls, dtype: str, notes: dict[str, Any]) -> "LossScale":
        return cls(dtype == "float16", *notes.get("loss_scale", ()))

    def notes(self) -> dict[str, Any]:
        return {"loss_scale": [self.value, self.calm]} if self.active else {}

    def adapt(self, gradients_finite: bool) -> None:
        self.calm = self.calm + 1 if gradients_finite else 0
        if not gradients_finite:
            self.value = max(1.0, self.value / 2)
        elif self.active and self.calm == _GROWTH_INTERVAL:
            self.value, self.calm = self.value * 2, 0
