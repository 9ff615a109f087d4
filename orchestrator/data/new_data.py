"""Data for a model that is already trained: read as its training data was, and where it lies."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from orchestrator.data.columns import ArrayColumn
from orchestrator.data.dataset import Dataset
from orchestrator.data.kinds.image import Image
from orchestrator.data.kinds.kind import FieldKind
from orchestrator.data.kinds.table import Table
from orchestrator.data.labelling import LabelEncoder
from orchestrator.data.manifest import Kinds, Manifest, make_manifest
from orchestrator.data.options import ConvertOptions, DataOptions
from orchestrator.data.readers.reader import require_paths
from orchestrator.data.samples import MAX_PROBLEMS
from orchestrator.data.scan import sound_splits
from orchestrator.data.split import Split
from orchestrator.data.unreadable import UNREADABLE, WRONG_ROOT
from orchestrator.errors import InputError, Place
from orchestrator.formats.extras import Extras
from orchestrator.formats.images import ImageReading
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer

Settings: TypeAlias = Mapping[str, Any]
"""Keys of the `data` section, where new data differs from training's."""

_TOLD = ("unlabelled", "total_row", "unpaired", "unknown_label", "snapped", "blurred")
_FIX = (
    "mend or remove these samples; paths in a list start from its folder, or from the root if one is given. "
    "`--data on_error=skip` leaves them out"
)


@dataclass(frozen=True)
class DataSpec:
    """What a model keeps of its training data."""

    kinds: Kinds
    """Of `data`, and of any other field that has learned something. The others are taken as they come."""
    colour: Literal["rgb", "bgr"] = "rgb"
    """The order of the channels in the user's three-channel arrays. The network always sees BGR."""
    layout: Literal["nchw", "nhwc"] = "nchw"
    """The order of the axes in the arrays that the user trained on."""
    naming: Mapping[str, Any] = field(default_factory=dict)
    """The `data.columns` and `data.keys` that training read."""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        data = manifest.options
        kinds = {
            name: kind for name, kind in manifest.fitted_kinds("val").items() if name in {"data", *manifest.learned}
        }
        column = manifest.sources["train"].columns["data"]
        was_last = isinstance(column, ArrayColumn) and column.channels_last
        return cls(kinds, data.colour, data.layout or ("nhwc" if was_last else "nchw"), manifest.naming)

    @property
    def kind(self) -> FieldKind:
        return self.kinds["data"]

    @property
    def table(self) -> Table | None:
        """The main input, or the one beside the images, if that is a table's columns."""
        return next((kind for kind in self.kinds.values() if isinstance(kind, Table)), None)

    @property
    def titles(self) -> list[str]:
        """Of the columns that a table must have, beside any images."""
        return list(self.naming.get("columns", {}).get("features", ()))

    @property
    def reading(self) -> ImageReading | None:
        """How image files are read, for a model that could have been trained on them."""
        reading = self.kind.reading if isinstance(self.kind, Image) else None
        return reading if reading and (reading.channels in (1, 3) or reading.extras & Extras.BANDS) else None

    def by_input(self, data: str) -> Kinds:
        """The kinds, for a network whose name for `data` may be another."""
        return {data if name == "data" else name: kind for name, kind in self.kinds.items()}

    def for_new_data(self, given: Settings, any_size: bool = False) -> Self:
        kinds = {name: kind.for_new_data(any_size and name == "data") for name, kind in self.kinds.items()}
        return replace(
            self, kinds=kinds, colour=given.get("colour", self.colour), layout=given.get("layout", self.layout)
        )

    def options_for(self, path: Path, given: Settings) -> DataOptions:
        """The `data` section that reads this source."""
        require_paths(path, given.get("root"))
        return self.options(given).model_copy(update={"train": path, "val": path})

    def options(self, given: Settings) -> DataOptions:
        columns = self.naming.get("columns", {})
        settings = {
            **self.naming,
            "colour": self.colour,
            # Stating nchw would turn off the check for arrays that look channels-last.
            "layout": "nhwc" if self.layout == "nhwc" else None,
            **given,
            "columns": columns | given.get("columns", {}),
            "keys": self.naming.get("keys", {}) | given.get("keys", {}),
        }
        return DataOptions(train=Path(), **settings)


def open_labelled(path: Path, task: LabelEncoder, spec: DataSpec, given: Settings, observer: Observer) -> Dataset:
    manifest, split = labelled_split(path, task, spec, given, observer)
    return Dataset(manifest, "val", split)


def labelled_split(
    path: Path, task: LabelEncoder, spec: DataSpec, given: Settings, observer: Observer
) -> tuple[Manifest, Split]:
    """Classes are matched to the model's by name or label. Samples are checked now, and decoded as they are taken."""
    options, hashes = spec.options_for(path, given), FileHashes(None, writable=False)
    try:
        kinds = spec.for_new_data(given).kinds
        manifest = make_manifest(options, ConvertOptions(), task, hashes, observer, trained=kinds)
        splits, skipped = sound_splits(manifest, hashes, observer)
    except InputError as error:
        reworded = (
            replace(each, fix=_FIX) if each.kind in (UNREADABLE, WRONG_ROOT) else each for each in error.problems
        )
        raise InputError(*reworded) from None
    val = splits["val"]
    surprises = (
        each
        for name, kind in kinds.items()
        if name in val.samples.columns
        for each in kind.surprises(val.samples.columns[name], val.rows)
    )
    told = [finding for finding in manifest.findings if finding.kind in _TOLD]
    for line in (
        *(finding.message for finding in (*told, *surprises)),
        *(f"Left out: {each}" for each in val.samples.unread),
    ):
        observer.warn(line)
    skipped = skipped[len(val.samples.left_out) :]
    for sample in skipped[:MAX_PROBLEMS]:
        observer.warn(f"Left out: {Place(path, sample.line)}: {sample.name}: {sample.reason}")
    if len(skipped) > MAX_PROBLEMS:
        observer.warn(f"Left out: {len(skipped) - MAX_PROBLEMS:,} more like these")
    return manifest, val
