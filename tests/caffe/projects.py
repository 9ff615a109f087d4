"""Small Caffe projects, and ways to run a tool of ours or of real Caffe on them."""

import re
import subprocess
from pathlib import Path

import numpy as np

from orchestrator.formats.caffemodel import SavedLayer, read_caffemodel, write_caffemodel
from tests.data.making import write_datums

SOLVER = {
    "net": '"net.prototxt"',
    "base_lr": 0.05,
    "lr_policy": '"fixed"',
    "weight_decay": 0.01,
    "max_iter": 20,
    "display": 5,
    "test_iter": 3,
    "test_interval": 10,
    "snapshot": 10,
    "snapshot_prefix": '"ours"',
    "solver_mode": "CPU",
}
BODY = """
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
  param { lr_mult: 1 } param { lr_mult: 2 decay_mult: 0 }
  convolution_param { num_output: 4 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "tanh" type: "TanH" bottom: "conv" top: "conv" }
layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "fc"
  inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""
ACCURACY = (
    'layer { name: "acc" type: "Accuracy" bottom: "fc" bottom: "label" top: "accuracy" include { phase: TEST } }\n'
)
TRANSFORM = "scale: 0.01 mean_value: 20 mean_value: 40 mean_value: 60"


def pictures(labels, seed=0, shape=(3, 6, 6)):
    """Noise with a bright row that depends on the label."""
    values = np.random.default_rng(seed).integers(0, 90, (len(labels), *shape), np.uint8)
    for picture, label in zip(values, labels, strict=True):
        picture[:, 2 * label % shape[1]] += 150
    return values


def write_store(path, labels, seed=0, shape=(3, 6, 6), leveldb=False):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_datums(Path(path), list(pictures(labels, seed, shape)), list(labels), leveldb)


def data_layer(source, phase=None, *, tops=("data", "label"), transform=TRANSFORM, batch=4, more="backend: LMDB"):
    rule = f"include {{ phase: {phase} }}" if phase else ""
    named = " ".join(f'top: "{top}"' for top in tops)
    return (
        f'layer {{ name: "{tops[0]}" type: "Data" {named} {rule}\n  transform_param {{ {transform} }}\n'
        f'  data_param {{ source: "{source}" batch_size: {batch} {more} }} }}\n'
    )


def write_solver(path="solver.prototxt", **changes):
    """A value of None leaves the field out, and a list repeats it."""
    fields = {name: value if isinstance(value, list) else [value] for name, value in (SOLVER | changes).items()}
    Path(path).write_text("".join(f"{name}: {each}\n" for name in fields for each in fields[name] if each is not None))


def write_project(body=BODY + ACCURACY, **solver):
    """In the current folder. The test set is three whole batches, so Caffe scores each sample once too."""
    write_store("train_db", [0, 1, 2] * 7)
    write_store("test_db", [0, 1, 2] * 4, seed=1)
    Path("net.prototxt").write_text(
        'name: "Tiny"\n' + data_layer("train_db", "TRAIN") + data_layer("test_db", "TEST") + body
    )
    write_solver(**solver)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def line_of(path, text):
    return next(number for number, line in enumerate(Path(path).read_text().splitlines(), 1) if text in line)


def write_weights(path="start.caffemodel", **shapes):
    random = np.random.default_rng(len(str(path)))
    shapes = shapes or {"conv": [(4, 3, 3, 3), (4,)], "fc": [(3, 64), (3,)]}
    layers = [SavedLayer(name, "", [random.normal(0, 0.2, each) for each in shapes[name]]) for name in shapes]
    write_caffemodel(Path(path), layers)
    return path


def assert_same_weights(ours, theirs, within=1e-4):
    ours, theirs = read_caffemodel(Path(ours)), read_caffemodel(Path(theirs))
    assert ours.keys() == theirs.keys()
    for name in theirs:
        # Caffe's HDF5 files leave out a layer's first blob where it is shared.
        for mine, other in zip(ours[name][-len(theirs[name]) :], theirs[name], strict=True):
            np.testing.assert_allclose(mine, other, rtol=0, atol=within, err_msg=name)


def run_real(caffe_home, program, *words, succeeds=True):
    done = subprocess.run([caffe_home / "bin" / program, *map(str, words)], capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stderr[-3000:]
    return done.stderr + done.stdout


def curves(log):
    """What a log parser gets: each figure by its kind, iteration and name. Every line must carry a time."""
    figures, iteration, net = {}, None, None
    for line in log[log.rindex("\n", 0, log.index("] Solving")) + 1 :].splitlines():
        if line.startswith("++"):  # The shell's, in the sample log.
            continue
        text = re.fullmatch(r"[IWE]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ [\w.]+:\d+\] (.*)", line)[1]
        if found := re.match(r"Iteration (\d+)", text):
            iteration = int(found[1])
        if found := re.search(r"Testing net \(#(\d+)\)", text):
            net = found[1]
        if found := re.match(r"Iteration .*, (lr|loss) = (\S+)$", text):
            figures[found[1], iteration] = float(found[2])
        if found := re.match(r" +(Train|Test) net output (#\d+: \S+) = (\S+)", text):
            figures[found[1] + (net if found[1] == "Test" else ""), iteration, found[2]] = float(found[3])
    return figures
