"""The `orchestrator` command."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from orchestrator.cli.exits import explained_exit
from orchestrator.errors import InputError, Problem

COMMANDS = ("init", "predict", "evaluate", "export", "runs", "ui", "clean", "doctor", "schema", "caffe")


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
    """Use and review trained models. To train one: run pipeline=FILE"""


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_overall,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in COMMANDS:
        module = importlib.import_module(f"orchestrator.cli.{name}")
        headline = inspect.cleandoc(module.command.__doc__).partition("\n")[0]  # Typer's own is cut short.
        app.command(name, short_help=headline, **getattr(module, "SETTINGS", {}))(_explained(module.command))
    return app


def main() -> None:
    with explained_exit():
        if sys.argv[1:2] in (["run"], ["train"]):
            fix = "give `run pipeline=FILE`; for a Caffe solver, `orchestrator caffe train --solver FILE`"
            raise InputError(Problem("training is a command of its own, with no `orchestrator` before it", fix))
    build_app()()
