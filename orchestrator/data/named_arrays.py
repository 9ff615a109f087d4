"""Samples from arrays, whichever kind of file holds them."""

import math
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from orchestrator.data.columns import ArrayColumn, Column
from orchestrator.data.samples import Samples, WrittenLabels, group_hashes
from orchestrator.data.source import Request
from orchestrator.data.texts import RowNames, listing
from orchestrator.errors import InputError, Place, Problem, Problems
from orchestrator.formats.arrays import StoredArray

NO_SUCH_ARRAY = "no such array"
"""A kind of problem."""
_MAX_LIKELY_CHANNELS = 4
_MAX_SAMPLES, _MAX_VALUES = 10**8, 10**9


def pick_arrays(
    path: Path, names: Collection[str], open_array: Callable[[str], StoredArray], request: Request
) -> dict[str, StoredArray]:
    """The array behind each field, by `data.keys`."""
    keys = {field: name.lstrip("/") for field, name in request.options.keys.items()}
    if request.field != "data":
        keys = {"data": keys.get(request.field, request.field if request.field in names else "data")}
    elif keys and request.task.as_stored:  # Exactly the arrays that the network asks for.
        keys = {"data": "data", **keys}
    else:
        keys = {"data": "data", **{name: name for name in ("label", "group") if name in names}, **keys}
    if request.split == "test":
        keys = {field: name for field, name in keys.items() if name in names or field not in ("label", "group")}
    if absent := [name for name in keys.values() if name not in names]:
        message = (
            f"there is no array named {listing(f'`{name}`' for name in absent)}; it has {listing(names, 20) or 'none'}"
        )
        fix = "name the arrays in `data.keys`, such as {data: X, label: y}"
        raise InputError(Problem(message, fix, Place(path), kind=NO_SUCH_ARRAY))
    return {field: open_array(name) for field, name in keys.items()}


def array_samples(path: Path, arrays: dict[str, StoredArray], request: Request) -> Samples:
    _check(path, arrays, request)
    rows = np.arange(arrays["data"].shape[0])
    columns: dict[str, Column] = {}
    labels = groups = None
    for name, array in arrays.items():
        if name == "group":
            groups = group_hashes(_texts(array, rows).reshape(len(rows), -1)[:, 0].tolist())
        elif array.dtype.kind in "US":
            labels = WrittenLabels.of(map(tuple, _texts(array, rows).reshape(len(rows), -1).tolist()))
        else:
            is_input = name == request.field == "data"
            rgb = is_input and request.options.colour == "rgb" and not array.bgr
            channels_last = request.options.layout == "nhwc" and not array.bgr
            columns[name] = ArrayColumn(array, channels_last=channels_last, rgb=rgb, is_input=is_input)
    return Samples(path, RowNames(path.name, len(rows)), columns, labels, groups=groups)


def _texts(array: StoredArray, rows: np.ndarray) -> np.ndarray:
    values = array.take(rows)
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values.astype(str)


def _check(path: Path, arrays: dict[str, StoredArray], request: Request) -> None:
    problems, data = Problems(), arrays["data"]

    def refuse(message: str, fix: str) -> None:
        problems.add(Problem(message, fix, Place(path)))

    for name, array in arrays.items():
        if array.dtype.kind not in ("buifUS" if name in ("label", "group") else "buif"):
            refuse(f"`{array.name}` holds {array.dtype}, not numbers", "store it as integers or floats")
        elif not array.shape or 0 in array.shape:
            refuse(f"`{array.name}` has the shape {array.shape}, so no samples", "store a row for each sample")
        elif array.shape[0] > _MAX_SAMPLES or math.prod(array.shape[1:]) > _MAX_VALUES:
            limits = f"{_MAX_SAMPLES:,} samples, of {_MAX_VALUES:,} values each"
            refuse(f"`{array.name}` has the shape {array.shape}, and the limit is {limits}", "give a part of it")
        elif array.shape[:1] != data.shape[:1]:
            message = f"`{array.name}` has the shape {array.shape}, and `{data.name}` has {data.shape}"
            refuse(message, "the first axis counts the samples, and must be the same in both")
    if request.field == "data" and len(data.shape) > 4:
        refuse(f"`{data.name}` has the shape {data.shape}", "arrays are N×features, N×H×W or N×C×H×W")
    elif request.field == "data" and request.options.layout is None and looks_channels_last(data.shape):
        message = f"`{data.name}` has the shape {data.shape}, which looks channels-last"
        refuse(message, f"set `data.layout: nhwc`; or `data.layout: nchw` if there are {data.shape[1]} channels")
    problems.raise_any()


def looks_channels_last(shape: tuple[int, ...]) -> bool:
    """A last axis that is short, or that is the odd one out beside a square."""
    if len(shape) != 4:
        return False
    _, first, middle, last = shape
    if middle in (1, last):
        return False
    return last <= _MAX_LIKELY_CHANNELS < first or first == middle > last
