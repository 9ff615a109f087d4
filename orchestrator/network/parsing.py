"""A layer's mapping, from YAML, a preset or a prototxt, as a validated layer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from orchestrator.errors import InputError, Problem, Problems, did_you_mean
from orchestrator.network.fillers import Filler
from orchestrator.network.layer import LAYERS, Layer
from orchestrator.network.plugins.available import find_type, unknown_type_hint
from orchestrator.network.written import PLACING_KEYS, Mappings
from orchestrator.spelling import nearest

DATA_TYPES = ("Data", "ImageData", "HDF5Data", "MemoryData", "DummyData", "Input")
UNSUPPORTED_TYPES = (
    *("BatchReindex", "Filter", "HDF5Output", "Im2col", "InfogainLoss", "LSTMUnit"),
    *("MultinomialLogisticLoss", "Parameter", "SPP", "WindowData"),
)
_OTHER_NAMES = {
    **dict.fromkeys(("conv", "conv2d"), "Convolution"),
    **dict.fromkeys(("dense", "linear", "fc", "fullyconnected"), "InnerProduct"),
    **dict.fromkeys(("maxpool", "maxpool2d", "maxpooling2d", "avgpool2d"), "Pooling"),
    **{"relu6": "Clip", "silu": "Swish"},
    **dict.fromkeys(("add", "sum"), "Eltwise"),
    **dict.fromkeys(("convolutiondepthwise", "depthwiseconvolution"), "Convolution"),
    **{"bottom": "input", "top": "output", "include": "phase", "padding": "pad", "rate": "dropout_ratio"},
    **dict.fromkeys(("layernormalization", "layer_norm"), "LayerNorm"),
    **dict.fromkeys(("multiheadattention", "selfattention", "mha"), "Attention"),
    **dict.fromkeys(("upsampling2d", "interp", "interpolate", "resize"), "Upsample"),
    **dict.fromkeys(("heads", "nhead"), "num_heads"),
    **{"hswish": "HardSwish", "scale_factor": "scale", "interpolation": "mode", "epsilon": "eps"},
    **dict.fromkeys(("filters", "units", "out_channels", "out_features"), "num_output"),
}


def parse_layers(mappings: Mappings) -> dict[str, Layer]:
    """Raises every mistake at once, each with the key (layer, option)."""
    layers, problems = {}, Problems()
    for key, written in mappings.items():
        with problems.gather():
            layers[str(key)] = parse_layer(str(key), written)
    problems.raise_any()
    return layers


def type_problem(kind: str, blocks: Sequence[str] = ()) -> tuple[str, str]:
    """Why there is no such layer, and the fix."""
    if kind in DATA_TYPES:
        return f"`{kind}` is not needed", "remove the layer: the `data` section gives the inputs `data` and `label`"
    if kind == "Python":
        return "Python layers are never run", "write what it does with other layers, or as a plugin: docs/plugins.md"
    if kind == "MultinomialLogisticLoss":
        return f"Caffe's `{kind}` layer is not supported", "use SoftmaxWithLoss, on the Softmax's input"
    if kind in UNSUPPORTED_TYPES:
        return (
            f"Caffe's `{kind}` layer is not supported",
            "use other layers: `orchestrator schema --markdown` lists them",
        )
    fix = f"{_suggestion(kind, [*blocks, *LAYERS])} ({unknown_type_hint()})"
    return f"`{kind}` is not a known type of layer, here or in Caffe 1.0", fix


def _meant(word: str, known: list[str]) -> str | None:
    """The type or key that was probably meant, by a slip or by another tool's name for it."""
    usual = _OTHER_NAMES.get(word.casefold())
    return usual if usual in known else nearest(word, known)


def _suggestion(word: str, known: list[str]) -> str:
    return did_you_mean(_meant(word, known) or word, known)


def parse_layer(key: str, written: Mapping[str, Any], blocks: Sequence[str] = ()) -> Layer:
    """`blocks` are other names that a mistyped `type` may mean."""
    try:
        kind = find_type(str(written["type"]))
    except InputError as error:
        raise InputError(*(replace(each, key=(key, "type")) for each in error.problems)) from None
    if kind is None:
        raise InputError(Problem(*type_problem(str(written["type"]), blocks), key=(key, "type")))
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
            fix = f"add it. {LAYERS[kind].model_fields[path[-1]].description or ''}"
        case "extra_forbidden" if path[-1].endswith("_param"):
            message, fix = f"{kind} has no block `{path[-1]}`", "write the block's keys directly in the layer"
        case "extra_forbidden":
            owner, model = ("a filler", Filler) if len(path) > 1 else (kind, LAYERS[kind])
            known = [*model.model_fields, *(PLACING_KEYS if len(path) == 1 else ())]
            message, fix = f"{owner} has no key `{path[-1]}`", _suggestion(path[-1], known)
            meant = _meant(path[-1], known)
        case _:
            wanted = error["msg"].removeprefix("Input should be ").partition(", unable")[0]
            message, fix = f"`{path[-1]}` cannot be `{error['input']}`", f"it must be {wanted}"
    return Problem(message, fix, key=(key, *path), meant=(key, *path[:-1], meant) if meant else ())
