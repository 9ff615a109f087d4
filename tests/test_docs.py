"""The manual is true: its commands and Python run, its pipeline files are valid, and its links lead somewhere."""

import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import yaml

import orchestrator
from orchestrator.cli import main, run
from tests.conftest import ROOT
from tests.data.masks import write_pairs
from tests.support import BIN, write_pipeline

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {"orchestrator": main.main, "run": run.main}
LEFT_OUT = (
    # Servers, which block, and what goes with them. tests/tracking/ and tests/model/ start these.
    "orchestrator ui",
    "export MLFLOW_TRACKING_URI=",
    "mlflow models serve",
    "printf ",
    # The tests themselves, and measurements.
    "pytest ",
    "python -m benchmarks",
)
STAND_INS = {
    "net_iter_10000": "net_iter_20",
    "net.caffemodel": "snapshots/net_iter_20.caffemodel",
    "run pipeline=land.yaml": "run pipeline=land.yaml solver.max_iter=30",
}
"""The made-up Caffe project trains for 20 iterations, and is also the deploy net's source of weights."""

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_LAYERS = """
layer { name: "fire2/squeeze1x1" type: "Convolution" bottom: "data" top: "squeezed"
        convolution_param { num_output: 2 kernel_size: 1 stride: 16 weight_filler { type: "xavier" } } }
layer { name: "fc7" type: "InnerProduct" bottom: "squeezed" top: "fc7"
        inner_product_param { num_output: 2 weight_filler { type: "xavier" } } }
"""
CAFFE_PROJECT = {
    "solver.prototxt": """net: "train_val.prototxt" base_lr: 0.01 lr_policy: "fixed" max_iter: 20 display: 10
        snapshot_prefix: "snapshots/net" solver_mode: CPU""",
    "train_val.prototxt": """layer { name: "data" type: "Data" top: "data" top: "label"
        data_param { source: "train_lmdb" backend: LMDB batch_size: 4 }
        transform_param { mean_file: "mean.binaryproto" scale: 0.004 } }"""
    + _LAYERS
    + 'layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc7" bottom: "label" top: "loss" }',
    "deploy.prototxt": 'input: "data" input_dim: [1, 3, 64, 64]'
    + _LAYERS
    + 'layer { name: "prob" type: "Softmax" bottom: "fc7" top: "prob" }',
    "synset_words.txt": "n02123045 cat\nn02084071 dog\n",
}


def blocks(page, *languages):
    found = _FENCED.findall(page.read_text(encoding="utf-8"))
    return [(language, text) for language, text in found if language in languages]


def pages_with(*languages):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, *languages)]


