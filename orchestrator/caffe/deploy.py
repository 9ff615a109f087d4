"""A deploy prototxt and its weights as a model to predict with."""

import math
import re
from pathlib import Path

import numpy as np

from orchestrator.caffe.paths import flag_path
from orchestrator.caffe.shared_flags import warn_of_unfilled
from orchestrator.config.validation import validate
from orchestrator.data.class_list import read_classes
from orchestrator.data.kinds.array import Array
from orchestrator.data.kinds.image import Image
from orchestrator.data.kinds.kind import FieldKind
from orchestrator.data.new_data import DataSpec
from orchestrator.data.options import DataOptions, MeanOptions
from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.images import ImageReading
from orchestrator.formats.mean_file import read_mean_file
from orchestrator.inference.model import Model
from orchestrator.labels import LabelMap
from orchestrator.network.advice import listed
from orchestrator.network.build import Network
from orchestrator.network.graph import needed_for
from orchestrator.network.prototxt import CaffeNet, read_net, select, translate
from orchestrator.network.weights import initial_weights, load_pretrained
from orchestrator.network.whole_batches import WHOLE_BATCHES
from orchestrator.options import Shape, shown
from orchestrator.tasks.custom import build_caffe_net
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.preprocessing import Preprocessing
from orchestrator.workspace.observer import Observer


def deploy_model(
    prototxt: Path, weights: Path, mean: str | None, scale: float | None, labels: Path | None, observer: Observer
) -> Model:
    """`mean` is a file, BGR as in Caffe, or numbers such as 123,117,104 in RGB order."""
    net = _deploy_net(prototxt)
    network = build_caffe_net(net, net.input_shapes, max(1, net.data["test"][0].batch_size))
    for note in net.notes:
        observer.warn(note)
    for block in (layer.block for layer in net.data["test"]):
        stated = block.message.transform_param
        lacking = {"--mean": mean is None and (stated.mean_value or stated.mean_file)}
        lacking["--scale"] = scale is None and stated.scale != 1
        if flags := " and ".join(flag for flag, lacks in lacking.items() if lacks):
            fix = f"give {flags}; for none, `--mean 0` or `--scale 1`"
            raise InputError(block.problem("`transform_param` is not used in prediction", fix, "transform_param"))
    shape = network.deploy.inputs.get("data") or next(iter(network.deploy.inputs.values()))
    kind, preprocessing = _input(shape, mean, scale or 1)
    if net.whole_batches:
        _require_arrays(prototxt, mean, scale, labels)
        kind = Array(shape=shape, dtype="float32")
        observer.note(_arrays_note(net, network))
    return Model(
        network,
        DataSpec({"data": kind}),
        preprocessing,
        _label_map(network, labels),
        _weights(network, flag_path("--weights", str(weights)), observer),
    )


def _deploy_net(prototxt: Path) -> CaffeNet:
    selection = select(read_net(prototxt), "test")
    net = translate(selection, selection)
    for layer in net.data["test"]:
        if not layer.shapes:
            message = f"layer `{layer.block.message.name}` reads stored data, so this is not a deploy net"
            fix = 'put `input: "data" input_shape { dim: 1 dim: C dim: H dim: W }` in its place, and remove the losses'
            raise InputError(layer.block.problem(message, fix, "type"))
    if not net.input_shapes:
        raise InputError(Problem("this net has no input", "add an Input layer with a shape", Place(prototxt)))
    return net


def _require_arrays(prototxt: Path, mean: str | None, scale: float | None, labels: Path | None) -> None:
    if (mean, scale, labels) != (None, None, None):
        message = "a recurrent net takes and gives arrays of whole batches, with no --mean, --scale or --labels"
        raise InputError(
            Problem(message, "leave them out, and prepare the values when you write the arrays", Place(prototxt))
        )


def _arrays_note(net: CaffeNet, network: Network) -> str:
    tops = {
        field: top for each in net.data["test"] for field, top in zip(each.fields, each.block.message.top, strict=True)
    }
    arrays = (
        f"`{field}`{f' (for `{tops[field]}`)' * (tops[field] != field)} of {shown(shape)}"
        for field, shape in network.deploy.inputs.items()
    )
    return f"{WHOLE_BATCHES} An .npz gives {', '.join(arrays)}, or several of each."


