"""A ResNet of timm or torchvision, as the blobs of our layers."""

from collections.abc import Mapping

import numpy as np

from orchestrator.network.presets.resnet import COMMON_STD, IMAGENET_STD

_STATISTICS_WEIGHT = 10
"""The count that BatchNorm's default fraction settles at, so the statistics go on adapting at PyTorch's pace."""


def is_resnet(tensors: Mapping[str, np.ndarray]) -> bool:
    return {"conv1.weight", "layer1.0.conv1.weight", "bn1.running_mean"} <= tensors.keys()


def resnet_blobs(tensors: Mapping[str, np.ndarray]) -> dict[str, list[np.ndarray]]:
    modules: dict[str, dict[str, np.ndarray]] = {}
    for name, tensor in tensors.items():
        path, _, role = name.rpartition(".")
        modules.setdefault(path.replace(".", "_"), {})[role] = tensor
    layers: dict[str, list[np.ndarray]] = {}
    for name, module in modules.items():
        learned = [module[role] for role in ("weight", "bias") if role in module]
        if "running_mean" in module:
            statistics = module["running_mean"], module["running_var"], np.ones(1, np.float32)
            layers[name] = [_STATISTICS_WEIGHT * each for each in statistics]
            layers[f"{name}_scale"] = learned
        else:
            layers[name] = learned
    first = layers["conv1"][0]
    if first.shape[1] == len(IMAGENET_STD):
        # These weights expect RGB, each channel over its own deviation. The network sees BGR over one deviation.
        factors = COMMON_STD / np.array(IMAGENET_STD, np.float32)
        layers["conv1"][0] = (first * factors[:, None, None])[:, ::-1]
    return layers
