"""A layer's mapping, from YAML, a preset or a prototxt, as a validated layer."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from orchestrator.errors import InputError, Problem, Problems, did_you_mean, nearest
from orchestrator.network.fillers import Filler
from orchestrator.network.layer import LAYERS, Layer

Mappings = Mapping[str, Mapping[str, Any]]
"""Layers by key, as a pipeline file writes them."""

DATA_TYPES = ("Data", "ImageData", "HDF5Data", "MemoryData", "DummyData", "Input")
UNSUPPORTED_TYPES = (
    *("BatchReindex", "Filter", "HDF5Output", "Im2col", "InfogainLoss", "LSTM", "LSTMUnit"),
    *("MultinomialLogisticLoss", "Parameter", "RNN", "SPP", "WindowData"),
)
_OTHER_NAMES = {
    **dict.fromkeys(("conv", "conv2d"), "Convolution"),
    **dict.fromkeys(("dense", "linear", "fc", "fullyconnected"), "InnerProduct"),
    **dict.fromkeys(("maxpool", "maxpool2d", "maxpooling2d", "avgpool2d"), "Pooling"),
    **{"relu6": "Clip", "silu": "Swish"},
    **dict.fromkeys(("add", "sum"), "Eltwise"),
    **dict.fromkeys(("convolutiondepthwise", "depthwiseconvolution"), "Convolution"),
    **{"bottom": "input", "top": "output", "include": "phase", "padding": "pad", "rate": "dropout_ratio"},
    **dict.fromkeys(("filters", "units", "out_channels", "out_features"), "num_output"),
}
_NOT_KEYS = "write it as {type: ReLU}, or as indented `key: value` lines, with a space after each colon"


def parse_layers(mappings: Mappings) -> dict[str, Layer]:
    """Raises every mistake at once, each with the key (layer, option)."""
    layers, problems = {}, Problems()
    for key, written in mappings.items():
        with problems.gather():
            layers[str(key)] = _parse(str(key), written)
    problems.raise_any()
    return layers


def written_form(layer: Layer) -> dict[str, Any]:
    return layer.model_dump(mode="json", exclude_unset=True)


def type_problem(kind: str) -> tuple[str, str]:
    """Why there is no such layer, and the fix."""
    if kind in DATA_TYPES:
        return f"`{kind}` is not needed", "remove the layer: the `data` section gives the inputs `data` and `label`"
    if kind == "Python":
        return "Python layers are never run", "write what it does with other layers, or prepare the data beforehand"
    if kind == "MultinomialLogisticLoss":
        return f"Caffe's `{kind}` layer is not supported", "use SoftmaxWithLoss, on the Softmax's input"
    if kind in UNSUPPORTED_TYPES:
        return f"Caffe's `{kind}` layer is not supported", "use other layers: docs/caffe.md lists them"
    return f"`{kind}` is not a known type of layer, here or in Caffe 1.0", _suggestion(kind, list(LAYERS))


def _meant(word: str, known: list[str]) -> str | None:
    """The type or key that was probably meant, by a slip or by another tool's name for it."""
    usual = _OTHER_NAMES.get(word.casefold())
    return usual if usual in known else nearest(word, known)


def _suggestion(word: str, known: list[str]) -> str:
    return did_you_mean(_meant(word, known) or word, known)


def _parse(key: str, written: Any) -> Layer:
    if isinstance(written, Layer):
        return written
    if not isinstance(written, Mapping):
        raise InputError(Problem(f"a layer is a mapping of keys, not `{written}`", _NOT_KEYS, key=(key, "type")))
    if written.get("type") is None:
        raise InputError(Problem("`type` is missing", "add one of: " + ", ".join(LAYERS), key=(key, "type")))
    kind = {name.casefold(): name for name in LAYERS}.get(str(written["type"]).casefold())
    if kind is None:
        raise InputError(Problem(*type_problem(str(written["type"])), key=(key, "type")))
    try:
        return LAYERS[kind].model_validate({**written, "type": kind})
    except ValidationError as error:
        problems = [_explained(key, kind, detail) for detail in error.errors()]
        # A mistyped key is not missing as well.
        meant = {problem.meant for problem in problems}
        raise InputError(*(each for each in problems if each.key[-1] in written or each.key not in meant)) from None


def _explained(key: str, kind: str, error: ErrorDetails) -> Problem:
    path = [part for part in error["loc"] if isinstance(part, str)]
    context = error.get("ctx", {})
    meant = None
    match error["type"]:
        case "mistake":
            message, fix = context["message"], context["fix"]
            path += [context["at"]] if context["at"] else []
        case "missing":
            message = f"`{path[-1]}` is missing"
            fix = f"add it. {LAYERS[kind].model_fields[path[-1]].description}"
        case "extra_forbidden" if path[-1].endswith("_param"):
            message, fix = f"{kind} has no block `{path[-1]}`", "write the block's keys directly in the layer"
        case "extra_forbidden":
            owner, model = ("a filler", Filler) if len(path) > 1 else (kind, LAYERS[kind])
            message, fix = f"{owner} has no key `{path[-1]}`", _suggestion(path[-1], list(model.model_fields))
            meant = _meant(path[-1], list(model.model_fields))
        case _:
            wanted = error["msg"].removeprefix("Input should be ").partition(", unable")[0]
            message, fix = f"`{path[-1]}` cannot be `{error['input']}`", f"it must be {wanted}"
    return Problem(message, fix, key=(key, *path), meant=(key, *path[:-1], meant) if meant else ())


def overlaid(base: Mappings, changes: Mappings) -> dict[str, Mapping[str, Any]]:
    """A preset's or prototxt's layers with the file's keys laid over them, by key or `name`. New ones go last."""
    layers, problems = dict(base), Problems()
    names = Counter(layer.get("name") for layer in base.values())
    by_name = {layer["name"]: key for key, layer in base.items() if "name" in layer and names[layer["name"]] == 1}
    for written, change in changes.items():
        key = written if written in base else by_name.get(written, written)
        if not isinstance(change, Mapping):
            layers[key] = change
        elif key not in base and "type" not in change:
            problems.add(Problem(f"there is no layer `{key}` to change", did_you_mean(key, base), key=(key,)))
        elif key in base and str(change.get("type", base[key]["type"])).casefold() == base[key]["type"].casefold():
            layers[key] = {**base[key], **change}
        else:
            wiring = {name: value for name, value in base.get(key, {}).items() if name in Layer.model_fields}
            layers[key] = {**wiring, **change}
    problems.raise_any()
    return layers
