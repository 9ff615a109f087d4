"""From the values that each key takes to the pipelines to run."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.config.document import Document, read_document
from orchestrator.config.locating import EXPERIMENT, find_pipeline, named_pipelines
from orchestrator.config.overrides import Override
from orchestrator.errors import InputError, Problem, Problems
from orchestrator.pipeline.run_options import MAX_TRIALS, RunOptions, compose
from orchestrator.pipeline.summary import Summary

NEVER_SWEPT = {*RunOptions.model_fields, "tracking.uri"}
"""One sweep has one of each."""
FOLD = "data.fold"
REPEATS = ("seed", "data.split_seed", FOLD)
"""Trials that differ only in these are one setting, measured again."""
MISTYPED_PIPELINE = "mistyped pipeline"
"""The kind of problem of an override that was meant to choose the pipeline."""

Axis = list[Override]
"""The values of one key. For a search, it may be one whose value is an `Interval`."""


@dataclass(frozen=True)
class Candidate:
    """One combination of values."""

    varied: tuple[Override, ...]
    document: Document
    options: RunOptions

    @property
    def name(self) -> str:
        return " ".join(map(str, self.varied)) or self.document.name


Result = tuple[Candidate, Summary]


@dataclass(frozen=True)
class SweepCommand:
    """What was asked for."""

    axes: Sequence[Axis]
    """Of all keys that were given, swept or not. `folds=K` has no axis of `FOLD` here."""
    typed: list[str]
    """The overrides, with no password in them."""
    options: RunOptions


def candidates(
    axes: Sequence[Axis], problems: Sequence[Problem], config_dir: Path | None, pipeline: Document | None = None
) -> list[Candidate]:
    """`problems` are those of the command line. They join each document's own, to be reported together.

    Without a `pipeline`, an axis names it.
    """
    are_swept, found = [len(axis) > 1 for axis in axes], []
    for written, overrides in combinations(axes, problems, pipeline):
        document, options = compose(written, [each for each in overrides if each.key != "pipeline"], config_dir)
        found.append(Candidate(tuple(itertools.compress(overrides, are_swept)), document, options))
    return found


def as_typed(axis: Axis) -> str:
    return f"{axis[0].key}=" + ",".join(str(each).partition("=")[2] for each in axis)


def combinations(
    axes: Sequence[Axis], problems: Sequence[Problem], pipeline: Document | None = None
) -> Iterator[tuple[Document, tuple[Override, ...]]]:
    found = Problems()
    if (count := math.prod(map(len, axes))) > MAX_TRIALS:
        found.add(Problem(f"this sweep has {count:,} trials, and the limit is {MAX_TRIALS:,}", "sweep fewer values"))
    keys, is_mistyped = {axis[0].key for axis in axes}, any(each.kind == MISTYPED_PIPELINE for each in problems)
    if not pipeline and "pipeline" not in keys and EXPERIMENT in keys and not is_mistyped:
        pipeline = Document.of("", {})  # The experiment is the whole pipeline.
    if pipeline:
        found.raise_any()
        pipeline = replace(pipeline, problems=[*problems, *pipeline.problems])
        yield from ((pipeline, overrides) for overrides in itertools.product(*axes))
        return
    names = [str(each.value) for axis in axes for each in axis if each.key == "pipeline" and each.value != ""]
    if not names and not is_mistyped:
        fix = f"give a file, as in `run pipeline=animals.yaml`, or one of: {', '.join(named_pipelines())}"
        found.add(Problem("no pipeline was given", f"{fix}; `run --help` says more"))
    written = {}
    for name in names:
        with found.gather():
            document = read_document(find_pipeline(name))
            written[name] = replace(document, problems=[*problems, *document.problems])
    if found.found or not names:
        raise InputError(*problems, *found.found)
    for overrides in itertools.product(*axes):
        yield next(written[str(each.value)] for each in overrides if each.key == "pipeline"), overrides
