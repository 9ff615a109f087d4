"""Caffe's solver states, as protobuf and as HDF5."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.caffe_schema import SolverState
from orchestrator.formats.caffemodel import array_to_blob, blob_to_array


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
        state = _read_hdf5(path) if path.suffix == ".h5" else _read_protobuf(path)
    except (DecodeError, ValueError, KeyError, OSError):
        state = None
    if state is None or not state.history or state.iteration < 0:
        fix = "give the .solverstate, not the .caffemodel; if it is one, it is cut short: use an earlier snapshot"
        raise InputError(Problem("this is not a whole Caffe solver state", fix, Place(path)))
    return state


def _read_protobuf(path: Path) -> SavedState:
    state = SolverState.FromString(path.read_bytes())
    return SavedState(state.iter, state.learned_net, list(map(blob_to_array, state.history)), state.current_step)


def _read_hdf5(path: Path) -> SavedState:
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
