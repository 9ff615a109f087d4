"""The flags that several commands take: the workspace, the model, and how its data is read."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

WorkspaceOption = Annotated[Path, typer.Option("--workspace", help="Where the runs are stored.")]
TrackingUriOption = Annotated[
    str | None,
    typer.Option("--tracking-uri", help="An MLflow server. Default: MLFLOW_TRACKING_URI, else the workspace's store."),
]
SnapshotOption = Annotated[
    str | None,
    typer.Option("--snapshot", metavar="best|ITER", help="Use a snapshot of the run instead of its final weights."),
]
PluginsOption = Annotated[
    list[Path] | None,
    typer.Option("--plugins", metavar="FILE.py", help="A file with your own layers, which is run. May be repeated."),
]
DEFAULT_WORKSPACE = Path("workspace")


if TYPE_CHECKING:
    from orchestrator.inference.model import Model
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
_ONLY_FOR_INIT = ("task", "classes", "ignore_label")
_KEYS = (
    "encoding",
    "layout",
    "colour",
    "columns",
    "keys",
    "on_error",
    "decimal",
    "date_order",
    "sheet",
    "missing",
    "blank_label",
    "unsure_label",
)


class DeployFlags(NamedTuple):
    """What a deploy prototxt needs beside it."""

    weights: Path | None
    mean: str | None
    scale: str | None
    labels: Path | None


def open_model(
    name: str,
    workspace: Path,
    tracking_uri: str | None,
    snapshot: str | None,
    plugins: list[Path] | None,
    deploy: DeployFlags,
    observer: "Observer",
    *,
    labelled: bool = False,
) -> "Model":
    from pydantic import ValidationError

    from orchestrator.errors import InputError, Problem
    from orchestrator.network.plugins import using_plugins
    from orchestrator.pipeline.locate import locate_model
    from orchestrator.transforms.options import TransformOptions
    from orchestrator.workspace.layout import Workspace

    weights, mean, scale, labels = deploy
    if weights is None:
        if (mean, scale, labels) != (None, None, None):
            message = "--mean, --scale and --labels are for a deploy prototxt with --weights"
            raise InputError(Problem(message, "add --weights, or leave them out: a trained model has its own"))
        with using_plugins(plugins):
            return locate_model(name, Workspace.at(workspace), tracking_uri, snapshot, observer, labelled=labelled)

    if snapshot is not None or not Path(name).is_file():
        message = "--weights goes with the path of a deploy prototxt, and without --snapshot"
        raise InputError(Problem(message, f"check that `{name}` is that file; a run or an export has its own weights"))
    try:
        factor = TransformOptions.model_validate({"scale": scale or 1}).scale
    except ValidationError as error:
        raise InputError(Problem(f"--scale: {error.errors()[0]['msg']}", "write 1, 0.017 or 1/255")) from None
    from orchestrator.caffe.deploy import deploy_model

    with using_plugins(plugins):
        return deploy_model(Path(name), weights, mean, factor if scale else None, labels, observer)


def data_settings(root: Path | None, assignments: list[str] | None, for_init: bool = False) -> dict[str, Any]:
    from orchestrator.config.schema import DataSection
    from orchestrator.config.validation import validate
    from orchestrator.errors import InputError, Problem, did_you_mean

    given: dict[str, Any] = {} if root is None else {"root": root}
    for assignment in assignments or ():
        key, _, text = assignment.removeprefix("data.").partition("=")
        name, _, inner = key.partition(".")
        if name not in (keys := (*_KEYS, *_ONLY_FOR_INIT * for_init)):
            raise InputError(Problem(f"--data does not take `{name}`", did_you_mean(name, keys)))
        if not text or bool(inner) != (name in ("columns", "keys")):
            raise InputError(Problem(f"--data cannot use `{assignment}`", "write layout=nhwc, or keys.data=X"))
        is_list = (name in ("missing", "classes", "ignore_label") or bool(inner)) and (
            "," in text or text.startswith("[")
        )
        value: Any = [word.strip() for word in text.strip("[]").split(",")] if is_list else text
        if inner == "types":
            value = {title.strip(" \"'"): kind for title, kind in re.findall(r"([^{},]+): *(\w+)", text)} or text
        if inner.startswith("types."):
            inner, value = "types", given.get(name, {}).get("types", {}) | {inner.removeprefix("types."): value}
        given[name] = given.get(name, {}) | {inner: value} if inner else value
    options, problems = validate(DataSection, {"train": Path(), **given}, ("data",))
    if problems or options is None:
        raise InputError(*problems)
    return options.model_dump(include=set(given), exclude_unset=True)
