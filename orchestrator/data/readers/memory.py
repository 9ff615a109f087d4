"""Samples in memory. Arrays go the way of an npz's, and a data frame that of any table."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Number
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from orchestrator.data.columns import ArrayColumn, Column, FileColumn
from orchestrator.data.memory import InMemory, is_collection
from orchestrator.data.readers.arrays import array_samples, looks_channels_last, pick_arrays
from orchestrator.data.readers.paths import listed_files, root_for
from orchestrator.data.readers.reader import Request
from orchestrator.data.samples import Samples
from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.arrays import MemoryArray, StoredArray
from orchestrator.formats.pillow import file_content, is_pillow_image

if TYPE_CHECKING:
    from orchestrator.formats.grid import Grid

_FORMS = "give (inputs, labels), a dict of arrays such as {'data': x, 'label': y}, or a data frame"
_BLANKS = ("None", "nan", "NaT", "<NA>")


def read_in_memory(source: InMemory, request: Request) -> Samples:
    origin = Path(f"data.{request.split}")
    try:
        return _MemoryReading(source, origin, request).samples()
    except InputError as error:
        raise InputError(*(replace(each, place=each.place or Place(origin)) for each in error.problems)) from None


class _MemoryReading:
    def __init__(self, source: InMemory, origin: Path, request: Request) -> None:
        self._source, self._parts, self._origin, self._request = source, source.parts, origin, request

    def samples(self) -> Samples:
        given, parts, keys = self._source.given, self._parts, self._request.options.keys
        if isinstance(given, tuple) and not self._source.is_pair:
            raise InputError(Problem(f"this tuple of {len(given):,} is not a pair of inputs and labels", _FORMS))
        if not self._source.has_names:
            return self._of({field: name for field, name in (("data", "inputs"), ("label", "labels")) if name in parts})
        if "data" not in parts and not keys and parts and all(map(_is_column, parts.values())):
            return self._table(parts, None)
        # Without `data.keys`, each entry is a field, as in a mapping of stores.
        has_label = "label" in parts or self._request.split == "test" or self._request.task.as_stored
        are_fields = not keys and "data" in parts and has_label
        request = self._with(keys={name: name for name in parts}) if are_fields else self._request
        return self._of(pick_arrays(self._origin, parts, str, request))

    def _with(self, **options: Any) -> Request:
        return replace(self._request, options=self._request.options.model_copy(update=options))

    def _once(self, purpose: str, make: Callable[[], Any]) -> Any:
        if purpose not in self._source.converted:
            self._source.converted[purpose] = make()
        return self._source.converted[purpose]

    def _of(self, names: Mapping[str, str]) -> Samples:
        """`names` has the part behind each field."""
        inputs, labels = self._parts[names["data"]], self._parts.get(names.get("label", ""))
        if _is_table(inputs):
            if others := [name for field, name in names.items() if field not in ("data", "label")]:
                message = f"`{others[0]}` is given beside a table"
                raise InputError(Problem(message, "make it one of the table's columns"))
            return self._table(inputs, None if labels is None else names["label"])
        may_be_pictures = names.keys() & {"data", *["label"] * self._request.wants_masks}
        pictures = {field: column for field in may_be_pictures if (column := self._pictures(names[field]))}
        # Pictures take the place of an array of their numbers, beside which the other fields are checked.
        arrays: dict[str, StoredArray] = {
            field: MemoryArray(np.arange(len(pictures[field])) if field in pictures else self._array(field, name), name)
            for field, name in names.items()
        }
        is_last = self._request.options.layout is None and looks_channels_last(arrays["data"].shape)
        samples = array_samples(self._origin, arrays, self._with(layout="nhwc") if is_last else self._request)
        for column in samples.columns.values():
            column.in_place = isinstance(column, ArrayColumn)
        samples = replace(samples, labels=samples.labels and replace(samples.labels, marks_blanks=True))
        sample_names = files.names if isinstance(files := pictures.get("data"), FileColumn) else samples.names
        samples = replace(samples, names=sample_names, columns=samples.columns | pictures)
        return self._with_titles(samples, labels) if _is_table(labels) else samples

    def _array(self, field: str, name: str) -> np.ndarray:
        part = self._parts[name]
        if field in ("label", "group"):
            return _label_array(name, part, may_be_lists=field == "label" and self._request.task.may_be_empty)
        return self._once(name, lambda: _array(name, part))

    def _pictures(self, name: str) -> Column | None:
        """Where the inputs are paths, image files' contents or Pillow's images."""
        part = self._parts[name]
        first = next(iter(part), None) if _is_column(part) else None
        if isinstance(first, str | os.PathLike):
            paths = _each(name, part, os.fspath)
            return listed_files(root_for(self._origin, self._request), paths, self._request.options)
        if not (isinstance(first, bytes) or is_pillow_image(first)):
            return None
        from orchestrator.data.tables.pictures import BlobColumn
        from orchestrator.formats.grid import HeldBlobs

        contents = self._once(name, lambda: _each(name, part, _content))
        return BlobColumn(HeldBlobs(contents), np.arange(len(contents)), (), name)

    def _with_titles(self, samples: Samples, labels: Any) -> Samples:
        """The columns of a frame of labels name the classes or targets."""
        from orchestrator.data.tables.labels import written_labels
        from orchestrator.data.tables.sheet import sheet_of
        from orchestrator.formats.data_frame import frame_grid

        frame = _frame(labels).reset_index(drop=True)
        if "label" not in samples.columns or self._request.task.as_stored or not _has_titles(frame):
            return samples
        sheet = sheet_of(self._origin, frame_grid(frame))
        written, _, typed = written_labels(sheet, [*range(frame.shape[1])], self._request)
        if any(len(each.bad) for each in typed):  # Left as an array, they are refused by their rows.
            return samples
        columns = {field: column for field, column in samples.columns.items() if field != "label"}
        return replace(samples, columns=columns, labels=written)

    def _table(self, inputs: Any, labels: str | None) -> Samples:
        from orchestrator.data.tables.reading import table_samples
        from orchestrator.data.tables.sheet import sheet_of, with_blanks
        from orchestrator.formats.data_frame import frame_grid

        frame, options = self._once("a frame", lambda: _frame(inputs)), self._request.options
        if not frame.size:
            raise InputError(Problem(f"the table has the shape {frame.shape}, so it is empty", "give it some samples"))
        grid = self._once("a grid", lambda: frame_grid(frame))
        # Numbers that pandas holds as categories are no amounts.
        coded = (
            title for title, kind in frame.dtypes.items() if kind == "category" and kind.categories.dtype.kind in "iuf"
        )
        asked: dict[str, Any] = {"types": dict.fromkeys(map(str, coded), "category") | options.columns.types}
        if labels:
            grid, asked["label"] = self._with_labels(grid, frame, labels)
        sheet = with_blanks(sheet_of(self._origin, grid), options.missing)
        return table_samples(sheet, self._with(columns=options.columns.model_copy(update=asked)))

    def _with_labels(self, grid: "Grid", inputs: Any, name: str) -> tuple["Grid", tuple[str, ...]]:
        """As its last columns, and their titles. Rows are paired by position, as scikit-learn pairs them."""
        import pandas as pd

        from orchestrator.formats.data_frame import frame_grid

        labels, taken, notes = self._parts[name], grid.titles or [], list(grid.notes)
        if isinstance(labels, pd.Series) or _is_table(labels):
            frame = labels.to_frame() if isinstance(labels, pd.Series) else _frame(labels)
            if not frame.index.equals(inputs.index):
                notes.append(f"{self._origin}: `{name}` has another index than the inputs, and is paired by position")
        else:
            values = np.atleast_1d(self._array("label", name))
            frame = pd.DataFrame(values.reshape(len(values), -1) if values.size else [])
        if len(frame) != len(inputs):
            message = f"there are {len(inputs):,} rows of inputs, and {len(frame):,} in `{name}`"
            raise InputError(Problem(message, "give a label for each row"))
        titles, asked = tuple(map(str, frame.columns)), self._request.options.columns.label
        if not _has_titles(frame):
            titles = ("label",) if len(titles) == 1 else titles
            titles = tuple(f"label {title}" for title in titles) if set(titles) & set(taken) - {"label"} else titles
            titles = asked if len(asked) == len(titles) else titles
        if both := [title for title in titles if title in taken]:
            message = f"`{both[0]}` is the label, and also a column of the inputs"
            raise InputError(Problem(message, "drop that column from the inputs, or give the frame alone"))
        own = frame_grid(frame.reset_index(drop=True))
        columns = [*grid.columns, *own.columns]
        arrays = {**grid.arrays, **{len(grid.columns) + column: cells for column, cells in own.arrays.items()}}
        return replace(grid, columns=columns, titles=[*taken, *titles], notes=notes, arrays=arrays), titles


def _is_table(part: Any) -> bool:
    """pandas' frames, Arrow's and Polars' tables, NumPy's records, and rows as dicts."""
    are_rows = isinstance(part, list) and bool(part) and isinstance(part[0], Mapping)
    has_fields = isinstance(part, np.ndarray) and part.dtype.names is not None
    return are_rows or has_fields or (hasattr(part, "columns") and hasattr(part, "shape"))


def _is_column(part: Any) -> bool:
    if isinstance(part, list | tuple):
        return not (part and is_collection(part[0]))
    return len(getattr(part, "shape", ())) == 1


def _has_titles(frame: Any) -> bool:
    return all(isinstance(title, str) for title in frame.columns)


def _frame(table: Any) -> Any:
    import pandas as pd

    if isinstance(table, pd.DataFrame):
        return table
    try:
        return table.to_pandas() if hasattr(table, "to_pandas") else pd.DataFrame(table)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(Problem(f"these make no table: {error}", "give each column a value for each row")) from None


def _content(image: Any) -> bytes:
    if not (isinstance(image, bytes) or is_pillow_image(image)):
        raise TypeError
    return image if isinstance(image, bytes) else file_content(image)


def _each(name: str, items: Any, convert: Callable[[Any], Any]) -> list[Any]:
    found: list[Any] = []
    for item in items:
        try:
            found.append(convert(item))
        except TypeError:
            message = f"`{name}[{len(found)}]` is of the type {type(item).__name__}, unlike the first"
            raise InputError(Problem(message, "give all samples one form")) from None
        except InputError as error:
            problem = error.problems[0]
            raise InputError(replace(problem, message=f"`{name}[{len(found)}]`: {problem.message}")) from None
    return found


def _array(name: str, part: Any) -> np.ndarray:
    """An array stays where it is. What is not numbers is left for the array's reader to refuse."""
    if hasattr(part, "toarray") or not (isinstance(part, list | tuple | range) or hasattr(part, "__array__")):
        fix = "give `.toarray()` of it" if hasattr(part, "toarray") else _FORMS
        raise InputError(Problem(f"`{name}` is of the type {type(part).__name__}, not an array", fix))
    if np.ma.is_masked(part) and part.dtype.kind in "buif":
        return np.asarray(part.astype(np.float32).filled(np.nan))
    try:
        values = np.asarray(part)
        if values.dtype == object and values.ndim == 1 and any(map(is_collection, values)):
            values = np.asarray(list(values))
    except ValueError:
        raise _ragged(name, part) from None
    except (TypeError, RuntimeError) as error:  # A tensor on a GPU, or one with a gradient.
        raise InputError(Problem(f"`{name}` gives no NumPy array: {error}", "give a NumPy array")) from None
    if values.dtype == object and all(isinstance(each, Number | np.bool_) or _is_blank(each) for each in values.flat):
        numbers = [np.nan if _is_blank(each) else each for each in values.flat]
        return np.array(numbers).reshape(values.shape)
    return values


