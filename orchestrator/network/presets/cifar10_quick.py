from typing import Any

from orchestrator.network.presets import PRESETS, Preset, Sections, layer


def _start(std: float) -> dict[str, Any]:
    return {"weight_filler": {"type": "gaussian", "std": std}, "lr_mult": [1, 2]}


@PRESETS.register("cifar10_quick")
def cifar10_quick() -> Preset:
    """Caffe's quick CIFAR-10 net, for 32×32 images. Its first weights are tiny, so pixels keep their scale."""
    layers = {
        "conv1": layer("Convolution", num_output=32, kernel_size=5, pad=2, **_start(0.0001)),
        "pool1": layer("Pooling", pool="MAX", kernel_size=3, stride=2),
        "relu1": layer("ReLU"),
        "conv2": layer("Convolution", num_output=32, kernel_size=5, pad=2, **_start(0.01)),
        "relu2": layer("ReLU"),
        "pool2": layer("Pooling", pool="AVE", kernel_size=3, stride=2),
        "conv3": layer("Convolution", num_output=64, kernel_size=5, pad=2, **_start(0.01)),
        "relu3": layer("ReLU"),
        "pool3": layer("Pooling", pool="AVE", kernel_size=3, stride=2),
        "ip1": layer("InnerProduct", num_output=64, **_start(0.1)),
        "ip2": layer("InnerProduct", num_output="classes", **_start(0.1)),
    }
    defaults: Sections = {
        "convert": {"resize": [32, 32]},
        "mean": {"kind": "image"},
        "transform": {"scale": 1},
        "solver": {"base_lr": 0.001, "momentum": 0.9, "weight_decay": 0.004, "batch_size": 100},
    }
    return Preset(layers, defaults)
