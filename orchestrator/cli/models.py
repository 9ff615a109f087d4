"""The arguments that name a model, which `predict`, `evaluate` and `export` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from orchestrator.model.folder import Model
    from orchestrator.workspace.observer import Observer

ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A run's id or its beginning, a pipeline's name, an exported folder, or a deploy prototxt with --weights.",
    ),
]
WeightsOption = Annotated[Path | None, typer.Option("--weights", help="For a deploy prototxt: its .caffemodel.")]
MeanOption = Annotated[
    str | None, typer.Option("--mean", metavar="FILE|R,G,B", help="For a deploy prototxt: the mean to subtract.")
]
ScaleOption = Annotated[
    str | None,
    typer.Option("--scale", metavar="NUMBER", help="For a deploy prototxt: the factor after the mean, such as 1/255."),
]
LabelsOption = Annotated[Path | None, typer.Option("--labels", help="For a deploy prototxt: a file of class names.")]


def open_model(
    name: str,
    workspace: Path,
    tracking_uri: str | None,
    snapshot: str | None,
    observer: "Observer",
    *,
    weights: Path | None,
    mean: str | None,
    scale: str | None,
    labels: Path | None,
) -> "Model":
    from pydantic import ValidationError

    from orchestrator.errors import InputError, Problem
    from orchestrator.pipeline.locate import locate_model
    from orchestrator.transform.options import TransformOptions
    from orchestrator.workspace.layout import Workspace

    if weights is None:
        if (mean, scale, labels) != (None, None, None):
            message = "--mean, --scale and --labels are for a deploy prototxt with --weights"
            raise InputError(Problem(message, "add --weights, or leave them out: a trained model has its own"))
        return locate_model(name, Workspace.at(workspace), tracking_uri, snapshot, observer)

    if snapshot is not None or not Path(name).is_file():
        message = "--weights goes with the path of a deploy prototxt, and without --snapshot"
        raise InputError(Problem(message, f"check that `{name}` is that file; a run or an export has its own weights"))
    try:
        factor = TransformOptions.model_validate({"scale": scale or 1}).scale
    except ValidationError as error:
        raise InputError(Problem(f"--scale: {error.errors()[0]['msg']}", "write 1, 0.017 or 1/255")) from None
    from orchestrator.caffe.deploy import deploy_model

    return deploy_model(Path(name), weights, mean, factor if scale else None, labels, observer)
