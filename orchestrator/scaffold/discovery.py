"""The `data` section that suits a path: its splits, root, class file, arrays and task."""

import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.data.columns import FileColumn
from orchestrator.data.kinds.kind import is_sample_name
from orchestrator.data.labelling import OTHER_TASK, label_splits
from orchestrator.data.options import DataOptions, SplitName
from orchestrator.data.readers.arrays import looks_channels_last
from orchestrator.data.readers.folders import SPLIT_WORDS, visible
from orchestrator.data.readers.paths import is_file
from orchestrator.data.readers.reader import Request, read_samples, recognise, require_paths
from orchestrator.data.samples import Samples
from orchestrator.data.unreadable import likely_root
from orchestrator.errors import InputError, Place, Problem, listing
from orchestrator.formats.array_files import npz_names, open_npz
from orchestrator.formats.hdf5 import dataset_names, open_dataset
from orchestrator.tasks.custom import AS_STORED
from orchestrator.tasks.task import TASKS, task_named, task_names, task_of

_CLASS_FILES = ("classes.txt", "synset_words.txt", "labels.txt", "class_names.txt", "categories.txt")
_LISTS = (".txt", ".csv", ".tsv", ".lst", ".list")
_ARRAY_NAMES = {
    "data": ("data", "x", "images", "image", "features", "inputs", "x_train", "train_x", "train_images", "arr_0"),
    "label": ("label", "labels", "y", "target", "targets", "y_train", "train_y", "train_labels", "arr_1"),
}
_ROOT_KEYS = {"train": "root", "val": "val_root", "test": "test_root"}

Section = dict[str, Any]


def discover(path: Path) -> tuple[Section, Samples]:
    """Also gives the training samples."""
    require_paths(path)
    splits = _splits(path.absolute())
    section: Section = dict(splits.items(), **_array_settings(splits["train"]))
    for split, location in splits.items():
        if root := _root(location, section, split):
            section[_ROOT_KEYS[split]] = root
    section["task"], train = _task(section)
    for file in (splits["train"].with_name(name) for name in _CLASS_FILES):
        with contextlib.suppress(InputError):
            if file.is_file() and file not in splits.values():
                label_splits({"train": train}, DataOptions(**section, classes=file), task_named(section["task"]))
                return {**section, "classes": file}, train
    return section, train


def _split_of(path: Path) -> SplitName | None:
    words = re.findall(r"t10k|[a-z]+", path.name.lower())
    if "labels" in words and "idx" in words:
        return None
    return next((split for split, names in SPLIT_WORDS.items() if set(words) & set(names)), None)


def _candidates(folder: Path) -> Iterator[Path]:
    """Lists first: a folder beside a list of its name holds that list's images."""
    entries = [Path(entry.path) for entry in visible(folder) if not is_sample_name(entry.name)]
    for path in sorted(entries, key=lambda path: path.suffix.lower() not in _LISTS):
        with contextlib.suppress(InputError, OSError):
            is_other_text = recognise(path) == "list" and path.suffix.lower() not in _LISTS
            if not is_other_text and not path.name.lower().startswith(("readme", "licen")):
                yield path


def _holds_classes(path: Path) -> bool:
    return recognise(path) != "folders" or any(entry.is_dir() for entry in visible(path))


def _splits(path: Path) -> dict[SplitName, Path]:
    is_folder = recognise(path) == "folders"
    inside = list(_candidates(path)) if is_folder else []
    # A folder of pictures of trains is a class, not a split.
    train = next((one for one in inside if _split_of(one) == "train" and _holds_classes(one)), None)
    if train is None and is_folder:
        plain = [one for one in inside if recognise(one) == "folders"]
        others = [one for one in inside if one not in plain and not _split_of(one)]
        others = [one for one in others if one.name not in _CLASS_FILES] or others
        if len(plain) < 2:
            train = next(iter(others or [one for one in plain if _holds_classes(one)]), None)
    train = train or path
    splits: dict[SplitName, Path] = {"train": train}
    if _split_of(train) == "train":
        for other in _candidates(train.parent):
            if (split := _split_of(other)) and (train != path or _stem(other) == _stem(train)):
                splits.setdefault(split, other)
    return {split: splits[split] for split in SPLIT_WORDS if split in splits}


def _stem(path: Path) -> list[str]:
    """A name without its word for the split."""
    split_words = {word for words in SPLIT_WORDS.values() for word in words}
    return [word for word in re.findall(r"t10k|[a-z]+|[0-9]+", path.name.lower()) if word not in split_words]


def _array_settings(path: Path) -> Section:
    source = recognise(path)
    if source not in ("hdf5", "npz"):
        return {}
    names, open_array = (dataset_names(path), open_dataset) if source == "hdf5" else (npz_names(path), open_npz)
    by_folded = {name.lower(): name for name in names}
    keys = {
        field: next((by_folded[name] for name in usual if name in by_folded), field)
        for field, usual in _ARRAY_NAMES.items()
    }
    unclaimed = [name for name in names if name not in keys.values()]
    if len(names) == 2:  # Whatever they are called, the one with more values is the input.
        unclaimed.sort(key=lambda name: -math.prod(open_array(path, name).shape))
        keys = {field: name if name in names else unclaimed.pop(0) for field, name in keys.items()}
    elif len(names) > 2 and not set(keys.values()) <= set(names):
        fix = "write the pipeline file by hand, with the two in `data.keys`, such as {data: X, label: y}"
        message = f"it is not clear which arrays are the input and the label: {listing(names, 20)}"
        raise InputError(Problem(message, fix, Place(path)))
    section: Section = {}
    if renamed := {field: name for field, name in keys.items() if name != field}:
        section["keys"] = renamed
    if keys["data"] in names and looks_channels_last(open_array(path, keys["data"]).shape):
        section["layout"] = "nhwc"
    return section


def _root(path: Path, section: Section, split: SplitName) -> Path | None:
    """Where a list's paths start, if not where they would by default."""
    if recognise(path) != "list":
        return None
    samples = read_samples(path, Request.alone(DataOptions(**section), AS_STORED, split))
    files = samples.columns["data"]
    if not isinstance(files, FileColumn):
        return None
    # val/ may hold files with the same names as train/, so a list's own folder comes first.
    name, usual = samples.names[0], (path.with_suffix(""), files.root)
    root = next((folder for folder in usual if is_file(folder, name)), None) or likely_root(files.root, path, name)
    return None if root == files.root else root


def _task(section: Section) -> tuple[str, Samples]:
    """The first that the labels fit. If none does, the complaint is the one about classes."""
    errors, options = [], DataOptions(**section)
    for task in (task_named(name) for name in task_names() if not TASKS[name].as_stored):
        try:
            train = read_samples(section["train"], Request.alone(options, task, "train"))
            labels = label_splits({"train": train}, options, task).map
        except InputError as error:
            errors.append(error)
            if all(problem.kind != OTHER_TASK for problem in errors[0].problems):
                break
            continue
        if task_of(labels).is_plausible(len(train)):
            return labels.task, train
        errors.append(InputError(Problem("the labels fit no `data.task`", place=Place(train.origin), kind=OTHER_TASK)))
    raise errors[0]
