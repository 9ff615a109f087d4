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
from orchestrator.sweeps.interval import Interval
from orchestrator.workspace.standings import FOLD

NEVER_SWEPT = {*RunOptions.model_fields, "tracking.uri"}
"""One sweep has one of each."""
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

    space: "Space"
    typed: list[str]
    """The overrides, with no password in them."""
    launcher: Sequence[str] = ()
    """The overrides of Hydra's own keys."""


class Space:
    """All the pipelines that a command's values can give."""

    def __init__(
        self,
        axes: Sequence[Axis],
        problems: Sequence[Problem],
        config_dir: Path | None,
        pipeline: Document | None = None,
    ) -> None:
        """`problems` are those of the command line. They join each document's own, to be reported together.

        Without a `pipeline`, an axis names it.
        """
        self.given = axes
        """Of all keys that were given, swept or not. `axes` adds one of `FOLD` for `folds=K`."""
        self.axes, self.config_dir = list(axes), config_dir
        self._written = read_pipelines(axes, [*problems, *_conflicts(axes, problems)], pipeline)
        self.options = self.candidate([_first_of(axis) for axis in axes]).options
        if count := self.options.folds:
            self.axes.append([Override(FOLD, f"{number}/{count}") for number in range(1, count + 1)])

    @property
    def is_search(self) -> bool:
        return any(map(interval_of, self.axes))

    def candidate(self, overrides: Sequence[Override]) -> Candidate:
        """From one value of each axis."""
        others = [each for each in overrides if each.key != "pipeline"]
        document, options = compose(chosen_pipeline(self._written, overrides), others, self.config_dir)
        return Candidate(tuple(itertools.compress(overrides, map(is_swept, self.axes))), document, options)

    def grid(self) -> list[Candidate]:
        require_few_enough(math.prod(map(len, self.axes)))
        return [self.candidate(overrides) for overrides in itertools.product(*self.axes)]


def interval_of(axis: Axis) -> Interval | None:
    return axis[0].value if isinstance(axis[0].value, Interval) else None


def is_swept(axis: Axis) -> bool:
    return len(axis) > 1 or interval_of(axis) is not None


def _first_of(axis: Axis) -> Override:
    return Override(axis[0].key, interval.at(0)) if (interval := interval_of(axis)) else axis[0]


def as_typed(axis: Axis) -> str:
    return f"{axis[0].key}=" + ",".join(each.value_text for each in axis)


def require_few_enough(runs: int) -> None:
    if runs > MAX_TRIALS:
        message = f"this sweep has {runs:,} trials, and the limit is {MAX_TRIALS:,}"
        raise InputError(Problem(message, "sweep fewer values; each seed and each fold of a setting counts"))


def _conflicts(axes: Sequence[Axis], problems: Sequence[Problem]) -> Iterator[Problem]:
    given = {axis[0].key: axis[0] for axis in axes if axis[0].value is not None}
    intervals = [axis[0] for axis in axes if interval_of(axis)]
    if intervals and "trials" not in given:
        yield Problem("an interval is searched, which takes a number of trials", "add trials=16", intervals[0].place)
    if "trials" in given and not intervals and not problems:  # One of those may be a mistyped interval.
        fix = "give an interval, as in -m 'solver.base_lr=tag(log,interval(1e-5,1))'; lists alone need no `trials`"
        yield Problem("there is nothing to search", fix, given["trials"].place)
    if "folds" in given and FOLD in given:
        yield Problem(f"`folds` runs every fold, and {FOLD} only one", "keep one of them", given[FOLD].place)


def read_pipelines(
    axes: Sequence[Axis], problems: Sequence[Problem], pipeline: Document | None = None
) -> dict[str, Document]:
    """By the names that the axis `pipeline` gives them. Each is read once, whatever is edited while a search runs."""
    keys, is_mistyped = {axis[0].key for axis in axes}, any(each.kind == MISTYPED_PIPELINE for each in problems)
    if not pipeline and "pipeline" not in keys and EXPERIMENT in keys and not is_mistyped:
        pipeline = Document.of("", {})  # The experiment is the whole pipeline.
    found, written = Problems(), {"": pipeline} if pipeline else {}
    if not pipeline:
        names = [str(each.value) for axis in axes for each in axis if each.key == "pipeline" and each.value != ""]
        if not names and not is_mistyped:
            fix = f"give a file, as in `run pipeline=animals.yaml`, or one of: {', '.join(named_pipelines())}"
            found.add(Problem("no pipeline was given", f"{fix}; `run --help` says more"))
        for name in names:
            with found.gather():
                written[name] = read_document(find_pipeline(name))
    if found.found or not written:
        raise InputError(*problems, *found.found)
    return {name: replace(each, problems=[*problems, *each.problems]) for name, each in written.items()}


def chosen_pipeline(written: dict[str, Document], overrides: Sequence[Override]) -> Document:
    name = next((str(each.value) for each in overrides if each.key == "pipeline"), "")
    return written.get(name) or next(iter(written.values()))
