"""`orchestrator export`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.common import DEFAULT_WORKSPACE, SnapshotOption, TrackingUriOption, WorkspaceOption
from orchestrator.cli.models import LabelsOption, MeanOption, ModelArgument, ScaleOption, WeightsOption, open_model


def command(
    model: ModelArgument,
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="A new or empty folder, or an earlier export.")],
    format_name: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="savedmodel, onnx, litert or caffe.")
    ] = "savedmodel",
    snapshot: SnapshotOption = None,
    weights: WeightsOption = None,
    mean: MeanOption = None,
    scale: ScaleOption = None,
    labels: LabelsOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Write a model for use elsewhere, and check it against the trained one."""
    from orchestrator.model.export import check_destination, export_model
    from orchestrator.tracking.console import Console
    from orchestrator.workspace.outputs import files_in, refuse_replacing

    format_name = format_name.lower()
    check_destination(format_name, out)
    refuse_replacing([out, *files_in(out)], [model, weights, mean, labels], "name a new folder")
    console = Console()
    found = open_model(
        model, workspace, tracking_uri, snapshot, console, weights=weights, mean=mean, scale=scale, labels=labels
    )
    difference = export_model(found, format_name, out)
    console.note(f"Exported to {out}; its outputs are within {difference:.1g} of the trained model's.")
    console.note(f"{out / 'README.md'} shows how to use it.")
