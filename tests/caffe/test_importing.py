"""caffe import, and the public sample projects."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from orchestrator.config.document import read_document
from orchestrator.errors import InputError
from orchestrator.formats.caffemodel import read_caffemodel
from orchestrator.formats.mean_file import write_binaryproto
from orchestrator.pipeline.plan import make_plan
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import list_snapshots, read_snapshot
from tests.caffe.projects import BODY, curves, edit, write_project, write_solver, write_store
from tests.data.making import write_list
from tests.support import run_here, write_pipeline

IMPORTED = """\
# Imported from solver.prototxt, with Caffe's defaults written out.

data:
  train: ../train_db
  val: ../test_db
  task: custom  # labels reach the net's own loss layers as they are stored

mean:
  values: [60, 40, 20]  # RGB; Caffe lists them as BGR

transform:
  scale: 0.01

network:
  layers:
    conv_1: {type: Convolution, name: conv/1, num_output: 4, kernel_size: 3, weight_filler: xavier, lr_mult: [1, 2], \
decay_mult: [1, 0], output: conv}
    tanh:   {type: TanH}
    fc:     {type: InnerProduct, num_output: 3, weight_filler: xavier}
    loss:   {type: SoftmaxWithLoss}
    acc:    {type: Accuracy, output: accuracy, phase: test}

solver:
  type: SGD
  batch_size: 4
  base_lr: 0.05
  momentum: 0
  weight_decay: 0.01
  lr_policy: fixed
  max_iter: 20
  test_interval: 10
  test_initialization: true
  display: 5
  average_loss: 1
  snapshot: 10
"""


def plan_of(path):
    return make_plan(read_document(Path(path)), Workspace.at("workspace"), Observer(), writable=False)


@pytest.mark.slow
def test_the_file_is_short_and_trains_to_the_same_weights(ours, refusal):
    write_project()
    edit("net.prototxt", 'name: "conv"', 'name: "conv/1"')
    ours("train -solver solver.prototxt")
    ours("import solver.prototxt --out kept/job.yaml")

    assert yaml.safe_load(Path("kept/job.yaml").read_text()) == yaml.safe_load(IMPORTED)
    assert len(Path("kept/job.yaml").read_text().splitlines()) == len(IMPORTED.splitlines())
    summary = run_here(Path("kept/job.yaml").absolute(), until="train")
    weights = read_snapshot(list_snapshots(Path(summary.stages["train"].path))[20]).weights
    for layer, blobs in read_caffemodel(Path("ours_iter_20.caffemodel")).items():
        np.testing.assert_array_equal(weights[f"{layer}/weight"], blobs[0])
    assert "add --force" in refusal("import solver.prototxt --out kept/job.yaml")


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({}, "3×8×8 in val and 3×6×6 in train"),
        ({"transform": {"crop_size": 6}, "mean": {"kind": "image"}}, "no mean image"),
    ],
)
def test_a_pipeline_with_val_of_another_size_needs_a_crop_and_a_flat_mean(ours, sections, message):
    write_project()
    ours("import solver.prototxt --out job.yaml")
    write_store("larger_db", [0, 1, 2], shape=(3, 8, 8))
    edit("job.yaml", "test_db", "larger_db")
    write_pipeline(Path("job.yaml"), yaml.safe_load(Path("job.yaml").read_text()) | sections)
    with pytest.raises(InputError, match=message):
        plan_of("job.yaml")


@pytest.mark.slow
def test_memory_data_reads_the_users_arrays(ours):
    sizes = "batch_size: 2 channels: 3 height: 6 width: 6"
    layer = f'layer {{ type: "MemoryData" top: "data" top: "label" memory_data_param {{ {sizes} }} }}'
    Path("net.prototxt").write_text(layer + BODY)
    write_solver(test_iter=None)
    ours("import solver.prototxt --out job.yaml")
    np.savez("train.npz", data=np.random.default_rng(0).random((6, 3, 6, 6)), label=[0, 1, 2] * 2)
    assert plan_of("job.yaml").counts == {"train": 6}


def test_a_deploy_net_becomes_a_pipeline_for_new_data(ours, samples):
    ours(f"import {samples}/bvlc-caffe/examples/mnist/lenet.prototxt --out job.yaml")
    write_list(Path(), list(range(10)) * 3)
    assert plan_of("job.yaml").network.train.inputs["data"] == (1, 28, 28)


@pytest.mark.slow
def test_every_sample_solver_is_imported_without_its_data(ours, refusal, samples):
    imported = []
    for path in sorted(samples.glob("bvlc-caffe/**/*solver*.prototxt")):
        if "pascal" in path.name:
            assert "`WindowData` layer is not supported" in refusal(f"import {path}")
        elif path.name == "lenet_auto_solver.prototxt":  # A notebook writes its nets.
            assert "does not exist" in refusal(f"import {path}")
        else:
            assert "does not exist" in ours(f"import {path} --out job.yaml --force")
            imported.append(read_document(Path("job.yaml")).problems)
    assert imported == [[]] * 23


def write_arrays(listing, **shapes):
    random, listing = np.random.default_rng(len(listing)), Path(listing)
    listing.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(listing.with_suffix(".h5"), "w") as file:
        for name, shape in shapes.items():
            file[name] = random.integers(0, 2, (8, *shape)).astype(np.float32)
    listing.write_text(f"{listing.with_suffix('.h5')}\n")


def write_sample_data(net):
    """Whatever the net's data layers name."""
    text = net.read_text()
    for seed, source in enumerate(dict.fromkeys(re.findall(r'source: "(.*)"', text))):
        if "HDF5Data" in text:
            write_arrays(source, data=(1, 9, 9), label=(1, 9, 9)) if "VDSR" in text else write_arrays(
                source, data=(4,), label=()
            )
        else:
            side = 40 if source.endswith("py/train") else 32 if "cifar" in source else 28
            channels = 3 if "cifar" in source else 2 if "siamese" in source else 1
            write_store(source, [0, 1] * 4, seed, (channels, side, side), leveldb="LMDB" not in text)
    for mean in re.findall(r'mean_file: "(.*)"', text):
        write_binaryproto(Path(mean), np.random.default_rng(0).random((3, 32, 32), np.float32) * 99)


