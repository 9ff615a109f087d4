from orchestrator.network.presets import PRESETS, Preset, Sections, layer


@PRESETS.register("caffenet")
def caffenet() -> Preset:
    """Caffe's AlexNet, for 227×227 crops of 256×256 photos.

    Caffe's own fillers need thousands of iterations to leave chance. These keep the signal's size from layer to
    layer, so a small set is learned in tens.
    """
    rates = {"lr_mult": [1, 2], "decay_mult": [1, 0]}
    pool = layer("Pooling", pool="MAX", kernel_size=3, stride=2)
    norm = layer("LRN", local_size=5, alpha=0.0001, beta=0.75)
    small = {"type": "gaussian", "std": 0.001}
    layers = {
        "conv1": layer("Convolution", num_output=96, kernel_size=11, stride=4, **rates),
        "relu1": layer("ReLU"),
        "pool1": pool,
        "norm1": norm,
        "conv2": layer("Convolution", num_output=256, kernel_size=5, pad=2, group=2, **rates),
        "relu2": layer("ReLU"),
        "pool2": pool,
        "norm2": norm,
        "conv3": layer("Convolution", num_output=384, kernel_size=3, pad=1, **rates),
        "relu3": layer("ReLU"),
        "conv4": layer("Convolution", num_output=384, kernel_size=3, pad=1, group=2, **rates),
        "relu4": layer("ReLU"),
        "conv5": layer("Convolution", num_output=256, kernel_size=3, pad=1, group=2, **rates),
        "relu5": layer("ReLU"),
        "pool5": pool,
        "fc6": layer("InnerProduct", num_output=4096, **rates),
        "relu6": layer("ReLU"),
        "drop6": layer("Dropout", dropout_ratio=0.5),
        "fc7": layer("InnerProduct", num_output=4096, **rates),
        "relu7": layer("ReLU"),
        "drop7": layer("Dropout", dropout_ratio=0.5),
        "fc8": layer("InnerProduct", num_output="classes", weight_filler=small, **rates),
    }
    defaults: Sections = {
        "convert": {"resize": [256, 256], "channels": 3},
        "mean": {"kind": "channel"},
        "transform": {"crop_size": 227, "mirror": True, "scale": 1 / 64},
        "solver": {"base_lr": 0.001, "momentum": 0.9, "weight_decay": 0.0005, "batch_size": 32, "clip_gradients": 10},
    }
    note = "write `transform.scale: 1` for Caffe's own CaffeNet and AlexNet weights, or `1/64` for this preset's"
    return Preset(layers, defaults, with_caffemodel=note)
