"""The commands that use a trained model: `predict`, `evaluate` and `export`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.flags import (
    DEFAULT_WORKSPACE,
    DataOption,
    DeployFlags,
    LabelsOption,
    MeanOption,
    ModelArgument,
    PluginsOption,
    RootOption,
    ScaleOption,
    SnapshotOption,
    TrackingUriOption,
    WeightsOption,
    WorkspaceOption,
    data_settings,
    open_model,
)

_FILE = r"(?i)\.(?:csv|tsv|txt|jsonl?|np[yz]|h5|png|jpe?g|tiff?)"
"""Nobody means a folder by a name that ends so."""


def predict(
    model: ModelArgument,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT", help="Images, folders, lists, tables, stores or arrays.")
    ],
    top: Annotated[int | None, typer.Option("--top", min=1, metavar="K", help="Show the K best classes.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="A line of JSON for each input, with every score.")] = False,
    threshold: Annotated[
        float | None,
        typer.Option(
            "--threshold", metavar="T", help="Mark answers below T as unsure. Multilabel: a class is present above T."
        ),
    ] = None,
    explain: Annotated[
        Path | None, typer.Option("--explain", metavar="DIR", help="Write a heat map over each image into this folder.")
    ] = None,
    layer: Annotated[
        list[str] | None, typer.Option("--layer", metavar="NAME", help="Save this layer's values. May be repeated.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            metavar="FILE|DIR",
            help="A .csv or .jsonl for the rows; a folder for masks; an .npz for the outputs, or for --layer.",
        ),
    ] = None,
    tiles: Annotated[
        bool, typer.Option("--tiles", help="Predict a large image's mask in overlapping parts, at training's scale.")
    ] = False,
    root: RootOption = None,
    data_keys: DataOption = None,
    snapshot: SnapshotOption = None,
    weights: WeightsOption = None,
    mean: MeanOption = None,
    scale: ScaleOption = None,
    labels: LabelsOption = None,
    plugins: PluginsOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Predict with a trained model, as CSV on standard output.

    An input that cannot be read is reported, the others are predicted, and the exit status is 2.
    """
    from orchestrator.cli.results import check_replaceable, counting, rows_to
    from orchestrator.data.kinds.image import Image
    from orchestrator.errors import Finding, InputError, Problem, counted
    from orchestrator.formats.images import is_image_name
    from orchestrator.inference.overlays import HeatMapFolder
    from orchestrator.inference.picture_folder import PictureFolder
    from orchestrator.inference.predictions import check_printable, save_features, write_csv, write_json, write_shares
    from orchestrator.inference.predictor import Predictor
    from orchestrator.options import shown
    from orchestrator.tracking.console import Console
    from orchestrator.workspace.outputs import refuse_replacing

    refuse_replacing([out] if out else [], [*inputs, model, weights, mean, labels], "give --out another name")
    table = None
    if out and not layer and not out.is_dir() and out.suffix.lower() in (".csv", ".jsonl"):
        if as_json and out.suffix.lower() == ".csv":
            raise InputError(Problem("--json writes JSON Lines, and this names a CSV", "give `--out FILE.jsonl`"))
        table, as_json = out, out.suffix.lower() == ".jsonl"
        out = None
    is_folder = out is not None and out.suffix != ".npz" and (out.is_dir() or not re.fullmatch(_FILE, out.suffix))
    only_arrays = Problem(
        "--out cannot write this",
        "name a FILE.csv or FILE.jsonl for the predictions, or for a model of masks a folder. A FILE.npz saves "
        "arrays, without --top, --json, --threshold, --tiles and --explain",
    )
    if layer and (out is None or out.suffix != ".npz"):
        raise InputError(Problem("--layer needs a file for its values", "add `--out FILE.npz`"))
    if out and not is_folder and (top or as_json or explain or tiles or threshold is not None or out.suffix != ".npz"):
        raise InputError(only_arrays)
    maps = HeatMapFolder(explain, inputs) if explain else None
    console, settings = Console(), data_settings(root, data_keys)
    deploy = DeployFlags(weights, mean, scale, labels)
    found = open_model(model, workspace, tracking_uri, snapshot, plugins, deploy, console)
    predictor = Predictor(found, arrays_as_they_are=weights is not None, settings=settings)
    if is_folder and not predictor.task.painter:
        raise InputError(only_arrays)
    unreadable = 0
    kind = found.data.kind
    is_unknown = isinstance(kind, Image) and kind.bits is None and kind.largest is None
    if is_unknown and any(is_image_name(path.name) or path.is_dir() for path in inputs):
        console.warn(
            "This model was trained on floats, and an ordinary image file gives it values from 0 to 255. "
            "If training's were scaled, give arrays that are scaled alike."
        )

    def report(told: Problem | Finding) -> None:
        nonlocal unreadable
        unreadable += told.count if isinstance(told, Problem) else 0
        console.note(str(told) if isinstance(told, Problem) else told.message)

    if out is not None and not is_folder:
        with console.working("Predicting"):
            shapes = save_features(out, predictor.stream_layers(inputs, layer or predictor.outputs, report))
        for name, shape in shapes.items():
            console.note(f"Saved `{name}`, {shown(shape)}, in {out}.")
    else:
        check_printable(predictor.task, predictor.output_shape, top, as_json)
        if others := predictor.outputs[:-1]:
            console.note(f"Showing `{predictor.outputs[-1]}`. `--out FILE.npz` also saves {', '.join(others)}.")
        if table:
            check_replaceable(table, predictor.task, predictor.output_shape)
        task = predictor.deciding_at(threshold)
        masks = PictureFolder(out, inputs, "--out", "predicted masks") if out else None
        streamed = predictor.stream(inputs, report, task, maps, tiles)
        with rows_to(table) as rows, counting(streamed, rows, console) as predictions:
            if painter := task.painter:
                save = (lambda name, mask: masks.save(name, painter.image(mask))) if masks else None
                write_shares(rows, predictions, save, as_json)
            else:
                (write_json if as_json else write_csv)(rows, predictions, task, top)
        if table:
            console.note(f"Wrote {table}.")
        if painter:
            wrote = f"Wrote {counted(len(masks.taken), 'mask')} to {out}." if masks else ""
            console.note(wrote or "These are each class's shares of the pixels. `--out DIR` writes the masks.")
        if maps and maps.taken:
            console.note(f"Wrote {counted(len(maps.taken), 'heat map')} to {explain}. Red is what the answer rests on.")
        if maps and maps.blank:
            console.warn(f"{counted(maps.blank, 'map has', 'maps have')} no red: no gradient leads back to the image.")
    if unreadable and settings.get("on_error") != "skip":
        raise InputError(Problem(f"No prediction for {counted(unreadable, 'input')} that could not be read."))


