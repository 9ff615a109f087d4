"""Each preset is the network that it is named after, and learns with the settings that it brings."""

import math

import cv2
import numpy as np
import pytest

from orchestrator.network.presets import PRESETS
from tests.network.making import build
from tests.support import run_here, write_pipeline

CAFFES = {
    "lenet": ("examples/mnist/lenet_train_test.prototxt", (1, 28, 28), 10),
    "cifar10_quick": ("examples/cifar10/cifar10_quick_train_test.prototxt", (3, 32, 32), 10),
    "caffenet": ("models/bvlc_reference_caffenet/train_val.prototxt", (3, 227, 227), 1000),
}


@pytest.mark.parametrize("preset", CAFFES)
def test_it_has_the_layers_of_caffes_own_net(samples, preset):
    file, shape, classes = CAFFES[preset]
    apart = {"input", "output", "phase", *(["weight_filler", "bias_filler"] if preset == "caffenet" else [])}

    def layers(**source):
        network = build(shape=shape, classes=classes, **source)
        return [(node.key, node.layer.model_dump(exclude=apart)) for node in network.deploy.nodes]

    assert layers(preset=preset) == layers(prototxt=samples / "bvlc-caffe" / file)


@pytest.mark.parametrize(
    ("preset", "classes", "count"),
    [("resnet18", 1000, 11_689_512), ("resnet50", 1000, 25_557_032), ("resnet20", 10, 272_474)],
)
def test_a_resnet_has_the_known_count_of_weights(preset, classes, count):
    parameters = build(preset=preset, shape=(3, 32, 32), classes=classes).parameters.values()
    assert sum(math.prod(each.shape) for each in parameters if each.trained) == count


@pytest.mark.slow
@pytest.mark.parametrize(
    "preset", [name for name in PRESETS if name not in ("tabular", "unet") and not PRESETS[name]().published]
)
def test_it_learns_easy_pictures_with_its_own_settings(tmp_path, preset):
    """CaffeNet is made small; resnet20 stands for the ResNets. test_backbones.py and test_masks.py have the rest."""
    random = np.random.default_rng(0)
    for number in range(62):
        pixels = random.integers(0, 80, (32, 32, 3), np.uint8)
        pixels[: 16 if number % 2 else 0] += 150
        (tmp_path / "pictures" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / "pictures" / str(number % 2) / f"{number}.png"), pixels)
    content = {
        "data": {"train": "pictures"},
        "network": {"preset": preset},
        "solver": {"batch_size": 8, "max_iter": 30},
    }
    if preset == "caffenet":
        content |= {"convert": {"resize": 67}, "transform": {"crop_size": 67}}
        content["network"]["layers"] = {"fc6": {"num_output": 256}, "fc7": {"num_output": 256}}
    summary = run_here(write_pipeline(tmp_path / "job.yaml", content), until="evaluate")
    assert summary.metrics["val/accuracy"] == 1


@pytest.mark.slow
def test_the_mlp_learns_ages_and_prices_at_once(tmp_path):
    features = np.random.default_rng(0).random((400, 3), np.float32)
    np.savez(tmp_path / "rows.npz", data=features, label=features[:, :2] * [60, 4e5] + [20, 1e5])
    content = {
        "data": {"train": "rows.npz", "task": "regress"},
        "network": {"preset": "mlp"},
        "solver": {"max_iter": 150},
    }
    assert run_here(write_pipeline(tmp_path / "job.yaml", content), until="evaluate").metrics["val/mae"] < 5000
