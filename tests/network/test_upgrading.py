"""Caffe's oldest syntax means what Caffe's own upgrade makes of it."""

from pathlib import Path

import numpy as np
import pytest

from orchestrator.formats.caffe_schema import NetParameter
from orchestrator.formats.caffemodel import read_caffemodel
from orchestrator.network.prototxt import read_net, read_prototxt
from orchestrator.network.prototxt.upgrading import upgraded_layers
from orchestrator.network.weights import load_pretrained
from tests.caffe.projects import run_real
from tests.network.making import build, problems_of
from tests.network.real_caffe import assert_close, forward, network_of, results, run_jobs, write_job

NET = Path(__file__).with_name("oldest_syntax.prototxt")
INPUTS = {
    "data": np.random.default_rng(0).standard_normal((2, 2, 9, 9), np.float32),
    "label": np.float32([1, 2]).reshape(2, 1, 1, 1),
}
EVERY_FIELD = """num_output: 3 biasterm: false weight_filler { type: "xavier" } bias_filler { value: 1 } pad: 2
kernelsize: 5 group: 3 stride: 4 pool: STOCHASTIC dropout_ratio: 0.25 local_size: 7 alpha: 2 beta: 3 k: 4 source: "db"
scale: 0.5 meanfile: "mean" batchsize: 8 cropsize: 9 mirror: true blobs { num: 1 data: 2 } blobs_lr: 0 blobs_lr: 2
weight_decay: 3 rand_skip: 10 det_fg_threshold: 0.1 det_bg_threshold: 0.2 det_fg_fraction: 0.3 det_context_pad: 11
det_crop_mode: "square" new_num: 1 new_channels: 2 new_height: 12 new_width: 13 shuffle_images: true concat_dim: 0"""
EVERY_TYPE = """accuracy bnll concat conv data dropout euclidean_loss flatten hdf5_data hdf5_output im2col images
infogain_loss innerproduct lrn multinomial_logistic_loss pool relu sigmoid softmax softmax_loss split tanh
window_data"""


def test_every_field_in_every_type_is_upgraded_as_by_caffe(caffe_home, tmp_path):
    layers = (f'layers {{ layer {{ name: "{kind}" type: "{kind}" {EVERY_FIELD} }} }}\n' for kind in EVERY_TYPE.split())
    old, new = tmp_path / "old.prototxt", tmp_path / "new.prototxt"
    old.write_text(NET.read_text() + "".join(layers))
    run_real(caffe_home, "upgrade_net_proto_text", old, new, succeeds=False)  # It warns of the fields that it drops.
    theirs = [layer for layer in read_net(new).message.layer if layer.type != "Input"]
    assert [block.message for block in upgraded_layers(read_net(old))[0]] == theirs


@pytest.mark.slow
def test_a_net_and_a_caffemodel_of_that_time_give_caffes_outputs(caffe_home, tmp_path):
    network, random = network_of(NET, INPUTS), np.random.default_rng(0)
    saved, weights = read_net(NET).message, tmp_path / "old.caffemodel"
    for layer in (old.layer for old in saved.layers):
        for parameter in (each for each in network.parameters.values() if each.layer == layer.name):
            sizes = dict(zip(("num", "channels", "height", "width"), (1, 1, 1, *parameter.shape)[-4:], strict=True))
            layer.blobs.add(**sizes, data=random.normal(0, 0.2, parameter.shape).ravel())
    weights.write_bytes(saved.SerializeToString())
    assert not NetParameter.FromString(weights.read_bytes()).layer
    assert list(read_caffemodel(weights)) == ["conv", "fc"]
    run_jobs(caffe_home, [write_job(tmp_path, NET.read_text(), INPUTS, weights=weights)])
    done, expected = (
        forward(network.test, load_pretrained(weights, network).weights, INPUTS),
        results(tmp_path, "output"),
    )
    assert sorted(expected) == list(network.test.outputs)
    for name, values in expected.items():
        assert_close(done.blob(name), values, name)


def test_the_fields_that_caffe_drops_are_named_at_their_lines():
    assert [note.removeprefix(f"{NET}:").partition(" has no effect")[0] for note in read_prototxt(NET).notes] == [
        "11: `param`",
        "8: `pad`",
        "13: `num_output`",
    ]


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("  kernelsize: 3", "  kernelsize: 0", 7, "`kernel_size` cannot be"),
        ("  kernelsize: 3", "  kernel_size: 3", 7, "did you mean `kernelsize`?"),
        ('type: "lrn"', 'type: "lnr"', 14, "did you mean `lrn`?"),
        ('type: "bnll"', 'type: "im2col"', 19, "`Im2col` layer is not supported"),
        ('type: "pool"', 'type: "relu"', 16, "reads the padding layer `pad2`"),
        ('bottom: "data" top: "pad"', 'top: "pad"', 4, "needs one bottom and one top"),
        ('bottom: "data" top: "pad"', 'bottom: "date" top: "pad"', 5, "did you mean `data`?"),
        ('layer { name: "tanh" type: "tanh" }', 'name: "tanh" type: TANH', 18, "cannot mix"),
    ],
)
def test_a_mistake_is_shown_at_its_line(tmp_path, old, new, line, said):
    (path := tmp_path / "net.prototxt").write_text(NET.read_text().replace(old, new))
    (problem,) = problems_of(build, prototxt=path, shape=(2, 9, 9))
    assert str(problem).startswith(f"{path}:{line}: ")
    assert said in str(problem)
