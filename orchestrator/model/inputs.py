"""What to predict on: image files, and the samples of folders, lists, stores and arrays, whatever their labels."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.data.columns import ImageFiles, blocks
from orchestrator.data.dataset import Field
from orchestrator.data.labelled import options_for
from orchestrator.data.samples import Samples
from orchestrator.data.source import Request, read_samples
from orchestrator.errors import InputError, printable
from orchestrator.formats.images import is_image_name, starts_as_image
from orchestrator.tasks.custom import AS_STORED

Input = tuple[str, Path | bytes | np.ndarray]
"""A name to show, and an image file's path, its content, or a sample as a Dataset has it: channels first, BGR."""

_TYPICAL_IMAGE = Field((3, 256, 256), "uint8")


def list_inputs(paths: Iterable[Path], **settings: Any) -> Iterator[Input]:
    """`settings` are keys of the `data` section, such as `root`, `columns` and `layout`.

    A path that is missing is given like any other, for the caller to report when it cannot read it.
    """
    for path in paths:
        if not path.exists() or _is_image(path):
            yield printable(str(path)), path
            continue
        options = options_for(path, **settings)
        with closing(read_samples(path, Request.alone(options, AS_STORED, "test"))) as samples:
            yield from _inputs(samples)


def _is_image(path: Path) -> bool:
    if not path.is_file() or is_image_name(path.name):
        return path.is_file()
    with path.open("rb") as file:
        return starts_as_image(file.read(16))


def _inputs(samples: Samples) -> Iterator[Input]:
    column, in_folder = samples.columns["data"], samples.origin.is_dir()
    faults = {} if isinstance(column, ImageFiles) else column.faults()
    for rows in blocks(len(samples), column.field or _TYPICAL_IMAGE):
        rows = rows[~np.isin(rows, list(faults))]
        for row, item in zip(rows.tolist(), column.items(rows), strict=True):
            if isinstance(item, str):
                yield printable(item) if in_folder else samples.names[row], Path(item)
            else:
                yield samples.names[row], item
    if faults:  # Last, so that they do not cost the sound ones.
        raise InputError(*samples.problems(faults, "mend or remove these records"))
