"""The Python API. It prints nothing unasked, and leaves the caller's environment and libraries as it found them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from orchestrator.errors import InputError, Problem
from orchestrator.process import as_guest
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer

if TYPE_CHECKING:
    from orchestrator.config.document import Document
    from orchestrator.inference.predictor import Predictor
    from orchestrator.network.plugins import PluginPaths
    from orchestrator.pipeline.summary import Summary
    from orchestrator.sweeps.results import Trials
    from orchestrator.sweeps.trials import Axis

PipelineLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
Overrides: TypeAlias = Iterable[str] | Mapping[str, Any] | None


@as_guest()
def run(pipeline: PipelineLike, overrides: Overrides = None, *, progress: bool = False) -> "Summary":
    """Does what the `run` command does for one pipeline, and returns its summary.

    `pipeline` is a name, a file, or a mapping like a file's content, whose paths start from the current folder.
    `overrides` are `["solver.base_lr=0.1", "workspace=out"]` or `{"solver.base_lr": 0.1, "workspace": "out"}`.
    In either mapping, `data.train`, `data.val` and `data.test` may be `(inputs, labels)`, a dict of arrays or a data
    frame. `progress` shows the work as it goes, in a terminal or a notebook.
    Raises `InputError` with every mistake found, or `RunError` if the run fails.
    """
    from orchestrator.cli.summaries import run_and_summarise
    from orchestrator.sweeps.trials import Space

    space = Space(*_fixed(overrides), None, _document(pipeline))
    if space.options.folds:
        fix = 'call orchestrator.sweep(pipeline, {}, {"folds": 5}), which returns them all'
        raise InputError(Problem("each fold is a run of its own", fix, key=("folds",)))
    (candidate,) = space.grid()
    return run_and_summarise(candidate.document, candidate.options, _observer(progress)).with_history()


@as_guest()
def sweep(
    pipeline: PipelineLike,
    values: Mapping[str, Any] | Iterable[str],
    overrides: Overrides = None,
    *,
    progress: bool = False,
) -> "Trials":
    """Does what `run -m` does, one trial after the other, and returns the trials, best first.

    `values` are `{"solver.base_lr": [0.1, 0.01]}` or `["solver.base_lr=0.1,0.01"]`, and every combination is a trial.
    An interval, such as `{"solver.base_lr": "tag(log,interval(1e-5,1))"}` with the override `trials`, is searched.
    `overrides` hold for all trials. Each trial is a summary, with its `settings` and `rank`. One that fails raises
    nothing, and comes last. Raises `InputError`, before any training, with the mistakes of all trials.
    """
    from orchestrator.cli.summaries import check_summary_path, write_summary
    from orchestrator.sweeps.launch import Launch
    from orchestrator.sweeps.results import ranked
    from orchestrator.sweeps.sweep import run_sweep
    from orchestrator.sweeps.trials import Space, as_typed

    fixed, problems = _fixed(overrides)
    swept, more = _swept(values)
    axes = [*fixed, *swept]
    space = Space(axes, problems + more, None, _document(pipeline))
    check_summary_path(space.options.summary)
    outcome = run_sweep(space, list(map(as_typed, axes)), Launch(), _observer(progress))
    results = outcome.results
    write_summary(space.options.summary, [summary for _, summary in results])
    return ranked(results, swept, outcome.record.remarks if outcome.record else [])


@as_guest()
def load(
    model: str | os.PathLike[str],
    *,
    workspace: str | Path = "workspace",
    tracking_uri: str | None = None,
    snapshot: str | int | None = None,
    plugins: "PluginPaths" = None,
) -> "Predictor":
    """A trained model, whose `predict` takes paths, PIL images, arrays and data frames.

    `model` is a run's id or its beginning, a pipeline's name, or an exported folder. `snapshot` is "best" or an
    iteration, instead of the final weights. `plugins` is the file, or the files, with the model's own layers.
    """
    from orchestrator.inference.predictor import Predictor
    from orchestrator.network.plugins import using_plugins
    from orchestrator.pipeline.locate import locate_model

    which = None if snapshot is None else str(snapshot)
    name = _path(model, "model", "a summary's `run_id`, a pipeline's name, or an exported folder")
    with using_plugins(plugins):
        return Predictor(locate_model(name, Workspace.at(workspace), tracking_uri, which))


def _document(pipeline: PipelineLike) -> "Document":
    from orchestrator.config.document import document_of, read_document
    from orchestrator.config.from_python import plain
    from orchestrator.config.locating import find_pipeline

    if isinstance(pipeline, Mapping):
        return document_of(plain(pipeline))
    return read_document(find_pipeline(_path(pipeline, "pipeline", "a name, a path, or a mapping like a file's")))


def _fixed(overrides: Overrides) -> tuple[list["Axis"], list[Problem]]:
    """One value for each key."""
    from orchestrator.cli.override_grammar import parse_overrides
    from orchestrator.config.from_python import override

    if isinstance(overrides, Mapping):
        return [[override(key, value)] for key, value in overrides.items()], []
    return parse_overrides(_texts(() if overrides is None else overrides, "overrides"), multirun=False)


def _swept(values: Mapping[str, Any] | Iterable[str]) -> tuple[list["Axis"], list[Problem]]:
    from orchestrator.cli.override_grammar import INTERVAL, parse_overrides
    from orchestrator.sweeps.results import axes_of

    if not isinstance(values, Mapping):
        return parse_overrides(_texts(values, "values"), multirun=True)
    axes, problems = [], []
    for axis in axes_of(values):
        is_interval = len(axis) == 1 and isinstance(axis[0].value, str) and INTERVAL.match(axis[0].value)
        parsed, more = parse_overrides([str(axis[0])], multirun=True) if is_interval else ([axis], [])
        axes += parsed
        problems += more
    return axes, problems


def _texts(given: Any, argument: str) -> list[str]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str) and not hasattr(given, "columns")
    items: list[Any] = list(given) if is_several and getattr(given, "ndim", 1) > 0 else [given]
    for item in items:
        if not isinstance(item, str):
            raise _wrong_type(argument, item, 'one mapping by dotted key, or strings such as "seed=1"')
    return items


def _path(given: object, argument: str, takes: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise _wrong_type(argument, given, takes)
    return str(os.fspath(given))


def _wrong_type(argument: str, given: object, takes: str) -> InputError:
    fix = f"give {takes}"
    if argument != "model" and (isinstance(given, tuple | list) or hasattr(given, "shape")):
        fix += '; samples go under their key, as in {"data.train": (inputs, labels)} among the overrides'
    return InputError(Problem(f"`{argument}` cannot take a value of the type {type(given).__name__}", fix))


def _observer(progress: bool) -> Observer:
    from orchestrator.tracking.console import Console
    from orchestrator.tracking.notebook import CellOutput, is_in_notebook

    if not progress:
        return Observer()
    return CellOutput() if is_in_notebook() else Console()
