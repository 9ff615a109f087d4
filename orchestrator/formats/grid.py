"""The cells of a table, whatever file they came from. Nothing here knows what they mean."""

import datetime
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from orchestrator.errors import printable

MAX_PYTHON_CELLS = 10**8
"""Of a table whose every cell passes through Python, as those of a workbook do."""


class Blobs(ABC):
    """A column of files' contents, which may not all fit in memory."""

    @abstractmethod
    def read(self, rows: np.ndarray) -> list[bytes]:
        """Quickest for ascending rows."""


@dataclass(frozen=True)
class HeldBlobs(Blobs):
    contents: Sequence[bytes]

    def read(self, rows: np.ndarray) -> list[bytes]:
        return [self.contents[row] for row in rows.tolist()]


@dataclass(frozen=True)
class Grid:
    columns: list[pa.Array]
    """Text, with an empty one for a blank; or numbers, with null for a blank."""
    lines: np.ndarray
    """Where each row is in its file."""
    titles: list[str] | None = None
    """Where the format keeps them apart from the rows."""
    delimiter: str = ""
    ragged: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """The rows that are written with more or fewer cells than there are columns."""
    faults: Mapping[int, str] = field(default_factory=dict)
    blobs: Mapping[int, Blobs] = field(default_factory=dict)
    """By column. Its entry in `columns` holds the files' names, if any."""
    class_names: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """By column, where the file itself lists them."""
    notes: Sequence[str] = ()
    arrays: Mapping[int, Sequence[np.ndarray | None]] = field(default_factory=dict)
    """By column, where a data frame's cells hold several numbers each. None is any other cell."""
    marks_blanks: bool = False
    """Whether blanks are kept apart from text, as in a data frame, so that `NA` can be a label."""


def is_numeric(column: pa.Array) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def as_texts(column: pa.Array) -> pa.Array:
    return column.cast(pa.string()).fill_null("") if is_numeric(column) else column


def cells_digest(column: pa.Array) -> str:
    """Arrow leaves open what lies under a null, so numbers go through NumPy."""
    if is_numeric(column):
        return xxhash.xxh3_128_hexdigest(column.to_numpy(zero_copy_only=False).tobytes())
    return xxhash.xxh3_128_hexdigest(pa.record_batch([column], [""]).serialize())


def as_flags(found: pa.Array) -> np.ndarray:
    return np.asarray(found.to_numpy(zero_copy_only=False), bool)


def distinct_texts(column: pa.Array) -> tuple[list[str], np.ndarray]:
    """In the order of their first rows, and each row's position among them."""
    encoded = as_texts(column).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def column_of(values: Iterable[Any]) -> pa.Array:
    """From Python's values of any types."""
    return pa.array(list(map(_text, values)), pa.string())


def typed_column(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """From Arrow's values of any type."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_decimal(column.type) or pa.types.is_float16(column.type):
        return column.cast(pa.float64())
    if pa.types.is_duration(column.type):
        return pc.divide(column.cast(pa.int64()), pa.scalar(datetime.timedelta(seconds=1), column.type).value * 1.0)
    if is_numeric(column):
        return column
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return column_of(column.to_pylist())
    return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))


def _text(value: Any) -> str:
    value = value.tolist() if isinstance(value, np.ndarray | np.number | np.bool_) else value
    if isinstance(value, str):
        return printable(value.strip())
    if isinstance(value, float) and math.isfinite(value):
        text = repr(value).removesuffix(".0")
        return text + "0" * (text[-4:-3] == ".")  # So that nobody takes the point for a thousands mark.
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str)
    return "" if value is None or str(value) in ("nan", "NaT", "<NA>") else str(value)
