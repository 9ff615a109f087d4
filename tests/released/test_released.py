"""What each release stored still opens. These folders are never made again: a failure here is the code's."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import orchestrator
from orchestrator.cli.workspace_commands import runs
from orchestrator.workspace.journal import read_events
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.records import all_runs

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
OTHERS = [
    (release, name)
    for release in RELEASES
    for name in json.loads((release / "expected.json").read_bytes()).get("others", ())
]
ROUNDING = 1e-4
"""Another processor adds in another order."""


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    """Goes into a copy of the release's project."""
    monkeypatch.chdir(shutil.copytree(request.param / "project", tmp_path / "project"))
    return json.loads((request.param / "expected.json").read_bytes())


def cached(summary):
    return {name for name, stage in summary.stages.items() if stage.cached}


def test_the_pipeline_file_finds_its_finished_stages(expected):
    assert cached(orchestrator.run("colours.yaml", {"dry_run": True})) >= {"scan", "convert", "mean", "train"}


@pytest.mark.slow
def test_the_runs_are_listed(expected, capsys):
    runs()
    listed = capsys.readouterr().out
    assert listed.count("finished") == listed.count("killed") == 1


@pytest.mark.slow
@pytest.mark.parametrize("model", ["colours", "exported"])
def test_the_finished_run_and_its_export_predict_as_they_did(expected, model):
    predictions = orchestrator.load(model).predict("val.txt")
    np.testing.assert_allclose(predictions.scores, expected["finished"]["scores"], atol=ROUNDING)
    assert predictions.labels == [("blue", "green", "red")[best] for best in predictions.scores.argmax(axis=1)]


@pytest.mark.slow
@pytest.mark.parametrize(("expected", "name"), OTHERS, indirect=["expected"], ids=lambda each: Path(each).name)
def test_other_kinds_of_run_predict_as_they_did_and_are_not_trained_again(expected, name):
    own = expected["others"][name]
    scores = orchestrator.load(name, workspace="others").predict(own["input"]).scores
    np.testing.assert_allclose(scores, own["scores"], rtol=ROUNDING, atol=ROUNDING)
    overrides = {"workspace": "others", "dry_run": True}
    for summary in orchestrator.sweep(f"{name}.yaml", own.get("sweep", {"seed": [0]}), overrides):
        assert cached(summary) >= summary.stages.keys() - {"evaluate", "export"} >= {"train"}


@pytest.mark.slow
def test_the_finished_run_is_not_trained_again(expected):
    ended = all_runs(Workspace.at("workspace"))[0].ended
    summary = orchestrator.run("colours.yaml")
    assert all_runs(Workspace.at("workspace"))[0].ended == ended
    assert cached(summary) >= {"scan", "convert", "mean", "train", "export"}
    assert summary.weights_sha256 == expected["finished"]["weights_sha256"]


@pytest.mark.slow
def test_the_interrupted_run_goes_on_to_where_an_unbroken_one_ended(expected):
    workspace = Workspace.at("workspace")
    finished, interrupted = all_runs(workspace)
    summary = orchestrator.run("colours.yaml", {"solver": expected["interrupted"]["solver"], "device": "cpu"})
    assert summary.run_key == interrupted.key and 0 < summary.resumed_from < summary.iterations
    scores = orchestrator.load(summary.run_id).predict("val.txt").scores
    np.testing.assert_allclose(scores, expected["interrupted"]["scores"], atol=ROUNDING)

    def metrics_after_the_interruption(run):
        events = read_events(workspace.stage("train", run.stages["train"]), run.max_iter)
        return {name for event in events if event.iteration > summary.resumed_from for name in event.metrics}

    assert metrics_after_the_interruption(interrupted) >= metrics_after_the_interruption(finished)
