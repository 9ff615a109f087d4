"""The nets that are timed. Every contestant builds its own from these layers."""

from dataclasses import dataclass, replace
from typing import Any

Layer = dict[str, Any]
RELU: Layer = {"type": "ReLU"}
NORM: Layer = {"type": "LRN", "local_size": 5, "alpha": 0.0001, "beta": 0.75}
DROP: Layer = {"type": "Dropout", "dropout_ratio": 0.5}


def conv(outputs: int, kernel: int, **more: int) -> Layer:
    return {"type": "Convolution", "num_output": outputs, "kernel_size": kernel, **more}


def pool(kind: str, kernel: int) -> Layer:
    return {"type": "Pooling", "pool": kind, "kernel_size": kernel, "stride": 2}


def dense(outputs: int) -> Layer:
    return {"type": "InnerProduct", "num_output": outputs}


@dataclass(frozen=True)
class Workload:
    shape: tuple[int, int, int]
    batch: int
    samples: int
    untimed: int
    """Iterations to warm up with."""
    timed: int
    layers: list[Layer]
    """Empty for a backbone, which is a preset of ours and a function of each peer's."""
    crop: int = 0


# fmt: off
WORKLOADS = {
    "lenet": Workload((1, 28, 28), 64, 20_000, 200, 400, [
        conv(20, 5), pool("MAX", 2), conv(50, 5), pool("MAX", 2), dense(500), RELU, dense(10),
    ]),
    "cifar10_quick": Workload((3, 32, 32), 100, 10_000, 30, 60, [
        conv(32, 5, pad=2), pool("MAX", 3), RELU, conv(32, 5, pad=2), RELU, pool("AVE", 3),
        conv(64, 5, pad=2), RELU, pool("AVE", 3), dense(64), dense(10),
    ]),
    "caffenet": Workload((3, 256, 256), 32, 256, 3, 6, [
        conv(96, 11, stride=4), RELU, pool("MAX", 3), NORM, conv(256, 5, pad=2, group=2), RELU, pool("MAX", 3), NORM,
        conv(384, 3, pad=1), RELU, conv(384, 3, pad=1, group=2), RELU, conv(256, 3, pad=1, group=2), RELU,
        pool("MAX", 3), dense(4096), RELU, DROP, dense(4096), RELU, DROP, dense(1000),
    ], crop=227),
    "mlp": Workload((1, 16, 16), 64, 80_000, 1500, 3000, [dense(500), RELU, dense(500), RELU, dense(8)]),
}
# fmt: on
SOLVER = {"base_lr": 0.001, "momentum": 0.9, "weight_decay": 0.0005}
BACKBONES = {
    "resnet18": Workload((3, 256, 256), 16, 256, 2, 6, [], crop=224),
    "dinov2_small": Workload((3, 256, 256), 16, 256, 1, 3, [], crop=224),
}
"""Every layer learns. The weights are random, which takes as long."""
FINE_TUNING = {"type": "AdamW", "base_lr": 0.0001, "weight_decay": 0.05}
CLASSES = 8


def workload(name: str, device: str) -> Workload:
    """A GPU needs more iterations for a steady figure."""
    work = (WORKLOADS | BACKBONES)[name]
    untimed = max(work.untimed, 20)
    samples = 3000 if work.crop else work.samples  # Too many photos to be kept on the card, so that they are streamed.
    return replace(work, samples=samples, untimed=untimed, timed=20 * untimed) if device == "gpu" else work
