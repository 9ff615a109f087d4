"""Workspaces written as training writes them, without the seconds that training takes."""

import shutil
import time

import numpy as np

from orchestrator.tracking.client import connect
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.files import content_key, write_text
from orchestrator.workspace.journal import Event, Journal
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import RunRecord, SweepRecord
from orchestrator.workspace.snapshots import Snapshot, write_snapshot


def train(workspace, record, first, last):
    """An event every ten iterations, and a snapshot at the last."""
    folder = workspace.stage("train", record.stages["train"])
    folder.mkdir(parents=True, exist_ok=True)
    journal = Journal(folder)
    for iteration in range(first, last, 10):
        journal.append(Event("train", iteration, {"train/loss": 1 / (1 + iteration), "lr": 0.1}))
        journal.append(Event("val", iteration + 10, {"val/accuracy": (iteration + 10) / 1000}))
    write_snapshot(folder, Snapshot(last, {"w": np.full(1000, last, np.float32)}))


def stage(workspace, name, key, files):
    def build(folder):
        for file, text in files.items():
            (folder / file).write_text(text)

    ensure(workspace, name, key, build, Observer())
    return key


def start(workspace, name="job", *, training=None, max_iter=30, **fields):
    defaults = {
        "key": content_key(name),
        "name": name,
        "pipeline": "job",
        "experiment": "job",
        "monitor": "val/accuracy",
        "maximise": True,
        "settings": {"solver": {"base_lr": 0.1, "display": 10}, "convert": {"resize": [8, 8]}},
        "stages": {
            "convert": stage(workspace, "convert", content_key("data"), {"train.h5": "pixels"}),
            "train": content_key(training or name),
        },
    }
    record = RunRecord(max_iter=max_iter, **defaults | fields)
    write_text(record.folder(workspace) / "pipeline.yaml", "seed: 0\n")
    record.save(workspace)
    return record


def finish(workspace, record, model=None):
    record.stages["evaluate"] = stage(workspace, "evaluate", record.key, {"report.html": "<p>", "converge.png": "png"})
    if model:
        record.stages["export"] = record.key
        ensure(workspace, "export", record.key, lambda to: shutil.copytree(model, to, dirs_exist_ok=True), Observer())
    record.status, record.reason, record.iterations, record.ended = "finished", None, record.max_iter, time.time()
    record.metrics = {"train/loss": 0.1, "val/accuracy": record.max_iter / 1000, "test/accuracy": 0.5} | record.metrics
    record.save(workspace)
    return record


def finished(workspace, name="job", model=None, **fields):
    record = start(workspace, name, **fields)
    train(workspace, record, 0, record.max_iter)
    return finish(workspace, record, model)


def sweep(workspace, name="sweep", **fields):
    shared = {"pipeline": "job", "experiment": "job", "monitor": "val/accuracy", "maximise": True}
    record = SweepRecord(key=content_key(name), name=name, **shared | fields)
    record.save(workspace)
    return record


def stored_runs(store, view="ALL"):
    from mlflow.entities import ViewType

    client = connect(store)
    experiments = [experiment.experiment_id for experiment in client.search_experiments(ViewType.ALL)]
    return client.search_runs(experiments, run_view_type=getattr(ViewType, view))


def steps(store, run_id, metric="train/loss"):
    return sorted(point.step for point in connect(store).get_metric_history(run_id, metric))


def artifacts(store, run_id):
    from mlflow.artifacts import list_artifacts

    root = connect(store).get_run(run_id).info.artifact_uri
    listed = (
        *list_artifacts(root, tracking_uri=store.uri),
        *list_artifacts(f"{root}/snapshots", tracking_uri=store.uri),
    )
    return sorted(entry.path.rpartition("/")[2] for entry in listed if not entry.is_dir)


def collect_garbage(store):
    import mlflow.cli

    try:
        mlflow.cli.gc.main(["--backend-store-uri", store.uri, "--tracking-uri", store.uri], standalone_mode=False)
    finally:
        mlflow.set_tracking_uri(None)  # The command leaves it in the environment.


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value
