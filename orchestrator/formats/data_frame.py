"""A pandas DataFrame as a grid. Its cells may also hold images and arrays."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from orchestrator.formats.grid import Grid, HeldBlobs, column_of, typed_column
from orchestrator.formats.pillow import file_content, is_pillow_image


def frame_grid(frame: Any) -> Grid:
    """Of a pandas DataFrame. A named index is a column too."""
    if all(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns, blobs, arrays = [], {}, {}
    for position, (_, cells) in enumerate(frame.items()):
        if cells.dtype == object and any(isinstance(cell, bytes) or is_pillow_image(cell) for cell in cells):
            contents = (file_content(cell) if is_pillow_image(cell) else cell for cell in cells)
            blobs[position] = HeldBlobs([content if isinstance(content, bytes) else b"" for content in contents])
            columns.append(column_of([""] * len(cells)))
        elif held := _held_arrays(cells):
            arrays[position] = held  # A vector may be a label, which is read from its text.
            pairs = zip(cells, held, strict=True)
            columns.append(column_of(cell if own is None or own.ndim < 2 else f"<{own.shape}>" for cell, own in pairs))
        elif cells.dtype.kind in "iufm":
            columns.append(typed_column(pa.array(_for_arrow(cells))))
        else:
            columns.append(column_of(cells.tolist()))
    titles = [str(title) for title in frame.columns]
    return Grid(columns, np.arange(1, len(frame) + 1), titles, blobs=blobs, arrays=arrays, marks_blanks=True)


def _held_arrays(cells: Any) -> list[np.ndarray | None]:
    """Empty unless some cell holds numbers as an array, a tensor or a list."""

    def numbers(cell: Any) -> np.ndarray | None:
        if not (isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0):
            return None
        with suppress(ValueError, TypeError, RuntimeError):
            values = np.asarray(cell)
            values = np.array(values.tolist()) if values.dtype == object else values  # Arrow nests arrays in arrays.
            return values if values.size and values.dtype.kind in "buif" else None
        return None

    found = list(map(numbers, cells)) if cells.dtype.kind == "O" else []
    return found if any(each is not None for each in found) else []


def _for_arrow(cells: Any) -> Any:
    """It takes no sparse column, nor one in another machine's byte order, as FITS files give."""
    cells = cells.sparse.to_dense() if hasattr(cells, "sparse") else cells
    return cells if getattr(cells.dtype, "isnative", True) else cells.astype(cells.dtype.newbyteorder("="))
