"""Fillers, and starting from earlier weights."""

import os
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

from orchestrator.errors import InputError
from orchestrator.formats.caffe_schema import NetParameter
from orchestrator.formats.caffemodel import write_caffemodel
from orchestrator.network.build import network_defaults
from orchestrator.network.fillers import Filler
from orchestrator.network.options import NetworkOptions
from orchestrator.network.prototxt.writing import saved_layers
from orchestrator.network.weights import initial_weights, load_pretrained, weights_file
from orchestrator.options import as_number
from tests.network.making import build, problems_of
from tests.network.real_caffe import forward

NET = """
conv: {type: Convolution, num_output: 4, kernel_size: 3}
bn: {type: BatchNorm}
scale: {type: Scale, bias_term: true}
fc: {type: InnerProduct, num_output: classes}
"""


@pytest.mark.parametrize(
    ("filler", "mean", "deviation"),
    [
        (0.5, 0.5, 0),
        ({"type": "uniform", "min": 1, "max": 3}, 2, 3**-0.5),
        ({"type": "gaussian", "mean": 1, "std": 0.1}, 1, 0.1),
        ({"type": "gaussian", "sparse": 50}, 0, 0.5),
        ("xavier", 0, 450**-0.5),
        ("msra", 0, 225**-0.5),
        ({"type": "msra", "variance_norm": "FAN_OUT"}, 0, 900**-0.5),
        ({"type": "xavier", "variance_norm": "AVERAGE"}, 0, 1125**-0.5),
        ("positive_unitball", 1 / 450, 3**-0.5 / 450),
    ],
)
def test_fillers_have_caffes_mean_and_deviation(filler, mean, deviation):
    values = Filler.model_validate(filler).draw((200, 50, 3, 3), np.random.default_rng(0))
    assert values.dtype == np.float32
    assert values.mean() == pytest.approx(mean, abs=0.02 * deviation)
    assert values.std() == pytest.approx(deviation, rel=0.02)


def test_the_bilinear_filler_interpolates():
    tent = [0.25, 0.75, 0.75, 0.25]
    assert np.array_equal(Filler(type="bilinear").draw((2, 1, 4, 4), None)[1, 0], np.outer(tent, tent))


def test_a_layers_start_depends_on_the_seed_and_on_no_other_layer():
    first, wider, reseeded = (initial_weights(build(NET, classes=n), seed) for n, seed in ((3, 0), (9, 0), (3, 1)))
    assert np.array_equal(first["conv/weight"], wider["conv/weight"])
    assert not np.array_equal(first["conv/weight"], reseeded["conv/weight"])


@pytest.fixture(params=["w.safetensors", "w.caffemodel", "w.h5"])
def earlier(request, tmp_path):
    network, path, random = build(NET), tmp_path / request.param, np.random.default_rng(0)
    weights = {name: random.random(each.shape, np.float32) for name, each in network.parameters.items()}
    if path.suffix == ".safetensors":
        save_file(weights, path)
    else:
        write_caffemodel(path, saved_layers(network, weights), hdf5=path.suffix == ".h5")
    return path, weights


def test_weights_come_back_as_they_were_saved(earlier):
    path, weights = earlier
    np.testing.assert_equal(load_pretrained(path, build(NET)).weights, weights)


def test_the_head_is_replaced_and_the_rest_is_listed(earlier):
    found = load_pretrained(earlier[0], build(NET.replace("scale:", "renamed:"), classes=5))
    assert (found.loaded, found.fresh, found.unused) == (["conv", "bn"], ["renamed", "fc"], ["scale"])


def test_any_other_mismatch_is_an_error_with_both_shapes(earlier):
    (problem,) = problems_of(load_pretrained, earlier[0], build(NET, shape=(1, 8, 8)))
    assert "needs 4×1×3×3 and 4" in problem.message and "has 4×3×3×3 and 4" in problem.message
    own_loss = build(NET + "loss: {type: SoftmaxWithLoss}", task="custom", classes=5)
    assert "layer `fc`" in problems_of(load_pretrained, earlier[0], own_loss)[0].message


def test_weights_that_fill_nothing_or_are_cut_short_are_an_error(earlier):
    path, _ = earlier
    assert "fills no layer" in problems_of(load_pretrained, path, build(preset="mlp"))[0].message
    path.write_bytes(path.read_bytes()[:-50])
    assert problems_of(load_pretrained, path, build(NET))[0].place.file == path


def test_an_old_caffemodel_has_four_axes_for_every_blob(tmp_path):
    net = NetParameter()
    layer = net.layers.add(name="fc", type="INNER_PRODUCT")
    layer.blobs.add(num=1, channels=1, height=3, width=2, data=range(6))
    layer.blobs.add(num=1, channels=1, height=1, width=3, double_data=[7, 8, 9])
    (tmp_path / "old").write_bytes(net.SerializeToString())
    found = load_pretrained(tmp_path / "old", build("fc: {type: InnerProduct, num_output: 3}", shape=(2,)))
    np.testing.assert_equal(found.weights, {"fc/weight": [[0, 1], [2, 3], [4, 5]], "fc/bias": [7, 8, 9]})


@pytest.mark.parametrize(
    ("content", "said"), [(pickle.dumps({}), "never opened"), (b"", "not a whole"), (b"name: 'net'", "not a whole")]
)
def test_other_files_are_refused(tmp_path, content, said):
    (tmp_path / "file").write_bytes(content)
    assert said in problems_of(load_pretrained, tmp_path / "file", build(NET))[0].message


def test_without_the_hub_the_error_says_how_to_bring_the_file(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    address = "hf://timm/resnet18.a1_in1k"
    assert weights_file(address, download=False) is None
    assert "hf download timm/resnet18.a1_in1k" in problems_of(weights_file, address, download=True)[0].fix
    assert "hf://owner/name" in problems_of(weights_file, "hf://resnet18", download=True)[0].fix


@pytest.fixture(scope="module")
def resnet18_file():
    try:
        return weights_file("hf://timm/resnet18.a1_in1k", download=True)
    except InputError as error:
        (pytest.fail if os.environ.get("REQUIRE_ALL") else pytest.skip)(error.problems[0].message)


@pytest.mark.slow
def test_resnet18_gives_the_logits_of_timm(resnet18_file):
    """The expected values are timm's own for this picture, as benchmarks/timm_parity.py computes them."""
    network = build(preset="resnet18", shape=(3, 224, 224), classes=1000)
    found, defaults = load_pretrained(resnet18_file, network), network_defaults(NetworkOptions(preset="resnet18"))
    assert not found.fresh and not found.unused
    pixels = np.random.default_rng(0).integers(0, 256, (1, 7, 7, 3)).repeat(32, 1).repeat(32, 2)
    rgb = (pixels - defaults["mean"]["values"]) * as_number(defaults["transform"]["scale"])
    logits = forward(network.deploy, found.weights, {"data": rgb[..., ::-1].transpose(0, 3, 1, 2)}).blob("fc")
    np.testing.assert_allclose(logits[0, :6], [-9.3011, -6.8314, -6.8081, -7.5846, -6.2038, -6.6041], atol=1e-3)


def test_weights_of_another_resnet_are_refused_in_a_few_lines(resnet18_file):
    assert load_pretrained(resnet18_file, build(preset="resnet18", shape=(3, 32, 32))).fresh == ["fc"]
    assert len(problems_of(load_pretrained, resnet18_file, build(preset="resnet50", shape=(3, 32, 32)))) == 6
