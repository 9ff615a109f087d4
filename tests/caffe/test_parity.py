"""Twenty steps from the same start give real Caffe's weights, log and solver state."""

from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest

from orchestrator.formats.caffemodel import read_solverstate
from orchestrator.formats.mean_file import write_binaryproto
from orchestrator.network.fast_convolution import convolved
from orchestrator.network.layers import convolution
from tests.caffe.projects import (
    ACCURACY,
    BODY,
    assert_same_weights,
    curves,
    data_layer,
    edit,
    pictures,
    write_project,
    write_solver,
    write_store,
    write_weights,
)
from tests.data.making import write_datums

pytestmark = pytest.mark.slow

SOLVERS = {
    "SGD": {"momentum": 0.9},
    "Nesterov": {"type": '"Nesterov"', "momentum": 0.9},
    "AdaGrad": {"type": '"AdaGrad"'},
    "RMSProp": {"type": '"RMSProp"', "base_lr": 0.005, "rms_decay": 0.9},
    "AdaDelta": {"type": '"AdaDelta"', "base_lr": 1, "momentum": 0.95, "delta": 1e-6},
    "Adam": {"type": '"Adam"', "base_lr": 0.01, "momentum": 0.9},
    "Adam by its old name, with Caffe's momentum of 0": {"solver_type": "ADAM", "base_lr": 0.01},
    "step": {"lr_policy": '"step"', "gamma": 0.5, "stepsize": 6},
    "exp": {"lr_policy": '"exp"', "gamma": 0.9},
    "inv": {"lr_policy": '"inv"', "gamma": 0.1, "power": 0.75},
    "multistep": {"lr_policy": '"multistep"', "gamma": 0.5, "stepvalue": [4, 10, 15], "momentum": 0.9},
    "poly": {"lr_policy": '"poly"', "power": 2},
    "sigmoid": {"lr_policy": '"sigmoid"', "gamma": -0.5, "stepsize": 10},
    "clipped L1": {"clip_gradients": 0.5, "regularization_type": '"L1"', "average_loss": 3, "momentum": 0.5},
}
NORMED_AND_SHARED = """
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv" convolution_param { num_output: 4 kernel_size: 3 } }
layer { name: "bn" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "scale" type: "Scale" bottom: "conv" top: "conv" scale_param { bias_term: true } }
layer { name: "a" type: "Convolution" bottom: "conv" top: "a" param { name: "w" lr_mult: 3 } param { lr_mult: 0 }
  convolution_param { num_output: 4 kernel_size: 1 weight_filler { type: "xavier" } } }
layer { name: "b" type: "Convolution" bottom: "a" top: "b" param { name: "w" lr_mult: 3 }
  convolution_param { num_output: 4 kernel_size: 1 } }
layer { name: "fc" type: "InnerProduct" bottom: "b" top: "fc" inner_product_param { num_output: 3 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" loss_weight: 0.5 }
"""
WIDE = """
layer { name: "a" type: "Convolution" bottom: "data" top: "a" convolution_param { num_output: 64 kernel_size: 1 } }
layer { name: "b" type: "Convolution" bottom: "a" top: "b" convolution_param { num_output: 64 kernel_size: 5 pad: 2 } }
layer { name: "bn" type: "BatchNorm" bottom: "b" top: "b" }
layer { name: "tanh" type: "TanH" bottom: "b" top: "b" }
layer { name: "c" type: "Convolution" bottom: "b" top: "c" convolution_param { num_output: 96 kernel_size: 3 pad: 1 } }
layer { name: "pool" type: "Pooling" bottom: "c" top: "pool" pooling_param { pool: AVE global_pooling: true } }
layer { name: "fc" type: "InnerProduct" bottom: "pool" top: "fc" inner_product_param { num_output: 3 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""
OLD_SYNTAX = """
layers { name: "data" type: DATA top: "data" top: "label"
  data_param { source: "train_db" backend: LMDB batch_size: 4 scale: 0.01 mean_file: "mean.binaryproto" } }
layers { name: "conv" type: CONVOLUTION bottom: "data" top: "conv"
  blobs_lr: 1 blobs_lr: 2 weight_decay: 1 weight_decay: 0
  convolution_param { num_output: 4 kernel_size: 3 } }
