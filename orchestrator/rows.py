"""A row for each sample, in memory that does not grow as samples times classes."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

WIDE = 256
"""Values in a row, beyond which rows that are mostly 0 are held as `SparseRows`."""
_MOST_ROWS, _MOST_VALUES = 4096, 2**20
"""In a block."""


class SparseRows:
    """Indexing gives those rows as an ordinary array."""

    ndim = 2

    def __init__(self, source: Any, **options: Any) -> None:
        """From whatever SciPy's `csr_array` takes."""
        from scipy.sparse import csr_array

        self.matrix = csr_array(source, **options)
        self.shape: tuple[int, ...] = self.matrix.shape
        self.dtype: np.dtype = self.matrix.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.asarray(self.matrix[rows].toarray())


Rows: TypeAlias = np.ndarray | SparseRows


def picked(rows: Rows, positions: np.ndarray) -> Rows:
    return SparseRows(rows.matrix[positions]) if isinstance(rows, SparseRows) else rows[positions]


def joined(parts: Sequence[Any]) -> Rows:
    if not isinstance(parts[0], SparseRows):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return SparseRows(vstack([part.matrix for part in parts]))


def in_blocks(*tables: Rows) -> Iterator[tuple[np.ndarray, ...]]:
    """The same stretch of each."""
    step = min(_MOST_ROWS, max(1, _MOST_VALUES // max(math.prod(table.shape[1:]) for table in tables)))
    for start in range(0, max(1, len(tables[0])), step):
        yield tuple(table[start : start + step] for table in tables)


def for_each_row(function: Callable[..., np.ndarray], *tables: Rows) -> np.ndarray:
    """`function` takes a block of each table, and gives something small for each of its rows."""
    return np.concatenate([function(*block) for block in in_blocks(*tables)])


def column_sums(function: Callable[..., np.ndarray], *tables: Rows) -> np.ndarray:
    return np.asarray(sum(function(*block).sum(axis=0, dtype=np.int64) for block in in_blocks(*tables)))


def grouped_by(rows: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """Those `rows` of `values` that hold each value, from the lowest. Within a group they keep their order."""
    rows = rows[np.argsort(values[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(values[rows])) + 1) if len(rows) else []


def row_ids(table: Rows) -> np.ndarray:
    """64 bits that are equal for equal rows of whole numbers."""
    weights = np.random.default_rng(0).integers(0, 2**64, math.prod(table.shape[1:]), np.uint64) | np.uint64(1)
    return for_each_row(lambda block: block.reshape(len(block), -1).astype(np.uint64) @ weights, table)
