"""Where `predict` writes its rows, and what a terminal shows while it works."""

import itertools
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from orchestrator.errors import InputError, Place, Problem
from orchestrator.inference.predictions import Predictions
from orchestrator.workspace.files import explaining_full_disk, replacing
from orchestrator.workspace.observer import Observer

_OUR_STARTS = (b"input,", b'{"input": ')


def check_replaceable(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if (start := file.read(20)) and not start.startswith(_OUR_STARTS):
                message = "this file holds no earlier predictions, and would be written over"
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
