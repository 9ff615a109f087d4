"""A pipeline's network without a run, for `show` and `copy`. Nothing is written, and no image is hashed."""

from collections.abc import Mapping

from orchestrator.config.defaults import with_smaller_crop
from orchestrator.config.document import Document
from orchestrator.config.validation import validate
from orchestrator.data.options import ConvertOptions
from orchestrator.data.scan import scan
from orchestrator.errors import InputError, Problem, Problems
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network, bind_network, build_network, network_defaults, rewritten
from orchestrator.network.decoder import UNET
from orchestrator.network.options import NetworkOptions
from orchestrator.network.presets import PRESETS
from orchestrator.network.source import read_source
from orchestrator.options import Shape, shown
from orchestrator.pipeline.checking import Checked, added_layers, check, check_fitted, check_overrides
from orchestrator.pipeline.examples import with_examples
from orchestrator.pipeline.plan import placed
from orchestrator.tasks.task import TASKS, task_of
from orchestrator.transforms.options import TransformOptions
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer

_CLASSES = 10


def checked_with_data(document: Document, workspace: Workspace, observer: Observer) -> Checked:
    """The samples are read only where the network depends on what is learned from them, as a table's does."""
    try:
        with with_examples(document, workspace, observer, writable=False) as resolved:
            hashes = FileHashes(workspace, False)
            checked = check(resolved, hashes, observer)
            if checked.manifest.is_settled:
                return checked
            return check_fitted(resolved, scan(checked.manifest, hashes, observer).manifest)
    except InputError as error:
        raise placed(error, document) from None


def network_without_data(document: Document, shapes: Mapping[str, Shape], observer: Observer) -> Network:
    """`shapes` are those of the fields, as far as a prototxt tells them."""
    try:
        return _without_data(document, shapes, observer)
    except InputError as error:
        raise placed(error, document) from None


def _without_data(document: Document, shapes: Mapping[str, Shape], observer: Observer) -> Network:
    options, found = validate(NetworkOptions, document.content.get("network"), ("network",))
    Problems([*document.problems, *found]).raise_any()
    assert options
    if options.preset and PRESETS[options.preset]().for_table:
        raise InputError(
            Problem(f"the layers of `{options.preset}` depend on a table's columns", "add data.train=FILE")
        )
    added = added_layers(document, options)
    data = document.content.get("data")
    asked = TASKS.get(str(data.get("task")).casefold()) if isinstance(data, dict) else None
    per_pixel = options.preset == UNET or bool(asked and asked.per_pixel)
    source = read_source(options, added=added, per_pixel=per_pixel)
    if "data" not in shapes or document.content.keys() & {"convert", "transform"}:
        shapes = {**shapes, "data": _image(document, options, shapes.get("data"))}
        observer.note(
            f"With no data, the input is taken as {shown(shapes['data'])}: see `convert.resize` and `channels`."
        )
    labels = LabelMap(task="custom", labels=tuple(map(str, range(_CLASSES))), shape=shapes.get("label", ()))
    if any(getattr(layer, "num_output", None) == "classes" for layer in source.layers.values()):
        observer.note(f"With no data, `classes` is taken as {_CLASSES}.")
    if options.preset:
        usual = {"task": "segment", "shape": (1, *shapes["data"][1:])} if per_pixel else {"task": "classify"}
        network = build_network(options, shapes, task_of(labels.model_copy(update=usual)), 1, None, added)
    else:  # As it stands, with or without a loss.
        task = task_of(labels)
        network = bind_network(rewritten(source, task, options.freeze, 0), {"label": (), **shapes}, task, 1)
    check_overrides(document, network)
    return network


def _image(document: Document, options: NetworkOptions, stated: Shape | None) -> Shape:
    brought, own = network_defaults(options), document.content
    convert, problems = validate(ConvertOptions, brought.get("convert", {}) | own.get("convert", {}), ("convert",))
    laid = with_smaller_crop(brought, min(convert.resize)) if options.preset and convert and convert.resize else brought
    transform, more = validate(TransformOptions, laid.get("transform", {}) | own.get("transform", {}), ("transform",))
    Problems([*problems, *more]).raise_any()
    assert convert and transform
    size = (transform.crop_size,) * 2 if transform.crop_size else convert.resize or (stated and stated[1:])
    if not size:
        fix = "give its data, or the size of a sample: convert.resize=28 convert.channels=1"
        raise InputError(Problem("the network does not say what size its input is, and its data is not here", fix))
    return (convert.channels or (stated[0] if stated else 3), *size)
