"""Parquet as a grid. Images in it, as the Hugging Face Hub keeps them, stay on the disk until they are asked for."""

import json
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from orchestrator.errors import InputError, Place, Problem, listing
from orchestrator.formats.arrays import FileWatch, damaged
from orchestrator.formats.grid import Blobs, Grid, typed_column

_MAX_CELLS = 2 * 10**9
_ROWS_AT_ONCE = 64


class ParquetBlobs(Blobs):
    """Reads on from where it was, since a row group may hold gigabytes."""

    def __init__(self, files: Sequence[Path], name: str) -> None:
        self._name, self._watch, self._lock = name, FileWatch(files), threading.Lock()
        self._groups, sizes = list[tuple[Path, int]](), [0]
        for file in files:
            described = pq.read_metadata(file)
            self._groups += [(file, group) for group in range(described.num_row_groups)]
            sizes += [described.row_group(group).num_rows for group in range(described.num_row_groups)]
        self._starts = np.cumsum(sizes)
        self._group, self._first, self._held = -1, 0, list[Any]()
        self._batches: Iterator[pa.RecordBatch] = iter(())

    def read(self, rows: np.ndarray) -> list[bytes]:
        with self._lock, self._watch.reading():
            found = {row: self._at(row) for row in sorted(rows.tolist())}
        return [found[row] for row in rows.tolist()]

    def _at(self, row: int) -> bytes:
        group = int(np.searchsorted(self._starts, row, side="right")) - 1
        file, number = self._groups[group]
        with _explained(file):
            if group != self._group or row < self._first:
                opened = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
                self._batches = opened.iter_batches(_ROWS_AT_ONCE, [number], [self._name], use_threads=False)
                self._group, self._first, self._held = group, int(self._starts[group]), []
            while row >= self._first + len(self._held):
                self._first, self._held = self._first + len(self._held), next(self._batches).column(0)
        content = self._held[row - self._first].as_py()
        return (content.get("bytes") if isinstance(content, dict) else content) or b""


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, PermissionError | FileNotFoundError):
            raise
        raise damaged(path, str(error).partition("\n")[0][:200]) from None


def read_parquet(files: Sequence[Path]) -> Grid:
    """The rows of all the files, which have the same columns."""
    with _explained(files[0]):
        schema = pq.read_schema(files[0])
    binary = [each.name for each in schema if _holds_bytes(each.type)]
    tables = [_without_bytes(file, schema, binary) for file in files]
    with _explained(files[0]):
        table = pa.concat_tables(tables, promote_options="permissive")
    columns, blobs, listed = [], {}, _class_names(schema)
    for position, name in enumerate(schema.names):
        if name in binary:
            is_named = name in table.column_names
            columns.append(typed_column(pc.struct_field(table[name], "path") if is_named else pa.nulls(table.num_rows)))
            own = ParquetBlobs(files, name)
            if table.num_rows and (own.read(np.zeros(1, int))[0] or not is_named):  # Else it only lists files.
                blobs[position] = own
        else:
            columns.append(
                typed_column(_named(table[name].combine_chunks(), listed[name]) if name in listed else table[name])
            )
    names = {schema.names.index(name): classes for name, classes in listed.items() if name in schema.names}
    return Grid(columns, np.arange(1, table.num_rows + 1), schema.names, blobs=blobs, class_names=names)


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind))


def _without_bytes(file: Path, schema: pa.Schema, binary: Collection[str]) -> pa.Table:
    with _explained(file), pq.ParquetFile(file) as opened:
        if sorted(opened.schema_arrow.names) != sorted(schema.names):
            message = (
                f"this file has the columns {listing(opened.schema_arrow.names)}, and the first {listing(schema.names)}"
            )
            raise InputError(Problem(message, "give files of one table", Place(file)))
        if (cells := opened.metadata.num_rows * len(schema)) > _MAX_CELLS:
            message = f"the table has {cells:,} cells, and the limit is {_MAX_CELLS:,}"
            raise InputError(Problem(message, "give a part of it", Place(file)))
        with_path = [name for name in binary if "path" in getattr(schema.field(name).type, "names", ())]
        return opened.read(
            [*(name for name in schema.names if name not in binary), *(f"{name}.path" for name in with_path)]
        )


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The Hub's files hold a class as its position in a list, which is in their metadata."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        inner = {
            name: each[0] if isinstance(each, list) else each.get("feature", each) for name, each in features.items()
        }
        return {
            name: list(map(str, each["names"])) for name, each in inner.items() if each.get("_type") == "ClassLabel"
        }
    return {}


def _named(column: pa.Array, names: list[str]) -> pa.Array:
    """-1 stands for no label."""
    if pa.types.is_list(column.type):
        return pa.ListArray.from_arrays(column.offsets, _named(column.values, names))
    if not pa.types.is_integer(column.type):
        return column
    is_listed = pc.and_(pc.greater_equal(column, 0), pc.less(column, len(names)))
    return pa.array(names, pa.string()).take(pc.if_else(is_listed, column, None))
