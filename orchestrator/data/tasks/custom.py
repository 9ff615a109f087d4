"""Labels as they are stored, if there are any, for the network's own loss layers."""

import numpy as np

from orchestrator.data.class_list import read_classes
from orchestrator.data.labelling import (
    TASKS,
    Labelling,
    Splits,
    Targets,
    common_shape,
    for_each,
    label_shape,
    numbers_in,
)
from orchestrator.data.options import DataOptions
from orchestrator.data.samples import Samples
from orchestrator.labels import LabelMap
from orchestrator.options import Shape


@TASKS.register("custom")
def custom(splits: Splits, options: DataOptions, known: LabelMap | None) -> Labelling:
    if not splits or not (known or "train" in splits):
        return Labelling(known or LabelMap(task="custom"), {})
    written = for_each({name: samples for name, samples in splits.items() if samples.labels}, _numbers)
    shapes = {name: written[name].shape[1:] if name in written else _stored_shape(splits[name]) for name in splits}
    shape = common_shape(splits, shapes, known)
    listed = read_classes(options)
    label_map = known or LabelMap(task="custom", names=listed.names if listed else (), shape=shape)
    if not all((values == np.round(values)).all() and np.abs(values).max() < 2**31 for values in written.values()):
        dtype = "float32"
    else:
        dtype = "int32"
    targets = {name: Targets(values.astype(dtype), values.astype(dtype)) for name, values in written.items()}
    return Labelling(label_map, targets, tuple(name for name in splits if name not in written))


def _numbers(samples: Samples) -> np.ndarray:
    values = numbers_in(samples, False, "under `data.task: custom` labels are numbers; names need `classify`")
    return values[:, 0] if values.shape[1] == 1 else values


def _stored_shape(samples: Samples) -> Shape:
    stored = samples.columns["label"].field
    return stored.shape if stored else label_shape(samples)
