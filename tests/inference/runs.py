"""Runs whose weights all equal the iteration that they are from."""

from dataclasses import replace

import numpy as np

from orchestrator.workspace.snapshots import Snapshot, write_snapshot
from tests.inference.making import make_model
from tests.tracking import records


def model_at(iteration):
    model = make_model()
    return replace(model, weights={name: np.full_like(values, iteration) for name, values in model.weights.items()})


def taken_at(model):
    (iteration,) = {value for values in model.weights.values() for value in values.flat}
    return iteration


def run_with_snapshots(workspace, name="job", **fields):
    record = records.start(workspace, name, **{"best_iteration": 20} | fields)
    model_at(0).save(record.folder(workspace), with_weights=False)
    for iteration in (10, 20, 30):
        folder = workspace.stage("train", record.stages["train"])
        write_snapshot(folder, Snapshot(iteration, model_at(iteration).weights))
    return record


def finished_run(workspace, name="job", **fields):
    record = run_with_snapshots(workspace, name, **fields)
    model_at(record.max_iter).save(final := workspace.root.parent / f"final-{record.key}")
    return records.finish(workspace, record, final)
