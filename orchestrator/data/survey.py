"""A cheap look at the data: its samples, labels and shapes, and every mistake that shows without decoding all."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from orchestrator.data.columns import Column, Faults
from orchestrator.data.dataset import Field
from orchestrator.data.labelling import LabelEncoder, Labelling, label_splits
from orchestrator.data.options import ConvertOptions, DataOptions, SplitName
from orchestrator.data.probe import choose_recipe
from orchestrator.data.recipe import Recipe
from orchestrator.data.samples import Samples
from orchestrator.data.source import Request, read_samples
from orchestrator.data.unreadable import fault_problems, with_undecodable
from orchestrator.errors import Finding, InputError, Place, Problem, Problems
from orchestrator.formats.extras import Extras
from orchestrator.formats.images import ImageReading
from orchestrator.labels import LabelMap
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.observer import Observer


@dataclass(frozen=True)
class Survey:
    options: DataOptions
    task: LabelEncoder
    sources: Mapping[SplitName, Samples]
    """Without `val` where that is a fraction. Labels that are in `labelling` are no longer here."""
    faults: Mapping[SplitName, Faults]
    """Of the samples that `on_error: skip` leaves out."""
    labelling: Labelling
    recipes: Mapping[str, Recipe]
    """For each field that is read from a column."""
    val_recipes: Mapping[str, Recipe]
    """For val and test. They differ only under `task: custom`, where Caffe's stores may have a size for each phase."""
    findings: list[Finding]
    convert: ConvertOptions

    @property
    def labels(self) -> LabelMap:
        return self.labelling.map

    @property
    def fields(self) -> dict[str, Field]:
        fields = {name: recipe.field for name, recipe in self.recipes.items()}
        if targets := self.labelling.targets.get("train"):
            fields["label"] = Field(targets.values.shape[1:], targets.values.dtype.name)
        return fields

    @property
    def val_fields(self) -> dict[str, Field]:
        return self.fields | {name: recipe.field for name, recipe in self.val_recipes.items()}

    @property
    def reading(self) -> ImageReading | None:
        reading = self.recipes["data"].reading
        return reading if reading and (reading.channels in (1, 3) or reading.extras & Extras.BANDS) else None

    def recipes_of(self, split: SplitName) -> Mapping[str, Recipe]:
        return self.recipes if split == "train" else self.val_recipes

    def close(self) -> None:
        for samples in self.sources.values():
            samples.close()


def survey(
    data: DataOptions,
    convert: ConvertOptions,
    task: LabelEncoder,
    hashes: FileHashes | None = None,
    observer: Observer | None = None,
    extras: Extras = Extras.NONE,
) -> Survey:
    """With `hashes`, a store that has not changed is not read again. `extras` are those that a scan has found."""
    problems = Problems()
    request = Request(data, task, hashes or FileHashes(None, writable=False), observer or Observer())
    sources = _read_sources(request, problems)
    faults = {name: column_faults(samples) for name, samples in sources.items()}
    stopping = any(faults.values()) and data.on_error == "fail"
    for name, samples in sources.items():
        if stopping or len(faults[name]) == len(samples):
            every_fault = with_undecodable(samples, faults[name], request.observer, convert.pixels == "all")
            problems.add(*fault_problems(samples, every_fault, name))
    if "train" not in sources:
        problems.raise_any()

    labelling = None
    with problems.gather():
        labelling = label_splits(sources, data, task)
    in_columns = labelling.in_columns if labelling else ()
    sources = {name: without_labels(samples, name in in_columns) for name, samples in sources.items()}
    if any(len(faults[name]) == len(samples) for name, samples in sources.items()):
        problems.raise_any()
    findings = [finding for samples in sources.values() for finding in samples.findings]

    def recipes_for(splits: Mapping[SplitName, Samples]) -> dict[str, Recipe]:
        recipes = {}
        for field in sources["train"].columns:
            with problems.gather():
                recipes[field], found = field_recipe(field, splits, faults, convert, labelling, extras)
                findings.extend(found)
        return recipes

    if task.as_stored and not convert.resize and _differ_in_size(sources):
        recipes = recipes_for({"train": sources["train"]})
        val_recipes = recipes_for({name: samples for name, samples in sources.items() if name != "train"})
    else:
        recipes = val_recipes = recipes_for(sources)
    for samples in sources.values():
        samples.close()
    problems.raise_any()
    assert labelling is not None
    task = replace(task, labels=labelling.map)
    return Survey(
        data, task, sources, faults, labelling, recipes, val_recipes, [*findings, *labelling.findings], convert
    )


def _differ_in_size(sources: Mapping[SplitName, Samples]) -> bool:
    """Stores of images with the same channels."""
    if "val" not in sources:
        return False
    train, val = sources["train"].columns["data"].field, sources["val"].columns["data"].field
    if train is None or val is None or len(train.shape) != 3:
        return False
    return train.dtype == val.dtype and train.shape[:1] == val.shape[:-2] and train.shape != val.shape


def column_faults(samples: Samples) -> Faults:
    return {row: reason for column in samples.columns.values() for row, reason in column.faults().items()}


def without_labels(samples: Samples, keep_column: bool) -> Samples:
    columns: dict[str, Column] = dict(samples.columns)
    if not keep_column and "label" in columns:
        columns.pop("label").close()
    return replace(samples, columns=columns, labels=None)


def _read_sources(request: Request, problems: Problems) -> dict[SplitName, Samples]:
    data = request.options
    sources: dict[SplitName, Samples] = {}
    split: SplitName
    for split in ("train", "val", "test"):
        location = getattr(data, split)
        if location is None or isinstance(location, float):
            continue
        train = sources.get("train")
        if train and location == data.train and data.root_of(split) == data.root:
            sources[split] = replace(train, findings=[], notes=[])
            continue
        options = data.model_copy(update={"columns": train.chosen}) if train and train.chosen else data
        with problems.gather():
            sources[split] = read_samples(location, replace(request, options=options, split=split))
    return sources


def field_recipe(
    field: str,
    sources: Mapping[SplitName, Samples],
    faults: Mapping[SplitName, Faults],
    convert: ConvertOptions,
    labelling: Labelling | None,
    extras: Extras,
) -> tuple[Recipe, list[Finding]]:
    if field == "label" and labelling and labelling.column_shape:
        return Recipe(Field(labelling.column_shape, "float32")), []
    for name, samples in sources.items():
        if field not in samples.columns and (field != "label" or name != "test"):
            raise InputError(Problem(f"there is no field `{field}` here, as train has", place=Place(samples.origin)))
    having = [(samples, faults[name]) for name, samples in sources.items() if field in samples.columns]
    if field == "data":
        return choose_recipe(field, having, convert, extras)
    return choose_recipe(field, having, ConvertOptions(pixels=convert.pixels), Extras.NONE)
