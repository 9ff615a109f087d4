"""Files and data frames to predict, read as the model's training data was."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.data.manifest import features_of
from orchestrator.data.new_data import DataSpec, Settings
from orchestrator.data.options import DataOptions
from orchestrator.data.readers.reader import Request, read_samples
from orchestrator.data.samples import Samples
from orchestrator.errors import InputError, Problem
from orchestrator.formats.pillow import is_pillow_image
from orchestrator.tasks.custom import AS_STORED


def file_source(path: Path, spec: DataSpec, given: Settings) -> Samples:
    """A folder, list, table or store to predict."""
    return read_samples(path, _request(spec.options_for(path, given), spec))


def is_frame(given: Any) -> bool:
    return hasattr(given, "columns") and hasattr(given, "iloc")


def lists_images(given: Any) -> bool:
    """A frame with paths, pictures or arrays beside other columns, which is read as a table's file would be."""
    first = given.iloc[0] if is_frame(given) and len(given) and given.shape[1] > 1 else ()
    return any(isinstance(cell, str | bytes | Path | np.ndarray | list) or is_pillow_image(cell) for cell in first)


def as_frame(given: Any) -> Any:
    """From a frame, one of its rows, a dict of columns, or rows as dicts. None for anything else."""
    if is_frame(given):
        return given
    is_row = hasattr(given, "iloc") and all(isinstance(title, str) for title in given.index)
    are_rows = isinstance(given, list | tuple) and given and all(isinstance(row, Mapping) for row in given)
    if not (
        is_row or are_rows or hasattr(given, "to_pandas") or (isinstance(given, Mapping) and set(given) != {"data"})
    ):
        return None
    import pandas as pd

    if hasattr(given, "to_pandas"):  # Arrow's and Polars' tables.
        return given.to_pandas()
    are_columns = isinstance(given, Mapping) and any(
        not is_pillow_image(cell) and np.ndim(cell) for cell in given.values()
    )
    try:
        return pd.DataFrame(given if are_rows or are_columns else [dict(given)])
    except ValueError as error:
        raise InputError(Problem(f"these columns make no table: {error}", "give each a value for each row")) from None


def frame_source(name: str, frame: Any, spec: DataSpec, given: Settings) -> Samples:
    """A data frame to predict. Its columns go by their titles, or if it or training had none, by their order."""
    from orchestrator.data.tables.reading import table_samples
    from orchestrator.data.tables.sheet import sheet_of, with_blanks
    from orchestrator.formats.data_frame import frame_grid

    has_no_titles = list(frame.columns) == list(range(frame.shape[1]))
    had_none = all(map(str.isdigit, spec.titles)) and not set(spec.titles) <= set(map(str, frame.columns))
    if frame.shape[1] == len(spec.titles) and (has_no_titles or had_none):
        frame = frame.set_axis(spec.titles, axis=1)
    options = spec.options(given)
    return table_samples(with_blanks(sheet_of(Path(name), frame_grid(frame)), options.missing), _request(options, spec))


def _request(options: DataOptions, spec: DataSpec) -> Request:
    options = options.model_copy(update={"on_error": "skip"})  # The caller reports such rows, after the others.
    return Request.alone(options, AS_STORED, "test", features=features_of(spec.kinds), labelled=False)
