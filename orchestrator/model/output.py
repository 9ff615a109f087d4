"""Predictions as CSV or JSON lines, written as they come."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TextIO

from orchestrator.errors import InputError, Problem
from orchestrator.formats.spreadsheet import csv_writer
from orchestrator.model.predictions import Predictions
from orchestrator.options import Shape, shown
from orchestrator.rows import in_blocks
from orchestrator.tasks.classes import best_few
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tasks.task import CsvColumns, Task, shortest


def check_printable(task: Task, shape: Shape, top: int | None, as_json: bool) -> None:
    """`shape` is of one sample's output."""
    if top and not task.ranks(shape):
        message = "--top ranks the classes of one label, and this model predicts something else"
        raise InputError(Problem(message, "leave out --top; --json gives every score"))
    if not as_json and not task.fits_a_row(shape):
        message = f"this model gives {shown(shape)} values for each input, which do not fit a row of a table"
        raise InputError(Problem(message, "save them with `--out FILE.npz`, or print them with --json"))


def write_csv(stream: TextIO, batches: Iterable[Predictions], task: Task, top: int | None) -> None:
    """The layout of `predict`."""
    _write_columns(
        stream, ([("input", batch.inputs), *task.prediction_columns(batch.scores, top)] for batch in batches)
    )


def write_comparison(stream: TextIO, splits: Mapping[str, ScoredSplit], task: Task) -> None:
    """The layout of a report's predictions.csv."""
    titles = ["split", "input", *task.comparison_titles]

    def batches() -> Iterator[CsvColumns]:
        yield [(title, []) for title in titles]
        for name, split in splits.items():
            names, tables = iter(split.names), [rows for rows in (split.scores, split.truth) if rows is not None]
            for scores, *truth in in_blocks(*tables) if split.scores is not None else ():
                first = [[name] * len(scores), list(itertools.islice(names, len(scores)))]
                yield list(zip(titles, first + task.comparison_cells(scores, *truth), strict=True))

    _write_columns(stream, batches())


def _write_columns(stream: TextIO, batches: Iterable[CsvColumns]) -> None:
    writer = csv_writer(stream)
    for index, columns in enumerate(batches):
        header, cells = zip(*columns, strict=True)
        if index == 0:
            writer.writerow(header)
        writer.writerows(zip(*cells, strict=True))
        stream.flush()


def write_json(stream: TextIO, batches: Iterable[Predictions], task: Task, top: int | None) -> None:
    for batch in batches:
        best = best_few(task, batch.scores, top) if top else None
        for index, row in enumerate(batch):
            line = {"input": row.input, "label": row.label, "scores": shortest(row.scores)}
            stream.write(json_line(line | {"top": best[index]} if best else line))
        stream.flush()


def json_line(content: Any) -> str:
    """JSON has no NaN or infinity, so they become null."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda name: None)) + "\n"
