"""`orchestrator predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.common import DEFAULT_WORKSPACE, SnapshotOption, TrackingUriOption, WorkspaceOption
from orchestrator.cli.data_settings import DataOption, RootOption, data_settings
from orchestrator.cli.models import LabelsOption, MeanOption, ModelArgument, ScaleOption, WeightsOption, open_model


def command(
    model: ModelArgument,
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT", help="Images, folders, lists, stores or arrays.")],
    top: Annotated[int | None, typer.Option("--top", min=1, metavar="K", help="Show the K best classes.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="A line of JSON for each input, with every score.")] = False,
    layer: Annotated[
        list[str] | None, typer.Option("--layer", metavar="NAME", help="Save this layer's values. May be repeated.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE.npz", help="Where --layer saves; alone, saves the outputs.")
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
    """Predict with a trained model, as CSV on standard output.

    An input that cannot be read is reported, the others are predicted, and the exit status is 2.
    """
    from orchestrator.data.kinds.image import Image
    from orchestrator.data.texts import counted
    from orchestrator.errors import InputError, Problem
    from orchestrator.formats.images import is_image_name
    from orchestrator.model.features import save_features
    from orchestrator.model.output import check_printable, write_csv, write_json
    from orchestrator.model.predictor import Predictor
    from orchestrator.options import shown
    from orchestrator.tracking.console import Console
    from orchestrator.workspace.outputs import refuse_replacing

    if layer and out is None:
        raise InputError(Problem("--layer needs a file for its values", "add `--out FILE.npz`"))
    if out is not None and (top or as_json or out.suffix != ".npz"):
        fix = "name a FILE.npz and leave out --top and --json; to keep what is printed, use `> FILE` instead"
        raise InputError(Problem("--out saves arrays, in place of printing predictions", fix))
    refuse_replacing([out] if out else [], [*inputs, model, weights, mean, labels], "give --out another name")
    console, settings = Console(), data_settings(root, data_keys)
    found = open_model(
        model, workspace, tracking_uri, snapshot, console, weights=weights, mean=mean, scale=scale, labels=labels
    )
    predictor = Predictor(found, arrays_as_they_are=weights is not None, settings=settings)
    unreadable = 0
    kind = found.data.kind
    is_unknown = isinstance(kind, Image) and kind.bits is None and kind.largest is None
    if is_unknown and any(is_image_name(path.name) or path.is_dir() for path in inputs):
        console.warn(
            "This model was trained on floats, and an ordinary image file gives it values from 0 to 255. "
            "If training's were scaled, give arrays that are scaled alike."
        )

    def report(problem: Problem) -> None:
        nonlocal unreadable
        unreadable += 1
        console.note(str(problem))

    if out is not None:
        shapes = save_features(out, predictor.stream_layers(inputs, layer or predictor.outputs, report))
        for name, shape in shapes.items():
            console.note(f"Saved `{name}`, {shown(shape)}, in {out}.")
    else:
        check_printable(predictor.task, predictor.output_shape, top, as_json)
        if others := predictor.outputs[:-1]:
            console.note(f"Showing `{predictor.outputs[-1]}`. `--out FILE.npz` also saves {', '.join(others)}.")
        sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]  # A file's name keeps its bytes.
        write = write_json if as_json else write_csv
        write(sys.stdout, predictor.stream(inputs, report), predictor.task, top)
    if unreadable and settings.get("on_error") != "skip":
        raise InputError(Problem(f"No prediction for {counted(unreadable, 'input')} that could not be read."))
