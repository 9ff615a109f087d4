"""HDF5 and npz: which arrays are the input and the label, and where their channels are."""

import math

from orchestrator.data.readers.reader import recognise
from orchestrator.errors import InputError, Place, Problem, listing
from orchestrator.formats.array_files import npz_names, open_npz
from orchestrator.formats.hdf5 import dataset_names, open_dataset
from orchestrator.scaffold.draft import Draft, layout

_ARRAY_NAMES = {
    "data": ("data", "x", "images", "image", "features", "inputs", "x_train", "train_x", "train_images", "arr_0"),
    "label": (
        "label",
        "labels",
        "y",
        "target",
        "targets",
        "y_train",
        "train_y",
        "train_labels",
        "arr_1",
        "masks",
        "mask",
    ),
}


@layout(45)
def arrays(draft: Draft) -> None:
    path = draft.sources["train"]
    source = recognise(path)
    if source not in ("hdf5", "npz"):
        return
    names, open_array = (dataset_names(path), open_dataset) if source == "hdf5" else (npz_names(path), open_npz)
    by_folded = {name.lower(): name for name in names}
    keys = {
        field: next((by_folded[name] for name in usual if name in by_folded), field)
        for field, usual in _ARRAY_NAMES.items()
    }
    keys |= draft.keys.get("keys", {})
    unclaimed = [name for name in names if name not in keys.values()]
    if len(names) == 2:  # Whatever they are called, the one with more values is the input.
        unclaimed.sort(key=lambda name: -math.prod(open_array(path, name).shape))
        keys = {field: name if name in names else unclaimed.pop(0) for field, name in keys.items()}
    elif len(names) > 2 and not set(keys.values()) <= set(names):
        fix = "name the two, as in `--data keys.data=X --data keys.label=y`"
        message = f"it is not clear which arrays are the input and the label: {listing(names, 20)}"
        raise InputError(Problem(message, fix, Place(path)))
    if renamed := {field: name for field, name in keys.items() if name != field}:
        draft.keys.setdefault("keys", renamed)
    if keys["data"] in names:
        draft.settle_layout(*(open_array(path, keys[field]).shape for field in _ARRAY_NAMES if keys[field] in names))
    if left := [name for name in names if name not in keys.values()]:
        draft.notes.append(f"Left out of {path.name}: {listing(left)}.")
