"""A deploy prototxt as a model, and our models as Caffe's files."""

import re
from pathlib import Path

import numpy as np
import pytest

from orchestrator.caffe.deploy import deploy_model
from orchestrator.data.kinds.array import Array
from orchestrator.data.kinds.image import Image
from orchestrator.data.new_data import DataSpec
from orchestrator.errors import InputError
from orchestrator.formats.images import ImageReading
from orchestrator.formats.mean_file import write_binaryproto
from orchestrator.inference.export import export_model
from orchestrator.inference.model import Model
from orchestrator.inference.predictor import Predictor
from orchestrator.labels import LabelMap
from orchestrator.network.build import build_network
from orchestrator.network.options import NetworkOptions
from orchestrator.pipeline.evaluation import score_data
from orchestrator.tasks.task import task_of
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.preprocessing import Preprocessing
from tests.caffe.projects import BODY, write_project, write_weights
from tests.data.making import pixels, save_image
from tests.support import Listener

LAYERS = {
    "conv": {"type": "Convolution", "num_output": 4, "kernel_size": 3},
    "norm": {"type": "BatchNorm"},
    "relu": {"type": "ReLU"},
    "pool": {"type": "Pooling", "pool": "MAX", "kernel_size": 2, "stride": 2, "round_mode": "FLOOR"},
    "fc": {"type": "InnerProduct", "num_output": "classes"},
}
NAMES = ("cat", "dog", "fox")
DEPLOY = (
    'input: "image" input_dim: 10 input_dim: 3 input_dim: 6 input_dim: 6' + BODY[: BODY.index('layer { name: "loss"')]
)


def small_model(layers, shape, transform, std):
    random = np.random.default_rng(0)
    labels, options = LabelMap(task="classify", labels=NAMES, names=NAMES), TransformOptions(**transform)
    network = build_network(NetworkOptions(layers=layers), {"data": options.output_shape(shape)}, task_of(labels), 4)
    weights = {
        name: np.asarray(
            random.uniform(0.5 if "norm/" in name else -0.3, 1 if "norm/" in name else 0.3, each.shape), np.float32
        )
        for name, each in network.parameters.items()
    }
    kind = Image.of(ImageReading(size=shape[1:])) if len(shape) == 3 else Array(shape=shape, dtype="float32")
    mean = random.uniform(90, 150, shape).astype(np.float32)
    return Model(
        network, DataSpec({"data": kind}), Preprocessing(options, shape, kind.dtype, mean, std), labels, weights
    )


@pytest.mark.parametrize(
    ("layers", "shape", "transform", "std"),
    [
        (LAYERS, (3, 10, 12), {"crop_size": 7, "scale": 0.02}, None),
        (LAYERS, (3, 8, 8), {}, np.array([40, 50, 60], np.float32)),
        ({"relu": LAYERS["relu"], "fc": LAYERS["fc"]}, (5,), {}, np.arange(40, 45, dtype=np.float32)),
    ],
)
@pytest.mark.slow
def test_real_caffe_runs_our_export_by_its_readme(real, monkeypatch, layers, shape, transform, std):
    model = small_model(layers, shape, transform, std)
    export_model(model, "caffe", Path("out"))
    monkeypatch.chdir("out")
    save_image(Path("photo.png"), pixels(1, (3, 15, 11)))
    np.save("samples.npy", np.random.default_rng(0).uniform(0, 255, (2, 5)))
    given = "photo.png" if len(shape) == 3 else "samples.npy"
    script = re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[1]
    Path("use.py").write_text(script.replace("photo.jpg", given) + 'np.save("scores.npy", scores)')

    real("python use.py")

    wanted = Predictor(model).predict(given).scores
    assert wanted.max() < 0.99
    np.testing.assert_allclose(np.load("scores.npy"), wanted, atol=1e-4)
    if len(shape) == 3:
        again = deploy_model(
            Path("deploy.prototxt"), Path("weights.caffemodel"), "mean.binaryproto", 1, Path("labels.txt"), Listener()
        )
        predicted = Predictor(again, arrays_as_they_are=True).predict(given)
        np.testing.assert_allclose(predicted.scores, wanted, atol=1e-5)
        assert predicted.labels == [NAMES[wanted.argmax()]]


