"""The manual's pages, the files that they take their reader to have, and a shell that gives their commands."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import cv2
import h5py
import numpy as np
import requests

from orchestrator.cli import main, run
from orchestrator.tracking import ui
from tests.conftest import ROOT
from tests.data.masks import write_pairs
from tests.support import BIN, wait_until

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

_PROGRAMS = {"orchestrator": main.main, "run": run.main}
_STAND_INS = {
    # The same work, cut short.
    "run pipeline=land.yaml": "run pipeline=land.yaml solver.max_iter=30",
    "run pipeline=penguins.yaml": "run pipeline=penguins.yaml solver.max_iter=10",
    "solver.epochs=2 ": "solver.epochs=0.1 ",
    "trials=16": "trials=2",
    "folds=5": "folds=2",
    r"^(run .*pipeline=clothes.yaml)": r"\1 solver.max_iter=10",
    "net.caffemodel": "trained.caffemodel",
    # What a test machine lacks. Workers elsewhere are not waited for in a dry run, nor are jobs submitted before train.
    "^srun (.*) device=gpu": r"\1",
    "device=gpu:all": "dry_run=true",
    "(hydra/launcher=.*)": r"\1 until=mean",
    "https://mlflow.example.org": "sqlite:///shared/runs.db",
    # The tests are already running, in an environment that has all the dependencies.
    "^make ": f"make --dry-run --directory {shlex.quote(str(ROOT))} ",
    "^pip install": "pip install --quiet --no-deps --no-build-isolation --no-compile --upgrade --target installed",
    r'"\.\[': '"./clone[',
    "orchestrator ui": "orchestrator ui --no-browser --port 5001",
    "(orchestrator serve .*)": r"\1 --port 5001",
}
_SERVERS = ("orchestrator ui", "orchestrator serve", "mlflow models serve")
_given_once = set()
"""Several pages open MLflow with the same line, and it is slow to start."""
_CLOTHES = """data: {train: photos/train, val: photos/val}
network: {layers: {conv: {type: Convolution, num_output: 2, kernel_size: 1}, fc: {type: InnerProduct, num_output: 2}}}
"""
_LAYERS = """
layer { name: "conv1" type: "Convolution" bottom: "data" top: "conv1"
        convolution_param { num_output: 2 kernel_size: 1 stride: 16 weight_filler { type: "xavier" } } }
layer { name: "fc2" type: "InnerProduct" bottom: "conv1" top: "fc2"
        inner_product_param { num_output: 2 weight_filler { type: "xavier" } } }