def write_if_named(folder, text):
    """A block whose first line is `# NAME.yaml` or `# NAME.py` is a file."""
    if named := re.match(r"# (\S+\.(?:yaml|py))\n", text):
        (path := folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path
    return None


def write_data(folder):
    """Every file that the manual takes its reader to have."""
    random = np.random.default_rng(0)
    listed, table = [], ["file,diagnosis,patient,age"]
    for label, name in enumerate(["cat", "dog"]):
        for number in range(8):
            pixels = random.integers(0, 100, (8, 8, 3), np.uint8)
            pixels[..., label] += 150
            for path in (folder / "photos" / name / f"{number}.png", folder / "images" / f"{name}{number}.png"):
                path.parent.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(path), pixels)
            listed.append(f"images/{name}{number}.png {label}")
            table.append(f"images/{name}{number}.png,{name},{name}{number // 2},{30 + 3 * number}")
    (folder / "images" / "images").symlink_to(".")  # One page gives the list a root, and another does not.
    for name in ("cat.jpg", "photo.jpg"):
        cv2.imwrite(str(folder / name), pixels)
    for digit in "01":
        (folder / "new_photos" / digit).mkdir(parents=True)
        cv2.imwrite(str(folder / "new_photos" / digit / "0.png"), random.integers(0, 255, (8, 8), np.uint8))
    with h5py.File(folder / "measurements.h5", "w") as file:
        file["data"], file["label"] = random.normal(size=(40, 3)), random.normal(size=40)
    sales = (
        f"{('Harbour', 'Hill')[row % 2]},{40.5 + row},2024-03-{row + 1:02},{900 + 17.5 * row}\n" for row in range(30)
    )
    (folder / "sales.csv").write_text("district,area,sold,price\n" + "".join(sales))
    write_pairs(folder / "aerial", ["rgb"], count=10)
    (folder / "aerial" / "classes.csv").write_text("name,r,g,b\nland,0,0,0\nbuilding,200,30,30\nunlabeled,30,200,30\n")
    np.save(folder / "input.npy", np.zeros((1, 3, 64, 64), np.float32))
    for name, text in {"train.txt": "\n".join(listed), "scans.csv": "\n".join(table), **CAFFE_PROJECT}.items():
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The data, and a run of `mytask` that is cut short. A file in ./pipelines comes before the bundled one."""
    folder = tmp_path_factory.mktemp("trained")
    write_data(folder)
    content = yaml.safe_load((ROOT / "pipelines" / "mytask.yaml").read_bytes())
    content["solver"]["max_iter"] = 4
    (folder / "pipelines").mkdir()
    orchestrator.run(write_pipeline(folder / "pipelines" / "mytask.yaml", content), {"workspace": folder / "workspace"})
    return folder


@pytest.fixture
def shell(monkeypatch, capfd):
    """Gives a command line, in this process, so that TensorFlow loads once."""

    def give(line):
        for shown, instead in STAND_INS.items():
            line = line.replace(shown, instead)
        words = shlex.split(line, comments=True)
        redirection, target = words[-2:] if words[-2] in (">", "2>") else (None, None)
        words = words[:-2] if redirection else words
        assert words[0] in PROGRAMS, f"{line}: if it cannot run in a test, add it to LEFT_OUT"
        if "hydra/launcher=" in line:
            # Its workers last as long as the process that starts them, and each would load TensorFlow to train.
            status = subprocess.run([BIN / words[0], *words[1:], "until=mean"]).returncode
        else:
            monkeypatch.setattr(sys, "argv", words)
            try:
                status = PROGRAMS[words[0]]()
            except SystemExit as ended:
                status = ended.code
        output, errors = capfd.readouterr()
        assert not status, f"{line}\n{errors}"
        if redirection:
            text = output if redirection == ">" else errors
            assert text, f"{line} leaves {target} empty"
            Path(target).write_text(text, encoding="utf-8")

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield give
    for number, handler in handlers.items():
        signal.signal(number, handler)


def commands(text):
    lines = re.sub(r"\\\n|(?<=\|)\n", " ", text).splitlines()
    return [line for line in lines if line.strip() and not line.startswith(("#", *LEFT_OUT))]


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with("sh", "python"))
def test_a_pages_commands_and_python_run_in_their_order(page, trained, shell, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "project", symlinks=True))
    for language, text in blocks(page, "sh", "python", "yaml"):
        if language == "sh":
            for line in commands(text):
                shell(line)
        elif not write_if_named(Path(), text) and language == "python":
            exec(compile(text, page.name, "exec"), {})


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_a_pages_pipeline_files_can_be_planned(page, tmp_path):
    write_data(tmp_path)
    plugins = [path for _, text in blocks(page, "python") if (path := write_if_named(tmp_path, text))]
    overrides = {"dry_run": True, "workspace": tmp_path / "workspace", "plugins": plugins}
    for _, text in blocks(page, "yaml"):
        shown = write_if_named(tmp_path, text) or write_if_named(tmp_path, f"# shown.yaml\n{text}")
        if not shown.is_relative_to(tmp_path / "conf"):  # Those are parts, which the page's commands choose.
            assert orchestrator.run(shown, overrides).status == "planned"


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """To files of this repository: each one's path and anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_files_and_headings(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {path for path, _ in links(PAGES[0])}
