"""Whole nets give real Caffe's outputs: the public samples, and nets in the old syntax."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from orchestrator.errors import InputError
from orchestrator.formats.caffemodel import write_caffemodel
from orchestrator.network.graph import resized
from orchestrator.network.prototxt import read_prototxt
from orchestrator.network.prototxt.writing import deploy_prototxt, fixed_layers, saved_layers
from orchestrator.network.weights import initial_weights, load_pretrained
from tests.network.making import build
from tests.network.real_caffe import assert_close, forward, network_of, results, run_jobs, write_job

TRAINED = {
    "mtcnn/det1.prototxt": "mtcnn/det1.caffemodel",
    "mtcnn/det2.prototxt": "mtcnn/det2.caffemodel",
    "mtcnn/det3.prototxt": "mtcnn/det3.caffemodel",
    "vdsr/VDSR_net_deploy.prototxt": "vdsr/VDSR_Adam.caffemodel",
    "vdsr/VDSR_net.prototxt": "vdsr/VDSR_Adam.caffemodel",
}
REFUSED = {"pascal_finetune_trainval_test.prototxt": "WindowData", "linreg.prototxt": "Python"}
STORED_SHAPES = {"siamese": (2, 28, 28), "mnist": (1, 28, 28), "cifar10": (3, 32, 32), "hdf5": (4,), "vdsr": (1, 9, 9)}
OLD_NET = Path(__file__).with_name("old_syntax.prototxt")


def sample_nets(samples):
    paths = [path for path in samples.rglob("*.prototxt") if "solver" not in path.name]
    return sorted(path.relative_to(samples).as_posix() for path in paths)


def inputs_for(samples, name):
    """By field, and by the name that Caffe's data layer gives it."""
    net, random = read_prototxt(samples / name), np.random.default_rng(0)
    layer = (net.data["test"] or net.data["train"])[0]
    crop = net.defaults().get("transform", {}).get("crop_size")
    stored = (3, crop, crop) if crop else next((shape for part, shape in STORED_SHAPES.items() if part in name), None)
    shape = net.input_shapes.get("data", stored)
    batch = 2 if np.prod(shape) > 10_000 else 3  # Without AVX-512, oneDNN is 400 times slower on a single image.
    label = random.random((batch, *shape)) if "vdsr" in name else random.integers(0, 2, batch)
    values = {"data": random.random((batch, *shape)), "label": label}
    by_field = {field: values[field].astype(np.float32) for field in layer.fields}
    return by_field, dict(zip(layer.block.message.top, by_field.values(), strict=True))


@pytest.mark.slow
def test_every_sample_net_gives_caffes_outputs(samples, caffe_home, tmp_path):
    """FULL_SIZE=1 leaves the 4096-wide layers as they are, which takes minutes and gigabytes."""
    jobs = {}
    for name in sample_nets(samples):
        if Path(name).name not in REFUSED:
            text = (samples / name).read_text()
            text = text if os.environ.get("FULL_SIZE") else re.sub(r"num_output: 4096", "num_output: 64", text)
            by_field, by_top = inputs_for(samples, name)
            weights = samples / TRAINED[name] if name in TRAINED else None
            folder = write_job(tmp_path / name, text, by_top, weights=weights)
            jobs[name] = folder, by_field, weights or folder / "weights.caffemodel"
    run_jobs(caffe_home, [folder for folder, _, _ in jobs.values()])

    assert len(jobs) == 40
    for name, (folder, inputs, weights) in jobs.items():
        network = network_of(folder / "net.prototxt", inputs)
        pretrained = load_pretrained(weights, network)
        (folder / "weights.caffemodel").unlink(missing_ok=True)
        assert not pretrained.fresh, name
        done, expected = forward(network.test, pretrained.weights, inputs), results(folder, "output")
        assert list(network.test.outputs) == sorted(expected), name
        for output, values in expected.items():
            assert_close(done.blob(output), values, f"{name}: {output}")


