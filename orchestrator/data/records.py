"""Samples at known offsets in a file, read without parsing. This is training's hot path."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from orchestrator.data.columns import Field
from orchestrator.formats.arrays import map_file
from orchestrator.formats.datum import Packing, untag_floats


class Records:
    """Of a store that the workspace has written, and so never changes."""

    def __init__(self, file: Path, offsets: np.ndarray, sizes: np.ndarray) -> None:
        self._bytes = map_file(file)
        self._offsets, self._sizes = offsets.astype(np.int64), sizes.astype(np.uint32)
        # Row i of this view is the record-sized stretch that starts at byte i, so one indexing gathers a whole batch.
        self._windows = sliding_window_view(self._bytes, int(sizes.max(initial=1)))

    def content(self, row: int) -> bytes:
        start = int(self._offsets[row])
        return self._bytes[start : start + int(self._sizes[row])].tobytes()

    def take(self, rows: np.ndarray, field: Field, packing: Packing) -> np.ndarray:
        """For records of one size."""
        return unpacked(self._windows[self._offsets[rows]], field, packing)


def unpacked(content: np.ndarray, field: Field, packing: Packing) -> np.ndarray:
    """From a row of bytes for each sample."""
    values = untag_floats(content) if packing == Packing.TAGGED else content.view(field.dtype)
    return values.reshape(len(content), *field.shape)