"""
_CAFFE_PROJECT = {
    "solver.prototxt": """net: "train_val.prototxt" base_lr: 0.01 lr_policy: "fixed" max_iter: 20 display: 10
        snapshot_prefix: "snapshots/net" solver_mode: CPU""",
    "train_val.prototxt": """layer { name: "data" type: "Data" top: "data" top: "label"
        data_param { source: "train_lmdb" backend: LMDB batch_size: 4 }
        transform_param { mean_file: "mean.binaryproto" scale: 0.004 } }"""
    + _LAYERS
    + 'layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc2" bottom: "label" top: "loss" }',
    "deploy.prototxt": 'input: "data" input_dim: [1, 3, 32, 32]'
    + _LAYERS
    + 'layer { name: "prob" type: "Softmax" bottom: "fc2" top: "prob" }',
    "synset_words.txt": "n02123045 cat\nn02084071 dog\n",
}


def blocks(page, *languages):
    found = FENCED.findall(page.read_text(encoding="utf-8"))
    return [(language, text) for language, text in found if language in languages]


def write_if_named(folder, text):
    """A block whose first line is `# NAME.yaml` or `# NAME.py` is a file."""
    if named := re.match(r"# (\S+\.(?:yaml|py))\n", text):
        (path := folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path
    return None


def write_data(folder):
    random = np.random.default_rng(0)
    listed, table = [], ["file,diagnosis,patient,age"]
    for label, name in enumerate(["cat", "dog"]):
        for number in range(8):
            pixels = random.integers(0, 100, (8, 8, 3), np.uint8)
            pixels[..., label] += 150
            in_class = folder / "photos" / ("train" if number < 6 else "val") / name / f"{number}.png"
            for path in (in_class, folder / "images" / f"{name}{number}.png"):
                path.parent.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(path), pixels)
            listed.append(f"images/{name}{number}.png {label}")
            table.append(f"images/{name}{number}.png,{name},{name}{number // 2},{30 + 3 * number}")
    (folder / "images" / "images").symlink_to(".")  # One page gives the list a root, and another does not.
    cv2.imwrite(str(folder / "photo.jpg"), pixels)
    with h5py.File(folder / "measurements.h5", "w") as file:
        file["data"], file["label"] = random.normal(size=(40, 3)), random.normal(size=40)
    penguins = ["Species,Island,Sex,Date Egg,Flipper Length (mm),Body Mass (g)"] + [
        f"{('Adelie', 'Gentoo')[row % 2]},isle {row % 7},{'FFMM'[row % 4]},2008-11-{row + 1:02},{180.5 + row},"
        f"{random.uniform(3000, 6000):.1f}"
        for row in range(30)
    ]
    (folder / "clothes.yaml").write_text(_CLOTHES)
    write_pairs(folder / "aerial", ["rgb"], count=10)
    (folder / "aerial" / "classes.csv").write_text("name,r,g,b\nland,0,0,0\nbuilding,200,30,30\nunlabeled,30,200,30\n")
    for name, lines in {
        "train.txt": listed,
        "test.txt": listed[::5],
        "scans.csv": table,
        "penguins.csv": penguins,
    }.items():
        (folder / name).write_text("\n".join(lines))
    for name, text in _CAFFE_PROJECT.items():
        (folder / name).write_text(text)


def write_clone(folder):
    """Of the working tree, which need not be committed, or be a repository at all."""
    for name in ("orchestrator", "conf", "pipelines"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    for words in (["init"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Copy"]):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)


class Shell(ExitStack):
    """Our own commands run in this process, so that TensorFlow loads once. Servers run until it closes."""

    def __init__(self, monkeypatch, capfd, run_id):
        super().__init__()
        self._monkeypatch, self._capfd, self._port = monkeypatch, capfd, None
        self._stand_ins = _STAND_INS | {"RUN_ID": run_id, "/path/to/orchestrator": str(Path("clone").absolute())}
        monkeypatch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("no_proxy", ui.HOST)
        for number in (signal.SIGINT, signal.SIGTERM):
            self.callback(signal.signal, number, signal.getsignal(number))

    def give_all(self, text):
        for line in re.sub(r"\\\n|(?<=\|)\n", " ", text).splitlines():
            if line.strip() and not line.startswith("#"):
                self._give(re.sub(r"\s+# .*", "", line))

    def _give(self, line):
        for shown, instead in self._stand_ins.items():
            line = re.sub(shown, instead, line)
        if line.startswith("orchestrator ui"):
            if line in _given_once:
                return
            _given_once.add(line)
        if line.startswith(_SERVERS):
            self._port = ui.free_port(0)
        words = shlex.split(line := line.replace("5001", str(self._port)))
        if line.startswith(_SERVERS):
            self._serve(words)
        elif words[:2] == ["orchestrator", "init"]:  # Its file is there for the pages that go on from this one.
            Path(words[-1]).unlink(missing_ok=True)
            self._call(words)
        elif words[0] == "export":
            for word in words[1:]:
                self._monkeypatch.setenv(*word.split("=", 1))
        elif words[0] in _PROGRAMS and "hydra/launcher=" not in line:  # A launcher's workers last as its process does.
            self._call(words)
        else:
            if words[0] == "pip" and not Path("clone").exists():
                write_clone(Path("clone"))
            checked = line.replace("curl ", "curl --fail-with-body ")
            done = subprocess.run(["bash", "-o", "pipefail", "-c", checked], capture_output=True, text=True)
            assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"

    def _call(self, words):
        redirection, target = words[-2:] if words[-2] in (">", "2>") else (None, None)
        self._monkeypatch.setattr(sys, "argv", words[:-2] if redirection else words)
        try:
            status = _PROGRAMS[words[0]]()
        except SystemExit as ended:
            status = ended.code
        output, errors = self._capfd.readouterr()
        assert not status, f"{shlex.join(words)}\n{errors}"
        if redirection:
            text = output if redirection == ">" else errors
            assert text, f"{shlex.join(words)} leaves {target} empty"
            Path(target).write_text(text, encoding="utf-8")

    def _serve(self, words):
        def answers():
            with suppress(requests.ConnectionError):
                return requests.get(f"http://{ui.HOST}:{self._port}/health", timeout=120).ok

        server = self.enter_context(subprocess.Popen(words, start_new_session=True))
        self.callback(_end, server)
        wait_until(answers, server)


def _end(server):
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGTERM)
