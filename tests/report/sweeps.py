"""Sweeps with chosen results, and their pages, without the time that training takes."""

import itertools
import json
from dataclasses import asdict

from orchestrator.config.overrides import Override
from orchestrator.pipeline.summary import Summary
from orchestrator.sweeps.page import linked_runs, page_path, write_page
from orchestrator.sweeps.ranking import rank
from orchestrator.workspace.files import content_key
from orchestrator.workspace.journal import JOURNAL, Event
from orchestrator.workspace.records import RECORD, RunRecord, SweepRecord

SAMPLES, EPOCHS = 640, 8


def grid(axes):
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def trial(workspace, values, score, status="finished", *, monitor="val/accuracy", trained=True, **fields):
    """One that is pruned or fails has trained for a quarter of the epochs."""
    varied, batch_size = tuple(itertools.starmap(Override, values.items())), values.get("solver.batch_size", 32)
    per_epoch, epochs = SAMPLES // batch_size, EPOCHS if status == "finished" else EPOCHS // 4
    key, metrics = content_key(repr(values)), {} if score is None else {monitor: score}
    summary = Summary(
        pipeline="job", status=status, run_key=key, metrics=metrics, iterations=epochs * per_epoch, **fields
    )
    if trained:
        events = [
            Event("train", epoch * per_epoch, {"train/loss": 2 / (1 + epoch * (score or 0))}) for epoch in range(epochs)
        ]
        for epoch in range(1, epochs + 1) if metrics and monitor.startswith("val/") else ():
            events.append(Event("val", epoch * per_epoch, {monitor: score * (epoch / epochs) ** 0.3}))
        record = RunRecord(
            **{"key": key, "name": key, "pipeline": "job", "experiment": "job", "monitor": monitor, "maximise": True},
            settings={"solver": {"batch_size": batch_size, "iter_size": 1}},
            tags={"data.samples.train": str(SAMPLES)},
            stages={"train": key},
            max_iter=EPOCHS * per_epoch,
        )
        journal = "".join(json.dumps(asdict(event)) + "\n" for event in events)
        files = {record.folder(workspace) / RECORD: record.model_dump_json()}
        for path, text in (files | {workspace.stage("train", key) / JOURNAL: journal}).items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    return varied, summary


def page_of(workspace, trials, axes=(), *, monitor="val/accuracy", maximise=True, name="job sweep", **fields):
    ranking = rank(trials, monitor, maximise)
    shared = {"pipeline": "job", "experiment": "job", "monitor": monitor, "maximise": maximise}
    record = SweepRecord(key=content_key(name), name=name, runs=linked_runs(ranking), **shared, **fields)
    write_page(workspace, record, ranking, axes)
    return page_path(workspace, record)
