"""A trained model on other labelled data, scored and reported as validation is."""

import math
from collections.abc import Mapping
from pathlib import Path

from orchestrator.data.columns import Field
from orchestrator.data.new_data import Settings, open_labelled
from orchestrator.errors import InputError, Place, Problem, Problems, counted
from orchestrator.inference.deployed import Deployed
from orchestrator.inference.model import Model
from orchestrator.inference.scoring import Scorer
from orchestrator.options import shown
from orchestrator.pipeline.explaining import explained
from orchestrator.tasks.section import ScoredSplit
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.outputs import PREDICTIONS, REPORT

SPLIT = "test"

_OUR_STARTS = {
    REPORT: b"default-src 'none'; img-src data:; style-src 'unsafe-inline'",
    PREDICTIONS: b"split,input,",
    "confusion_test.png": None,
    "scatter_test.png": None,
}
"""The files of an evaluation, and what each holds near its start."""


def score_data(model: Model, path: Path, settings: Settings, observer: Observer) -> ScoredSplit:
    dataset = open_labelled(path, model.task, model.data, settings, observer)
    require_fields(model, dataset.fields, path)
    deployed, scorer = Deployed(model), Scorer(model.network, model.preprocessing)
    rows = deployed.rows_at_once(math.prod(model.preprocessing.shape))
    with observer.progress("Scoring", len(dataset)) as advance:
        result = scorer.score(model.weights, model.task, dataset, rows, advance=advance)
    if not result.metrics:
        message = "this network has no loss or accuracy layer to score it with"
        raise InputError(Problem(message, "`orchestrator predict` gives its outputs"))
    if deployed.task.exclusive and result.truth is not None:  # Labels that are taken as stored may be any number.
        classes, truth = len(deployed.task.labels.names), result.truth[:]
        if strays := int(((truth < 0) | (truth >= classes)).sum()):
            observer.warn(f"The model's labels are 0 to {classes - 1}; {counted(strays, 'sample')} here had another.")
    return explained(result, model, dataset, scorer, dataset)


def require_fields(model: Model, fields: Mapping[str, Field], path: Path) -> None:
    problems = Problems()
    stored = {"data": model.preprocessing.shape, **model.preprocessing.pictures}
    for name, shape in model.network.test.inputs.items():
        shape = stored.get(name, shape)
        if name not in fields:
            fix = "`orchestrator predict` takes samples without labels" if name == "label" else "add it to the data"
            problems.add(Problem(f"these samples have no `{name}`", fix, Place(path)))
        elif fields[name].shape != shape:
            message = f"each `{name}` here is {shown(fields[name].shape)}, and the model takes {shown(shape)}"
            problems.add(Problem(message, "give samples like those that it was trained on", Place(path)))
    problems.raise_any()


def check_folder(out: Path) -> None:
    """Only an earlier report's files may be replaced."""
    if out.is_file():
        raise InputError(Problem("this is a file, and the report is a folder", "name a folder", Place(out)))
    for name, start in _OUR_STARTS.items():
        if (path := out / name).is_file():
            with path.open("rb") as file:
                is_ours = start in file.read(400) if start else (out / REPORT).is_file()
            if not is_ours:
                message = "this file is not from an earlier report, and would be written over"
                raise InputError(Problem(message, "give --out another folder", Place(path)))


def write_evaluation(folder: Path, title: str, model: Model, scored: ScoredSplit) -> None:
    from orchestrator.report.write import Report, write_report

    write_report(folder, Report(title, model.task, {SPLIT: scored}, network=model.network))