@pytest.mark.parametrize(
    ("source", "folder", "name"),
    [
        ("bvlc-caffe/examples/mnist", "examples/mnist", "lenet_solver"),
        ("bvlc-caffe/examples/mnist", "examples/mnist", "mnist_autoencoder_solver_nesterov"),
        ("bvlc-caffe/examples/cifar10", "examples/cifar10", "cifar10_quick_solver"),
        ("bvlc-caffe/examples/siamese", "examples/siamese", "mnist_siamese_solver"),
        ("bvlc-caffe/examples/hdf5_classification", "examples/hdf5_classification", None),
        ("vdsr", "examples/VDSR", "VDSR_solver"),
        ("resnet-cifar10/resnet-20", "resnet-20", "solver"),
    ],
)
@pytest.mark.slow
def test_sample_projects_train_and_caffe_scores_the_result_alike(ours, real, samples, source, folder, name):
    shutil.copytree(samples / source, folder, copy_function=shutil.copyfile)
    for each in (folder, *Path(folder).rglob("*")):
        Path(each).chmod(0o755)
    write_solver(net=f'"{folder}/nonlinear_train_val.prototxt"')
    text = Path(f"{folder}/{name}.prototxt" if name else "solver.prototxt").read_text()
    text = re.sub(r"(?m)^(max_iter|test_interval|test_iter|snapshot): \d+", r"\1: 2", text).replace("GPU\n", "CPU\n")
    text = re.sub(r"(?m)^snapshot_(prefix|format):.*", "", text) + '\nsnapshot_prefix: "ours"\n'
    Path("solver.prototxt").write_text(text)
    for net in {"solver.prototxt", *re.findall(r'(?m)^net: "(.*)"', text)}:
        Path(net).write_text(re.sub(r"batch_size: \d+", "batch_size: 4", Path(net).read_text()))
        write_sample_data(Path(net))

    mine = curves(ours("train -solver solver.prototxt"))
    theirs = curves(real("caffe train -solver solver.prototxt -snapshot ours_iter_2.solverstate"))

    tested = {key: value for key, value in theirs.items() if key[0].startswith("Test")}
    assert tested
    assert {key: mine[key] for key in tested} == pytest.approx(tested, rel=1e-3)
