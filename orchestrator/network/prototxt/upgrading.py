"""Caffe's two old syntaxes as the current one: `layers { type: CONVOLUTION }` (V1), and `layers { layer {} }` (V0)."""

from dataclasses import replace
from typing import Any

from orchestrator.errors import InputError, Place, Problems, did_you_mean
from orchestrator.formats.caffe_schema import LayerParameter
from orchestrator.formats.prototxt import Block
from orchestrator.network.layer import LAYERS
from orchestrator.network.parsing import DATA_TYPES, UNSUPPORTED_TYPES

OLD_TRANSFORM = ("scale", "mean_file", "crop_size", "mirror")

_PADDING = "padding"
_WEIGHTED = ("num_output", "biasterm", "weight_filler", "bias_filler")
_WINDOWED = ("kernelsize", "stride", "pad")
_STORED = ("source", "batchsize")
_DETECTION = ("det_fg_threshold", "det_bg_threshold", "det_fg_fraction", "det_context_pad", "det_crop_mode")
_V0_TYPES = {
    "accuracy": "Accuracy",
    "bnll": "BNLL",
    "concat": "Concat",
    "conv": "Convolution",
    "data": "Data",
    "dropout": "Dropout",
    "euclidean_loss": "EuclideanLoss",
    "flatten": "Flatten",
    "hdf5_data": "HDF5Data",
    "hdf5_output": "HDF5Output",
    "im2col": "Im2col",
    "images": "ImageData",
    "infogain_loss": "InfogainLoss",
    "innerproduct": "InnerProduct",
    "lrn": "LRN",
    "multinomial_logistic_loss": "MultinomialLogisticLoss",
    "pool": "Pooling",
    "relu": "ReLU",
    "sigmoid": "Sigmoid",
    "softmax": "Softmax",
    "softmax_loss": "SoftmaxWithLoss",
    "split": "Split",
    "tanh": "TanH",
    "window_data": "WindowData",
}
_V0_SECTIONS = {
    "concat": ("concat_param", ("concat_dim",)),
    "conv": ("convolution_param", (*_WEIGHTED, *_WINDOWED, "group")),
    "data": ("data_param", (*_STORED, "rand_skip")),
    "dropout": ("dropout_param", ("dropout_ratio",)),
    "hdf5_data": ("hdf5_data_param", _STORED),
    "images": ("image_data_param", (*_STORED, "rand_skip", "shuffle_images", "new_height", "new_width")),
    "infogain_loss": ("infogain_loss_param", ("source",)),
    "innerproduct": ("inner_product_param", _WEIGHTED),
    "lrn": ("lrn_param", ("local_size", "alpha", "beta", "k")),
    "pool": ("pooling_param", (*_WINDOWED, "pool")),
    "window_data": ("window_data_param", (*_STORED, *_DETECTION)),
}
"""By type, the block that its fields move to, and those fields."""
_V0_TRANSFORM = ("scale", "meanfile", "cropsize", "mirror")
_V0_RENAMED = {
    "biasterm": "bias_term",
    "kernelsize": "kernel_size",
    "batchsize": "batch_size",
    "meanfile": "mean_file",
    "cropsize": "crop_size",
    "shuffle_images": "shuffle",
    **{name: name.removeprefix("det_") for name in _DETECTION},
}


def upgraded_layers(net: Block) -> tuple[list[Block], list[str]]:
    """The net's `layers` as current ones, and notes of the fields that this drops."""
    layers = net.children("layers")
    oldest = [layer for layer in layers if layer.message.HasField("layer")]
    if not oldest:
        return list(map(_from_v1, layers)), []
    problems, upgraded, notes = Problems(), [], list[str]()
    for other in (*net.children("layer"), *(layer for layer in layers if not layer.message.HasField("layer"))):
        message = f"layer `{other.message.name}` is in a later syntax than those with an inner `layer`"
        problems.add(other.problem(f"{message}, and Caffe cannot mix the two", "write all layers in one of them"))
    makers: dict[str, Block] = {}
    for old in oldest:
        with problems.gather():
            padding = _padding_before(old, makers)
            if old.message.layer.type != _PADDING:
                upgraded.append(_from_v0(old, padding, notes))
        makers |= dict.fromkeys(old.message.top, old)
    if problems.found:
        problems.add(*net.unknown_fields())
    problems.raise_any()
    if net.message.HasField("state"):
        notes.append(f"{net.place('state')}: `state` has no effect in this syntax, as in Caffe.")
    return upgraded, notes


