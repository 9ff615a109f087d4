"""From a path to its samples, through the reader that recognises it."""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.data.columns import FileColumn
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.labelling import Access, LabelEncoder
from orchestrator.data.masks.folders import in_two_folders
from orchestrator.data.masks.pairing import out_of_step
from orchestrator.data.memory import InMemory
from orchestrator.data.options import DataOptions, Location, SplitName
from orchestrator.data.samples import Samples, WrittenLabels
from orchestrator.data.tables.column import Feature
from orchestrator.errors import InputError, Place, Problem, Problems
from orchestrator.options import matching
from orchestrator.registry import Registry
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer

if TYPE_CHECKING:
    from orchestrator.data.tables.sheet import Sheet

_START_BYTES = 4096
_UNPACK = "unpack it, and give what it holds"
_NOT_SOURCES = {
    **dict.fromkeys((".zip", ".tar", ".tgz", ".gz", ".7z", ".rar"), _UNPACK),
    **dict.fromkeys((".xls", ".ods"), "save the sheet as xlsx or CSV"),
    **dict.fromkeys((".pkl", ".pickle", ".pt"), "pickles are never loaded; save the arrays with numpy.savez"),
}


@dataclass(frozen=True)
class Request:
    options: DataOptions
    task: LabelEncoder
    hashes: FileHashes
    observer: Observer
    split: SplitName = "train"
    field: str = "data"
    """The field that the source's samples become."""
    features: Mapping[str, Sequence[Feature]] = dataclasses.field(default_factory=dict)
    """By field, the columns that training has, for a table to be read alike."""
    labelled: bool = True
    """False in prediction, which reads no labels."""
    is_part: bool = False
    """Whether other fields have sources of their own."""
    sheets: "dict[Path, Sheet] | None" = None
    """The tables that have been read, for a caller that looks at one several times."""

    @property
    def access(self) -> Access:
        return Access(self.hashes, self.observer)

    @property
    def wants_masks(self) -> bool:
        """Of this very source. One of several has only its own field."""
        return self.task.per_pixel and self.labelled and not self.is_part

    @classmethod
    def alone(cls, options: DataOptions, task: LabelEncoder, split: SplitName, **more: Any) -> "Request":
        """Without a workspace or a console."""
        return cls(options, task, FileHashes(None, writable=False), Observer(), split, **more)


class Reader(ABC):
    precedence = 0
    """Readers that know their own signature come before those that take any folder or any text."""

    @abstractmethod
    def recognises(self, path: Path, start: bytes) -> bool:
        """`start` is a file's first kilobytes, and empty for a folder."""

    @abstractmethod
    def read(self, path: Path, request: Request) -> Samples: ...


READERS: Registry[type[Reader]] = Registry("orchestrator.data.readers")


def recognise(path: Path) -> str:
    """The name of the reader for this path."""
    start = b""
    if not path.is_dir() and matching(path) in ([], [path]):
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
    fix = _NOT_SOURCES.get(path.suffix.lower())
    if start and is_sample_name(path.name):
        fix = "this is one image: give its folder, or a list"
    for name in sorted(READERS, key=lambda name: READERS[name].precedence):
        reader = READERS[name]()
        if not (fix and start and reader.precedence) and reader.recognises(path, start):
            return name
    message = "this is not a list, table, folder of classes, LMDB, LevelDB, HDF5, npz or IDX file"
    raise InputError(Problem(message, fix or "", Place(path)))


def read_samples(location: Location, request: Request) -> Samples:
    if isinstance(location, Path | InMemory):
        return _read(location, request)
    problems, parts = Problems(), {}
    for name, path in location.items():
        # A field that has a store of its own is not looked for in the others.
        keys = {field: key for field, key in request.options.keys.items() if field == name or field not in location}
        with problems.gather():
            options = request.options.model_copy(update={"keys": keys})
            parts[name] = _read(path, replace(request, options=options, field=name, is_part=True))
    problems.raise_any()
    first = parts.pop("data")
    if request.task.per_pixel and "label" in parts and first.origin.is_dir() and parts["label"].origin.is_dir():
        images, masks = first.columns["data"], parts["label"].columns["data"]
        if isinstance(images, FileColumn) and isinstance(masks, FileColumn) and len(parts) == 1:
            return in_two_folders(images, masks)
    columns = dict(first.columns)
    for name, part in parts.items():
        if len(part) != len(first):
            message = f"this store has {len(part):,} samples, and {first.origin} has {len(first):,}"
            problems.add(Problem(message, "stores that are read in step need the same samples", Place(part.origin)))
        elif request.task.per_pixel and name == "label" and (slip := out_of_step([*first.names], [*part.names])):
            message = "the image {} stands beside the mask {}, and its own mask is elsewhere".format(*slip)
            problems.add(Problem(message, "write the images and the masks in one order", Place(part.origin)))
        columns[name] = part.columns["data"]
    problems.raise_any()
    return replace(first, columns=columns, labels=None if "label" in parts else first.labels)


def _read(source: Path | InMemory, request: Request) -> Samples:
    from orchestrator.data.readers.memory import read_in_memory

    samples = read_in_memory(source, request) if isinstance(source, InMemory) else _read_path(source, request)
    if request.options.label_pattern and request.labelled:
        samples = _labelled_by_name(samples, request)
    if not len(samples):
        raise InputError(Problem("there are no samples here", f"check `data.{request.split}`", Place(samples.origin)))
    return samples


def _read_path(path: Path, request: Request) -> Samples:
    try:
        return READERS[recognise(path)]().read(path, request)
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", place=Place(error.filename or path))) from None


def _labelled_by_name(samples: Samples, request: Request) -> Samples:
    if samples.labels or not isinstance(samples.columns["data"], FileColumn):
        return samples
    pattern = re.compile(request.options.label_pattern or "")
    found = [match[1] if (match := pattern.search(name)) else None for name in samples.names]
    if request.split == "test" and not any(found):
        return samples
    if faults := {
        row: "`data.label_pattern` finds no label in this name" for row, label in enumerate(found) if not label
    }:
        raise InputError(*samples.problems(faults, "correct the pattern, or the names"))
    return replace(samples, labels=WrittenLabels.of(((label or "",) for label in found), are_names=True))


def require_paths(*paths: Path | None) -> None:
    if missing := [path for path in paths if path is not None and not matching(path)]:
        raise InputError(*(Problem(f"{path} does not exist", "correct the path") for path in missing))
