"""Caffe's weights and solver states: protobuf, with new or old layers, and HDF5."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.caffe_schema import BlobProto, NetParameter, SolverState, message_class

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_DATA_TAG = b"\x2a"  # Field 5, with a length.


class SavedLayer(NamedTuple):
    name: str
    type: str
    blobs: Sequence[np.ndarray]


def blob_to_array(blob: Any) -> np.ndarray:
    """Raises ValueError where the values do not fill the shape."""
    legacy = any(map(blob.HasField, ("num", "channels", "height", "width")))
    shape = (blob.num, blob.channels, blob.height, blob.width) if legacy else tuple(blob.shape.dim)
    if blob.double_data:
        return np.array(blob.double_data, np.float32).reshape(shape)
    # Packed floats are plain bytes on the wire, which is far quicker than reading them one by one.
    values = type(blob)()
    values.CopyFrom(blob)
    values.DiscardUnknownFields()
    for field, _ in values.ListFields():
        if field.name != "data":
            values.ClearField(field.name)
    wire, count = values.SerializeToString(), len(blob.data)
    return np.frombuffer(wire, "<f4", count, len(wire) - 4 * count).reshape(shape).copy()


def array_to_blob(array: np.ndarray) -> Any:
    values = np.asarray(array, "<f4").tobytes()
    size = len(values)
    # A varint: seven bits a byte, with the top bit set on all but the last.
    shifts = range(0, max(size.bit_length(), 1), 7)
    length = bytes((size >> shift) & 127 | (128 if shift != shifts[-1] else 0) for shift in shifts)
    blob = BlobProto.FromString(_DATA_TAG + length + values)
    blob.shape.SetInParent()
    blob.shape.dim.extend(array.shape)
    return blob


def fits(saved: np.ndarray, shape: Sequence[int]) -> bool:
    """Old files give every blob four axes, with ones in front."""
    return (
        saved.shape == tuple(shape)
        or saved.shape == (1,) * (4 - len(shape)) + tuple(shape)
        or (saved.size == math.prod(shape) == 1)
    )


def read_caffemodel(path: Path) -> dict[str, list[np.ndarray]]:
    """The blobs of each layer that has any, by its name."""
    try:
        with path.open("rb") as file:
            is_hdf5 = file.read(len(_HDF5_MAGIC)) == _HDF5_MAGIC
        layers = _read_hdf5(path) if is_hdf5 else _read_protobuf(path)
    except (DecodeError, ValueError, OSError, KeyError):
        layers = {}
    if not layers:
        fix = "give the .caffemodel, not a .solverstate or .prototxt; if it is one, it is cut short: fetch it again"
        raise InputError(Problem("this is not a whole Caffe weights file", fix, Place(path)))
    return layers


def _read_protobuf(path: Path) -> dict[str, list[np.ndarray]]:
    net = message_class("SavedNet").FromString(path.read_bytes())
    layers = [*net.layer, *(old.layer if old.HasField("layer") else old for old in net.layers)]
    return {layer.name: list(map(blob_to_array, layer.blobs)) for layer in layers if layer.blobs}


def _read_hdf5(path: Path) -> dict[str, list[np.ndarray]]:
    import h5py

    found: dict[str, dict[int, np.ndarray]] = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            layer, _, index = name.rpartition("/")
            found.setdefault(layer, {})[int(index)] = np.asarray(item, np.float32)

    with h5py.File(path, "r") as file:
        file["data"].visititems(visit)
    return {layer: [blobs[index] for index in sorted(blobs)] for layer, blobs in found.items()}


def write_caffemodel(path: Path, layers: Iterable[SavedLayer], name: str = "", hdf5: bool = False) -> None:
    if hdf5:
        import h5py

        with h5py.File(path, "w") as file:
            file.create_group("data")
            for layer in layers:
                for index, blob in enumerate(layer.blobs):
                    file[f"data/{layer.name}/{index}"] = np.asarray(blob, np.float32)
        return
    net = NetParameter(name=name)
    for layer in layers:
        net.layer.add(name=layer.name, type=layer.type, blobs=map(array_to_blob, layer.blobs))
    path.write_bytes(net.SerializeToString())


class SavedState(NamedTuple):
    iteration: int
    learned_net: str
    """The path of the weights, from the folder that training ran in."""
    history: Sequence[np.ndarray]
    """Every h in the order of the parameters, then every v."""
    current_step: int = 0
    """How often `multistep` has lowered the rate."""


def read_solverstate(path: Path) -> SavedState:
    try:
        state = _read_hdf5_state(path) if path.suffix == ".h5" else _read_protobuf_state(path)
    except (DecodeError, ValueError, KeyError, OSError):
        state = None
    if state is None or not state.history or state.iteration < 0:
        fix = "give the .solverstate, not the .caffemodel; if it is one, it is cut short: use an earlier snapshot"
        raise InputError(Problem("this is not a whole Caffe solver state", fix, Place(path)))
    return state


def _read_protobuf_state(path: Path) -> SavedState:
    state = SolverState.FromString(path.read_bytes())
    return SavedState(state.iter, state.learned_net, list(map(blob_to_array, state.history)), state.current_step)


def _read_hdf5_state(path: Path) -> SavedState:
    import h5py

    with h5py.File(path, "r") as file:
        history = [np.asarray(file[f"history/{index}"], np.float32) for index in range(len(file["history"]))]
        return SavedState(int(file["iter"][0]), file["learned_net"][()].decode(), history, int(file["current_step"][0]))


def write_solverstate(path: Path, state: SavedState, hdf5: bool = False) -> None:
    if not hdf5:
        message = SolverState(iter=state.iteration, learned_net=state.learned_net, current_step=state.current_step)
        message.history.extend(map(array_to_blob, state.history))
        path.write_bytes(message.SerializeToString())
        return
    import h5py

    with h5py.File(path, "w") as file:
        file["iter"] = np.array([state.iteration], np.int32)
        file["current_step"] = np.array([state.current_step], np.int32)
        # Caffe reads it as a C string of fixed length, so the end must be inside.
        name = state.learned_net.encode()
        file["learned_net"] = np.array(name, f"S{len(name) + 1}")
        for index, values in enumerate(state.history):
            file[f"history/{index}"] = np.asarray(values, np.float32)
