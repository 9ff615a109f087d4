"""Residual networks. The layers are named as timm names its modules, with `_` for `.`, so its weights fit."""

from collections.abc import Sequence

from orchestrator.network.presets import PRESETS, Layers, Preset, Sections, layer

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
COMMON_STD = 0.226
"""`transform.scale` is one number. What each channel's deviation differs by goes into the first convolution."""


def _unit(convolution: str, norm: str, width: int, kernel: int, stride: int = 1, **keys: str) -> Layers:
    sizes = {"num_output": width, "kernel_size": kernel, "stride": stride, "pad": kernel // 2}
    return {
        convolution: layer("Convolution", **keys, **sizes, bias_term=False),
        norm: layer("BatchNorm"),
        f"{norm}_scale": layer("Scale", bias_term=True, decay_mult=0),
    }


def _block(name: str, source: str, width: int, stride: int, bottleneck: bool, project: bool) -> Layers:
    units = (
        [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if bottleneck else [(width, 3, stride), (width, 3, 1)]
    )
    layers: Layers = {}
    for number, sizes in enumerate(units, 1):
        layers |= _unit(f"{name}_conv{number}", f"{name}_bn{number}", *sizes)
        if number < len(units):
            layers[f"{name}_relu{number}"] = layer("ReLU")
    branch = next(reversed(layers))
    if project:
        layers |= _unit(f"{name}_downsample_0", f"{name}_downsample_1", units[-1][0], 1, stride, input=source)
        source = next(reversed(layers))
    return layers | {f"{name}_sum": layer("Eltwise", input=[branch, source])}


def _resnet(stem: Layers, width: int, depths: Sequence[int], bottleneck: bool = False) -> Layers:
    """The last layer of each stage is named `layer1`, `layer2` and so on, for `freeze` and `--layer`."""
    layers = dict(stem)
    for stage, depth in enumerate(depths):
        for index in range(depth):
            name, source = f"layer{stage + 1}_{index}", next(reversed(layers))
            stride = 2 if stage > 0 and index == 0 else 1
            layers |= _block(name, source, width << stage, stride, bottleneck, index == 0 and (stage > 0 or bottleneck))
            layers[name if index < depth - 1 else f"layer{stage + 1}"] = layer("ReLU")
    return layers | {
        "pool": layer("Pooling", pool="AVE", global_pooling=True),
        "fc": layer("InnerProduct", num_output="classes", weight_filler={"type": "gaussian", "std": 0.01}),
    }


def _for_photos(depths: Sequence[int], bottleneck: bool) -> Preset:
    stem = _unit("conv1", "bn1", 64, 7, 2) | {
        "relu1": layer("ReLU"),
        "pool1": layer("Pooling", pool="MAX", kernel_size=3, stride=2, pad=1, round_mode="FLOOR"),
    }
    defaults: Sections = {
        "convert": {"resize": [256, 256], "channels": 3},
        "mean": {"values": [round(255 * mean, 3) for mean in IMAGENET_MEAN]},
        "transform": {"crop_size": 224, "mirror": True, "scale": 1 / (255 * COMMON_STD)},
        "solver": {"base_lr": 0.01, "momentum": 0.9, "weight_decay": 0.0001, "batch_size": 32},
    }
    return Preset(_resnet(stem, 64, depths, bottleneck), defaults)


@PRESETS.register("resnet18")
def resnet18() -> Preset:
    """For photos; takes hf://timm/resnet18.a1_in1k."""
    return _for_photos([2, 2, 2, 2], bottleneck=False)


@PRESETS.register("resnet50")
def resnet50() -> Preset:
    """For photos; takes hf://timm/resnet50.a1_in1k."""
    return _for_photos([3, 4, 6, 3], bottleneck=True)


@PRESETS.register("resnet20")
def resnet20() -> Preset:
    """For 32×32 images, from scratch."""
    defaults: Sections = {
        "convert": {"resize": [32, 32]},
        "mean": {"kind": "channel", "std": True},
        "solver": {"base_lr": 0.05, "momentum": 0.9, "weight_decay": 0.0001, "batch_size": 64},
    }
    return Preset(_resnet(_unit("conv1", "bn1", 16, 3) | {"relu1": layer("ReLU")}, 16, [3, 3, 3]), defaults)