def _weights(network: Network, path: Path, observer: Observer) -> dict[str, np.ndarray]:
    pretrained = load_pretrained(path, network)
    used = needed_for((network.deploy.blobs[name] for name in network.deploy.outputs), network.deploy.nodes)
    unfilled = [node for node in used if node.name in pretrained.fresh]
    fillers = {node.name: network.parameters[node.parameters[0]].filler for node in unfilled}
    # A layer may be meant to keep its filler: bilinear upsampling, or a fixed factor.
    if untrained := [name for name, filler in fillers.items() if filler.type != "bilinear" and not filler.value]:
        message = f"these weights lack {listed(untrained)}, so the predictions would be those of untrained layers"
        fix = "layers are matched by name: give the net that they were trained with"
        raise InputError(Problem(message, fix, Place(path)))
    warn_of_unfilled(pretrained, observer)
    return initial_weights(network, 0, pretrained.weights)


def _input(shape: Shape, text: str | None, scale: float) -> tuple[FieldKind, Preprocessing]:
    """Images are stretched to the input's size, or to a larger mean's and then cropped, as in training."""
    mean = None if text is None else _mean(text, shape)
    stored = mean.shape if mean is not None and mean.ndim == 3 and mean.shape[1:] != (1, 1) else shape
    kind: FieldKind = Array(shape=stored, dtype="float32")
    if len(shape) == 3 and shape[0] in (1, 3):
        kind = Image.of(ImageReading(size=(stored[1], stored[2]), channels=shape[0]))
    options = TransformOptions(scale=scale, crop_size=shape[1] if stored != shape else None)
    return kind, Preprocessing(options, stored, kind.dtype, mean)


def _mean(text: str, shape: Shape) -> np.ndarray:
    channels, spread = shape[0], (-1, *[1] * (len(shape) - 1))
    options, _ = validate(MeanOptions, {"values": re.split(r"[\s,]+", text.strip(" []()"))}, ())
    if options and options.values:
        mean = np.array(options.values[:: -1 if len(shape) == 3 and channels == 3 else 1], np.float32)
        mean = np.repeat(mean, channels) if mean.size == 1 else mean
    else:
        mean = read_mean_file(flag_path("--mean", text))
    if mean.size == channels:
        return mean.reshape(spread)
    if np.squeeze(mean).shape == tuple(size for size in shape if size > 1):
        return mean.reshape(shape)
    is_larger = mean.ndim == len(shape) == 3 and len(mean) == channels and min(mean.shape[1:]) >= shape[1] == shape[2]
    if not is_larger:
        message = f"the mean is {shown(mean.shape)}, and the net's input {shown(shape)}"
        fix = "give the mean that the net was trained with, or a value for each channel, such as 123,117,104"
        raise InputError(Problem(message, fix, Place(f"--mean={text}")))
    return mean


def _label_map(network: Network, path: Path | None) -> LabelMap:
    """A net is a classifier of its indices if it has names for them, or ends in a softmax."""
    assert network.output
    shape = network.deploy.shapes[network.output]
    indices, is_flat = tuple(map(str, range(math.prod(shape[:1])))), math.prod(shape[1:]) == 1
    if path is None:
        if is_flat and network.deploy.type_behind(network.output) == "Softmax":
            return LabelMap(task="classify", labels=indices, names=indices)
        return LabelMap(task="custom")
    listed = read_classes(DataOptions.model_construct(train=path, classes=flag_path("--labels", str(path))))
    assert listed
    if len(listed.names) != len(indices):
        message = f"there are {len(listed.names)} names, and the net's `{network.output}` has {len(indices)} outputs"
        raise InputError(Problem(message, "write one name on each line, in the order of the outputs", Place(path)))
    return LabelMap(task="classify" if is_flat else "custom", labels=indices, names=listed.names)
