"""The flags that say how `predict` and `evaluate` read their data."""

from pathlib import Path
from typing import Annotated, Any

import typer

RootOption = Annotated[
    Path | None, typer.Option("--root", help="Where the paths inside lists start. Default: the list's folder.")
]
DataOption = Annotated[
    list[str] | None,
    typer.Option(
        "--data",
        metavar="KEY=VALUE",
        help="A key of the `data` section, where this data differs from training's: layout=nhwc, keys.data=X, "
        "columns.label=species, on_error=skip. May be repeated.",
    ),
]
_KEYS = ("encoding", "layout", "colour", "columns", "keys", "on_error")


def data_settings(root: Path | None, assignments: list[str] | None) -> dict[str, Any]:
    from orchestrator.config.validation import validate
    from orchestrator.data.options import DataOptions
    from orchestrator.errors import InputError, Problem, did_you_mean

    given: dict[str, Any] = {} if root is None else {"root": root}
    for assignment in assignments or ():
        key, _, text = assignment.removeprefix("data.").partition("=")
        name, _, inner = key.partition(".")
        if name not in _KEYS:
            raise InputError(Problem(f"--data does not take `{name}`", did_you_mean(name, _KEYS)))
        if not text or bool(inner) != (name in ("columns", "keys")):
            raise InputError(Problem(f"--data cannot use `{assignment}`", "write layout=nhwc, or keys.data=X"))
        value = [word.strip() for word in text.strip("[]").split(",")] if "," in text else text
        given[name] = given.get(name, {}) | {inner: value} if inner else value
    options, problems = validate(DataOptions, {"train": Path(), **given}, ("data",))
    if problems or options is None:
        raise InputError(*problems)
    return options.model_dump(include=set(given), exclude_unset=True)
