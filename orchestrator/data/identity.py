"""Which samples a split holds, however they are resized, ordered and numbered, and whichever columns are read."""

import functools

import numpy as np
import xxhash

from orchestrator.data.labelling import LabelEncoder
from orchestrator.data.split import Split, mixed
from orchestrator.data.tables.column import TableColumn
from orchestrator.rows import row_ids
from orchestrator.workspace.hashes import short_ids


def sample_ids(split: Split) -> np.ndarray:
    """64 bits for each, from its input's content. A table's row goes by its line, since its columns are a choice."""
    if isinstance(split.samples.columns["data"], TableColumn):
        lines = split.samples.lines
        return mixed((split.rows if lines is None else lines[split.rows]).astype(np.uint64) + np.uint64(1))
    return short_ids(split.digests["data"])


def identity(split: Split, task: LabelEncoder) -> str:
    """Of the samples with their labels. It is a sum, so those of folds add up to that of all their samples."""
    column = split.samples.columns["data"]
    table = np.uint64(_hashed(column.table) if isinstance(column, TableColumn) else 0)
    labels = label_ids(split, task) ^ np.uint64(_hashed(task.ignored) if task.ignored else 0)
    return f"{mixed(mixed(sample_ids(split) ^ table) ^ labels).sum():016x}"


def label_ids(split: Split, task: LabelEncoder) -> np.ndarray:
    """64 bits that are equal for samples with equal labels."""
    if "label" in split.digests:
        return short_ids(split.digests["label"])
    if split.targets and split.targets.values.dtype == np.float32:
        return row_ids(np.ascontiguousarray(split.targets.values[:]).view(np.uint32))
    # Several labels are written in the order of the classes.
    hashed = functools.cache(lambda text: _hashed(";".join(sorted(text.split(";")))))
    return np.fromiter(map(hashed, split.label_texts(task)), np.uint64)


def _hashed(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode(errors="surrogateescape"))
