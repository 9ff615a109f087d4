"""PyTorch eager at its best: data ready in memory, fused SGD, and the faster of its two memory layouts."""

import sys
import time

import torch
from torch import nn

from benchmarks.workloads import SOLVER, WORKLOADS, Layer, Workload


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


def rate(work: Workload, layout: torch.memory_format) -> float:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    shape = (work.batch, work.shape[0], work.crop or work.shape[1], work.crop or work.shape[2])
    images = [(torch.rand(shape, device=device) - 0.5).to(memory_format=layout) for _ in range(8)]
    labels = torch.randint(8, (8, work.batch), device=device)
    model = nn.Sequential(*(module for layer in work.layers for module in modules(layer))).to(device)
    model(images[0])
    model.to(memory_format=layout)
    optimiser = torch.optim.SGD(
        model.parameters(), SOLVER["base_lr"], SOLVER["momentum"], weight_decay=SOLVER["weight_decay"], fused=True
    )

    def seconds(steps: int) -> float:
        began = time.perf_counter()
        for step in range(steps):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(model(images[step % 8]), labels[step % 8])
            loss.backward()
            optimiser.step()
        loss.item()
        return time.perf_counter() - began

    seconds(max(1, work.untimed // 4))
    return work.timed // 2 * work.batch / seconds(work.timed // 2)


if __name__ == "__main__":
    layouts = (torch.contiguous_format, torch.channels_last)
    print("rate", max(rate(WORKLOADS[sys.argv[1]], layout) for layout in layouts))
