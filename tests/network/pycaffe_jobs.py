"""Runs under real Caffe's Python 3.6: each folder on the command line is one net to run. See real_caffe.py."""

import json
import sys
from pathlib import Path

import caffe
import numpy as np
from caffe.proto import caffe_pb2
from google.protobuf import text_format

DATA_TYPES = ("Data", "ImageData", "HDF5Data", "MemoryData", "DummyData", "Input")


def fed_by_hand(folder, inputs):
    """The net with one Input layer in place of its data layers. Old `layers` nets are left to Caffe itself."""
    net = text_format.Parse((folder / "net.prototxt").read_text(), caffe_pb2.NetParameter())
    if net.input:
        return folder / "net.prototxt"
    layers = [layer for layer in net.layer if layer.type not in DATA_TYPES]
    fed = caffe_pb2.NetParameter(force_backward=net.force_backward)
    first = fed.layer.add(name="input", type="Input", top=list(inputs))
    for values in inputs.values():
        first.input_param.shape.add(dim=values.shape)
    fed.layer.extend(layers)
    (folder / "fed.prototxt").write_text(str(fed))
    return folder / "fed.prototxt"


def randomise(net, random):
    """Values that keep a deep net's signal alive."""
    for layer in net.layers:
        for index, blob in enumerate(layer.blobs):
            draw = random.random(blob.data.shape, np.float32) - 0.5
            if (layer.type == "BatchNorm" and index > 0) or (layer.type == "Scale" and index == 0):
                blob.data[...] = 1 + draw / 2
            else:
                blob.data[...] = draw * (4 / np.sqrt(blob.data[0].size) if blob.data.ndim > 1 else 0.5)


def run(folder):
    job, random = json.loads((folder / "job.json").read_text()), np.random.default_rng(0)
    inputs = dict(np.load(folder / "inputs.npz"))
    net = caffe.Net(str(fed_by_hand(folder, inputs)), caffe.TRAIN if job["train"] else caffe.TEST)
    if job["weights"]:
        net.copy_from(job["weights"])
    else:
        randomise(net, random)
        net.save(str(folder / "weights.caffemodel"))
        if job["backward"]:
            net.save_hdf5(str(folder / "weights.h5"))
    for name, values in inputs.items():
        net.blobs[name].reshape(*values.shape)
        net.blobs[name].data[...] = values
    results = {"output:" + name: values.copy() for name, values in net.forward().items()}
    if job["backward"]:
        for name in net.outputs:
            if not net.blob_loss_weights[name]:
                net.blobs[name].diff[...] = random.standard_normal(net.blobs[name].diff.shape)
            results["seed:" + name] = net.blobs[name].diff.copy()
        net.backward()
        results.update(("gradient:" + name, net.blobs[name].diff) for name in inputs)
        for name, blobs in net.params.items():
            results.update((f"gradient:{name}:{index}", blob.diff) for index, blob in enumerate(blobs))
            results.update((f"after:{name}:{index}", blob.data) for index, blob in enumerate(blobs))
    np.savez(folder / "results.npz", **results)


for argument in sys.argv[1:]:
    print(argument, file=sys.stderr, flush=True)
    run(Path(argument))
