"""A new task, kind of field or stage is one new file. A copy of the package gets one of each, and no other edit."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import ROOT
from tests.support import command, run_command, write_pipeline

pytestmark = pytest.mark.slow

NEW_FILES = {"grades.py": "tasks", "readings.py": "data/kinds", "peak.py": "pipeline/stages"}
GRADES = "ABC"


class Project:
    def __init__(self, folder):
        self.folder, package = folder, folder / "copy"
        for name in ("orchestrator", "conf", "pipelines"):
            shutil.copytree(ROOT / name, package / name)
        shutil.copy(ROOT / "pyproject.toml", package)
        for name, home in NEW_FILES.items():
            shutil.copy(Path(__file__).with_name("extensions") / name, package / "orchestrator" / home)
        self._env = os.environ | {"PYTHONPATH": str(package)}
        random = np.random.default_rng(0)
        for number in range(45):
            path = folder / "samples" / GRADES[number % 3] / f"{number}.readings"
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savetxt(path, [*1000 * (number % 3 + random.uniform(0, 0.2, 4)), 0, 0])
        rows = "".join(
            f"{path.relative_to(folder / 'samples')},{path.parent.name}\n"
            for path in sorted(folder.glob("samples/*/*"))
        )
        (folder / "table.csv").write_text(f"probe,grade\n{rows}")
        content = {
            "data": {"train": "table.csv", "root": "samples", "task": "grades"},
            "transform": {"scale": 1},  # So that it learns only if the kind has scaled its thousands.
            "network": {"layers": {"fc": {"type": "InnerProduct", "num_output": "classes"}}},
            "solver": {"max_iter": 150, "batch_size": 12, "base_lr": 0.1},
        }
        write_pipeline(folder / "job.yaml", content)
        self.summary = self.run()

    def run(self, *keys):
        return run_command(self.folder, "pipeline=job.yaml", *keys, env=self._env)

    def output(self, *arguments):
        done = command(self.folder, "orchestrator", *arguments, env=self._env)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("extended"))


def redone(summary):
    return [name for name, stage in summary["stages"].items() if not stage["cached"]]


def test_the_task_is_trained_monitored_reported_and_evaluated(project):
    summary = project.summary
    assert (summary["monitor"], summary["maximise"], summary["metrics"]["val/exact"]) == ("val/exact", True, 1)
    assert "Exactly right" in Path(summary["stages"]["evaluate"]["path"], "report.html").read_text(encoding="utf-8")
    result = json.loads(project.output("evaluate", "job", "samples", "--json"))
    assert (result["samples"], result["metrics"]["exact"]) == (45, 1)


def test_the_kind_is_fitted_to_training_alone_and_travels_with_the_model(project):
    with Path(project.summary["stages"]["scan"]["path"], "samples.csv").open() as file:
        trained_on = [row["name"] for row in csv.DictReader(file) if row["split"] == "train"]
    project.output("export", "job", "--format", "onnx", "--out", "exported")  # It checks itself against the model.
    kept = json.loads((project.folder / "exported" / "model.json").read_bytes())["input"]
    assert kept["unit"] == pytest.approx(
        max(np.loadtxt(project.folder / "samples" / name).max() for name in trained_on)
    )
    assert (kept["shape"], kept["used"]) == ([6], 4)
    rows = list(csv.DictReader(project.output("predict", "exported", "samples/C/2.readings", "samples/A").splitlines()))
    assert [row["grade"] for row in rows] == ["C"] + ["A"] * 15


def test_the_stage_is_run_cached_planned_forced_and_cleaned(project):
    stages = ["scan", "convert", "mean", "peak", "train", "evaluate", "export"]
    assert redone(project.summary) == stages and project.summary["metrics"]["train/peak"] == 1
    assert redone(project.run()) == []
    assert redone(project.run("dry_run=true", "force=peak")) == stages[3:]
    other = project.run("until=peak", "data.split_seed=1")
    assert (other["status"], redone(other)) == ("stopped", stages[:4])
    assert json.loads(Path(other["stages"]["convert"]["path"], "conversion.json").read_bytes())["decoded"] == 0
    project.output("clean", "--yes")
    assert [str(path) for path in (project.folder / "workspace" / "peak").iterdir()] == [
        project.summary["stages"]["peak"]["path"]
    ]
