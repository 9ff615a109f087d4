"""Caffe's lists of images. Paths are kept as they are written, since they become a database's keys."""

import re
from pathlib import Path
from typing import NamedTuple

from orchestrator.caffe.log import Log
from orchestrator.data.cells import QUOTES, is_comment
from orchestrator.errors import InputError, Place, Problem, Problems
from orchestrator.formats.text import read_text

_LABELLED = re.compile(r"(.*?\S)(?:\s*[,;]\s*|\s+)([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)")
_MOST_PROBLEMS = 20


class Entry(NamedTuple):
    line: int
    name: str
    label: int


def split_line(line: str) -> tuple[str, str | None]:
    """The path, and the label if there is one."""
    match = _LABELLED.fullmatch(line.strip())
    return (match[1].strip(QUOTES), match[2]) if match else (line.strip().strip(QUOTES), None)


def read_list(path: Path, log: Log) -> list[Entry]:
    lines = enumerate(read_text(path).split("\n"), 1)
    rows = [(number, *split_line(line)) for number, line in lines if line.strip(" \t,;") and not is_comment(line)]
    if not rows:
        raise InputError(Problem("this list is empty", "write a path and a label on each line", Place(path)))
    labelled = any(label for _, _, label in rows)
    if not labelled:
        log.warn(f"{path} has no labels, so every image gets the label 0.")
    problems = Problems()
    for number, name, label in rows:
        if label is None and labelled:
            fix = "end it in a space and a whole number; if it is a heading, remove it"
            problems.add(Problem(f"`{name}` has no label", fix, Place(path, number)))
        elif label and not (float(label).is_integer() and abs(float(label)) < 2**31):
            message = f"a database holds a whole number below 2^31 as its label, not {label}"
            fix = "train on the list itself, with `task: regress` in a pipeline file, or put the labels in HDF5"
            problems.add(Problem(message, fix, Place(path, number)))
    del problems.found[_MOST_PROBLEMS:]
    problems.raise_any()
    return [Entry(number, name, int(float(label or 0))) for number, name, label in rows]
