"""Trains one pipeline in many processes, and counts the different weights that come of it."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import yaml

from benchmarks.rounds import summary_of


def _convolution(size: int, **keys: object) -> dict[str, object]:
    return {"type": "Convolution", "num_output": 16, "kernel_size": size, "pad": size // 2, **keys}


_HEAD = {
    "pool": {"type": "Pooling", "pool": "MAX", "kernel_size": 3, "stride": 2},
    "drop": {"type": "Dropout", "dropout_ratio": 0.2},
    "fc": {"type": "InnerProduct", "num_output": "classes"},
}
NETS = {
    "plain": {"conv": _convolution(3), "norm": {"type": "BatchNorm"}, "relu": {"type": "ReLU"}, **_HEAD},
    "branching": {
        "stem": _convolution(3),
        "relu": {"type": "ReLU"},
        "narrow": _convolution(1),
        "wide": _convolution(3, input="relu", param=["shared", "bias"]),
        "norm": {"type": "BatchNorm"},
        "near": {"type": "Pooling", "pool": "MAX", "kernel_size": 3, "pad": 1, "input": "relu"},
        "lrn": {"type": "LRN"},
        "sum": {"type": "Eltwise", "input": ["relu", "narrow", "norm", "lrn"]},
        "again": _convolution(3, param=["shared", "bias"]),
        "gate": {"type": "TanH", "input": "sum"},
        "total": {"type": "Eltwise", "input": ["sum", "again", "gate", "narrow"]},
        "joined": {"type": "Concat", "input": ["total", "near"]},
        **_HEAD,
    },
}


def main(scratch: Path, processes: int) -> None:
    random = np.random.default_rng(0)
    for number in range(900):
        pixels, label = random.integers(0, 120, (16, 16, 3), np.uint8), number % 3
        pixels[3 + 3 * label : 5 + 3 * label] += 120
        (scratch / "images" / str(label)).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(scratch / "images" / str(label) / f"{number}.png"), pixels)
    for name, layers in NETS.items():
        solver = {"batch_size": 16, "base_lr": 0.001, "max_iter": 100}
        content = {"data": {"train": "images"}, "network": {"layers": layers}, "solver": solver}
        (scratch / "job.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        hashes: Counter[str] = Counter()
        for _ in range(processes):
            summary = summary_of("pipeline=job.yaml", "until=train", "force=train", folder=scratch)
            hashes[summary["weights_sha256"][:12]] += 1
        print(f"{name}: {len(hashes)} different weights in {processes} processes: {dict(hashes)}", flush=True)