def opened(text=DEPLOY, mean=None, scale=None, labels=None, observer=None):
    Path("deploy.prototxt").write_text(text.replace('"data"', '"image"'))
    if not Path("start.caffemodel").exists():
        write_weights()
    model = deploy_model(Path("deploy.prototxt"), Path("start.caffemodel"), mean, scale, labels, observer or Listener())
    return Predictor(model, arrays_as_they_are=True)


def test_an_image_gets_an_rgb_mean_and_the_scale_and_an_array_is_fed_as_it_is():
    planes = pixels(0, (3, 6, 6))
    save_image(Path("a.png"), planes)
    np.save("a.npy", (planes[None] - np.array([30.0, 20, 10]).reshape(3, 1, 1)) * 0.01)
    predictor = opened(mean="10,20,30", scale=0.01)
    np.testing.assert_allclose(predictor.predict("a.png").scores, predictor.predict("a.npy").scores, atol=1e-5)


@pytest.mark.slow
def test_a_trained_net_takes_an_array_of_any_size(samples):
    vdsr = samples / "vdsr"
    model = deploy_model(vdsr / "VDSR_net_deploy.prototxt", vdsr / "VDSR_Adam.caffemodel", None, 1, None, Listener())
    np.save("grey.npy", np.full((1, 1, 9, 14), 0.5))
    restored = Predictor(model, arrays_as_they_are=True).predict("grey.npy").scores
    assert restored.shape == (1, 1, 9, 14)
    np.testing.assert_allclose(restored, 0.5, atol=0.05)


def test_layers_that_the_weights_lack_give_no_predictions():
    write_weights(conv=[(4, 3, 3, 3), (4,)])
    with pytest.raises(InputError, match="these weights lack `fc`"):
        opened()


def test_a_transform_in_the_net_is_not_passed_over_in_silence():
    sizes = "memory_data_param { batch_size: 1 channels: 3 height: 6 width: 6 }"
    source = f'layer {{ type: "MemoryData" top: "data" top: "label" {sizes} transform_param {{ scale: 0.5 }} }}'
    net = source + DEPLOY[DEPLOY.index("\n") :]
    with pytest.raises(InputError, match=r"deploy.prototxt:1: `transform_param` is not used"):
        opened(net, mean="127.5")
    opened(net, scale=1)


def test_a_net_that_ends_in_a_softmax_is_evaluated_without_names():
    predictor = opened(DEPLOY + 'layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" }', scale=0.01)
    save_image(Path("a.png"), pixels(0, (3, 6, 6)))
    Path("list.txt").write_text("a.png 0\na.png 1\na.png 2\n")
    model = deploy_model(Path("deploy.prototxt"), Path("start.caffemodel"), None, 0.01, None, Listener())
    assert predictor.classes == ["0", "1", "2"]
    assert score_data(model, Path("list.txt"), {}, Listener()).metrics["accuracy"] == pytest.approx(1 / 3)


def test_mistakes():
    write_project()
    write_binaryproto(Path("small.binaryproto"), np.zeros((3, 4, 4), np.float32))
    Path("names.txt").write_text("cat\ndog\n")
    cases = {
        "the mean is 3×4×4, and the net's input 3×6×6": {"mean": "small.binaryproto"},
        "the mean is 2, and": {"mean": "1,2"},
        "nowhere does not exist": {"mean": "nowhere"},
        "there are 2 names": {"labels": Path("names.txt")},
        "this is not a deploy net": {"text": Path("net.prototxt").read_text()},
    }
    for message, arguments in cases.items():
        with pytest.raises(InputError, match=message):
            opened(**arguments)
