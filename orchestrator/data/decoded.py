"""A split's samples as an export takes them: decoded, and not yet transformed. From their source, or a store alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from orchestrator.data.columns import Field
from orchestrator.data.dataset import Batch, Take, from_source
from orchestrator.data.kinds.kind import FieldKind
from orchestrator.data.labelling import LabelEncoder
from orchestrator.data.manifest import Kinds
from orchestrator.data.options import ConvertOptions
from orchestrator.data.split import Split
from orchestrator.data.stores import Records, indexed_store, name_stores
from orchestrator.formats import hdf5
from orchestrator.formats.datum import Packing, decode_datum
from orchestrator.formats.lmdb_store import reading_lmdb
from orchestrator.options import Shape

_BY_SIZE = {1: ("uint8", Packing.PLAIN), 5: ("float32", Packing.TAGGED)}
"""A Datum's values, by the bytes that each takes."""


@dataclass(frozen=True)
class DecodedSplit:
    count: int
    takes: Mapping[str, Take]
    """By field. `label` is as the task encodes it."""
    recompressed: bool = False
    """Whether its images may have been stored as JPEG, and so differ a little from their sources."""

    def take(self, positions: np.ndarray) -> Batch:
        return {field: take(positions) for field, take in self.takes.items()}

    def only(self, positions: np.ndarray) -> Self:
        def picking(take: Take) -> Take:
            return lambda own: take(positions[own])

        return replace(self, count=len(positions), takes={field: picking(take) for field, take in self.takes.items()})

    @classmethod
    def of(cls, split: Split, kinds: Kinds) -> Self:
        takes = {name: from_source(split, name, kind) for name, kind in kinds.items() if name in split.samples.columns}
        return cls(len(split), takes | ({"label": split.targets.values.__getitem__} if split.targets else {}))


def stored_split(
    folder: Path, name: str, options: ConvertOptions, kind: FieldKind, shapes: Mapping[str, Shape], task: LabelEncoder
) -> DecodedSplit | None:
    """From a convert folder, whatever has become of its sources. `kind` is that of `data`.

    None unless it holds each field of `shapes`: what training reads in place is not there.
    """
    found = {}
    for field, shape in shapes.items():
        if options.backend == "hdf5":
            stored = _in_hdf5(folder / f"{name}.h5", field, shape)
        else:
            stored = _in_lmdb(folder, name, field, shape, kind, encoded=bool(options.encoded) and field == "data")
        if stored is None:
            return None
        found[field] = stored
    takes = {field: take for field, (_, take) in found.items()}
    if labels := takes.get("label"):
        takes["label"] = lambda positions: task.from_stored(labels(positions))
    return DecodedSplit(found["data"][0], takes, recompressed=options.encoded in (True, "jpg"))


def _in_hdf5(path: Path, field: str, shape: Shape) -> tuple[int, Take] | None:
    if not path.is_file() or field not in hdf5.dataset_names(path):
        return None
    array = hdf5.open_dataset(path, field)
    if math.prod(array.shape[1:]) != math.prod(shape):
        return None
    return array.shape[0], lambda positions: array.take(positions).reshape(-1, *shape)


def _in_lmdb(
    folder: Path, name: str, field: str, shape: Shape, kind: FieldKind, encoded: bool
) -> tuple[int, Take] | None:
    stores = name_stores(folder, name, {"data": kind, field: kind}, "lmdb")
    if not (index := stores[field].index).exists():
        if field != "label" or math.prod(shape) != 1 or not stores["data"].index.exists():
            return None
        with reading_lmdb(indexed_store(stores["data"].index)) as (count, datums):  # One whole number is in the Datum.
            labels = np.array([decode_datum(value).label for _, value, _ in datums])
        return (count, labels.reshape(-1, *shape).__getitem__) if labels.dtype.kind == "i" else None

    records = Records(index)
    count = len(records.sizes)
    if encoded:
        decode = kind.for_new_data().decode
        return count, lambda positions: np.stack([decode(records.content(at)) for at in positions.tolist()])
    if (form := _BY_SIZE.get(records.sizes[0] / math.prod(shape))) is None:  # Caffe's phases may each have a size.
        return None
    dtype, packing = form
    return count, lambda positions: records.take(positions, Field(shape, dtype), packing)
