from orchestrator.network.presets import PRESETS, Preset, Sections, layer


@PRESETS.register("mlp")
def mlp() -> Preset:
    """Two hidden layers of 500, for vectors or small images of any size."""
    layers = {
        "fc1": layer("InnerProduct", num_output=500),
        "relu1": layer("ReLU"),
        "fc2": layer("InnerProduct", num_output=500),
        "relu2": layer("ReLU"),
        "fc3": layer("InnerProduct", num_output="classes"),
    }
    defaults: Sections = {
        "mean": {"kind": "channel", "std": True},
        "solver": {"base_lr": 0.01, "momentum": 0.9, "weight_decay": 0.0005, "batch_size": 64},
    }
    return Preset(layers, defaults)
