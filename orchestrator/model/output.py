"""Predictions as CSV or JSON lines, written as they come."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import numpy as np

from orchestrator.engine.decisions import as_cell, confidence, output_names, ranking, shortest
from orchestrator.errors import InputError, Problem
from orchestrator.formats.spreadsheet import csv_writer
from orchestrator.labels import LabelMap
from orchestrator.model.predictions import Predictions
from orchestrator.network.layout import shown
from orchestrator.options import Shape


def check_printable(labels: LabelMap, shape: Shape, top: int | None, as_json: bool) -> None:
    """`shape` is of one sample's output."""
    has_classes = labels.task in {"classify", "multilabel"}
    if top and not (has_classes and math.prod(shape[1:]) == 1):
        message = "--top ranks the classes of one label, and this model predicts something else"
        raise InputError(Problem(message, "leave out --top; --json gives every score"))
    if not as_json and sum(size > 1 for size in shape[labels.task == "classify" :]) > 1:
        message = f"this model gives {shown(shape)} values for each input, which do not fit a row of a table"
        raise InputError(Problem(message, "save them with `--out FILE.npz`, or print them with --json"))


def write_csv(stream: TextIO, batches: Iterable[Predictions], labels: LabelMap, top: int | None) -> None:
    writer = csv_writer(stream)
    for index, batch in enumerate(batches):
        header, cells = zip(*_columns(batch, labels, top), strict=True)
        if index == 0:
            writer.writerow(header)
        writer.writerows(zip(*cells, strict=True))
        stream.flush()


def _columns(batch: Predictions, labels: LabelMap, top: int | None) -> Iterator[tuple[str, list]]:
    yield "input", batch.inputs
    rows = batch.scores.reshape(len(batch), -1)
    if labels.task in {"regress", "custom"}:
        names = ["label"] if rows.shape[1] == 1 else output_names(labels, rows.shape[1])
        yield from zip(names, shortest(rows.T), strict=True)
        return
    yield "label", [as_cell(label) for label in batch.labels]
    yield "score", shortest(confidence(labels, batch.scores))
    if top:
        first = int(labels.task == "classify")  # Its best class is the label.
        for rank, pairs in list(enumerate(zip(*_best(rows, labels, top), strict=True)))[first:]:
            yield f"label_{rank + 1}", [pair["label"] for pair in pairs]
            yield f"score_{rank + 1}", [pair["score"] for pair in pairs]


def _best(rows: np.ndarray, labels: LabelMap, top: int) -> list[list[dict[str, Any]]]:
    names, order = output_names(labels, rows.shape[1]), ranking(rows)[:, :top]
    return [
        [{"label": names[index], "score": score} for index, score in zip(indices, scores, strict=True)]
        for indices, scores in zip(order, shortest(np.take_along_axis(rows, order, axis=1)), strict=True)
    ]


def write_json(stream: TextIO, batches: Iterable[Predictions], labels: LabelMap, top: int | None) -> None:
    for batch in batches:
        best = _best(batch.scores.reshape(len(batch), -1), labels, top) if top else None
        for index, row in enumerate(batch):
            line = {"input": row.input, "label": row.label, "scores": shortest(row.scores)}
            stream.write(json_line(line | {"top": best[index]} if best else line))
        stream.flush()


def json_line(content: Any) -> str:
    """JSON has no NaN or infinity, so they become null."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda name: None)) + "\n"