layers { name: "fc" type: INNER_PRODUCT bottom: "conv" top: "fc" inner_product_param { num_output: 3 } }
layers { name: "loss" type: SOFTMAX_LOSS bottom: "fc" bottom: "label" top: "loss" }
"""
REGRESSION = BODY.replace("SoftmaxWithLoss", "EuclideanLoss")
UNTESTED = {"test_iter": None, "test_interval": None}


def write_normed_weights():
    one_by_one = [(4, 4, 1, 1), (4,)]
    return write_weights(conv=[(4, 3, 3, 3), (4,)], a=one_by_one, b=one_by_one, fc=[(3, 64), (3,)])


@pytest.fixture
def compare(ours, real):
    def run(flags="-weights start.caffemodel", logs=True):
        if not Path("start.caffemodel").exists():
            write_weights()
        theirs = curves(real(f"caffe train -solver solver.prototxt {flags}"))
        mine = curves(ours(f"train -solver solver.prototxt {flags} --shuffle=false"))
        assert_same_weights("ours_iter_20.caffemodel", "theirs_iter_20.caffemodel")
        assert list(mine) == list(theirs)
        if logs:
            assert mine == pytest.approx(theirs, rel=1e-3, abs=1e-4)

    return run


@pytest.mark.parametrize("case", SOLVERS)
def test_each_solver_type_and_policy(compare, case):
    write_project(**SOLVERS[case])
    compare()
    mine, theirs = (read_solverstate(Path(f"{who}_iter_10.solverstate")) for who in ("ours", "theirs"))
    assert (mine.iteration, mine.current_step) == (theirs.iteration, theirs.current_step)
    for own, other in zip(mine.history, theirs.history, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-3, atol=1e-5)


def test_convolutions_that_are_wide_enough_for_the_fast_methods(compare, monkeypatch):
    taken = []
    monkeypatch.setattr(convolution, "convolved", lambda *given: taken.append(given[-1]) or convolved(*given))
    write_project(momentum=0.9, base_lr=0.0005, **UNTESTED)
    Path("net.prototxt").write_text(data_layer("train_db", batch=32) + WIDE)
    write_weights(a=[(64, 3, 1, 1), (64,)], b=[(64, 64, 5, 5), (64,)], c=[(96, 64, 3, 3), (96,)], fc=[(3, 96), (3,)])
    compare()
    assert len(taken) == 2


def test_iter_size_with_clipping(compare):
    write_project(iter_size=3, clip_gradients=1, momentum=0.9)
    compare(logs=False)


def test_batch_norm_shared_parameters_and_rate_multipliers(compare):
    write_project(
        NORMED_AND_SHARED + ACCURACY,
        momentum=0.9,
        base_lr=0.01,
        test_initialization="false",
        test_interval=5,
        max_iter=20,
        display=7,
    )
    write_normed_weights()
    compare()


def test_inline_nets(compare):
    train, test = data_layer("train_db") + BODY, data_layer("test_db") + BODY + ACCURACY
    write_project(net=None, train_net_param=f"{{ {train} }}", test_net_param=f"{{ {test} }}")
    compare()


def test_old_syntax_with_a_mean_file(compare):
    write_project(base_lr=0.01, **UNTESTED)
    Path("net.prototxt").write_text(OLD_SYNTAX)
    write_binaryproto(Path("mean.binaryproto"), pictures([0], 5)[0].astype(np.float32))
    compare()


def test_a_store_of_images_beside_a_scaled_store_of_labels(compare):
    write_store("images", [0] * 10, leveldb=True)
    write_datums(Path("targets"), list(np.random.default_rng(0).normal(size=(10, 3, 1, 1)).astype(np.float32)))
    images = data_layer("images", tops=("picture", "unused"), more="rand_skip: 5")
    targets = data_layer("targets", tops=("label",), transform="scale: 0.5 mean_value: 1")
    silence = 'layer { name: "hush" type: "Silence" bottom: "unused" }'
    Path("net.prototxt").write_text(images + targets + silence + REGRESSION.replace('"data"', '"picture"'))
    write_solver(base_lr=0.01, **UNTESTED)
    compare()


def test_two_streams_of_images_with_a_mean_for_each_channel(compare):
    write_project(**UNTESTED)
    write_store("other_db", [0] * 21, seed=3)
    second = data_layer("other_db", tops=("other",), transform="scale: 0.02 mean_value: 9 mean_value: 50 mean_value: 0")
    join = 'layer { name: "sum" type: "Eltwise" bottom: "data" bottom: "other" top: "sum" }'
    Path("net.prototxt").write_text(data_layer("train_db") + second + join + BODY.replace('"data"', '"sum"'))
    compare()


def test_labels_from_a_second_stores_datums(compare):
    write_store("images", [0] * 9)
    write_store("labels", [0, 1, 2] * 3, shape=(1, 1, 1))
    layers = data_layer("images", tops=("data",)) + data_layer("labels", tops=("nothing", "label"), transform="")
    Path("net.prototxt").write_text(layers + 'layer { name: "hush" type: "Silence" bottom: "nothing" }' + BODY)
    write_solver(**UNTESTED)
    compare()


def test_image_lists_are_resized_as_in_caffe(compare):
    Path("images").mkdir()
    labels = [0, 1, 2] * 4
    for number, picture in enumerate(pictures(labels, shape=(3, 12, 12))):
        cv2.imwrite(f"images/a {number}.png", picture.transpose(1, 2, 0))
    Path("lists").mkdir()
    Path("lists/all.txt").write_text("".join(f"a {number}.png {label}\n" for number, label in enumerate(labels)))
    Path("net.prototxt").write_text(
        'layer { name: "d" type: "ImageData" top: "data" top: "label" transform_param { scale: 0.01 } image_data_param '
        '{ source: "lists/all.txt" root_folder: "images/" batch_size: 4 new_height: 6 new_width: 6 } }'
        + BODY
        + ACCURACY
    )
    write_solver()
    compare()


def test_hdf5_from_two_layers_with_their_own_names(compare):
    random = np.random.default_rng(0)
    for name, key, shape in (("a", "X", (3, 6, 6)), ("b", "X", (3, 6, 6)), ("c", "y", (3,))):
        with h5py.File(f"{name}.h5", "w") as file:
            file[key] = random.normal(size=(12 if key == "y" else 6, *shape))
    Path("X.txt").write_text("a.h5\nb.h5\n")
    Path("y.txt").write_text("c.h5\n")
    layers = "".join(
        f'layer {{ name: "{top}" type: "HDF5Data" top: "{top}" '
        f'hdf5_data_param {{ source: "{top}.txt" batch_size: 4 }} }}\n'
        for top in "Xy"
    )
    Path("net.prototxt").write_text(layers + REGRESSION.replace('"data"', '"X"').replace('"label"', '"y"'))
    write_solver(base_lr=0.01)
    compare()


@pytest.mark.parametrize("beside_a_store", [False, True])
def test_dummy_data(compare, beside_a_store):
    def dummy(top, sizes):
        shape = " ".join(f"dim: {size}" for size in sizes)
        settings = f"dummy_data_param {{ shape {{ {shape} }} data_filler {{ value: 0.5 }} }}"
        return f'layer {{ name: "{top}" type: "DummyData" top: "{top}" {settings} }}\n'

    write_store("images", [0, 1, 2] * 3)
    first = data_layer("images", tops=("data",)) if beside_a_store else dummy("data", (4, 3, 6, 6))
    Path("net.prototxt").write_text(first + dummy("label", (4, 3)) + REGRESSION)
    write_solver(base_lr=0.01, **UNTESTED)
    compare()


def test_several_test_nets_by_stage(compare):
    write_project(test_iter=[3, 2], test_state=['{ stage: "small" }', '{ stage: "large" }'], test_compute_loss="true")
    write_store("large_db", [0, 1, 2, 0] * 2, seed=2, shape=(3, 8, 8))
    edit("net.prototxt", "include { phase: TEST }\n", 'include { phase: TEST stage: "small" }\n')
    large = data_layer("large_db", 'TEST stage: "large"', transform="scale: 0.02 crop_size: 6")
    edit("net.prototxt", 'name: "Tiny"\n', 'name: "Tiny"\n' + large)
    compare()


def test_several_weights_files_load_in_order(compare):
    write_project()
    write_weights("head.caffemodel", fc=[(3, 64), (3,)])
    compare("-weights start.caffemodel,head.caffemodel")


@pytest.mark.parametrize("suffix", ["", ".h5"])
def test_each_goes_on_from_the_others_snapshot(ours, real, suffix):
    """Ten batches are two whole epochs here, so both read the same samples next."""
    settings = SOLVERS["Adam"] | {"lr_policy": '"multistep"', "gamma": 0.5, "stepvalue": [4, 15], **UNTESTED}
    write_store("db", [0, 1, 2, 0] * 5)
    Path("net.prototxt").write_text(
        data_layer("db") + NORMED_AND_SHARED.replace("kernel_size: 3", "kernel_size: 3 bias_term: false")
    )
    write_solver(snapshot_format="HDF5" if suffix else None, display=0, **settings | {"base_lr": 0.002})
    one_by_one = [(4, 4, 1, 1), (4,)]
    write_weights(conv=[(4, 3, 3, 3)], a=one_by_one, b=one_by_one, fc=[(3, 64), (3,)])
    real("caffe train -solver solver.prototxt -weights start.caffemodel")
    ours("train -solver solver.prototxt -weights start.caffemodel --noshuffle")
    unbroken = Path(f"theirs_iter_20.caffemodel{suffix}").rename("unbroken")
    Path(f"ours_iter_20.caffemodel{suffix}").unlink()

    real(f"caffe train -solver solver.prototxt -snapshot ours_iter_10.solverstate{suffix}")
    log = ours(f"train -solver solver.prototxt -snapshot theirs_iter_10.solverstate{suffix} --noshuffle")

    assert_same_weights(f"theirs_iter_20.caffemodel{suffix}", unbroken)
    assert_same_weights(f"ours_iter_20.caffemodel{suffix}", unbroken)
    assert "_iter_10." not in log[log.index("Solving") :]
