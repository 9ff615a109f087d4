"""`orchestrator caffe`. Caffe's flags have their own grammar, so Typer passes all the words on."""

import typer

SETTINGS = {"add_help_option": False, "context_settings": {"ignore_unknown_options": True, "allow_extra_args": True}}


def command(context: typer.Context) -> None:
    """Caffe's tools with Caffe's flags, and `import`."""
    from orchestrator.caffe.tools import run_tool

    run_tool(context.args)
