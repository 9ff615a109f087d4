"""Finished work is never done again, and changed input is always noticed."""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support import Listener, command, run_here, write_project

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    pipeline = write_project(tmp_path_factory.mktemp("finished"))
    return pipeline, run_here(pipeline)


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copytree(finished[0].parent, tmp_path / "copy") / "job.yaml"


def redone(summary):
    return [name for name, stage in summary.stages.items() if not stage.cached]


def test_a_first_run_fills_every_stage(finished):
    summary = finished[1]
    assert redone(summary) == ["scan", "convert", "mean", "train", "evaluate", "export"]
    assert (summary.status, summary.iterations, summary.device) == ("finished", 40, "cpu")
    assert summary.samples == {"train": 36, "val": 13, "skipped": 0}
    held = {
        "convert": ["train_lmdb/data.mdb", "val_lmdb/data.mdb"],
        "mean": ["mean.binaryproto", "mean.npy"],
        "train": ["snapshots/iter_00000020.safetensors", "snapshots/iter_00000040.safetensors"],
        "evaluate": ["report.html", "converge.png", "predictions.csv"],
        "export": ["model.json", "weights.safetensors"],
    }
    for stage, names in held.items():
        assert all((Path(summary.stages[stage].path) / name).is_file() for name in names)


def test_mlflow_has_its_parameters_curves_and_files(finished):
    from mlflow import MlflowClient

    client, run_id = MlflowClient(f"sqlite:///{finished[0].parent}/workspace/mlflow.db"), finished[1].run_id
    data = client.get_run(run_id).data
    assert (data.params["solver.base_lr"], data.params["network.layers.fc1.num_output"]) == ("0.01", "16")
    assert {"train/loss", "train/accuracy", "val/loss", "val/accuracy", "lr", "samples_per_second"} <= set(data.metrics)
    assert [point.step for point in client.get_metric_history(run_id, "val/loss")] == [10, 20, 30, 40]
    files = {entry.path for entry in client.list_artifacts(run_id)}
    assert {"pipeline.yaml", "snapshots", "report.html", "converge.png", "model"} <= files


def test_a_second_run_does_nothing_and_says_the_same(finished):
    pipeline, first = finished
    second = run_here(pipeline)
    assert redone(second) == []
    assert second.model_dump(exclude={"stages"}) == first.model_dump(exclude={"stages"})


@pytest.mark.parametrize("arguments", [[], ["dry_run=true"]])
def test_a_cached_or_dry_run_loads_neither_tensorflow_nor_mlflow(finished, arguments):
    traced = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = command(finished[0].parent, "run", "pipeline=job.yaml", *arguments, env=traced)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines() if line.startswith("import time")}
    assert done.returncode == 0
    assert "pydantic" in imported
    assert not imported & {"tensorflow", "mlflow"}


def test_a_copied_project_is_still_cached(finished, copied):
    summary = run_here(copied)
    assert (redone(summary), summary.run_id) == ([], finished[1].run_id)


def test_another_solver_repeats_only_training_and_what_follows(copied):
    assert redone(run_here(copied, solver={"base_lr": 0.02}, dry_run=True)) == ["train", "evaluate", "export"]


def test_one_changed_image_is_noticed_though_its_time_is_kept(copied):
    image = copied.parent / "train" / "5.png"
    run_here(copied, until="scan")
    before = image.stat()
    cv2.imwrite(str(image), np.full((8, 8), 9, np.uint8))
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone(run_here(copied, dry_run=True)) == ["scan", "convert", "mean", "train", "evaluate", "export"]


def test_force_repeats_a_stage_and_those_after_it(finished, copied):
    summary = run_here(copied, force="mean")
    assert redone(summary) == ["mean", "train", "evaluate", "export"]
    assert summary.weights_sha256 == finished[1].weights_sha256
    assert summary.run_id != finished[1].run_id


@pytest.mark.parametrize("stage", ["convert", "train", "export"])
def test_a_deleted_stage_is_made_again_for_the_same_run(finished, copied, stage):
    shutil.rmtree(copied.parent / "workspace" / stage)
    summary = run_here(copied)
    assert redone(summary) == [stage]
    assert (summary.weights_sha256, summary.run_id) == (finished[1].weights_sha256, finished[1].run_id)


@pytest.mark.parametrize("name", ["record.json", "published-*.json", "endings/*.json", "journal.jsonl"])
def test_a_damaged_file_of_the_workspace_costs_no_training(finished, copied, name):
    (path,) = (copied.parent / "workspace").rglob(name)
    path.write_bytes(bytes(20) + path.read_bytes()[20:])
    listener = Listener()
    summary = run_here(copied, listener)
    assert (summary.weights_sha256, summary.metrics) == (finished[1].weights_sha256, finished[1].metrics)
    assert summary.stages["train"].cached or summary.resumed_from == 40
    assert ("curves lack 1 damaged" in listener.text) == (name == "journal.jsonl")


def test_settings_that_change_no_weight_train_nothing_but_are_heeded_or_explained(finished, copied):
    listener = Listener()
    summary = run_here(copied, listener, solver={"display": 1, "keep_snapshots": 1})
    assert (redone(summary), summary.run_id) == ([], finished[1].run_id)
    assert "another solver.display." in listener.text
    kept = [f"iter_{iteration:08d}.safetensors" for iteration in {summary.best_iteration, 40}]
    assert sorted(path.name for path in copied.parent.rglob("iter_*")) == sorted(2 * kept)  # MLflow's too.


def test_until_stops_after_its_stage(tmp_path):
    summary = run_here(write_project(tmp_path), until="convert")
    assert (list(summary.stages), summary.status, summary.run_id) == (["scan", "convert"], "stopped", None)
    assert not (tmp_path / "workspace" / "mlflow.db").exists()


def test_a_dry_run_of_the_example_writes_only_its_summary(tmp_path):
    done = command(tmp_path, "run", "pipeline=mytask", "dry_run=true", "summary=plan.json")
    assert done.returncode == 0, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["plan.json"]
    assert all(word in done.stdout for word in ("conv1", "32×8×8", "epochs", "Memory", "Disk"))
