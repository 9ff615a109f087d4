"""A network as the files that Caffe 1.0 loads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf import text_format

from orchestrator.errors import InputError, Problem, listing
from orchestrator.formats.caffe_schema import NetParameter
from orchestrator.formats.caffemodel import SavedLayer
from orchestrator.network.build import Network
from orchestrator.network.graph import Blob, Node, needed_for
from orchestrator.network.layers.convolution import Filters
from orchestrator.network.layers.pooling import Pooling
from orchestrator.network.layers.rescale import Rescale
from orchestrator.network.layers.reshape import Reshape
from orchestrator.network.prototxt.types import CAFFE_TYPES, RECURRENT_TYPES
from orchestrator.network.weights import with_parameters
from orchestrator.network.windows import Windowed
from orchestrator.options import Shape

_NOT_COPIED = {*Windowed.model_fields, "dilation", "round_mode", "ceil_mode", "shape", "moving_average_fraction"}


def saved_layers(network: Network, weights: Mapping[str, np.ndarray]) -> list[SavedLayer]:
    """The layers that learn, as `write_caffemodel` takes them."""
    return [
        SavedLayer(node.name, node.layer.type, [weights[name] for name in node.parameters])
        for node in with_parameters(network)
    ]


def fixed_layers(network: Network) -> list[SavedLayer]:
    """The weights of the Scale layers that stand for Rescale in a deploy prototxt."""
    fixed = [(node.name, node.layer) for node in network.deploy.nodes if isinstance(node.layer, Rescale)]
    return [SavedLayer(name, "Scale", layer.line()) for name, layer in fixed]


def require_caffe_layers(network: Network) -> None:
    """Only what the predictions need counts, so a loss of one's own is no obstacle."""
    lacking: dict[str, list[str]] = {}
    for node in _predicting(network):
        if node.layer.type in RECURRENT_TYPES:
            message = f"this network cannot be exported to Caffe, whose {node.layer.type} takes axis 0 for time"
            fix = "export to `onnx`, `litert` or `savedmodel`; `caffe train`'s snapshots suit your own deploy net"
            raise InputError(Problem(f"{message}, and not for the samples (`{node.key}`)", fix))
        if node.layer.type not in CAFFE_TYPES and type(node.layer) is not Rescale:
            lacking.setdefault(node.layer.type, []).append(f"`{node.key}`")
    if lacking:
        types = listing((f"{kind} ({listing(keys)})" for kind, keys in lacking.items()), len(lacking))
        message = f"this network cannot be exported to Caffe, which lacks these layers: {types}"
        raise InputError(Problem(message, "export to `onnx`, `litert` or `savedmodel`, or train it without them"))


def _predicting(network: Network) -> list[Node]:
    graph = network.deploy
    return needed_for((graph.blobs[output] for output in graph.outputs), graph.nodes)


def deploy_prototxt(network: Network, name: str) -> str:
    """The layers behind the predictions, for a batch of one. Its input is what the transform gives."""
    require_caffe_layers(network)
    graph, nodes = network.deploy, _predicting(network)
    wanted = [graph.blobs[output] for output in graph.outputs]
    names = _blob_names(nodes)
    net = NetParameter(name=name)
    first = net.layer.add(name="input", type="Input", top=list(graph.inputs))
    for shape in graph.inputs.values():
        first.input_param.shape.add(dim=(1, *shape))
    for node in nodes:
        layer = net.layer.add(name=node.name, type=node.layer.type)
        layer.bottom.extend(names[blob] for blob in node.inputs)
        layer.top.extend(names[blob] for blob in node.outputs)
        for section in node.layer.caffe_params:
            _fill(getattr(layer, section), node)
        if isinstance(node.layer, Rescale):
            layer.type, layer.scale_param.bias_term = "Scale", True
            layer.scale_param.axis = layer.scale_param.num_axes = node.layer.line()[0].ndim
        if isinstance(node.layer, Pooling):
            _round_down(net, node.layer, node.inputs[0].shape, node.outputs[0].shape)
    read = {*wanted, *(blob for node in nodes for blob in node.inputs)}
    if spare := [names[blob] for node in nodes for blob in node.outputs if blob not in read]:
        net.layer.add(name="spare", type="Silence", bottom=spare)
    return text_format.MessageToString(net, as_utf8=True)


def _blob_names(nodes: list[Node]) -> dict[Blob, str]:
    """Caffe reads by name alone, so a blob that is read after a layer has worked in place on it needs its own."""
    names: dict[Blob, str] = {}
    current: dict[str, Blob] = {}
    for node in nodes:
        for blob in node.inputs:
            names[blob] = blob.name if current.setdefault(blob.name, blob) == blob else f"{blob.maker}_output"
        for blob in node.outputs:
            names[blob], current[blob.name] = blob.name, blob
    return names


def _fill(settings: Any, node: Node) -> None:
    layer = node.layer
    for key, value in layer.model_dump(exclude=_NOT_COPIED, exclude_none=True).items():
        field = settings.DESCRIPTOR.fields_by_name.get(key)
        if field is None or field.message_type:  # Fillers have no use beside trained weights.
            continue
        if field.is_repeated:
            getattr(settings, key).extend(getattr(layer, key))
        elif key == "pool" or value != type(layer).model_fields[key].default:
            setattr(settings, key, value)
    if isinstance(layer, Windowed):
        _fill_window(settings, layer)
    if isinstance(layer, Reshape):
        fixes_batch = layer.axis == 0 and layer.num_axes == -1 and any(size > 0 for size in layer.shape[:1])
        settings.shape.dim.extend((-1, *node.outputs[0].shape[1:]) if fixes_batch else layer.shape)


def _fill_window(settings: Any, layer: Windowed) -> None:
    for key, (height, width), usual in (
        ("kernel", layer.kernel, 0),
        ("stride", layer.strides, 1),
        ("pad", layer.pads, 0),
    ):
        if height != width:
            settings.MergeFrom(type(settings)(**{f"{key}_h": height, f"{key}_w": width}))
        elif height != usual:
            value = [height] if isinstance(layer, Filters) else height
            settings.MergeFrom(type(settings)(**{"kernel_size" if key == "kernel" else key: value}))
    if isinstance(layer, Filters) and layer.dilation != (1, 1):
        settings.dilation.extend(layer.dilation)


def _round_down(net: Any, layer: Pooling, source: Shape, result: Shape) -> None:
    """Caffe 1.0 only rounds up, so a last row or column that `round_mode: FLOOR` drops is sliced off."""
    rounded_up = layer.model_copy(update={"round_mode": "CEIL", "ceil_mode": True}).sweeps(source)
    pooling = net.layer[-1]
    last, top = pooling, pooling.top[0]
    spare = []
    for axis, sweep in enumerate(rounded_up, 2):
        if sweep.steps > result[axis]:
            last.top[0] = f"{pooling.name}_uncut{axis}"
            spare.append(f"{pooling.name}_rest{axis}")
            last = net.layer.add(
                name=f"{pooling.name}_cut{axis}", type="Slice", bottom=last.top[:1], top=[top, spare[-1]]
            )
            last.slice_param.axis = axis
            last.slice_param.slice_point.append(result[axis])
    if spare:
        net.layer.add(name=f"{pooling.name}_rest", type="Silence", bottom=spare)
