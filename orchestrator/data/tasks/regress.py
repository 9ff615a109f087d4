"""Numbers to predict, in any shape. Blank ones are NaN, which the loss leaves out."""

import math

import numpy as np

from orchestrator.data.cells import clean
from orchestrator.data.class_list import read_classes
from orchestrator.data.labelling import (
    MAX_IN_MEMORY,
    TASKS,
    Labelling,
    Splits,
    Targets,
    common_shape,
    for_each,
    label_array,
    label_shape,
    numbers_in,
)
from orchestrator.data.options import DataOptions
from orchestrator.data.samples import Samples
from orchestrator.errors import InputError, Place, Problem
from orchestrator.labels import LabelMap

_FIX = (
    "`data.task: regress` takes numbers such as 1234.5, and an empty cell or `nan` for a blank; names need `classify`"
)


@TASKS.register("regress")
def regress(splits: Splits, options: DataOptions, known: LabelMap | None) -> Labelling:
    read = for_each(splits, _targets)
    shapes = {name: label_shape(splits[name]) if values is None else values.shape[1:] for name, values in read.items()}
    shape = common_shape(splits, shapes, known)
    names = known.names if known else _names(splits["train"], shape, options)
    targets = {}
    for name, values in read.items():
        if values is not None:
            titles = [clean(title) for title in labels.titles] if (labels := splits[name].labels) else []
            if titles and sorted(titles) == sorted(names):
                values = values[:, [titles.index(title) for title in names]]
            targets[name] = Targets(values, values)
    in_columns = tuple(name for name in read if name not in targets)
    return Labelling(LabelMap(task="regress", labels=names, names=names, shape=shape), targets, in_columns)


def _targets(samples: Samples) -> np.ndarray | None:
    if samples.labels is None and math.prod(label_shape(samples)) > MAX_IN_MEMORY:
        return None
    with np.errstate(over="ignore"):
        values = (numbers_in(samples, True, _FIX) if samples.labels else label_array(samples)).astype(np.float32)
    if infinite := np.flatnonzero(np.isinf(values).reshape(len(values), -1).any(axis=1)).tolist():
        raise InputError(*samples.problems(dict.fromkeys(infinite, "a target is infinite"), "use NaN for a blank"))
    if np.isnan(values).all():
        raise InputError(Problem("every target is blank", _FIX, Place(samples.origin)))
    return values


def _names(train: Samples, shape: tuple[int, ...], options: DataOptions) -> tuple[str, ...]:
    count = shape[0] if len(shape) == 1 else 0
    if listed := read_classes(options):
        if len(listed.names) != count:
            message = f"there are {len(listed.names)} names for targets of the shape {shape}"
            raise InputError(Problem(message, "give a name for each target, or none", key=("data", "classes")))
        return listed.names
    if train.labels and train.labels.titles:
        return tuple(map(clean, train.labels.titles))
    return tuple(map(str, range(count)))
