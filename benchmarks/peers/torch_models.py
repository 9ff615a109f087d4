"""The backbones that PyTorch fine-tunes beside us."""

import torch
from torch import nn

from benchmarks.workloads import CLASSES


def normalised(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.body = nn.Sequential(normalised(inputs, width, 3, stride), nn.ReLU(True), normalised(width, width, 3, 1))
        self.shortcut = normalised(inputs, width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = normalised(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, CLASSES)
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)


class Dinov2Small(nn.Module):
    """transformers' model, with a linear head on the class token and the mean patch."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        settings = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
        self.body, self.head = transformers.Dinov2Model(settings), nn.Linear(2 * 384, CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = self.body(x).last_hidden_state
        return self.head(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


MODELS = {"resnet18": resnet18, "dinov2_small": Dinov2Small}
