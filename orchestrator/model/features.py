"""Layers' values for any number of inputs, saved as .npz without holding them in memory."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from orchestrator.errors import InputError, Problem
from orchestrator.options import Shape, shown
from orchestrator.workspace.files import replacing

INPUTS = "inputs"


def save_features(path: Path, batches: Iterable[tuple[list[str], Mapping[str, np.ndarray]]]) -> dict[str, Shape]:
    """Each layer under its name, and the rows' names under `inputs`. Returns the shapes; writes nothing for no rows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    inputs: list[str] = []
    shapes: dict[str, Shape] = {}
    with ExitStack() as stack:
        # An array's header states its length, so the rows wait on disk until that is known.
        waiting = {}
        for names, layers in batches:
            for layer, values in layers.items():
                if layer not in waiting:
                    waiting[layer] = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
                require_same_shape(names[0], values, shapes.setdefault(layer, values.shape[1:]))
                waiting[layer].write(values.astype("<f4").tobytes())
            inputs += names
        shapes = {layer: (len(inputs), *shape) for layer, shape in shapes.items()}
        if not inputs:
            return shapes
        with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for layer, rows in waiting.items():
                with archive.open(f"{layer}.npy", "w", force_zip64=True) as entry:
                    header = {"descr": "<f4", "fortran_order": False, "shape": shapes[layer]}
                    np.lib.format.write_array_header_1_0(entry, header)
                    rows.seek(0)
                    shutil.copyfileobj(rows, entry)
            if INPUTS not in shapes:
                with archive.open(f"{INPUTS}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, np.array(inputs))
    return shapes


def require_same_shape(name: str, values: np.ndarray, earlier: Shape) -> None:
    if values.shape[1:] != earlier:
        message = f"{name} gives {shown(values.shape[1:])} values, and the inputs before it gave {shown(earlier)}"
        raise InputError(Problem(message, "one array holds one size: predict inputs of different sizes separately"))