def _from_v1(old: Block) -> Block:
    message = old.message
    spelled = message.DESCRIPTOR.fields_by_name["type"].enum_type.values_by_number[message.type].name
    kinds = {kind.upper(): kind for kind in (*LAYERS, *DATA_TYPES, *UNSUPPORTED_TYPES)}
    kinds["SOFTMAXLOSS"] = "SoftmaxWithLoss"
    kept = {field.name: value for field, value in message.ListFields()}
    names, rates, decays = (kept.pop(name, []) for name in ("param", "blobs_lr", "weight_decay"))
    kept.pop("blob_share_mode", None)
    layer = LayerParameter(**kept | {"type": kinds.get(spelled.replace("_", ""), spelled)})
    _add_params(layer, name=names, lr_mult=rates, decay_mult=decays)
    for settings in (layer.data_param, layer.image_data_param):
        for name in filter(settings.HasField, OLD_TRANSFORM):
            setattr(layer.transform_param, name, getattr(settings, name))
            settings.ClearField(name)
    return replace(old, message=layer)


def _add_params(layer: Any, **columns: Any) -> None:
    for index in range(max(map(len, columns.values()))):
        layer.param.add(**{key: values[index] for key, values in columns.items() if index < len(values)})


def _padding_before(old: Block, makers: dict[str, Block]) -> Block | None:
    """The padding layer whose output it reads."""
    read = (makers[name] for name in old.message.bottom if name in makers)
    padding = next((maker for maker in read if maker.message.layer.type == _PADDING), None)
    if padding is None:
        return None
    inner, name = old.message.layer, padding.message.layer.name
    if inner.type not in ("conv", "pool") or len(old.message.bottom) > 1:
        message = f"layer `{inner.name}` reads the padding layer `{name}`, which Caffe turns into its reader's `pad`"
        raise InputError(old.problem(message, "let only a `conv` or `pool` with one bottom read it", "bottom"))
    if len(padding.message.bottom) != 1 or len(padding.message.top) != 1:
        raise InputError(padding.problem(f"the padding layer `{name}` needs one bottom and one top", "give it those"))
    return padding


def _from_v0(old: Block, padding: Block | None, notes: list[str]) -> Block:
    inner = old.message.layer
    if inner.type not in _V0_TYPES:
        message = f"layer `{inner.name}`: `{inner.type}` is not a type of layer in Caffe's oldest syntax"
        raise InputError(old.problem(message, did_you_mean(inner.type, [*_V0_TYPES, _PADDING]), "layer", "type"))
    layer = LayerParameter(
        name=inner.name,
        type=_V0_TYPES[inner.type],
        bottom=(padding or old).message.bottom,
        top=old.message.top,
        blobs=inner.blobs,
    )
    _add_params(layer, lr_mult=inner.blobs_lr, decay_mult=inner.weight_decay)
    places: dict[tuple[str, ...], Place] = {(name,): old.place("layer", name) for name in ("name", "type", "blobs")}
    places["param",] = old.place("layer", "blobs_lr" if inner.blobs_lr else "weight_decay")
    given = {field.name: (value, old.place("layer", field.name)) for field, value in inner.ListFields()}
    for name in ("name", "type", "blobs", "blobs_lr", "weight_decay"):
        given.pop(name, None)
    idle = {field.name: old.place(field.name) for field, _ in old.message.ListFields()}
    idle = {name: place for name, place in idle.items() if name not in ("layer", "bottom", "top")}
    if padding:  # Its `pad` replaces the layer's own, and is not added to it.
        idle |= {"pad": given["pad"][1]} if inner.pad else {}
        given["pad"] = padding.message.layer.pad, padding.place("layer", "pad")
        places["bottom",] = padding.place("bottom")
    section, own = _V0_SECTIONS.get(inner.type, ("", ()))
    for name, (value, place) in given.items():
        if name in own or name in _V0_TRANSFORM:
            block, field = section if name in own else "transform_param", _V0_RENAMED.get(name, name)
            _set(getattr(layer, block), field, value)
            places[block, field] = place
            places.setdefault((block,), place)
        else:
            idle[name] = place
    notes += [f"{at}: `{name}` has no effect in the layer `{inner.name}`, as in Caffe." for name, at in idle.items()]
    return old.rewritten(layer, places)


def _set(settings: Any, name: str, value: Any) -> None:
    is_repeated = settings.DESCRIPTOR.fields_by_name[name].is_repeated
    settings.MergeFrom(type(settings)(**{name: [value] if is_repeated else value}))
