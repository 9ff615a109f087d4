"""The manifest: samples and labels, each field's kind, and every mistake that shows without decoding them all."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.data.columns import Column, Faults, Field
from orchestrator.data.kinds.kind import FieldColumns, FieldKind, kind_of
from orchestrator.data.kinds.table import Table
from orchestrator.data.labelling import LabelEncoder, Labelling, label_splits
from orchestrator.data.options import ConvertOptions, DataOptions, SplitName
from orchestrator.data.ranges import other_scales
from orchestrator.data.readers.reader import Request, read_samples
from orchestrator.data.samples import Samples
from orchestrator.data.split import Split
from orchestrator.data.tables.column import Feature, TableColumn
from orchestrator.data.tables.titles import SPLIT_WORDS
from orchestrator.data.unreadable import fault_problems, with_damaged
from orchestrator.errors import Finding, InputError, Place, Problem, Problems, counted
from orchestrator.formats.extras import Extras
from orchestrator.labels import LabelMap, TableInput
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer

Kinds = Mapping[str, FieldKind]
"""By the field's name."""
UNUSED_VAL = "unused_val"
"""The kind of finding of a fold whose table has validation rows of its own."""
_ONLY_FOR_TRAINING = {"group", "ignore", "split", "types"}


@dataclass(frozen=True)
class Manifest:
    options: DataOptions
    convert: ConvertOptions
    task: LabelEncoder
    sources: Mapping[SplitName, Samples]
    """Without `val` where that is a fraction or a fold. Labels that are in `labelling` are no longer here."""
    faults: Mapping[SplitName, Faults]
    """Of the samples that `on_error: skip` leaves out."""
    labelling: Labelling
    kinds: Kinds
    """For each field that is read from a column, before any fit."""
    val_kinds: Kinds
    """For val and test. They differ only where fields are taken as stored: Caffe's phases may each have a size."""
    findings: list[Finding]
    train: Split | None = None
    """Once validation is held out."""

    @functools.cached_property
    def learned(self) -> dict[str, dict[str, Any]]:
        """By the kinds that learn something. It reads samples, which a cached run or a dry run should not wait for."""
        if (train := self.train) is None:
            return {}
        found = {name: kind.fit(train.samples.columns[name], train.rows) for name, kind in self.kinds.items()}
        return {name: values for name, values in found.items() if values}

    @property
    def is_settled(self) -> bool:
        """Whether the fields have their final shapes."""
        return self.train is not None or all(kind.keeps_shape for kind in self.kinds.values())

    @property
    def table(self) -> TableInput | None:
        """For a network that is made to fit a table's columns."""
        tables = ((name, kind) for name, kind in self.kinds.items() if isinstance(kind, Table))
        return next((kind.model_copy(update=self.learned.get(name)).described(name) for name, kind in tables), None)

    @property
    def labels(self) -> LabelMap:
        return self.task.labels

    @property
    def fields(self) -> dict[str, Field]:
        targets = self.labelling.targets.get("train")
        return self._outputs("train") | ({"label": targets.field} if targets else {})

    @property
    def val_fields(self) -> dict[str, Field]:
        return self.fields | self._outputs("val")

    def _outputs(self, split: SplitName) -> dict[str, Field]:
        kinds = self.kinds_of(split).items()
        return {name: (kind if kind.keeps_shape else self.fitted_kinds(split)[name]).output for name, kind in kinds}

    @property
    def naming(self) -> dict[str, Any]:
        """What a model must remember to read new data alike."""
        columns = self.sources["train"].chosen or self.options.columns
        return {
            "columns": columns.model_dump(mode="json", exclude=_ONLY_FOR_TRAINING, exclude_defaults=True),
            "keys": {name: key for name, key in self.options.keys.items() if name != "group"},
            **self.options.model_dump(
                mode="json", include={"shape", "label_pattern", "missing"}, exclude_defaults=True
            ),
        }

    def kinds_of(self, split: SplitName) -> Kinds:
        return self.kinds if split == "train" else self.val_kinds

    def kinds_in_key(self, split: SplitName) -> dict[str, list[Any]]:
        return {name: kind.in_key() for name, kind in self.kinds_of(split).items()}

    def fitted_kinds(self, split: SplitName) -> Kinds:
        return {name: kind.model_copy(update=self.learned.get(name)) for name, kind in self.kinds_of(split).items()}

    def fit(self, train: Split) -> "Manifest":
        """The task and each kind learn from these samples alone."""
        return replace(self, task=self.task.fit(train.targets) if train.targets else self.task, train=train)

    def close(self) -> None:
        for samples in self.sources.values():
            samples.close()


