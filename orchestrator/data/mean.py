"""The mean: what is subtracted from every sample, and what it may be divided by."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from orchestrator.data.columns import Field, blocks
from orchestrator.data.dataset import Dataset
from orchestrator.data.options import MeanOptions
from orchestrator.data.workers import Workers
from orchestrator.errors import InputError, Problem, counted
from orchestrator.formats.mean_file import read_mean_file, write_binaryproto
from orchestrator.options import shown, squeezed
from orchestrator.workspace.observer import Observer

FORMAT = 1
MEAN_BINARYPROTO, _MEAN, _STD = "mean.binaryproto", "mean.npy", "std.npy"
_MAX_THREADS = 4
"""More would only wait for the memory, and each holds a block."""


def mean_key(options: MeanOptions) -> dict[str, Any]:
    file = options.file and xxhash.xxh3_128_hexdigest(options.file.read_bytes())
    kind = None if file or options.values else options.kind
    return {"format": FORMAT, "kind": kind, "file": file, "values": options.values, "std": options.std}


def write_mean(train: Dataset, options: MeanOptions, folder: Path, observer: Observer) -> None:
    field = train.fields["data"]
    mean = given_mean(options, field)
    if mean is None or options.std:
        image, std = measure(train, options.std, observer)
        if mean is None:
            mean = image if options.kind == "image" else image.mean(axis=tuple(range(1, image.ndim)), keepdims=True)
        if std is not None:
            _save(folder / _STD, std)
    mean = np.broadcast_to(mean, field.shape).astype(np.float32)
    _save(folder / _MEAN, mean)
    write_binaryproto(folder / MEAN_BINARYPROTO, mean)


def read_mean(folder: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """The mean in a sample's shape, and the deviation of each channel or feature if it was asked for."""
    return np.load(folder / _MEAN), np.load(folder / _STD) if (folder / _STD).exists() else None


def measure(train: Dataset, with_std: bool, observer: Observer) -> tuple[np.ndarray, np.ndarray | None]:
    """The mean sample, and each channel's deviation from its own mean; 1 for a channel that never varies."""
    field, count = train.fields["data"], len(train)
    channels = field.shape[0]
    total, squares = np.zeros(field.shape), np.zeros(channels)
    # Squares are taken about a typical value, or a large offset would swallow a small spread.
    pivot = train.take(np.zeros(1, np.int64))["data"].reshape(channels, -1)[:, :1].astype(np.float64)

    def sums(rows: np.ndarray) -> tuple[int, np.ndarray, np.ndarray | int]:
        values = train.take(rows)["data"]
        if not with_std:
            return len(rows), _sum(values), 0
        centred = values.reshape(len(rows), channels, -1) - pivot
        return len(rows), _sum(values), np.einsum("ncp,ncp->c", centred, centred)

    largest = max(train.fields.values(), key=lambda each: math.prod(each.shape))
    with (
        observer.progress("Measuring the mean", count) as advance,
        Workers(min(count, _MAX_THREADS), threads=True) as workers,
    ):
        for done, own_total, own_squares in workers.map(sums, blocks(count, largest)):
            total += own_total
            squares += own_squares
            advance(done)
    mean = total / count
    if not with_std:
        return mean, None
    by_channel = mean.reshape(channels, -1)
    variance = squares / (count * by_channel.shape[1]) - (by_channel.mean(axis=1) - pivot[:, 0]) ** 2
    return mean, np.where((squares > 0) & (variance > 0), np.sqrt(np.abs(variance)), 1).astype(np.float32)


def _sum(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.uint8:
        return values.sum(axis=0, dtype=np.float64)
    # 256 bytes add up within 16 bits, which is twice as fast as 32.
    parts = [values[start : start + 256].sum(axis=0, dtype=np.uint16) for start in range(0, len(values), 256)]
    return parts[0] if len(parts) == 1 else np.array(parts, np.uint32).sum(axis=0)


def given_mean(options: MeanOptions, field: Field) -> np.ndarray | None:
    """A mean that needs no measuring, in a shape that broadcasts to a sample's."""
    channels, spatial = field.shape[0], (1,) * (len(field.shape) - 1)
    if options.file:
        mean = read_mean_file(options.file)
        if squeezed(mean.shape) == squeezed(field.shape):
            return mean.reshape(field.shape)
        if mean.size == channels:
            return mean.reshape(channels, *spatial)
        shapes = shown(mean.shape), shown(field.shape)
        message = f"the mean in {options.file.name} is {shapes[0]}, and the samples are {shapes[1]} before any crop"
        fix = "drop `file` to have the mean computed, or give one that matches (channels × height × width)"
        raise InputError(Problem(message, fix, key=("mean", "file")))
    if options.values:
        if len(options.values) not in (1, channels):
            message = f"the mean has {len(options.values)} values, and the samples have {counted(channels, 'channel')}"
            raise InputError(
                Problem(
                    message,
                    "give `mean.values` one value, or one for each channel; or set `convert.channels`",
                    key=("mean", "values"),
                )
            )
        is_colour = len(field.shape) == 3 and channels == 3
        return np.array(options.values[::-1] if is_colour else options.values).reshape(-1, *spatial)
    return np.zeros(field.shape) if options.kind == "none" else None


def _save(path: Path, array: np.ndarray) -> None:
    # NumPy's own writing to a file loses the errno of a full disk.
    np.save(content := io.BytesIO(), array)
    path.write_bytes(content.getvalue())
