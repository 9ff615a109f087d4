"""`show` and `copy`: a pipeline's network as a table or a picture, and a pipeline as a new file."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.flags import PluginsOption
from orchestrator.errors import InputError, Place, Problem, counted
from orchestrator.system import command_line

if TYPE_CHECKING:
    from orchestrator.config.document import Document
    from orchestrator.config.overrides import Override
    from orchestrator.network.build import Network
    from orchestrator.options import Shape

_Pipeline = Annotated[str, typer.Argument(metavar="PIPELINE", help="A pipeline's name or file, or a preset's name.")]
_Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[OVERRIDE]...", help="As for `run`, such as network=resnet20.")
]
_HEADER = ["layer", "type", "output", "parameters", "multiply-adds", "receptive field", "inputs"]


def show(
    pipeline: _Pipeline,
    overrides: _Overrides = None,
    svg: Annotated[Path | None, typer.Option("--svg", metavar="FILE", help="Also draw it, with blocks folded.")] = None,
    plugins: PluginsOption = None,
) -> None:
    """Print each layer's inputs, shape, parameters, multiply-adds and receptive field.

    PIPELINE may also be a Caffe net's prototxt.
    """
    from orchestrator.network.plugins import using_plugins
    from orchestrator.pipeline.run_options import compose
    from orchestrator.pipeline.viewing import checked_with_data, network_without_data
    from orchestrator.tracking.console import Console
    from orchestrator.tracking.tables import shown_safely
    from orchestrator.workspace.files import write_text
    from orchestrator.workspace.layout import Workspace

    console, svg = Console(), svg and svg.expanduser()
    if svg and (svg.is_dir() or svg.suffix.lower() != ".svg"):  # So no input can be written over.
        raise InputError(Problem("the picture is an SVG file", "give a name that ends in .svg", Place(f"--svg {svg}")))
    document, options = compose(*_read(pipeline, overrides))
    with using_plugins([*(plugins or ()), *options.plugins]):
        if "data" in document.content:
            network = checked_with_data(document, Workspace.at(options.workspace), console).network
        else:
            network = network_without_data(document, _caffe_shapes(document), console)
        assert network
        for warning in (*document.warnings, *network.notes):
            console.note(warning)
        print(shown_safely("\n".join(_table(network))))
        if svg:
            from orchestrator.report.diagram import network_svg

            svg.parent.mkdir(parents=True, exist_ok=True)
            write_text(svg, network_svg(network, document.name))
            console.note(f"Wrote {svg}")


def copy(
    pipeline: _Pipeline,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The pipeline file to write.")],
    overrides: _Overrides = None,
    expand: Annotated[
        bool, typer.Option("--expand", help="Write out the layers and settings of its preset or prototxt.")
    ] = False,
    plugins: PluginsOption = None,
) -> None:
    """Copy a pipeline, bundled or not, to a new file that trains the same weights."""
    from orchestrator.config.composition import overridden
    from orchestrator.config.standalone import standalone
    from orchestrator.network.plugins import using_plugins
    from orchestrator.pipeline.copying import with_layers_settled, write_copy, written_out
    from orchestrator.pipeline.run_options import RunOptions, compose
    from orchestrator.pipeline.viewing import checked_with_data
    from orchestrator.tracking.console import Console
    from orchestrator.workspace.layout import Workspace

    console, out = Console(), out.expanduser()
    if out.exists() or out.is_symlink():
        raise InputError(Problem("this exists already", "give another name, or remove it", Place(out)))
    written, changes = _read(pipeline, overrides)
    if written.path is None:  # A bare network gets the example's data, so that the copy runs.
        written.content, expand = {"data": {"train": "example://digits/train.txt"}, **written.content}, True
    laid = overridden(written, changes, None, RunOptions.model_fields)
    content = standalone(laid, out.parent)
    expand = expand and not content.get("network", {}).keys().isdisjoint({"preset", "prototxt"})
    # In one file, what was laid over the layers could pass unchecked, or mean something else.
    if expand or any(each.key.startswith(("network.layers", "network.blocks")) for each in changes) or written.source:
        document, options = compose(written, changes)
        with using_plugins([*(plugins or ()), *options.plugins]):
            checked = checked_with_data(document, Workspace.at(options.workspace), console)
            content = written_out(content, checked, out.parent) if expand else with_layers_settled(content, checked)
    for warning in laid.warnings:
        console.warn(warning)
    heading = f"A copy of {written.name}" + (", with its network written out." if expand else ".")
    write_copy(out, content, heading, None if expand or changes else written.path)
    files = [*map(str, plugins or ()), *(str(each.value) for each in changes if each.key == "plugins")]
    command = ["run", f"pipeline={out}", *[f"plugins={','.join(files)}"] * bool(files)]
    console.note(f"Wrote {out}. To train:\n  {command_line(*command)}")


def _read(name: str, texts: list[str] | None) -> tuple["Document", list["Override"]]:
    """A prototxt or a preset is a pipeline that has only a network."""
    from orchestrator.cli.override_grammar import parse_overrides
    from orchestrator.config.document import Document, read_document
    from orchestrator.config.locating import find_pipeline
    from orchestrator.network.presets import PRESETS

    axes, problems = parse_overrides(texts or (), multirun=False)
    name = name.removeprefix("pipeline=")
    if Path(name).suffix.lower() in (".prototxt", ".pbtxt"):
        document = Document.of(Path(name).stem, {"network": {"prototxt": name}}, {(): Place(name)})
    else:
        try:
            path = find_pipeline(name)
        except InputError:
            if name not in PRESETS:
                raise
            path = None
        document = read_document(path) if path else Document.of(name, {"network": {"preset": name}}, {(): Place(name)})
    document.problems += problems
    return document, [axis[0] for axis in axes]


def _caffe_shapes(document: "Document") -> dict[str, "Shape"]:
    """Those that a prototxt's own data has, where that is here; else those that it states."""
    from orchestrator.caffe.feed import read_feed
    from orchestrator.caffe.paths import Finder
    from orchestrator.config.document import value_at
    from orchestrator.network.prototxt import read_net, read_prototxt, select
    from orchestrator.options import anchored

    written = value_at(document.content, ("network", "prototxt"))
    if not isinstance(written, str) or not (path := anchored(written)).is_file():
        return {}
    with suppress(InputError):
        return read_feed(select(read_net(path), "train"), Finder()).input_shapes
    return read_prototxt(path).input_shapes


def _table(network: "Network") -> Iterator[str]:
    from orchestrator.network.costs import costs_of
    from orchestrator.options import shown
    from orchestrator.pipeline.estimates import value_count
    from orchestrator.tracking.tables import plain_table

    costs, rows = costs_of(network), []
    for cost in costs:
        layer, counts = (
            cost.node.layer,
            (f"{count:,}" if count else "" for count in (cost.parameters, cost.multiply_adds)),
        )
        kind = layer.type + (f" ({layer.phase})" if layer.phase else "")
        rows.append([cost.node.key, kind, cost.shape, *counts, cost.field, cost.inputs])
    yield "Input: " + ", ".join(f"{name} {shown(shape)}" for name, shape in network.deploy.inputs.items())
    yield plain_table(_HEADER, rows)
    total, work = sum(cost.parameters for cost in costs), sum(cost.multiply_adds for cost in costs)
    trained = value_count(each.shape for each in network.parameters.values() if each.trained)
    of_them = f" ({trained:,} trained)" if trained < total else ""
    yield f"{counted(len(costs), 'layer')}, {total:,} parameters{of_them}, {work:,} multiply-adds a sample"
