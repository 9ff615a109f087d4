"""The `orchestrator` command."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import typer

from orchestrator.cli.exits import explained_exit

COMMANDS = ("init", "predict", "evaluate", "export", "runs", "ui", "clean", "doctor", "schema", "caffe")


def _explained(command: Callable[..., None]) -> Callable[..., None]:
    """Inside Typer, which would otherwise turn every interruption into one status."""

    @functools.wraps(command)
    def call(*args: Any, **kwargs: Any) -> None:
        with explained_exit():
            command(*args, **kwargs)

    return call


def main() -> None:
    app = typer.Typer(
        help="Use and review trained models. To train one: run pipeline=FILE",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMANDS:
        if importlib.util.find_spec(f"orchestrator.cli.{name}"):
            module = importlib.import_module(f"orchestrator.cli.{name}")
            app.command(name, **getattr(module, "SETTINGS", {}))(_explained(module.command))
    app()
