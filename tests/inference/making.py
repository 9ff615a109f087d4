"""Models with random weights, made without training."""

import cv2
import numpy as np

from orchestrator.data.kinds.array import Array
from orchestrator.data.kinds.image import Image
from orchestrator.data.new_data import DataSpec
from orchestrator.formats.images import ImageReading
from orchestrator.inference.model import Model
from orchestrator.labels import LabelMap
from orchestrator.network.build import build_network
from orchestrator.network.options import NetworkOptions
from orchestrator.network.prototxt import CaffeNet
from orchestrator.network.weights import initial_weights
from orchestrator.tasks.custom import build_caffe_net
from orchestrator.tasks.task import task_of
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.preprocessing import Preprocessing

PETS = LabelMap(task="classify", labels=("1", "2", "3"), names=("cat", "=dog", "鳗"))
LINEAR = {"fc": {"type": "InnerProduct", "num_output": "classes"}}
CONVOLUTIONAL = {
    "conv": {"type": "Convolution", "num_output": 4, "kernel_size": 3},
    "relu": {"type": "ReLU"},
    "pool": {"type": "Pooling", "pool": "MAX", "kernel_size": 3, "stride": 2},
    **LINEAR,
}
FULLY_CONVOLUTIONAL = {"conv": {"type": "Convolution", "num_output": 1, "kernel_size": 3, "pad": 1}}


def make_model(
    layers=CONVOLUTIONAL,
    shape=(3, 12, 16),
    labels=PETS,
    *,
    dtype="uint8",
    transform=None,
    reading=None,
    data=None,
    **preprocessing,
):
    """`layers` may be a preset's name. Images get a mean image and a reading unless they are given."""
    kind = Array(shape=shape, dtype=dtype)
    if len(shape) == 3:
        preprocessing.setdefault("mean", np.random.default_rng(0).uniform(90, 160, shape).astype(np.float32))
        if shape[0] in (1, 3):
            kind = Image.of(
                reading or ImageReading(size=shape[1:], channels=shape[0], depth=8 if dtype == "uint8" else 32)
            )
    prepared = Preprocessing(TransformOptions(**{"scale": 1 / 128, **(transform or {})}), shape, dtype, **preprocessing)
    options = NetworkOptions(preset=layers) if isinstance(layers, str) else NetworkOptions(layers=layers)
    inputs = {"data": prepared.output_shape}
    if labels.task == "custom":  # It may have no loss, like a deploy net.
        network = build_caffe_net(CaffeNet("", layers, {}, {}, []), inputs | {"label": ()}, 4)
    else:
        network = build_network(options, inputs, task_of(labels), 4)
    return Model(network, DataSpec({"data": kind}, **data or {}), prepared, labels, initial_weights(network, 0))


def picture(height=23, width=37, channels=3, seed=0, dtype=np.uint8):
    """Height × width × channels."""
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, (height, width, channels), dtype)


def write_picture(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", rgb[..., ::-1])[1].tobytes())
    return path
