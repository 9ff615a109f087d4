"""Any number of classes for each sample: a 0 or 1 for each class, or the names of those present."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from orchestrator.data.cells import FLAGS, canonical, clean, is_blank, number_in
from orchestrator.data.class_list import read_classes
from orchestrator.data.labelling import (
    NO_LABEL,
    TASKS,
    Labelling,
    Splits,
    Targets,
    common_shape,
    faults_of,
    for_each,
    label_array,
    usual_width,
)
from orchestrator.data.listed import QUOTES
from orchestrator.data.numbering import Numbering, number_classes
from orchestrator.data.options import DataOptions
from orchestrator.data.samples import Cells, Samples, WrittenLabels
from orchestrator.errors import InputError, Place, Problem
from orchestrator.labels import LabelMap
from orchestrator.rows import WIDE, Rows, SparseRows, picked

_MARKS = re.compile("[;|,，；、]")
_FIX = "`data.task: multilabel` takes a 0 or 1 for each class, or names; for one class in a sample use `classify`"


@dataclass(frozen=True)
class _Flags:
    values: np.ndarray
    titles: Cells = ()


@TASKS.register("multilabel")
def multilabel(splits: Splits, options: DataOptions, known: LabelMap | None) -> Labelling:
    listed = read_classes(options)
    names = known.names if known else listed.names if listed else ()
    # One rule for all splits, or `fire truck` would be one class in train and two in val.
    texts = [cell for samples in splits.values() if samples.labels for cells in samples.labels.values for cell in cells]
    spaces_divide = not any(map(_MARKS.search, texts)) and not any(" " in name for name in names)
    read = for_each(splits, lambda samples: _read(samples, spaces_divide))
    flags = {name: labels for name, labels in read.items() if isinstance(labels, _Flags)}
    if known or "train" not in flags:
        tags = {name: _tag_counts(labels) for name, labels in read.items() if isinstance(labels, WrittenLabels)}
        numbering = number_classes(tags.get("train", {}), set().union(*tags.values()), options, known)
    else:
        numbering = _column_classes(flags["train"], names)
    by_samples = {id(splits[name]): labels for name, labels in read.items()}
    values = for_each(splits, lambda samples: _as_flags(by_samples[id(samples)], samples, numbering))
    shape = common_shape(splits, {name: table.shape[1:] for name, table in values.items()}, known)
    label_map = LabelMap(task="multilabel", labels=numbering.labels, names=numbering.names, shape=shape)
    targets = {name: Targets(table, table) for name, table in values.items()}
    return Labelling(label_map, targets, findings=list(numbering.findings))


def _tag_counts(labels: WrittenLabels) -> Counter[str]:
    counts: Counter[str] = Counter()
    for cells, count in zip(labels.values, np.bincount(labels.codes, minlength=len(labels.values)), strict=True):
        counts.update(dict.fromkeys(cells, int(count)))
    return counts


def _column_classes(train: _Flags, names: tuple[str, ...]) -> Numbering:
    count = train.values.shape[1]
    labels = train.titles or tuple(map(str, range(count)))
    if names and len(names) != count:
        message = f"there are {len(names)} names, and each sample has a 0 or 1 for {count} classes"
        raise InputError(Problem(message, "give a name for each", key=("data", "classes")))
    return Numbering(names if set(names) == set(labels) else labels, names or labels, "train's classes")


def _read(samples: Samples, spaces_divide: bool) -> _Flags | WrittenLabels:
    labels = samples.labels
    if labels is None:
        values = label_array(samples)
        if values.ndim > 2:
            raise InputError(Problem(f"each label has the shape {values.shape[1:]}", _FIX, Place(samples.origin)))
        if len(wrong := np.argwhere((values != 0) & (values != 1))):
            raise InputError(*samples.problems({int(wrong[0, 0]): f"{values[tuple(wrong[0])]:g} is not 0 or 1"}, _FIX))
        return _Flags(values.astype(np.uint8))
    in_columns = len(labels.titles) > 1
    rows = [cells if in_columns else _divided(cells, spaces_divide and not labels.are_names) for cells in labels.values]
    labels = WrittenLabels(
        [tuple(map(canonical, cells)) for cells in rows], labels.codes, labels.titles if in_columns else ()
    )
    words = {word.casefold() for cells in labels.values for word in cells}
    numbers = all(number_in(word) is not None or is_blank(word) for word in words)
    one_width = len(set(map(len, labels.values))) == 1
    flag_share = np.array([bool(cells) and all(word.casefold() in FLAGS for word in cells) for cells in labels.values])
    if (
        words <= set(FLAGS)
        or (numbers and one_width)
        or (usual_width(labels) > 2 and flag_share[labels.codes].mean() > 0.5)
        or (in_columns and words & set(FLAGS))
    ):
        return _flags(labels, samples)
    return WrittenLabels([tuple(word for word in cells if not is_blank(word)) for cells in labels.values], labels.codes)


def _divided(cells: Cells, spaces_divide: bool) -> Cells:
    parts = [part.strip(f" []{QUOTES}") for cell in cells for part in _MARKS.split(cell)]
    return tuple(word for part in parts for word in (part.split() if spaces_divide else [part]) if word)


def _flags(labels: WrittenLabels, samples: Samples) -> _Flags:
    width, reasons = usual_width(labels), {}
    for code, cells in enumerate(labels.values):
        if len(cells) != width:
            reasons[code] = f"there are {len(cells)} labels, where most samples have {width}" if cells else NO_LABEL
        elif wrong := [cell for cell in cells if cell.casefold() not in FLAGS]:
            reasons[code] = f"`{wrong[0][:80]}` is not 0 or 1" if wrong[0] else NO_LABEL
    if reasons:
        raise InputError(*samples.problems(faults_of(labels, reasons), _FIX))
    table = np.array([[FLAGS[cell.casefold()] for cell in cells] for cells in labels.values], np.uint8)
    return _Flags(table[labels.codes], tuple(map(clean, labels.titles)))


def _as_flags(labels: _Flags | WrittenLabels, samples: Samples, numbering: Numbering) -> Rows:
    if isinstance(labels, _Flags):
        order = [numbering.index(canonical(title)) for title in labels.titles]
        return (
            labels.values[:, np.argsort(order)]
            if sorted(order) == list(range(labels.values.shape[1]))
            else labels.values
        )
    present, reasons = set(), {}
    for code, cells in enumerate(labels.values):
        for word in cells:
            if (index := numbering.index(word)) >= 0:
                present.add((code, index))
            else:
                reasons[code] = numbering.unknown(word)
    if reasons:
        fix = "correct the labels, or list every class in `data.classes`"
        raise InputError(*samples.problems(faults_of(labels, reasons), fix))
    shape, places = (len(labels.values), len(numbering.labels)), tuple(np.array(list(present), int).reshape(-1, 2).T)
    if shape[1] > WIDE:
        return picked(SparseRows((np.ones(len(present), np.uint8), places), shape=shape), labels.codes)
    table = np.zeros(shape, np.uint8)
    table[places] = 1
    return table[labels.codes]
