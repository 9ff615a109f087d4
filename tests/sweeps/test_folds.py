"""Folds share the work that is the same for all, and nothing that is fitted."""

import contextlib
import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import orchestrator
from orchestrator.config.overrides import Override
from orchestrator.data.mean import read_mean
from orchestrator.errors import InputError
from orchestrator.labels import Units
from orchestrator.pipeline.locate import locate_model
from orchestrator.pipeline.run_samples import RunSamples
from orchestrator.pipeline.stages.convert import datasets_of
from orchestrator.pipeline.summary import Summary
from orchestrator.sweeps.folds import on_all_data, write_predictions
from orchestrator.sweeps.trials import FOLD, Space
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import read_run
from tests.inference.making import LINEAR
from tests.pipeline.test_features import COPY, HEAD, changed, kept, plan_of, project
from tests.support import Listener, run_here, write_list, write_pipeline, write_project


def fold(pipeline, number, **sections):
    return changed(pipeline, **sections | {"data": sections.get("data", {}) | {"fold": f"{number}/3"}})


def images_of(plan, split):
    with datasets_of(plan) as datasets:
        return datasets[split].take(np.arange(len(datasets[split])))["data"]


def test_each_fold_measures_its_own_mean_on_one_conversion(tmp_path):
    pipeline, listener = write_project(tmp_path, mean={"kind": "image", "std": True}), Listener()
    runs = [run_here(fold(pipeline, number), listener, until="mean") for number in (1, 2)]
    assert [run.stages["convert"].cached for run in runs] == [False, True]
    assert runs[1].samples == {"train": 24, "val": 12, "skipped": 0}
    assert listener.text.count("Folds take the place of data.val") == 2
    train = images_of(plan_of(fold(pipeline, 2)), "train")
    mean, std = read_mean(Path(runs[1].stages["mean"].path))
    np.testing.assert_allclose(mean, train.mean(axis=0), rtol=1e-5)
    assert std == pytest.approx([train.std()])
    whole = run_here(changed(pipeline, data={"val": 0}), until="mean")
    assert [stage.cached for stage in whole.stages.values()] == [False, True, False]


def test_a_tables_fit_sees_the_training_part_alone(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.random(45), "town": ["lone", *"ab" * 22], "price": random.random(45) * 900})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    data = {"train": "rows.csv", "task": "regress", "columns": {"label": "price"}}
    pipeline = write_pipeline(tmp_path / "job.yaml", {"data": data, "network": {"preset": "tabular"}})
    plans = [plan_of(fold(pipeline, number)) for number in (1, 2, 3)]
    for plan in plans:
        train, encoding = frame.iloc[plan.scan.splits["train"].rows], plan.manifest.learned["data"]["encoding"]
        assert set(encoding.categories[1]) == set(train["town"])
        assert encoding.fills[0] == pytest.approx(train["size"].quantile(interpolation="higher"))
        assert Units(*plan.labels.units).centre[0] == pytest.approx(train["price"].mean(), abs=1)
    assert len({plan.key("mean") for plan in plans}) == len({plan.train_key for plan in plans}) == 3


@pytest.mark.parametrize("views", [{}, {"views": 2, "mirror": True}])
def test_features_are_computed_once_for_all_folds_and_for_all_the_data(tmp_path, views):
    layers = {"copy": COPY, "fc": HEAD}
    pipeline = project(tmp_path, layers, "copy", transform={"scale": 1, **views}, data={"on_error": "skip"})
    (tmp_path / "train/5.png").write_bytes((tmp_path / "train/5.png").read_bytes()[:60])
    for number in (1, 2, 3):
        own, listener = fold(pipeline, number), Listener()
        (val,), (train,) = kept(own, "val", listener=listener), kept(own)
        assert ("features: cached" in listener.text) == (number > 1)
        np.testing.assert_allclose(val["data"], images_of(plan_of(own), "val") - 40.0, atol=1e-4)
        unmirrored = images_of(plan_of(own), "train") - 40.0
        np.testing.assert_allclose(np.sort(train["data"]), np.sort(unmirrored), atol=1e-4)
    run_here(changed(pipeline, data={"val": 0}), listener := Listener(), until="features")
    assert ("features of 0 samples" if views else "features: cached") in listener.text


def test_features_behind_a_measured_mean_are_each_folds_own(tmp_path):
    pipeline = project(tmp_path, mean={"kind": "channel"})
    first, second = (plan_of(fold(pipeline, number)) for number in (1, 2))
    assert first.key("features") != second.key("features")
    assert "Each fold computes its own" in first.keeping.note


def test_a_fold_without_a_readable_sample_is_refused(tmp_path):
    pipeline = write_project(tmp_path, data={"on_error": "skip"})
    (tmp_path / "train/5.png").write_bytes((tmp_path / "train/5.png").read_bytes()[:60])
    number = plan_of(changed(pipeline, data={"fold": "1/36"})).scan.folds[5] + 1
    with pytest.raises(InputError, match="no val sample of the fold"):
        run_here(changed(pipeline, data={"fold": f"{number}/36"}), until="convert")


