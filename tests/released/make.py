"""Records what this version stores and names, for later versions to be held to. Once for each release:

    python -m tests.released.make /project

The argument is a new folder to work in. Its path ends up in the runs' records, so choose a neutral one.
"""

import json
import os
import shutil
import signal
import sys
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np

import orchestrator
from orchestrator.workspace.observer import Observer
from tests.support import command, run_here
from tests.test_public_names import public_names

PIPELINE = """\
data:
  train: train.txt
  val: val.txt
  classes: [blue, green, red]
convert:
  resize: 8
mean:
  kind: image
transform:
  crop_size: 6
  mirror: true
  scale: 1/64
network:
  layers:
    conv1: {type: Convolution, num_output: 4, kernel_size: 3, bias_term: false}
    norm1: {type: BatchNorm}
    scale1: {type: Scale, bias_term: true}
    tanh1: {type: TanH}
    pool1: {type: Pooling, pool: AVE, kernel_size: 2, stride: 2}
    drop1: {type: Dropout, dropout_ratio: 0.25}
    fc2: {type: InnerProduct, num_output: classes}
solver:
  batch_size: 4
  base_lr: 0.02
  max_iter: 20
  test_interval: 10
  display: 5
  snapshot: 10
"""
"""The net has no kink, at which another processor's rounding could turn a gradient."""
OTHERS = {
    "table": (
        "data: {train: table.csv, task: regress, columns: {label: price}}\n"
        "network: {layers: {fc: {type: InnerProduct, num_output: classes}}}\nsolver: {max_iter: 10, ema: 0.9}",
        "table.csv",
    ),
    "masks": (
        "data: {train: masks.npz, task: segment}\n"
        "network: {layers: {score: {type: Convolution, num_output: classes, kernel_size: 1}}}\nsolver: {max_iter: 10}",
        "masks.npz",
    ),
    "frozen": (
        "defaults: [colours]\nnetwork: {weights: exported, freeze: pool1}\n"
        "transform: {views: 2}\nsolver: {max_iter: 10, base_lr: auto}",
        "val.txt",
    ),
}
"""Further kinds of run, in a workspace of their own: each one's pipeline, and an input."""
SWEEP = {"solver.base_lr": [0.1, 0.01]}
INTERRUPTED = {"base_lr": 0.01}
MADE_AGAIN = shutil.ignore_patterns("mlflow.db*", "mlartifacts", "hashes", "locks", "evaluate", "results", "lock.mdb")
"""Large or tied to one machine, and made again from the rest."""


class CtrlC(Observer):
    def event(self, event):
        if event.kind == "train" and event.iteration == 5:
            signal.raise_signal(signal.SIGINT)


def write_data():
    random = np.random.default_rng(0)
    for split, count in {"train": 9, "val": 3}.items():
        Path(split).mkdir()
        for number in range(count):
            pixels = random.integers(0, 160, (9, 10, 3), np.uint8)
            pixels[..., number % 3] += 60
            cv2.imwrite(f"{split}/{number}.png", pixels)
        Path(f"{split}.txt").write_text("".join(f"{split}/{number}.png {number % 3}\n" for number in range(count)))
    rows = (f"{('Hill', 'Harbour')[row % 2]},{row + 0.5},2024-03-{row + 1:02},{row * 17.5}\n" for row in range(12))
    Path("table.csv").write_text("district,area,sold,price\n" + "".join(rows))
    np.savez(
        "masks.npz", data=random.integers(0, 255, (5, 3, 4, 4), np.uint8), label=np.tri(4, dtype=int) + [[[0]]] * 5
    )


def scores(summary, workspace, given="val.txt"):
    return orchestrator.load(summary.run_id, workspace=workspace).predict(given).scores.tolist()


def other_runs():
    sweep = orchestrator.sweep("colours.yaml", SWEEP, {"workspace": "others"})
    expected = {"colours": {"sweep": SWEEP, "input": "val.txt", "scores": scores(sweep[0], "others")}}
    for name, (pipeline, given) in OTHERS.items():
        Path(f"{name}.yaml").write_text(pipeline + "\n")
        summary = orchestrator.run(f"{name}.yaml", {"workspace": "others"})
        expected[name] = {"input": given, "scores": scores(summary, "others", given)}
    return expected


def main(folder, release):
    folder.mkdir()
    os.chdir(folder)
    write_data()
    pipeline = folder / "colours.yaml"
    pipeline.write_text(PIPELINE)
    finished = run_here(pipeline)
    command(folder, "orchestrator", "export", "colours", "--format", "caffe", "--out", "exported", check=True)
    unbroken = run_here(pipeline, solver=INTERRUPTED, workspace=folder / "unbroken")
    expected = {
        "finished": {"weights_sha256": finished.weights_sha256, "scores": scores(finished, "workspace")},
        "interrupted": {"solver": INTERRUPTED, "scores": scores(unbroken, "unbroken")},
        "others": other_runs(),
    }
    shutil.rmtree("unbroken")
    try:
        run_here(pipeline, CtrlC(), solver=INTERRUPTED)
    except KeyboardInterrupt:
        shutil.copytree(folder, release / "project", ignore=MADE_AGAIN)
    else:
        sys.exit("The second run was not interrupted.")
    (release / "expected.json").write_text(json.dumps(expected) + "\n")
    (release / "public_names.txt").write_text("".join(f"{name}\n" for name in sorted(public_names())))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(__file__).parent / version("orchestrator").rpartition(".")[0])
