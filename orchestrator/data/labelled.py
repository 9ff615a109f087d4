"""Data for a model that is already trained, read where it is: no workspace, no conversion."""

from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.data.dataset import Field
from orchestrator.data.labelling import LabelEncoder, label_splits
from orchestrator.data.options import ConvertOptions, DataOptions, Location
from orchestrator.data.part import Part
from orchestrator.data.recipe import Recipe
from orchestrator.data.samples import Samples
from orchestrator.data.source import Request, read_samples
from orchestrator.data.split import Split
from orchestrator.data.survey import column_faults, field_recipe, without_labels
from orchestrator.data.unreadable import with_undecodable
from orchestrator.errors import InputError, Problem
from orchestrator.formats.extras import Extras
from orchestrator.formats.images import ImageReading
from orchestrator.workspace.observer import Observer

_FIX = "mend or remove these samples; paths in a list start from its folder, or from the root if one is given"


def require_paths(*paths: Path | None) -> None:
    if missing := [path for path in paths if path is not None and not Path(path).exists()]:
        raise InputError(*(Problem(f"{path} does not exist", "correct the path") for path in missing))


def options_for(path: Location, **settings: Any) -> DataOptions:
    """`settings` are keys of the `data` section, such as `root`, `layout` or `keys`; None means the default."""
    require_paths(*(path.values() if isinstance(path, dict) else [path]), settings.get("root"))
    return DataOptions(train=path, **{key: value for key, value in settings.items() if value is not None})


def open_labelled(
    path: Location, task: LabelEncoder, reading: ImageReading | None, observer: Observer | None = None, **settings: Any
) -> Split:
    """Classes are matched to the model's by name or label. Images are checked now, and decoded as they are taken."""
    options, observer = options_for(path, **settings), observer or Observer()
    samples = read_samples(path, Request.alone(options, task, "val"))
    faults = with_undecodable(samples, column_faults(samples), observer, whole=bool(reading and reading.whole))
    if faults and (options.on_error == "fail" or len(faults) == len(samples)):
        raise InputError(*samples.problems(faults, f"{_FIX}. `--data on_error=skip` leaves them out"))
    for problem in samples.problems(faults, ""):
        observer.warn(f"Left out: {problem}")
    labelling = label_splits({"val": samples}, options, task, task.labels)
    samples = without_labels(samples, "val" in labelling.in_columns)
    recipes = {
        name: _as_trained(samples, reading)
        if name == "data" and reading
        else field_recipe(name, {"val": samples}, {"val": faults}, ConvertOptions(), labelling, Extras.NONE)[0]
        for name in samples.columns
    }
    whole = Part(samples, np.arange(len(samples)), {}, labelling.targets.get("val"))
    return Split(whole.only(np.delete(whole.rows, list(faults))), task, recipes, {})


def _as_trained(samples: Samples, reading: ImageReading) -> Recipe:
    stored = samples.columns["data"].field
    if stored is None:
        shape = (reading.channels, *(reading.size or ()))
        return Recipe(Field(shape, "uint8" if reading.depth == 8 else "float32"), reading, resizes=True)
    if len(stored.shape) != 3 or stored.shape[0] not in (1, 3):
        return Recipe(stored)
    return Recipe(Field((reading.channels, *(reading.size or stored.shape[1:])), stored.dtype), reading, resizes=True)