@pytest.mark.parametrize("file", REFUSED)
def test_a_net_with_a_layer_that_cannot_run_is_refused_at_its_line(samples, file):
    path = next(samples.rglob(file))
    with pytest.raises(InputError) as refusal:
        read_prototxt(path)
    for problem in refusal.value.problems:
        assert REFUSED[file] in problem.message
        assert REFUSED[file] in path.read_text().splitlines()[problem.place.line - 1]


@pytest.mark.slow
def test_a_convolutional_net_takes_any_size(samples, caffe_home, tmp_path):
    inputs = {"data": np.random.default_rng(0).standard_normal((2, 3, 31, 20), np.float32)}
    prototxt, weights = samples / "mtcnn/det1.prototxt", samples / "mtcnn/det1.caffemodel"
    run_jobs(caffe_home, [write_job(tmp_path, prototxt.read_text(), inputs, weights=weights)])
    small = network_of(prototxt, {"data": np.zeros((1, 3, 12, 12))})
    graph = resized(small.deploy, {"data": (3, 31, 20)}, small.parameters)
    done = forward(graph, load_pretrained(weights, small).weights, inputs)
    for name, values in results(tmp_path, "output").items():
        assert_close(done.blob(name), values, name)


@pytest.mark.slow
def test_the_old_syntax_and_each_form_of_caffemodel_mean_what_they_do_in_caffe(caffe_home, tmp_path):
    random = np.random.default_rng(0)
    inputs = {"data": random.standard_normal((2, 2, 9, 9), np.float32), "label": np.float32([1, 2]).reshape(2, 1, 1, 1)}
    run_jobs(caffe_home, [write_job(tmp_path, OLD_NET.read_text(), inputs, backward=True)])
    network = network_of(OLD_NET, inputs)
    for file in ("weights.caffemodel", "weights.h5"):
        pretrained = load_pretrained(tmp_path / file, network)
        assert not pretrained.fresh
        done, expected = forward(network.test, pretrained.weights, inputs), results(tmp_path, "output")
        assert sorted(expected) == list(network.test.outputs) == ["accuracy", "distance", "loss"]
        for name, values in expected.items():
            assert_close(done.blob(name), values, name)
    assert network.test.loss_weights == {"loss": 1, "distance": 0.25}
    assert [(each.lr_mult, each.decay_mult) for each in network.parameters.values()][:2] == [(1, 1), (2, 0)]


@pytest.mark.slow
def test_caffe_runs_our_networks_from_the_files_that_we_write(caffe_home, tmp_path):
    """The ResNet's pooling rounds down, which Caffe 1.0 cannot say; spare outputs need a Slice, and units a Scale."""
    networks = {
        "resnet": build(preset="resnet18", shape=(3, 40, 36)),
        "lenet": build({"ip2": {"num_output": 10}}, preset="lenet", shape=(1, 28, 28)),
        "prices": build(preset="mlp", task="regress", label=(2,), targets=np.float32([[20, 1e5], [80, 3e5]])),
        "ages": build(preset="mlp", task="regress", label=(), targets=np.float32([20, 80])),
    }
    jobs = []
    for name, network in networks.items():
        weights = initial_weights(network, 0)
        inputs = {"data": np.random.default_rng(0).standard_normal((2, *network.deploy.inputs["data"]), np.float32)}
        expected = forward(network.deploy, weights, inputs).blob(network.output)
        for file in (tmp_path / f"{name}.caffemodel", tmp_path / f"{name}.h5"):
            write_caffemodel(
                file, saved_layers(network, weights) + fixed_layers(network), name, hdf5=file.suffix == ".h5"
            )
            folder = write_job(tmp_path / f"job-{file.name}", deploy_prototxt(network, name), inputs, weights=file)
            jobs.append((folder, network.output, expected))
    run_jobs(caffe_home, [folder for folder, _, _ in jobs])
    for folder, output, expected in jobs:
        assert list(results(folder, "output")) == [output]
        assert_close(expected, results(folder, "output")[output], folder.name)