def evaluate(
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
    plugins: PluginsOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Score a model on other labelled data, matching classes by name, and write a report."""
    from orchestrator.inference.predictions import json_line
    from orchestrator.pipeline.evaluation import check_folder, score_data, write_evaluation
    from orchestrator.tracking.console import Console
    from orchestrator.workspace.files import content_key
    from orchestrator.workspace.layout import Workspace
    from orchestrator.workspace.outputs import REPORT, REPORT_FILES, refuse_replacing
    from orchestrator.workspace.snapshots import weights_sha256

    if out is not None:
        check_folder(out)
    console, settings = Console(), data_settings(root, data_keys)
    deploy = DeployFlags(weights, mean, scale, labels)
    found = open_model(model, workspace, tracking_uri, snapshot, plugins, deploy, console, labelled=True)
    with console.working("Evaluating"):
        scored = score_data(found, data, settings, console)
    key = content_key(weights_sha256(found.weights), str(data.resolve()))
    folder = out or Workspace.at(workspace).root / "evaluations" / key
    refuse_replacing([folder / name for name in REPORT_FILES], [data, labels], "give --out another folder")
    with console.working("Writing the report"):
        write_evaluation(folder, f"{model} on {data}", found, scored)
    if as_json:
        result = {"format": 1, "samples": len(scored.names), "metrics": scored.metrics}
        print(json_line(result | {"report": str(folder.resolve() / REPORT)}), end="")
    else:
        print(f"samples: {len(scored.names)}")
        for name, value in scored.metrics.items():
            print(f"{name}: {value:.6g}")
    console.note(f"Report: {folder / REPORT}")


def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="A new or empty folder, or an earlier export.")],
    format_name: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="savedmodel, onnx, litert or caffe.")
    ] = "savedmodel",
    quantize: Annotated[
        str | None,
        typer.Option("--quantize", metavar="int8", help="For onnx and litert: a smaller file, scored on validation."),
    ] = None,
    val: Annotated[
        Path | None,
        typer.Option("--val", metavar="DATA", help="For --quantize: labelled samples to score on. Default: the run's."),
    ] = None,
    train: Annotated[
        Path | None,
        typer.Option("--train", metavar="DATA", help="For --quantize: samples to calibrate on. Default: the run's."),
    ] = None,
    root: RootOption = None,
    data_keys: DataOption = None,
    snapshot: SnapshotOption = None,
    weights: WeightsOption = None,
    mean: MeanOption = None,
    scale: ScaleOption = None,
    labels: LabelsOption = None,
    plugins: PluginsOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    tracking_uri: TrackingUriOption = None,
) -> None:
    """Write a model for use elsewhere, and check it against the trained one."""
    from orchestrator.data.readers.reader import require_paths
    from orchestrator.errors import InputError, Problem
    from orchestrator.inference.export import check_destination, export_int8, export_model
    from orchestrator.pipeline.run_samples import RunSamples
    from orchestrator.tracking.console import Console
    from orchestrator.workspace.layout import Workspace
    from orchestrator.workspace.outputs import files_in, refuse_replacing

    format_name, quantize = format_name.lower(), quantize and quantize.lower()
    check_destination(format_name, out, quantize)
    if (val or train) and not quantize:
        raise InputError(Problem("--val and --train are for --quantize", "add `--quantize int8`, or leave them out"))
    if (root or data_keys) and not (val or train):
        raise InputError(Problem("--root and --data say how to read --val and --train", "add one, or leave them out"))
    for path in filter(None, (val, train)):
        require_paths(path, root)
    refuse_replacing([out, *files_in(out)], [model, weights, mean, labels, val, train], "name a new folder")
    console, settings = Console(), data_settings(root, data_keys)
    deploy = DeployFlags(weights, mean, scale, labels)
    found = open_model(model, workspace, tracking_uri, snapshot, plugins, deploy, console)
    if quantize:
        with (
            console.working("Quantizing"),
            RunSamples(found, model, Workspace.at(workspace), {"val": val, "train": train}, settings, console) as own,
        ):
            quantized = export_int8(found, format_name, out, own.split, console)
        Console(sys.stdout).table("", *quantized.table)
        console.note(f"Exported to {out}. {quantized.summary}")
        if quantized.int8.bytes >= quantized.original.bytes:
            console.warn("The int8 file is no smaller, since this network has so few weights.")
    else:
        with console.working("Exporting, and checking the result"):
            difference = export_model(found, format_name, out)
        agree = f"are within {difference:.1g} of" if difference else "equal"
        console.note(f"Exported to {out}; its outputs {agree} the trained model's.")
    console.note(f"{out / 'README.md'} shows how to use it.")
