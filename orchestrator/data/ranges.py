"""Splits whose inputs are on different scales: pixels from 0 to 255 in one, and fractions in another."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from orchestrator.data.columns import ArrayColumn, Column, Faults
from orchestrator.data.kinds.array import Array
from orchestrator.data.kinds.image import LARGEST_FRACTION, Image
from orchestrator.data.kinds.kind import FieldKind
from orchestrator.data.options import SplitName
from orchestrator.data.samples import Samples
from orchestrator.errors import Place, Problem, rounded
from orchestrator.workspace.hashes import FileHashes, Index

_FEWEST_VALUES = 16
"""Of one sample. Fewer are measurements, which may well be whole in one split only."""
_TIMES_LARGER = 8


class _Range(NamedTuple):
    low: float
    high: float
    is_whole: bool

    def __str__(self) -> str:
        return f"{'whole numbers' if self.is_whole else 'fractions'} from {rounded(self.low)} to {rounded(self.high)}"


def other_scales(
    sources: Mapping[SplitName, Samples], faults: Mapping[SplitName, Faults], kind: FieldKind, hashes: FileHashes
) -> Iterator[Problem]:
    """By a few samples of each split. Only arrays can have been scaled, so nothing else is read without one."""
    columns = {split: samples.columns["data"] for split, samples in sources.items()}
    has_arrays = any(isinstance(column, ArrayColumn) for column in columns.values())
    if len(columns) < 2 or not has_arrays or type(kind) not in (Image, Array) or math.prod(kind.shape) < _FEWEST_VALUES:
        return
    ranges = {
        split: _range(column, sources[split].sound_rows(faults[split]), kind, hashes)
        for split, column in columns.items()
    }
    train = ranges.pop("train")
    for split, own in ranges.items():
        if _is_scaled(own, train, kind) or _is_scaled(train, own, kind):
            fix = "scale all splits alike, since the same mean and `transform.scale` are applied to each"
            yield Problem(f"the {split} inputs are {own}, and train's are {train}", fix, Place(sources[split].origin))


def _range(column: Column, rows: np.ndarray, kind: FieldKind, hashes: FileHashes) -> _Range:
    def look() -> Index:
        values = kind.sample(column, rows)
        return {"range": np.array([values.min(), values.max(), not (values % 1).any()] if values.size else [0, 0, 1])}

    files, name = (column.array.files, column.array.name) if isinstance(column, ArrayColumn) else ((), "")
    index = hashes.index(files, f"range of {name} {kind.in_key()}", look)
    low, high, is_whole = index["range"].tolist()
    return _Range(low, high, bool(is_whole))


def _is_scaled(small: _Range, pixels: _Range, kind: FieldKind) -> bool:
    """Whole numbers that are only darker or sparser are ordinary data, but for a mask beside one of 0 and 255."""
    largest = max(-small.low, small.high)
    is_mask = kind.is_image and (small.low, small.high, pixels.high) == (0, 1, 255)
    are_pixels = pixels.is_whole and pixels.low >= 0 and pixels.high > _TIMES_LARGER * max(largest, 1)
    return are_pixels and largest <= LARGEST_FRACTION and (not small.is_whole or is_mask)
