"""Where `predict` writes its rows, and what a terminal shows while it works."""

import csv
import itertools
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import numpy as np

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.text import as_text
from orchestrator.inference.predictions import Predictions
from orchestrator.options import Shape
from orchestrator.tasks.task import Task
from orchestrator.workspace.files import explaining_full_disk, replacing
from orchestrator.workspace.observer import Observer

_OUR_JSON = re.compile(r'\{"input": .*, "label": .*, "(scores|shares)": ')
_LONGEST_START = 10**6


def check_replaceable(path: Path, task: Task, shape: Shape) -> None:
    """Only a file that begins as this model's predictions do. Labelled data may have a column `input` too."""
    if not path.is_file():
        return
    with path.open(encoding="utf-8", errors="replace") as file:
        first = file.readline(_LONGEST_START)
    if not first or _OUR_JSON.match(first):
        return
    if first.startswith("input,") and (task.painter or task.fits_a_row(shape)):
        columns = task.painter.names if task.painter else dict(task.prediction_columns(np.zeros((1, *shape)), None))
        if set(map(as_text, columns)) <= set(next(csv.reader([first]))):
            return
    message = "this file holds no earlier predictions of such a model, and would be written over"
    raise InputError(Problem(message, "give --out another name", Place(path)))


@contextmanager
def rows_to(path: Path | None) -> Iterator[TextIO]:
    """The file appears whole or not at all. Either way, a sample's name keeps its bytes."""
    if path is None:
        sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
        yield sys.stdout
        return
    with (
        explaining_full_disk(path.parent),
        replacing(path) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        yield file
        if not file.tell():
            raise InputError(Problem(f"No input could be predicted, so {path} was not written."))


@contextmanager
def counting(batches: Iterable[Predictions], rows: TextIO, observer: Observer) -> Iterator[Iterator[Predictions]]:
    """Rows that may reach the screen, also through a pipe, show the progress themselves once they have begun."""
    remaining = iter(batches)
    with observer.working("Predicting") as retitle:

        def counted() -> Iterator[Predictions]:
            done = 0
            for batch in remaining:
                retitle(f"Predicting: {(done := done + len(batch)):,} done")
                yield batch

        if _is_file(rows):
            yield counted()
            return
        first = list(itertools.islice(remaining, 1))
    yield itertools.chain(first, remaining)


def _is_file(stream: TextIO) -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return False
