"""A trained model on other labelled data, scored and reported as validation is."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from orchestrator.data.dataset import Field
from orchestrator.data.labelled import open_labelled
from orchestrator.data.texts import counted
from orchestrator.engine.scoring import Scorer
from orchestrator.errors import InputError, Place, Problem, Problems
from orchestrator.model.arrays import refuse_unscaled, require_byte_range, takes_fractions
from orchestrator.model.deployed import Deployed
from orchestrator.model.folder import Model
from orchestrator.model.settings import Settings, for_source
from orchestrator.network.layout import shown
from orchestrator.report.write import Report
from orchestrator.tasks.section import ScoredSplit
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.outputs import REPORT

SPLIT = "test"
_ROWS_TRIED = 32
_OUR_STARTS = {
    REPORT: b"default-src 'none'; img-src data:; style-src 'unsafe-inline'",
    "predictions.csv": b"split,input,",
    "confusion_test.png": None,
    "scatter_test.png": None,
}
"""The files of an evaluation, and what each holds near its start."""


def score_data(model: Model, path: Path, settings: Settings, observer: Observer) -> ScoredSplit:
    preprocessing = model.preprocessing
    source = for_source(preprocessing, path, settings)
    split = open_labelled(path, model.task, preprocessing.reading, observer, **source)
    _require_fields(model, split.fields, path)
    if preprocessing.dtype == "uint8" != split.fields["data"].dtype:
        require_byte_range(split.take(np.arange(min(len(split), _ROWS_TRIED)))["data"], Place(path))
    elif takes_fractions(preprocessing):
        refuse_unscaled(split.take(np.arange(min(len(split), _ROWS_TRIED)))["data"], preprocessing, Place(path))
    deployed = Deployed(model)
    rows = deployed.rows_at_once(math.prod(preprocessing.shape))
    with observer.progress("Scoring", len(split)) as advance:
        result = Scorer(model.network, preprocessing, model.task).score(model.weights, split, rows, advance=advance)
    if not result.metrics:
        message = "this network has no loss or accuracy layer to score it with"
        raise InputError(Problem(message, "`orchestrator predict` gives its outputs"))
    if deployed.task.exclusive and result.truth is not None:  # Labels that are taken as stored may be any number.
        classes, truth = len(deployed.task.labels.names), result.truth[:]
        if strays := int(((truth < 0) | (truth >= classes)).sum()):
            observer.warn(f"The model's labels are 0 to {classes - 1}; {counted(strays, 'sample')} here had another.")
    return result


def _require_fields(model: Model, fields: Mapping[str, Field], path: Path) -> None:
    problems = Problems()
    stored = {"data": model.preprocessing.shape, **model.preprocessing.pictures}
    for name, shape in (model.network.test.inputs | {"data": ()}).items():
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
    from orchestrator.report.write import write_report

    write_report(folder, Report(title, model.task, {SPLIT: scored}, network=model.network.summary()))