def _label_array(name: str, part: Any, may_be_lists: bool) -> np.ndarray:
    """With `may_be_lists`, each sample may list the classes that it has."""
    if may_be_lists and _are_lists_of_classes(part):
        return np.array(["".join(f"{each};" for each in sorted(map(str, own))) for own in part])
    # NumPy would spell a NaN among words.
    has_words = isinstance(part, list | tuple) and any(isinstance(each, str) for each in part)
    values = _array(name, np.fromiter(part, object) if has_words else part)
    if values.dtype.kind not in "OT":
        return values
    words = (each.decode(errors="replace") if isinstance(each, bytes) else each for each in values.flat)
    return np.array(["" if _is_blank(each) else str(each) for each in words], str).reshape(values.shape)


def _are_lists_of_classes(part: Any) -> bool:
    """As opposed to rows of 0s and 1s."""
    if not (isinstance(part, list | tuple) or _is_column(part)):
        return False
    if not all(isinstance(own, list | tuple | set | frozenset | np.ndarray) for own in part):
        return False
    return len(set(map(len, part))) > 1 or any(
        isinstance(own, set | frozenset) or any(isinstance(each, str) or each > 1 for each in own) for own in part
    )


def _is_blank(value: Any) -> bool:
    return not isinstance(value, str) and str(value) in _BLANKS


def _ragged(name: str, rows: Any) -> InputError:
    def shape_of(position: int, row: Any) -> tuple[int, ...]:
        try:
            return np.shape(row)
        except ValueError:
            fix = "give each sample one shape; a list of (input, label) pairs is given as tuple(zip(*pairs))"
            raise InputError(Problem(f"the parts of `{name}[{position}]` differ in shape", fix)) from None

    shapes = [shape_of(position, row) for position, row in enumerate(rows)]
    odd = next((position for position, shape in enumerate(shapes) if shape != shapes[0]), 0)
    fix = "give all samples one shape" + "; or give PIL images, and set `convert.resize`" * (len(shapes[0]) > 1)
    fix += "; for any number of classes in a sample, set `data.task: multilabel`" * name.startswith("label")
    return InputError(Problem(f"`{name}[{odd}]` has the shape {shapes[odd]}, and `{name}[0]` has {shapes[0]}", fix))
