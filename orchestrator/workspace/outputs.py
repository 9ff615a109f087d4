"""No output takes the place of one of its command's inputs."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from orchestrator.errors import InputError, Place, Problem

REPORT, PREDICTIONS = "report.html", "predictions.csv"
REPORT_FILES = (
    *(REPORT, PREDICTIONS, "converge.png", "range_test.png", "samples.png"),
    *("confusion.png", "confusion_test.png", "scatter.png", "scatter_test.png"),
)


def refuse_replacing(outputs: Iterable[Path], inputs: Iterable[Path | str | None], fix: str) -> None:
    """Files are compared, not their names, so that no link or other spelling hides one."""
    at_risk = {found: path for path in outputs if (found := _identity(path))}
    for path in inputs if at_risk else ():
        if path and (found := _identity(path)) in at_risk:
            message = "this is one of the command's inputs, and it would be written over"
            raise InputError(Problem(message, fix, Place(at_risk[found])))


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.is_file()]


def _identity(path: Path | str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        found = os.stat(path)  # noqa: PTH116 - there may be a million.
        return found.st_dev, found.st_ino
    return None
