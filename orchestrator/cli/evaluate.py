"""`orchestrator evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.common import DEFAULT_WORKSPACE, SnapshotOption, TrackingUriOption, WorkspaceOption
from orchestrator.cli.data_settings import DataOption, RootOption, data_settings
from orchestrator.cli.models import LabelsOption, MeanOption, ModelArgument, ScaleOption, WeightsOption, open_model


def command(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Labelled samples, in any form that `data.val` takes.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as one line of JSON.")] = False,
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="Where the report goes. Default: under WORKSPACE/evaluations."),
    ] = None,
    root: RootOption = None,
    data_keys: DataOption = None,
    snapshot: SnapshotOption = None,
    weights: WeightsOption = None,
    mean: MeanOption = None,
    scale: ScaleOption = None,
    labels: LabelsOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Score a model on other labelled data, matching classes by name, and write a report."""
    from orchestrator.model.output import json_line
    from orchestrator.pipeline.reevaluate import check_folder, score_data, write_evaluation
    from orchestrator.tracking.console import Console
    from orchestrator.workspace.files import content_key
    from orchestrator.workspace.layout import Workspace
    from orchestrator.workspace.outputs import REPORT_FILES, refuse_replacing
    from orchestrator.workspace.snapshots import weights_sha256

    if out is not None:
        check_folder(out)
    console, settings = Console(), data_settings(root, data_keys)
    found = open_model(
        model, workspace, tracking_uri, snapshot, console, weights=weights, mean=mean, scale=scale, labels=labels
    )
    scored = score_data(found, data, settings, console)
    key = content_key(weights_sha256(found.weights), str(data.resolve()))
    folder = out or Workspace.at(workspace).root / "evaluations" / key
    refuse_replacing([folder / name for name in REPORT_FILES], [data, labels], "give --out another folder")
    write_evaluation(folder, f"{model} on {data}", found, scored)
    if as_json:
        result = {"format": 1, "samples": len(scored.names), "metrics": scored.metrics}
        print(json_line(result | {"report": str(folder.resolve() / "report.html")}), end="")
    else:
        print(f"samples: {len(scored.names)}")
        for name, value in scored.metrics.items():
            print(f"{name}: {value:.6g}")
    console.note(f"Report: {folder / 'report.html'}")
