"""The Python API. It prints nothing, and leaves the caller's environment and libraries as it found them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.errors import InputError, Key, Problem
from orchestrator.process import as_guest
from orchestrator.workspace.layout import Workspace

if TYPE_CHECKING:
    from orchestrator.inference.predictor import Predictor
    from orchestrator.pipeline.summary import Summary


@as_guest()
def run(
    pipeline: str | os.PathLike[str] | Mapping[str, Any], overrides: Iterable[str] | Mapping[str, Any] | None = None
) -> "Summary":
    """Does what the `run` command does for one pipeline, and returns its summary.

    `pipeline` is a name, a file, or a mapping like a file's content, whose paths start from the current folder.
    `overrides` are `["solver.base_lr=0.1", "workspace=out"]` or `{"solver.base_lr": 0.1, "workspace": "out"}`.
    Raises `InputError` with every mistake found, or `RunError` if the run fails.
    """
    from orchestrator.cli.override_grammar import parse_overrides
    from orchestrator.cli.summaries import run_and_summarise
    from orchestrator.config.document import Document, given, read_document
    from orchestrator.config.locating import find_pipeline
    from orchestrator.config.overrides import Override
    from orchestrator.pipeline.run_options import compose
    from orchestrator.workspace.observer import Observer

    if isinstance(pipeline, Mapping):
        written = Document.of("pipeline", given(_plain(pipeline)))
    else:
        written = read_document(find_pipeline(os.fspath(pipeline)))
    if isinstance(overrides, Mapping):
        changes = [Override(key, value) for key, value in _plain(overrides).items()]
    else:
        axes, problems = parse_overrides([overrides] if isinstance(overrides, str) else overrides or (), multirun=False)
        changes = [axis[0] for axis in axes]
        written.problems += problems
    return run_and_summarise(*compose(written, changes), Observer())


@as_guest()
def load(
    model: str | os.PathLike[str],
    *,
    workspace: str | Path = "workspace",
    tracking_uri: str | None = None,
    snapshot: str | int | None = None,
) -> "Predictor":
    """A trained model, whose `predict` takes paths and arrays.

    `model` is a run's id or its beginning, a pipeline's name, or an exported folder. `snapshot` is "best" or an
    iteration, instead of the final weights.
    """
    from orchestrator.inference.predictor import Predictor
    from orchestrator.pipeline.locate import locate_model

    which = None if snapshot is None else str(snapshot)
    return Predictor(locate_model(os.fspath(model), Workspace.at(workspace), tracking_uri, which))


def _plain(value: Any, key: Key = ()) -> Any:
    """What a file could hold, from the paths, tuples and NumPy values that Python code has at hand."""
    from orchestrator.config.yaml_file import MAX_DEPTH

    if len(key) > MAX_DEPTH:
        raise InputError(Problem(f"values are nested more than {MAX_DEPTH} deep", "nest them less deeply", key=key[:1]))
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {str(name): _plain(item, (*key, str(name))) for name, item in value.items()}
    if isinstance(value, Sequence):
        return [_plain(item, (*key, index)) for index, item in enumerate(value)]
    fix = "give numbers, text, paths, lists and mappings"
    raise InputError(Problem(f"a pipeline cannot hold a {type(value).__name__}", fix, key=key))
