"""`orchestrator init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.errors import printable


def command(
    data: Annotated[
        Path, typer.Argument(help="A folder of classes, a folder with train and val, a list, a CSV, a store or arrays.")
    ],
    out: Annotated[Path, typer.Option("--out", help="The pipeline file to write.")] = Path("pipeline.yaml"),
) -> None:
    """Look at some data, and write a commented pipeline file that suits it."""
    from orchestrator.pipeline.starter import write_starter

    out = out.expanduser()
    print(f"Found {write_starter(data.expanduser(), out)}")
    print(printable(f"Wrote {out}. To train:\n  run {shlex.quote(f'pipeline={out}')}"))
