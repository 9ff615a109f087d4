"""Small projects, and ways to run them, for the tests that go through the whole product."""

import json
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import yaml

from orchestrator.config.document import read_document
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.runner import run_pipeline
from orchestrator.workspace.observer import Observer

BIN = Path(sys.executable).parent
SMALL_NET = {
    "fc1": {"type": "InnerProduct", "num_output": 16},
    "relu1": {"type": "ReLU"},
    "drop1": {"type": "Dropout", "dropout_ratio": 0.1},
    "fc2": {"type": "InnerProduct", "num_output": "classes"},
}


class Listener(Observer):
    """Keeps what a person would be told."""

    def __init__(self):
        self.lines = []

    def note(self, text):
        self.lines.append(text)

    warn = note

    @property
    def text(self):
        return "\n".join(self.lines)


def write_list(folder, name, labels, *, noise=60, seed=0, size=8):
    """Noisy pictures with a bright row that depends on the label, and a `path label` list of them."""
    random = np.random.default_rng([seed, *name.encode()])
    (folder / name).mkdir(parents=True)
    lines = []
    for number, label in enumerate(labels):
        pixels = random.integers(0, noise, (size, size), np.uint8)
        pixels[2 * label % size] += min(150, 256 - noise)
        cv2.imwrite(str(folder / name / f"{number}.png"), pixels)
        lines.append(f"{name}/{number}.png {label}\n")
    (folder / f"{name}.txt").write_text("".join(lines))


def write_project(folder, labels=(0, 1, 2), *, noise=60, **sections):
    """Three easy classes and a small net. Each of `sections` is laid over the file's."""
    write_list(folder, "train", list(labels) * 12, noise=noise)
    write_list(folder, "val", (list(labels) * 13)[:13], noise=noise)
    content = {
        "data": {"train": "train.txt", "val": "val.txt"},
        "network": {"layers": SMALL_NET},
        "solver": {"batch_size": 8, "max_iter": 40, "test_interval": 10, "display": 5, "snapshot": 20},
    }
    for name, section in sections.items():
        content[name] = content.get(name, {}) | section
    return write_pipeline(folder / "job.yaml", content)


def write_pipeline(path, content):
    path.write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return path


def run_here(pipeline, observer=None, *, solver=None, **options):
    """In this process, with the workspace beside the file."""
    document = read_document(pipeline)
    document.content["solver"] = document.content.get("solver", {}) | (solver or {})
    options = RunOptions(**{"workspace": pipeline.parent / "workspace", "device": "cpu", **options})
    return run_pipeline(document, options, observer or Observer())


def command(folder, program, *arguments, **more):
    return subprocess.run([BIN / program, *map(str, arguments)], cwd=folder, capture_output=True, text=True, **more)


def run_command(folder, *arguments, **more):
    """The summary of a `run` that must succeed."""
    done = command(folder, "run", *arguments, "summary=summary.json", **more)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "summary.json").read_bytes())


def wait_until(condition, process, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, "the command ended too soon"
        assert time.monotonic() < deadline
        time.sleep(0.01)
