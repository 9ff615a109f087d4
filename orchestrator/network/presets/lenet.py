from orchestrator.network.presets import PRESETS, Preset, Sections, layer


@PRESETS.register("lenet")
def lenet() -> Preset:
    """Caffe's LeNet, for 28×28 images."""
    start = {"weight_filler": "xavier", "lr_mult": [1, 2]}
    layers = {
        "conv1": layer("Convolution", num_output=20, kernel_size=5, **start),
        "pool1": layer("Pooling", pool="MAX", kernel_size=2, stride=2),
        "conv2": layer("Convolution", num_output=50, kernel_size=5, **start),
        "pool2": layer("Pooling", pool="MAX", kernel_size=2, stride=2),
        "ip1": layer("InnerProduct", num_output=500, **start),
        "relu1": layer("ReLU"),
        "ip2": layer("InnerProduct", num_output="classes", **start),
    }
    defaults: Sections = {
        "convert": {"resize": [28, 28]},
        "mean": {"kind": "none"},
        "transform": {"scale": 1 / 256},
        "solver": {"base_lr": 0.01, "momentum": 0.9, "weight_decay": 0.0005, "batch_size": 64},
    }
    return Preset(layers, defaults)
