"""PyTorch eager at its best: data ready in memory, a fused optimiser, and the faster of its two memory layouts.

python -m benchmarks.peers.torch_eager NAME cpu|gpu float32|bfloat16|float16
"""

import sys
import time
from contextlib import nullcontext

import torch
from torch import nn

from benchmarks.peers.torch_models import MODELS
from benchmarks.workloads import CLASSES, FINE_TUNING, SOLVER, Layer, Workload, workload


def modules(layer: Layer) -> list[nn.Module]:
    match layer["type"]:
        case "Convolution":
            geometry = layer["kernel_size"], layer.get("stride", 1), layer.get("pad", 0)
            return [nn.LazyConv2d(layer["num_output"], *geometry, groups=layer.get("group", 1))]
        case "Pooling":
            return [(nn.MaxPool2d if layer["pool"] == "MAX" else nn.AvgPool2d)(layer["kernel_size"], 2, ceil_mode=True)]
        case "InnerProduct":
            return [nn.Flatten(), nn.LazyLinear(layer["num_output"])]
        case "LRN":
            return [nn.LocalResponseNorm(layer["local_size"], layer["alpha"], layer["beta"])]
        case "Dropout":
            return [nn.Dropout(layer["dropout_ratio"])]
    return [nn.ReLU(inplace=True)]


def rate(work: Workload, model: nn.Module, layout: torch.memory_format, device: str, dtype: str) -> float:
    shape = (work.batch, work.shape[0], work.crop or work.shape[1], work.crop or work.shape[2])
    images = [(torch.rand(shape, device=device) - 0.5).to(memory_format=layout) for _ in range(8)]
    labels = torch.randint(CLASSES, (8, work.batch), device=device)
    if work.layers:
        model.to(device)(images[0])  # The lazy layers learn their sizes.
    weights = model.to(device, memory_format=layout).parameters()
    if work.layers:
        settings = {"lr": SOLVER["base_lr"], "momentum": SOLVER["momentum"], "weight_decay": SOLVER["weight_decay"]}
        optimiser = torch.optim.SGD(weights, **settings, fused=True)
    else:
        settings = {"lr": FINE_TUNING["base_lr"], "weight_decay": FINE_TUNING["weight_decay"]}
        optimiser = torch.optim.AdamW(weights, **settings, fused=True)

    scaler = torch.amp.GradScaler(device, enabled=dtype == "float16")

    def seconds(steps: int) -> float:
        began = time.perf_counter()
        for step in range(steps):
            optimiser.zero_grad()
            with nullcontext() if dtype == "float32" else torch.autocast(device, getattr(torch, dtype)):
                loss = nn.functional.cross_entropy(model(images[step % 8]), labels[step % 8])
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
        loss.item()
        return time.perf_counter() - began

    seconds(max(2, work.untimed // 4))
    steps = max(3, work.timed // 2)
    return steps * work.batch / seconds(steps)


def main(name: str, device: str, dtype: str) -> None:
    work, torch.backends.cudnn.benchmark = workload(name, device), True
    # As for us and Keras, float32 is exact, and TF32 goes with 16 bits.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = dtype != "float32"

    def model() -> nn.Module:
        return nn.Sequential(*(m for layer in work.layers for m in modules(layer))) if work.layers else MODELS[name]()

    layouts = [torch.channels_last, torch.contiguous_format][: 1 if name == "dinov2_small" else 2]
    print("rate", max(rate(work, model(), layout, device.replace("gpu", "cuda"), dtype) for layout in layouts))


if __name__ == "__main__":
    main(*sys.argv[1:])
