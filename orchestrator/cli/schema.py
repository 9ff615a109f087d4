"""`orchestrator schema`."""

import json
from typing import Annotated

import typer


def command(
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print the reference of keys and layers instead.")
    ] = False,
) -> None:
    """Print the JSON Schema of pipeline files, for an editor's completion and checks."""
    from orchestrator.cli.reference import reference
    from orchestrator.config.json_schema import json_schema

    print(reference() if markdown else json.dumps(json_schema(), indent=1))
