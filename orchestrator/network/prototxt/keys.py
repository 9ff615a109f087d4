"""One computing layer's message as the keys of a pipeline file."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from orchestrator.errors import Place
from orchestrator.formats.prototxt import Block
from orchestrator.network.layer import LAYERS
from orchestrator.network.layers.recurrent import Recurrent

_NO_EFFECT = ("engine", "force_nd_im2col", "stable_prod_grad", "debug_info")
_OLD_NAMES = {"concat_dim": "axis", "slice_dim": "axis"}
_CAFFE_DEFAULTS = {"weight_filler": "constant", "moving_average_fraction": 0.999}
"""Where a pipeline file's default is another."""
_SAID_FOR_NOTHING = {
    "bias_filler": "constant",
    "stride": 1,
    "pad": 0,
    "dilation": 1,
    "group": 1,
    "lr_mult": 1,
    "decay_mult": 1,
}


class Keys(NamedTuple):
    values: dict[str, Any]
    places: dict[str, Place]


def plain(number: float) -> float | int:
    """The shortest number that is this float32: 0.01, not 0.009999999776."""
    short = float(str(np.float32(number)))
    return int(short) if short.is_integer() and abs(short) < 1e9 else short


def own_keys(block: Block) -> Keys:
    """All but the layer's name, inputs, outputs and phase."""
    layer = block.message
    model = LAYERS[layer.type]
    keys = Keys({}, {})
    for section in model.caffe_params:
        for field, value in getattr(layer, section).ListFields():
            key, written = _OLD_NAMES.get(field.name, field.name), _written(field, value)
            if key == "normalize":
                key, written = "normalization", keys.values.get("normalization", "VALID" if value else "BATCH_SIZE")
            if key not in _NO_EFFECT and (key != "axis" or key in model.model_fields or value != 1):
                keys.values[key], keys.places[key] = written, block.place(section, field.name)
    for key, default in _CAFFE_DEFAULTS.items():
        if key in model.model_fields:
            keys.values.setdefault(key, default)
    for key, value in _solver_keys(layer):
        keys.values[key], keys.places[key] = value, block.place(key if hasattr(layer, key) else "param")
    return Keys({key: value for key, value in keys.values.items() if value != _SAID_FOR_NOTHING.get(key)}, keys.places)


def ignored_fields(block: Block) -> list[str]:
    """Fields that look as if they did something in this layer, and do not."""
    used = LAYERS[block.message.type].caffe_params
    names = (field.name for field, _ in block.message.ListFields())
    return [name for name in names if name in ("phase", "blobs") or (name.endswith("_param") and name not in used)]


def _solver_keys(layer: Any) -> Iterator[tuple[str, Any]]:
    if layer.param and layer.type != "BatchNorm":
        # One number would hold for all parameters, where Caffe leaves the others at 1.
        rest = [1] * (_count_of_parameters(layer) - len(layer.param))
        for key in ("lr_mult", "decay_mult"):
            values = [plain(getattr(entry, key)) for entry in layer.param] + rest
            yield key, values[0] if len(set(values)) == 1 else values
    if any(entry.name for entry in layer.param):
        yield "param", [entry.name for entry in layer.param]
    if layer.loss_weight:
        yield "loss_weight", one_or_all(list(map(plain, layer.loss_weight)))
    if layer.propagate_down:
        yield "propagate_down", one_or_all(list(layer.propagate_down))


def _count_of_parameters(layer: Any) -> int:
    model = LAYERS[layer.type]
    if issubclass(model, Recurrent):
        static = len(layer.bottom) - 2 - model.states * layer.recurrent_param.expose_hidden
        return model.parameter_count + static
    return 1 + any(getattr(getattr(layer, name), "bias_term", False) for name in model.caffe_params)


def one_or_all(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def _written(field: Any, value: Any) -> Any:
    if field.enum_type:
        return field.enum_type.values_by_number[value].name
    if field.message_type and field.message_type.name == "BlobShape":
        return list(value.dim)
    if field.message_type:
        return filler_keys(value)
    if isinstance(value, float):
        return plain(value)
    return value if isinstance(value, int | str) else one_or_all([_written(field, each) for each in value])


def filler_keys(filler: Any) -> str | dict[str, Any]:
    said = {field.name: _written(field, value) for field, value in filler.ListFields() if value != field.default_value}
    return {"type": filler.type} | said if said.keys() - {"type"} else filler.type
