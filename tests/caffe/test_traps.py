"""What Caffe takes in silence, or dies of, is an error with its file, line and fix."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from orchestrator.formats.caffemodel import SavedState, write_solverstate
from orchestrator.formats.mean_file import write_binaryproto
from tests.caffe.projects import BODY, data_layer, edit, line_of, write_project, write_store, write_weights

TRAIN = "train -solver solver.prototxt"
NET, SOLVER = "net.prototxt", "solver.prototxt"
FC = "inner_product_param"
EDITS = {
    "a label beyond num_output": (NET, "num_output: 3", "num_output: 2", FC, "has the label 2", "`num_output: 3`"),
    "a mean of the wrong size": (
        *(NET, "mean_value: 20 mean_value: 40 mean_value: 60", 'mean_file: "mean.binaryproto"', "mean_file"),
        *("is 3×8×8, and the samples are 3×6×6", "compute_image_mean"),
    ),
    "too few mean values": (NET, "mean_value: 20 ", "", "mean_value", "2 values", "one for each channel"),
    "two means": (NET, "scale: 0.01", 'mean_file: "mean.binaryproto"', "mean_value", "both", "keep one"),
    "data_param on ImageData": (NET, '"Data"', '"ImageData"', "data_param", "ignores `data_param`", "image_data_param"),
    "the wrong backend": (NET, "backend: LMDB", "backend: LEVELDB", "backend", "is an LMDB", "`backend: LMDB`"),
    "no backend": (NET, "backend: LMDB", "", "data_param", "which means LEVELDB", "`backend: LMDB`"),
    "a missing store": (NET, "train_db", "trian_db", "trian_db", "does not exist", "did you mean `train_db`"),
    "a list for a store": (NET, "train_db", NET, "source", "not an LMDB", "ImageData"),
    "no batch size": (NET, "batch_size: 4", "", "data_param", "no batch size", "batch_size"),
    "a large crop": (NET, "scale: 0.01", "crop_size: 7", "crop_size", "larger than the images", "lower `crop_size`"),
    "a Python layer": (NET, '"TanH"', '"Python"', "Python", "never run", "other layers"),
    "a fork's layer": (NET, '"TanH"', '"Normalize" norm_param { x: 1 }', "Normalize", "`Normalize`", ""),
    "a mistyped solver field": (SOLVER, "base_lr", "base_rl", "base_rl", "no field", "`base_lr`"),
    "an unknown policy": (SOLVER, '"fixed"', '"stpe"', "stpe", "not a known value", "`step`"),
    "a step without a size": (
        SOLVER,
        '"fixed"',
        '"step" gamma: 0.1 stepsize: 0',
        "step",
        "stepsize is 0",
        "iterations",
    ),
    "AdaGrad with momentum": (
        SOLVER,
        "display: 5",
        'type: "AdaGrad" momentum: 0.9',
        "momentum",
        "no momentum",
        "remove",
    ),
    "two nets": (SOLVER, "display: 5", 'train_net: "net.prototxt"', "train_net", "both name the net", "keep one"),
    "too many states": (SOLVER, "display: 5", "test_state {} test_state {}", "test_state", "2 `test_state`", "one for"),
    "a prefix under a file": (SOLVER, '"ours"', '"net.prototxt/a"', "snapshot_prefix", "cannot be written", "folder"),
}


def assert_explained(error, file, line, message, fix):
    problems = error.split("\n")
    at = next(index for index, text in enumerate(problems) if text.startswith(f"{file}:{line}: "))
    assert message in problems[at]
    assert problems[at + 1].startswith("  fix: ")
    assert fix in problems[at + 1]


@pytest.mark.parametrize("case", EDITS)
def test_a_mistake_in_the_files(refusal, case):
    file, old, new, marker, message, fix = EDITS[case]
    write_project()
    write_binaryproto(Path("mean.binaryproto"), np.zeros((3, 8, 8), np.float32))
    edit(file, old, new)
    assert_explained(refusal(TRAIN), file, line_of(file, marker), message, fix)


@pytest.mark.parametrize("command", [TRAIN, "test -model net.prototxt"])
def test_weights_of_another_shape_even_in_the_last_layer(refusal, command):
    write_project()
    write_weights(conv=[(4, 3, 3, 3), (4,)], fc=[(10, 64), (10,)])
    error = refusal(f"{command} -weights start.caffemodel")
    assert_explained(
        error, NET, line_of(NET, 'name: "fc"'), "needs 3×64 and 3, but start.caffemodel has 10×64", "rename"
    )


@pytest.mark.parametrize("command", [TRAIN, "test -model net.prototxt -weights start.caffemodel"])
def test_a_label_beyond_the_outputs_in_the_test_data_alone(refusal, command):
    write_project()
    write_weights()
    write_store("from_one", [1, 2, 3, 3])
    edit(NET, "test_db", "from_one")
    assert_explained(refusal(command), NET, line_of(NET, FC), "from_one has the label 3, and 1 more", "`num_output: 4`")


def test_labels_are_followed_through_a_slice_and_ignore_label_is_spared(refusal):
    write_project(test_iter=None)
    with h5py.File("set.h5", "w") as file:
        file["data"], file["label"] = np.ones((4, 3, 6, 6)), np.array([[70, 0], [70, 9], [70, -1], [70, 2]])
    Path("set.txt").write_text("set.h5")
    Path(NET).write_text(
        'layer { name: "d" type: "HDF5Data" top: "data" top: "label" '
        'hdf5_data_param { source: "set.txt" batch_size: 2 } }'
        'layer { name: "cut" type: "Slice" bottom: "label" top: "age" top: "kind" }'
        + BODY.replace('bottom: "label"', 'bottom: "kind" loss_param { ignore_label: 9 }')
    )
    assert_explained(refusal(TRAIN), NET, line_of(NET, FC), "has the label -1", "`ignore_label: -1`")


def test_layers_that_a_program_fills(refusal):
    write_project()
    sizes = "batch_size: 2 channels: 3 height: 6 width: 6"
    Path(NET).write_text(
        f'layer {{ type: "MemoryData" top: "data" top: "label" memory_data_param {{ {sizes} }} }}' + BODY
    )
    assert_explained(refusal(TRAIN), NET, 1, "only a program can fill", "caffe import")


@pytest.mark.parametrize(
    ("second", "message"),
    [({"batch": 2, "transform": ""}, "has batches of 2"), ({"transform": "mirror: true"}, "a second source")],
)
def test_a_second_store_that_would_fall_out_of_step(refusal, second, message):
    write_project(test_iter=None)
    layers = data_layer("train_db", tops=("data",)) + data_layer("train_db", tops=("label",), **second)
    Path(NET).write_text(layers + BODY)
    assert message in refusal(TRAIN)


def test_solver_states_that_do_not_fit(refusal):
    write_project()
    write_weights()
    history = [np.zeros(shape) for shape in ((4, 3, 3, 3), (4,), (3, 64), (3,))]
    cases = {
        "past the end at 20": SavedState(30, "start.caffemodel", history),
        "has 8 arrays, and SGD on this net needs 4": SavedState(5, "start.caffemodel", history * 2),
        "has 3 for `conv/weight`": SavedState(5, "moved/start.caffemodel", history[::-1]),
        "put gone.caffemodel beside it": SavedState(5, "gone.caffemodel", history),
    }
    for message, state in cases.items():
        write_solverstate(Path("a.solverstate"), state)
        assert message in refusal(f"{TRAIN} -snapshot a.solverstate")
    assert "not a whole Caffe solver state" in refusal(f"{TRAIN} -snapshot start.caffemodel")
    assert "both say where to start" in refusal(f"{TRAIN} -snapshot a.solverstate -weights start.caffemodel")
