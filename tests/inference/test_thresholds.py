"""A multilabel model's thresholds, in every way of predicting; and a table's columns by their worth."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import orchestrator
from orchestrator.cli.model_commands import evaluate, export, predict
from orchestrator.system import path_of_uri
from orchestrator.tracking.client import connect
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.records import all_runs
from tests.report.pages import Page
from tests.support import Listener, run_here, write_pipeline

pytestmark = pytest.mark.slow
NAMES = ["moss", "rust"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """`rust` is on a third of the deepest rows, so its probability stays below a half."""
    folder, random = tmp_path_factory.mktemp("tags"), np.random.default_rng(0)
    for name in ("train", "val", "test"):
        table = pd.DataFrame(random.normal(size=(300, 3)).round(2), columns=["noise", "depth", "slope"])
        table["moss"] = (table.slope + random.normal(size=300) / 4 > 0).astype(int)
        table["rust"] = ((table.depth > 0) & (random.random(300) < 0.25)).astype(int)
        table.to_csv(folder / f"{name}.csv", index=False)
    data = {name: f"{name}.csv" for name in ("train", "val", "test")} | {
        "task": "multilabel",
        "columns": {"label": NAMES},
    }
    network = {"layers": {"fc": {"type": "InnerProduct", "num_output": "classes"}}}
    pipeline = write_pipeline(
        folder / "job.yaml", {"data": data, "network": network, "solver": {"max_iter": 150, "base_lr": 0.05}}
    )
    return folder, run_here(pipeline, listener := Listener()), listener.text


@pytest.fixture
def summary(trained, monkeypatch):
    monkeypatch.chdir(trained[0])
    return trained[1]


def printed(capsys):
    return [row["label"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))]


def test_every_way_of_predicting_uses_them(summary, capsys):
    import mlflow

    export("job", Path("out"), "caffe")
    thresholds, found = np.loadtxt("out/thresholds.txt", np.float32), orchestrator.load("job").predict("test.csv")
    assert thresholds[1] < 0.5 and "thresholds.txt" in Path("out/README.md").read_text()
    expected = [";".join(np.array(NAMES)[row]) for row in found.scores > thresholds]
    assert sum("rust" in each for each in expected) > 30 and list(map(";".join, found.labels)) == expected
    for model, more in (("job", {}), ("out", {}), ("job", {"snapshot": "150"})):
        predict(model, [Path("test.csv")], **more)
        assert printed(capsys) == expected
    client = connect(Store.resolve(Workspace.at("workspace")))
    logged = client.get_logged_model(client.get_run(summary.run_id).outputs.model_outputs[0].model_id)
    served = mlflow.pyfunc.load_model(path_of_uri(logged.artifact_location))
    assert served.predict(pd.read_csv("test.csv").drop(columns=NAMES))["label"].tolist() == expected

    predict("job", [Path("test.csv")], threshold=0.9)
    assert printed(capsys) == [";".join(np.array(NAMES)[row]) for row in found.scores > 0.9]


def test_a_tuned_figure_says_so_and_the_plain_one_stays_that_of_the_curve(summary, trained, capsys):
    def macro_f1(split, **more):
        said = orchestrator.load("job").predict(f"{split}.csv", **more).labels
        return f1_score(
            pd.read_csv(f"{split}.csv")[NAMES], [[name in own for name in NAMES] for own in said], average="macro"
        )

    metrics = summary.metrics
    assert (
        metrics["val/macro_f1"]
        == pytest.approx(macro_f1("val", threshold=0.5))
        == summary.history["val/macro_f1"].iloc[-1]
    )
    assert metrics["val/macro_f1_tuned"] == pytest.approx(macro_f1("val")) != metrics["val/macro_f1"]
    assert metrics["test/macro_f1"] == pytest.approx(macro_f1("test")) and "test/macro_f1_tuned" not in metrics
    evaluate("job", Path("test.csv"), as_json=True)
    assert json.loads(capsys.readouterr().out)["metrics"]["macro_f1"] == metrics["test/macro_f1"]
    page = Page(Path(summary.stages["evaluate"].path)).text
    assert f"Macro F1 {metrics['val/macro_f1_tuned']:.4g} tuned on these samples" in page
    assert f"Macro F1 {metrics['test/macro_f1']:.4g} Average precision" in page
    assert "chosen on validation" in trained[2]


def test_the_report_ranks_the_columns(summary):
    ranking = Page(Path(summary.stages["evaluate"].path)).text.split("F1 falls by ")[1].split()[:6]
    assert ranking[::2] == ["slope", "depth", "noise"] and float(ranking[1]) > 0.2 > 0.02 > abs(float(ranking[5]))


def test_a_model_that_was_stored_without_them_stays_so_beside_a_new_run_of_its_training(summary, tmp_path):
    pipeline = shutil.copytree(Path.cwd(), tmp_path / "copy") / "job.yaml"
    (record,) = all_runs(workspace := Workspace.at(pipeline.parent / "workspace"))
    record.model_copy(update={"tunes": False}).save(workspace)
    old = run_here(pipeline, force="evaluate")
    new = orchestrator.run(pipeline, {"tracking.run_name": "new", "workspace": str(workspace.root)})
    assert new.stages["train"].cached and run_here(pipeline).stages["export"].cached
    for run, is_tuned in ((old, False), (new, True)):
        thresholds = orchestrator.load(run.run_id, workspace=workspace.root).task.labels.thresholds
        assert bool(thresholds) == ("val/f1_tuned" in run.metrics) == is_tuned
