"""Fashion-MNIST, from the command to the first validation at 0.90, against Caffe's tools and its LeNet recipe."""

import functools
import gzip
import re
import shutil
import subprocess
import time
from pathlib import Path

from benchmarks import caffe_project
from benchmarks.rounds import BIN, beside_older, caffe_tool, compare, seconds_of
from benchmarks.workloads import WORKLOADS

DATA = Path("/usr/share/datasets/fashion-mnist")
GOAL = 0.90
PATIENCE = 600
"""Seconds."""
LENET_SOLVER = """net: "net.prototxt" test_iter: 100 test_interval: 500 base_lr: 0.01 momentum: 0.9 weight_decay: 0.0005
lr_policy: "inv" gamma: 0.0001 power: 0.75 display: 100 max_iter: 10000 solver_mode: CPU snapshot_after_train: false
random_seed: 1"""


def seconds_to_goal(command: list[object], folder: Path, accuracy: str) -> float:
    """If the goal is not met, the time until the run ended or was given up counts, and that is said."""
    began, best = time.perf_counter(), 0.0
    with subprocess.Popen(list(map(str, command)), cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        for line in process.stderr:
            best = max([best, *map(float, re.findall(accuracy, line))])
            if best >= GOAL or time.perf_counter() - began > PATIENCE:
                process.kill()
                break
    if best < GOAL:
        print(f"  {Path(str(command[0])).name} had reached only {best}, so its time is a lower bound")
    return time.perf_counter() - began


def ours(folder: Path) -> float:
    shutil.rmtree(folder / "workspace", ignore_errors=True)
    return seconds_to_goal([BIN / "run", "pipeline=fashion_mnist"], folder, r"val/accuracy[ =]+([\d.]+)")


def caffe(folder: Path) -> float:
    seconds, layers = 0.0, ""
    for split, phase, batch in (("train", "TRAIN", 64), ("t10k", "TEST", 100)):
        names = [f"{split}-images-idx3-ubyte", f"{split}-labels-idx1-ubyte"]
        for name in names:
            (folder / name).write_bytes(gzip.decompress((DATA / f"{name}.gz").read_bytes()))
        shutil.rmtree(folder / split, ignore_errors=True)
        seconds += seconds_of(caffe_tool("convert_mnist_data"), *names, split, folder=folder)
        layers += caffe_project.data_layer(folder / split, batch, "scale: 0.00390625", phase)
    layers += caffe_project.computing_layers(WORKLOADS["lenet"].layers)
    layers += (
        'layer { name: "a" type: "Accuracy" bottom: "scores" bottom: "label" top: "accuracy" include { phase: TEST } }'
    )
    (folder / "net.prototxt").write_text(layers)
    (folder / "solver.prototxt").write_text(LENET_SOLVER)
    training = [caffe_tool("caffe"), "train", "-solver", "solver.prototxt"]
    return seconds + seconds_to_goal(training, folder, r"Test net output #\d: accuracy = ([\d.]+)")


def main(scratch: Path, rounds: int) -> None:
    contestants = {"orchestrator": functools.partial(ours, scratch)}
    if caffe_tool("caffe"):
        contestants["Caffe"] = functools.partial(caffe, scratch)
    compare(f"Fashion-MNIST to {GOAL}", "s", contestants, rounds)


def whole(scratch: Path, rounds: int) -> None:
    beside_older(scratch, "fashion_mnist", rounds)
