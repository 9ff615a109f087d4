"""Near copies and wrong labels, from the files to the summary, the lists and the page."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import orchestrator
from tests.data.pictures import saved_again, scene
from tests.report.pages import Page
from tests.support import Listener, run_here, write_pipeline, write_project

TINTS = {"blue": 2, "green": 1, "=red": 0}
LAYERS = {
    "conv": {"type": "Convolution", "num_output": 12, "kernel_size": 3, "stride": 2},
    "pool": {"type": "Pooling", "pool": "AVE", "global_pooling": True},
    "fc": {"type": "InnerProduct", "num_output": "classes"},
}


class Warnings(Listener):
    def __init__(self):
        super().__init__()
        self.kinds = []

    def warn(self, text):
        self.kinds.append(text.partition(":")[0])


def tinted(number):
    name = list(TINTS)[number % 3]
    return name, scene(number, 64) // 2 + np.eye(3, dtype=np.uint8)[TINTS[name]] * 100


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Of 90 pictures, 0 and 61 have a wrong label. 3 and 4 have near copies in val, 5 in train, and 6 an exact one."""
    folder = tmp_path_factory.mktemp("audit")
    for number in range(90):
        name, pixels = tinted(number)
        path = folder / ("train" if number < 60 else "val") / ("=red" if number in (0, 61) else name) / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    for number, split, cut in ((3, "val", 0), (4, "val", 0.05), (5, "train", 0)):
        name, pixels = tinted(number)
        (folder / split / name / f"copy{number}.jpg").write_bytes(saved_again(pixels, 1.5, (cut,) * 4, quality=95))
    shutil.copy(folder / "train/blue/6.png", folder / "val/blue/same6.png")
    content = {
        "data": {"train": "train", "val": "val"},
        "convert": {"resize": 64},
        "mean": {"values": [90]},
        "transform": {"scale": 0.02},
        "network": {"layers": LAYERS, "freeze": "conv"},
        "solver": {"max_iter": 60, "batch_size": 16, "base_lr": 0.05},
    }
    return write_pipeline(folder / "job.yaml", content)


def listed(summary, stage, name):
    with Path(summary.stages[stage].path, name).open(encoding="utf-8") as file:
        return list(csv.reader(file))[1:]


def found(summary):
    return {finding.kind: finding for finding in summary.findings}


@pytest.mark.slow
def test_a_run_names_the_faults_and_gives_its_score_without_the_leaks(project):
    summary = run_here(project, listener := Warnings())
    findings = found(summary)
    assert list(findings) == ["near_leak", "leak", "suspect_label", "near_duplicate", "sorted", "renumbered"]
    assert sorted(listener.kinds) == sorted(list(findings)[:4])
    assert findings["near_leak"].files == ("blue/copy3.jpg", "green/copy4.jpg")
    assert findings["near_duplicate"].files == ("=red/copy5.jpg", "=red/5.png")
    assert set(findings["suspect_label"].files) == {"=red/0.png", "=red/61.png"}
    assert sorted(row[:4] for row in listed(summary, "evaluate", "suspect_labels.csv")) == [
        ["train", "'=red/0.png", "'=red", "blue"],
        ["val", "'=red/61.png", "'=red", "green"],
    ]
    assert ["near_leak", "val", "green/copy4.jpg", "train", "green/4.png"] in listed(
        summary, "evaluate", "near_copies.csv"
    )

    rest = [int(row[-1]) for row in listed(summary, "evaluate", "predictions.csv") if Path(row[1]).stem.isdigit()]
    assert (
        len(rest) == 30
        and summary.metrics["val/accuracy_without_leaks"] == np.mean(rest) < summary.metrics["val/accuracy"]
    )
    page, said = Page(Path(summary.stages["evaluate"].path)), f"Without leaks, the accuracy is {np.mean(rest):.1%}"
    assert said in page.text and said in listener.text and "4 warnings in the audit" in page.text
    assert "blue? labelled =red in train" in page.text
    assert len(page.pictures()) == 2 * 3 + 2 + 2 * rest.count(0) + 1  # Pairs, suspects, mistakes with maps, samples.

    again = run_here(project, solver={"base_lr": 0.04})
    assert again.stages["audit"].cached and again.findings == summary.findings


def test_the_audit_needs_no_training_and_says_the_same_for_each_fold(project):
    def fold(number):
        overrides = {"data.fold": f"{number}/5", "until": "audit", "workspace": str(project.parent / "workspace")}
        return orchestrator.run(project, overrides)

    first, second = fold(1), fold(2)
    assert second.stages["audit"].cached and second.findings == first.findings and "train" not in first.stages
    assert found(first)["suspect_label"].files == ("=red/0.png",)
    with np.load(Path(first.stages["audit"].path, "audit.npz")) as arrays:
        (pair,) = arrays["pairs"]
    parts = (np.load(Path(fold(number).stages["scan"].path, "fold.npz"))["val"] for number in range(1, 6))
    assert not any(np.isin(pair, part).all() for part in parts)
    assert found(first)["near_leak"].count == 2 and "in another fold" in found(first)["near_leak"].message


@pytest.mark.slow
def test_without_frozen_layers_the_net_s_own_predictions_doubt_validation_s_labels(tmp_path):
    pipeline = write_project(tmp_path, data={"test": "val.txt"})
    (tmp_path / "val.txt").write_text((tmp_path / "val.txt").read_text().replace("val/0.png 0", "val/0.png 2"))
    summary = run_here(pipeline, listener := Warnings())
    assert "audit" not in summary.stages and listener.kinds.count("suspect_label") == 1
    assert [row[:4] for row in listed(summary, "evaluate", "suspect_labels.csv")] == [["val", "val/0.png", "2", "0"]]
    assert run_here(pipeline).findings == summary.findings
