"""The `orchestrator` command, with `init`, `doctor`, `schema` and `caffe`. Each loads its libraries when it runs."""

import functools
import inspect
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli.exits import explained_exit
from orchestrator.cli.flags import DEFAULT_WORKSPACE, TrackingUriOption, WorkspaceOption, data_settings
from orchestrator.cli.model_commands import evaluate, export, predict
from orchestrator.cli.pipeline_commands import copy, show
from orchestrator.cli.serve_command import serve
from orchestrator.cli.workspace_commands import clean, runs, ui
from orchestrator.errors import InputError, Problem, printable
from orchestrator.system import command_line

if TYPE_CHECKING:
    from orchestrator.doctor.packages import Check

_PIPELINE = Path("pipeline.yaml")
_CAFFE_SETTINGS: dict[str, Any] = {
    "add_help_option": False,
    "context_settings": {"ignore_unknown_options": True, "allow_extra_args": True},
}
"""Caffe's flags have their own grammar, so Typer passes them on untouched."""


def init(
    data: Annotated[Path, typer.Argument(help="A folder as it was downloaded, a table, a list, a store or arrays.")],
    out: Annotated[Path, typer.Option("--out", help="The pipeline file to write.")] = _PIPELINE,
    label: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="COLUMN", help="The column to predict, by title or number. May be repeated."),
    ] = None,
    data_keys: Annotated[
        list[str] | None,
        typer.Option("--data", metavar="KEY=VALUE", help="A key of the `data` section, such as decimal=comma."),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option("--preset", metavar="NAME", help="The network, such as dinov2_small. Default: by the data."),
    ] = None,
) -> None:
    """Look at some data and this machine, and write a commented pipeline file that suits them."""
    from orchestrator.scaffold.draft import Draft
    from orchestrator.scaffold.starter import write_starter
    from orchestrator.tracking.console import Console

    flags = [word for key in data_keys or () for word in ("--data", key)]
    flags += [*(["--preset", preset] if preset else []), *["--out", str(out)] * (out != _PIPELINE)]
    path, out = Path(os.path.abspath(data.expanduser())), out.expanduser()  # noqa: PTH100
    keys = data_settings(None, data_keys, for_init=True)
    columns = {
        key: list(value) if isinstance(value, tuple) else value for key, value in keys.pop("columns", {}).items()
    }
    labels = label or columns.pop("label", [])
    draft = Draft(path, path if path.is_dir() else path.parent, out, labels, flags, preset, keys=keys, columns=columns)
    with Console().working("Looking at the data and this machine"):
        found = write_starter(draft)
    print("Found " + "\n".join(found))
    print(printable(f"Wrote {out}. To train:\n  run {command_line(f'pipeline={out}')}"))


def doctor(workspace: WorkspaceOption = DEFAULT_WORKSPACE, tracking_uri: TrackingUriOption = None) -> None:
    """Check the libraries, GPU, disk and MLflow store, and say how to mend each.

    The exit status is 1 if something would stop a run.
    """
    from orchestrator.doctor.packages import check_packages

    _show(check_packages())  # First, since the other checks import some of them.

    from orchestrator.doctor.machine import check_storage, check_tensorflow
    from orchestrator.workspace.layout import Workspace

    _show(itertools.chain(check_storage(Workspace.at(workspace), tracking_uri), check_tensorflow()))


def _show(checks: Iterable["Check"]) -> None:
    failed = False
    for check in checks:
        print(check, flush=True)
        failed |= check.state == "FAIL"
    if failed:
        raise typer.Exit(1)


def schema(
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print the reference of keys and layers instead.")
    ] = False,
) -> None:
    """Print the JSON Schema of pipeline files, for an editor's completion and checks."""
    from orchestrator.cli.reference import reference
    from orchestrator.config.json_schema import json_schema

    print(reference() if markdown else json.dumps(json_schema(), indent=1))


def caffe(context: typer.Context) -> None:
    """Caffe's tools with Caffe's flags, and `import`."""
    from orchestrator.caffe.tools import run_tool

    run_tool(context.args)


def _explained(command: Callable[..., None]) -> Callable[..., None]:
    """Inside Typer, which would otherwise turn every interruption into one status."""

    @functools.wraps(command)
    def call(*args: Any, **kwargs: Any) -> None:
        with explained_exit():
            command(*args, **kwargs)

    return call


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"orchestrator {version('orchestrator')}")
        raise typer.Exit


def _overall(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """From your own data to a model in use. Training is a command of its own, `run`:

    \b
      orchestrator init DATA --out job.yaml
      run pipeline=job.yaml
      orchestrator predict job INPUT
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_overall,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    commands: list[Callable[..., None]] = [
        init,
        show,
        copy,
        predict,
        evaluate,
        export,
        serve,
        runs,
        ui,
        clean,
        doctor,
        schema,
        caffe,
    ]
    for command in commands:
        headline = inspect.cleandoc(command.__doc__ or "").partition("\n")[0]  # Typer's own is cut short.
        settings = _CAFFE_SETTINGS if command is caffe else {}
        app.command(short_help=headline, **settings)(_explained(command))
    return app


def main() -> None:
    with explained_exit():
        if sys.argv[1:2] in (["run"], ["train"]):
            fix = "give `run pipeline=FILE`; for a Caffe solver, `orchestrator caffe train --solver FILE`"
            raise InputError(Problem("training is a command of its own, with no `orchestrator` before it", fix))
    build_app()()
