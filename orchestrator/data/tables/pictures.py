"""Images that lie in a table itself: as files' contents, as many numbers in a cell, or as a column for each pixel."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from orchestrator.data.columns import ArrayColumn, Column, Faults, Item, digest_of, digests_of
from orchestrator.data.options import DataOptions
from orchestrator.data.readers.arrays import looks_channels_last
from orchestrator.data.tables.sheet import Sheet
from orchestrator.errors import InputError, Problem, listing
from orchestrator.formats.arrays import MemoryArray
from orchestrator.formats.extras import extras_of
from orchestrator.formats.grid import Blobs
from orchestrator.options import Shape, shown
from orchestrator.workspace.hashes import DIGEST, FileHashes, Index
from orchestrator.workspace.observer import Observer

_FEWEST_VALUES = 16
_ARRAY = re.compile(rf"[\[\s]*(?:[-+0-9.eE]++[\[\]\s,;]++){{{_FEWEST_VALUES - 1}}}")
_BETWEEN = str.maketrans("[],;", "    ")
_ROWS_AT_ONCE = 64


class BlobColumn(Column):
    """An image file's content for each sample."""

    def __init__(self, blobs: Blobs, rows: np.ndarray, files: Sequence[Path], name: str) -> None:
        self._blobs, self._rows, self._files, self._name = blobs, rows, files, name
        self.identity = f"images of {name} {digest_of(rows).hex()}"

    def __len__(self) -> int:
        return len(self._rows)

    def files(self) -> Sequence[Path]:
        return self._files

    def items(self, rows: np.ndarray) -> list[Item]:
        return [*self._blobs.read(self._rows[rows])]

    def digests(self, hashes: FileHashes, observer: Observer) -> tuple[np.ndarray, Faults]:
        def read_all() -> Index:
            digests, extras = np.zeros(len(self), DIGEST), np.zeros(len(self), np.uint8)
            with observer.progress(f"Checking {self._name}", len(self)) as advance:
                for start in range(0, len(self), _ROWS_AT_ONCE):
                    contents = self._blobs.read(self._rows[rows := slice(start, start + _ROWS_AT_ONCE)])
                    digests[rows] = digests_of(contents)
                    extras[rows] = [extras_of(content) for content in contents]
                    advance(len(contents))
            return {"digests": digests, "extras": extras}

        index = hashes.index(self._files, self.identity, read_all)
        self.extras = index["extras"]
        return index["digests"], {}


def holds_arrays(sheet: Sheet, column: int) -> bool:
    first = sheet.first_texts(column)[:3]
    return column in sheet.grid.arrays or (bool(first) and all(map(_ARRAY.match, first)))


def is_short(sheet: Sheet, column: int) -> bool:
    """Whether a data frame's cells have too few numbers to be taken for the whole sample."""
    cells = sheet.grid.arrays.get(column, ())
    return bool(cells) and all(cell is None or cell.size < _FEWEST_VALUES for cell in cells)


def arrays_in(sheet: Sheet, column: int) -> tuple[np.ndarray, np.ndarray]:
    """A row of numbers for each cell, and the rows whose cell holds something else."""
    if held := sheet.grid.arrays.get(column):
        return _stacked([held[row] for row in sheet.rows.tolist()], sheet.titles[column], sheet)
    rows = []
    for cell in sheet.cells(column):
        try:
            rows.append(np.array(cell.as_py().translate(_BETWEEN).split(), np.float32))
        except ValueError:
            rows.append(np.zeros(0, np.float32))
    width = Counter(map(len, rows)).most_common(1)[0][0]
    bad = np.array(
        [row for row, values in enumerate(rows) if len(values) != width or not np.isfinite(values).all()], int
    )
    for row in bad.tolist():
        rows[row] = np.zeros(width, np.float32)
    return np.stack(rows), bad


def _stacked(cells: list[np.ndarray | None], title: str, sheet: Sheet) -> tuple[np.ndarray, np.ndarray]:
    """Images keep their axes and their type."""
    shapes = list(dict.fromkeys(cell.shape for cell in cells if cell is not None))
    if len(shapes) > 1:
        fix = "give all one shape, or list the column in `data.columns.ignore`"
        fix += "; images of several sizes go as PIL images, with `convert.resize`" * (len(shapes[0]) > 1)
        message = f"the arrays in the column `{title}` differ in shape: {listing(map(shown, shapes), 3)}"
        raise InputError(Problem(message, fix, sheet.place))
    blank = np.zeros(shapes[0] if shapes else 1, bool)
    values = np.stack([blank if cell is None else cell for cell in cells])
    bad = np.flatnonzero([cell is None for cell in cells])
    return values.astype(np.float32) if values.ndim == 2 else values, bad


def square_shape(values: np.ndarray) -> Shape | None:
    """For rows that look like the pixels of grey squares."""
    if values.ndim > 2 or values.shape[1] < _FEWEST_VALUES:
        return None
    side = math.isqrt(values.shape[1])
    return (side, side) if side * side == values.shape[1] and are_bytes(values) else None


def are_bytes(values: np.ndarray) -> bool:
    return bool(values.min() >= 0 and values.max() <= 255 and (values == np.round(values)).all())


def array_column(values: np.ndarray, shape: Shape | None, sheet: Sheet, options: DataOptions) -> ArrayColumn:
    if shape and math.prod(shape) != (size := math.prod(values.shape[1:])):
        message = f"each row has {size:,} values, and the shape {shown(shape)} needs {math.prod(shape):,}"
        raise InputError(Problem(message, "correct `data.shape`, or `data.columns`", sheet.place))
    if shape:
        values = values.astype(np.uint8 if len(values) and are_bytes(values) else np.float32).reshape(-1, *shape)
    if values.ndim > 4:
        message = f"each cell has the shape {values.shape[1:]}"
        raise InputError(Problem(message, "give vectors, or images as H×W, H×W×C or C×H×W", sheet.place))
    channels_last = options.layout == "nhwc" or (options.layout is None and looks_channels_last(values.shape))
    array = MemoryArray(values, sheet.path.name)
    return ArrayColumn(array, channels_last=channels_last, rgb=options.colour == "rgb", is_input=True)