def make_manifest(
    data: DataOptions,
    convert: ConvertOptions,
    task: LabelEncoder,
    hashes: FileHashes | None = None,
    observer: Observer | None = None,
    *,
    extras: Extras = Extras.NONE,
    trained: Kinds | None = None,
    sheets: dict[Path, Any] | None = None,
) -> Manifest:
    """With `hashes`, a store that has not changed is not read again. `extras` are those that a scan has found.

    With a `trained` model's kinds, only `data.val` is read, and its labels are matched to the task's.
    """
    problems = Problems()
    names: tuple[SplitName, ...] = ("val",) if trained else ("train", "val", "test")
    request = Request(data, task, hashes or FileHashes(None, writable=False), observer or Observer())
    request = replace(request, features=features_of(trained or {}), sheets=sheets)
    sources = _read_sources(names, request, problems)
    faults = {name: samples.faults() for name, samples in sources.items()}
    stopping = any(faults.values()) and data.on_error == "fail"
    for name, samples in sources.items():
        if stopping or len(faults[name]) == len(samples):
            problems.add(*fault_problems(samples, with_damaged(samples, faults[name], convert, request.observer), name))
    if names[0] not in sources:
        problems.raise_any()
    labelling = None
    with problems.gather():
        labelling = label_splits(sources, data, task, request.access, task.labels if trained else None)
    for name, found in labelling.faults.items() if labelling else ():
        new = {row: reason for row, reason in found.items() if row not in faults[name]}
        faults[name] |= new
        if new and not stopping and (data.on_error == "fail" or len(faults[name]) == len(sources[name])):
            problems.add(*fault_problems(sources[name], new, name))
    label_columns = labelling.columns if labelling else {}
    sources = {name: _with_label_column(samples, label_columns.get(name)) for name, samples in sources.items()}
    if any(len(faults[name]) == len(samples) for name, samples in sources.items()):
        problems.raise_any()
    findings = [finding for samples in sources.values() for finding in samples.findings]
    task = replace(task, labels=labelling.map) if labelling else task

    def kinds_for(splits: Sequence[SplitName]) -> dict[str, FieldKind]:
        kinds, picked = dict[str, FieldKind](), {split: (sources[split], faults[split]) for split in splits}
        for name in sources[names[0]].columns:
            with problems.gather():
                known = (trained or {}).get(name)
                if name == "label" and not task.as_stored:
                    if "data" not in kinds:
                        continue
                    known = task.beside(kinds["data"]).label_kind()
                kinds[name] = known or _choose_kind(name, picked, convert, extras, findings)
        return kinds

    if task.as_stored and not convert.resize and _differ_in_size(sources):
        kinds, val_kinds = kinds_for(["train"]), kinds_for([name for name in sources if name != "train"])
    else:
        kinds = val_kinds = kinds_for(list(sources))
    if not trained and not problems.found and kinds is val_kinds:
        problems.add(*other_scales(sources, faults, kinds["data"], request.hashes))
    for samples in sources.values():
        samples.close()
    problems.raise_any()
    assert labelling is not None
    task, findings = task.beside(kinds["data"]), findings + labelling.findings
    return Manifest(data, convert, task, sources, faults, labelling, kinds, val_kinds, findings)


def _read_sources(names: Sequence[SplitName], request: Request, problems: Problems) -> dict[SplitName, Samples]:
    data = request.options
    sources: dict[SplitName, Samples] = {}
    for split in names:
        location = getattr(data, split)
        if location is None or isinstance(location, float) or (split == "val" and data.fold):
            continue
        train = sources.get("train")
        if train and location == data.train and data.root_of(split) == data.root:
            sources[split] = replace(train, findings=[], notes=[], left_out=(), parts={})
            continue
        options = data.model_copy(update={"columns": train.chosen}) if train and train.chosen else data
        features = features_of(train.columns) if train else request.features
        with problems.gather():
            sources[split] = read_samples(location, replace(request, options=options, split=split, features=features))
    return _with_parts(sources, data) if "train" in sources else sources


def features_of(fields: Mapping[str, Column | FieldKind]) -> dict[str, Sequence[Feature]]:
    return {name: each.features for name, each in fields.items() if isinstance(each, TableColumn | Table)}


def _with_parts(sources: dict[SplitName, Samples], data: DataOptions) -> dict[SplitName, Samples]:
    """The rows that train's split column gives to the others, where those name nothing else."""
    train = sources["train"]
    for split, part in train.parts.items():
        if split == "val" and data.fold:
            message = f"Folds are cut from the table's train rows, without its {counted(len(part), 'val row')}."
            train.findings.append(Finding(UNUSED_VAL, len(part), message))
        elif getattr(data, split) == data.train or (split not in sources and getattr(data, split) != 0):
            sources[split] = part
        else:
            message = f"`data.{split}` is given, so train's own {counted(len(part), f'{split} row')} are left out."
            train.findings.append(Finding("ignored", len(part), message))
    sources["train"] = replace(train, parts={})
    return {split: sources[split] for split in SPLIT_WORDS if split in sources}


def _with_label_column(samples: Samples, column: Column | None) -> Samples:
    columns = samples.columns | {"label": column} if column else dict(samples.columns)
    if column is None and "label" in columns:
        columns.pop("label").close()
    return replace(samples, columns=columns, labels=None)


def _differ_in_size(sources: Mapping[SplitName, Samples]) -> bool:
    """Stores of images with the same channels."""
    if not sources.keys() >= {"train", "val"}:
        return False
    train, val = sources["train"].columns["data"].field, sources["val"].columns["data"].field
    if train is None or val is None or len(train.shape) != 3:
        return False
    return train.dtype == val.dtype and train.shape[:1] == val.shape[:-2] and train.shape != val.shape


def _choose_kind(
    name: str,
    splits: Mapping[SplitName, tuple[Samples, Faults]],
    convert: ConvertOptions,
    extras: Extras,
    findings: list[Finding],
) -> FieldKind:
    for split, (samples, _) in splits.items():
        if name not in samples.columns and (name != "label" or split != "test"):
            raise InputError(Problem(f"there is no field `{name}` here, as train has", place=Place(samples.origin)))
    if name != "data":  # `convert` speaks of the input alone.
        convert, extras = ConvertOptions(pixels=convert.pixels), Extras.NONE
    having = [(samples, faults) for samples, faults in splits.values() if name in samples.columns]
    columns = FieldColumns(name, having, convert, extras, findings)
    return kind_of(columns).choose(columns)