def test_the_same_pixels_in_two_folds_are_one_finding_for_all(tmp_path):
    pipeline = write_project(tmp_path)
    with (tmp_path / "train.txt").open("a") as listed:
        for number in range(6):
            Image.open(tmp_path / f"train/{number}.png").save(tmp_path / f"train/{number}.bmp")
            listed.write(f"train/{number}.bmp {number % 3}\n")
    first, second = (run_here(fold(pipeline, number), until="convert").findings for number in (1, 2))
    folds = plan_of(fold(pipeline, 1)).scan.folds
    assert first == second
    assert [each.count for each in first if each.kind == "leak"] == [2 * (folds[:6] != folds[36:]).sum()]


@pytest.fixture(scope="module")
def crossed(tmp_path_factory):
    """Two folds that stop early, as `(candidate, summary)`."""
    folder = tmp_path_factory.mktemp("crossed")
    write_list(folder, "all", [0, 1, 2] * 6)
    write_list(folder, "test", [0, 1, 2])
    (folder / "all/1.png").write_bytes((folder / "all/1.png").read_bytes()[:60])
    solver = {"batch_size": 4, "epochs": 30, "test_interval": 2, "early_stop": 1, "monitor": "val/accuracy"}
    data = {"train": "all.txt", "test": "test.txt", "on_error": "skip"}
    write_pipeline(folder / "job.yaml", {"data": data, "network": {"layers": LINEAR}, "solver": solver})
    with contextlib.chdir(folder):
        summaries = [orchestrator.run("job.yaml", {FOLD: f"{number}/2"}) for number in (1, 2)]
        candidates = Space([[Override("pipeline", "job.yaml")], [Override("folds", 2)]], [], None).grid()
    return folder, list(zip(candidates, summaries, strict=True))


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.slow
def test_out_of_fold_predictions_have_each_sample_once(crossed, tmp_path):
    results, path = crossed[1], tmp_path / "predictions.csv"
    write_predictions(tmp_path, results)
    rows, written = rows_of(path), path.stat().st_ino
    assert sorted(row["input"] for row in rows) == sorted(f"all/{number}.png" for number in range(18) if number != 1)
    for number, (_, summary) in enumerate(results, 1):
        right = [int(row["correct"]) for row in rows if row["fold"] == str(number)]
        assert np.mean(right) == pytest.approx(summary.metrics["val/accuracy"]) and "test/accuracy" in summary.metrics
    write_predictions(tmp_path, results)
    assert path.stat().st_ino == written
    write_predictions(tmp_path, [results[0], (results[1][0], results[1][1].model_copy(update={"stages": {}}))])
    assert not path.exists()


@pytest.mark.slow
def test_the_overrides_train_on_all_the_data_for_as_long_as_the_folds_needed(crossed, tmp_path, monkeypatch):
    folder, results = crossed
    monkeypatch.chdir(folder)
    workspace = Workspace.at("workspace")
    planned = orchestrator.run("job.yaml", [*map(str, on_all_data(workspace, results)), "dry_run=true"])
    assert planned.samples == {"train": 17, "val": 0, "test": 3, "skipped": 1} and planned.stages["convert"].cached
    epochs = [summary.final_iteration * 4 / summary.samples["train"] for _, summary in results]
    assert planned.iterations == pytest.approx(np.mean(epochs) * 17 / 4, abs=1.5)
    lost = results[0][0], Summary(pipeline="job", status="failed", reason="its process died")
    assert on_all_data(workspace, [lost, results[1]]) == on_all_data(workspace, results[1:]) != []

    def as_if(section, **settings):
        for _, summary in results:
            record = read_run(workspace, summary.run_key).model_copy(update={"max_iter": 1000, "final_iteration": 100})
            record.settings[section] |= settings
            record.save(Workspace.at(tmp_path))
        return on_all_data(Workspace.at(tmp_path), results)

    assert as_if("data", val=str(folder / "test.txt")) == []
    assert as_if("solver", epochs=None)[-1] == Override("solver.max_iter", 100)
    assert as_if("solver", epochs=None, lr_policy="cosine")[-1].value == pytest.approx(200, abs=5)


@pytest.mark.slow
def test_a_folds_samples_are_found_again(crossed, tmp_path, monkeypatch):
    folder, (_, (_, summary)) = crossed
    monkeypatch.chdir(folder)
    workspace = Workspace.at(shutil.copytree(folder / "workspace", tmp_path / "workspace"))
    again = orchestrator.run(f"workspace/runs/{summary.run_key}/pipeline.yaml", {"dry_run": True})
    assert again.stages["train"].cached and again.samples == summary.samples

    def leaked(number):
        tuned = orchestrator.run("job.yaml", {FOLD: number, "network.weights": summary.run_key, "dry_run": True})
        return sum(finding.count for finding in tuned.findings if finding.kind == "leak")

    assert (leaked("1/2"), leaked("2/2")) == (summary.samples["train"], 0)
    names = [row["input"] for row in rows_of(Path(summary.stages["evaluate"].path, "predictions.csv"))][:-3]
    model = locate_model(summary.run_key, workspace)
    for gone in ("features", "scan"):  # Without the scan's folder, the files are read.
        shutil.rmtree(workspace.root / gone, ignore_errors=True)
        with RunSamples(model, summary.run_key, workspace, {}, {}, Observer()) as samples:
            val = samples.split("val", {"data": (1, 8, 8)})
            assert (val.take(np.arange(val.count))["data"][:, 0] == [Image.open(name) for name in names]).all()
