"""One class for each sample, or one for each of several positions, as in a captcha."""

from dataclasses import dataclass

import numpy as np

from orchestrator.data.cells import canonical, is_blank, number_in, whole_in
from orchestrator.data.labelling import (
    MAX_IN_MEMORY,
    NO_LABEL,
    TASKS,
    Labelling,
    Splits,
    Targets,
    common_shape,
    faults_of,
    for_each,
    label_array,
    label_shape,
    usual_width,
)
from orchestrator.data.numbering import number_classes
from orchestrator.data.options import DataOptions
from orchestrator.data.samples import Samples, WrittenLabels
from orchestrator.errors import Finding, InputError, Place, Problem, Problems
from orchestrator.labels import LabelMap

_INT32 = range(-(2**31), 2**31)
_FOR_SEVERAL = "for any number of classes in a sample, set `data.task: multilabel`"
_FOR_NUMBERS = "to predict numbers, set `data.task: regress`"


@dataclass(frozen=True)
class _Words:
    words: list[str]
    codes: np.ndarray
    """Indices into `words`: (samples,) or (samples, labels)."""
    one_hot: bool = False

    def counts(self) -> dict[str, int]:
        return dict(zip(self.words, np.bincount(self.codes.ravel(), minlength=len(self.words)).tolist(), strict=True))


@TASKS.register("classify")
def classify(splits: Splits, options: DataOptions, known: LabelMap | None) -> Labelling:
    listed = options.classes is not None or known is not None
    read = for_each(splits, lambda samples: _from_text(samples, listed) if samples.labels else _from_array(samples))
    shape = common_shape(splits, {name: words.codes.shape[1:] for name, words in read.items()}, known)
    everywhere = {word for words in read.values() for word in words.words}
    numbering = number_classes(read["train"].counts() if "train" in read else {}, everywhere, options, known)
    problems, targets = Problems(), {}
    own_numbers = [whole_in(label) for label in numbering.labels]
    storable = all(number is not None and number in _INT32 for number in own_numbers)
    for name, words in read.items():
        values = np.array([numbering.index(word) for word in words.words], np.int32)[words.codes]
        unknown = np.argwhere(values < 0)
        faults = {where[0]: words.words[words.codes[tuple(where)]] for where in unknown.tolist()}
        reasons = {word: numbering.unknown(word) for word in list(dict.fromkeys(faults.values()))[:200]}
        faults = {row: reasons.get(word, word) for row, word in faults.items()}
        problems.add(*splits[name].problems(faults, "correct the labels, or list every class in `data.classes`"))
        targets[name] = Targets(values, np.array(own_numbers, np.int32)[values] if storable else values)
    if len(numbering.labels) < 2 and options.renumber and not known:
        message = f"every training sample has the label `{numbering.labels[0]}`, so there is nothing to tell apart"
        problems.add(
            Problem(
                message, "give samples of two classes or more, or another `data.task`", Place(splits["train"].origin)
            )
        )
    problems.raise_any()
    findings = list(numbering.findings)
    if any(words.one_hot for words in read.values()):
        message = "Each label is a row with a single 1, so the class is the position of that 1."
        findings.append(Finding("renumbered", len(numbering.labels), message))
    names = numbering.names if listed else _as_folders_spell(numbering.names, splits["train"])
    label_map = LabelMap(task="classify", labels=numbering.labels, names=names, shape=shape)
    return Labelling(label_map, targets, findings=findings)


def _as_folders_spell(names: tuple[str, ...], train: Samples) -> tuple[str, ...]:
    """A folder named 007 has the label 7, and results show 007."""
    spelled: dict[str, str] = {}
    for (folder,) in train.labels.values if train.labels and train.labels.are_names else ():
        if (other := spelled.setdefault(canonical(folder), folder)) != folder:
            message = f"the folders `{other}` and `{folder}` would be one class"
            raise InputError(Problem(message, "merge them, or rename one", Place(train.origin)))
    return tuple(spelled.get(name, name) for name in names)


def _from_text(samples: Samples, listed: bool) -> _Words:
    labels = samples.labels
    assert labels is not None
    width = usual_width(labels)
    reasons, fix = ({}, "") if labels.are_names else _misfits(labels, width, listed)
    if reasons:
        faults = faults_of(labels, reasons)
        if len(faults) > len(samples) / 2:  # The task is wrong, not the lines.
            faults = dict([min(faults.items())])
        raise InputError(*samples.problems(faults, fix))
    words: dict[str, int] = {}
    table = np.array([[words.setdefault(canonical(cell), len(words)) for cell in cells] for cells in labels.values])
    if width > 1 and set(words) == {"0", "1"} and ((ones := table == words["1"]).sum(axis=1) == 1).all():
        hot = _distinct(ones.argmax(axis=1)[labels.codes], one_hot=True)
        titles = [canonical(labels.titles[int(word)]) for word in hot.words] if labels.titles else hot.words
        return _Words(titles, hot.codes, one_hot=True)
    return _Words(list(words), (table[:, 0] if width == 1 else table).astype(np.int32)[labels.codes])


def _misfits(labels: WrittenLabels, width: int, listed: bool) -> tuple[dict[int, str], str]:
    """Names among numbers are junk, unless the classes are listed; then the list decides."""
    numeric = np.array([all(number_in(cell) is not None for cell in cells) for cells in labels.values])
    among_numbers = not listed and numeric[labels.codes].mean() >= 0.5
    reasons, fixes = {}, dict[str, None]()
    for code, cells in enumerate(labels.values):
        fractions = [cell for cell in cells if number_in(cell) is not None and whole_in(cell) is None]
        if not cells or any(map(is_blank, cells)):
            reasons[code] = NO_LABEL + (f" (`{cells[0]}`)" if len(cells) == 1 and cells[0] else "")
            fixes["give each sample its label"] = None
        elif len(cells) != width:
            reasons[code] = f"there are {len(cells)} labels, where most samples have {width}"
            fixes[_FOR_SEVERAL] = None
        elif fractions:
            reasons[code] = f"the label {fractions[0]} is not a whole number, as `data.task: classify` needs"
            fixes[_FOR_NUMBERS] = None
        elif among_numbers and not numeric[code] and (width == 1 or any(len(cell) > 1 for cell in cells)):
            reasons[code] = f"the label `{' '.join(cells)[:80]}` is not a number, as the others are"
            fixes["correct it, or if it is a class, list the classes in `data.classes`"] = None
        elif width == 1 and not listed and any(mark in cells[0] for mark in ";|"):
            reasons[code] = f"the label `{cells[0][:80]}` looks like several"
            fixes[_FOR_SEVERAL] = None
    return reasons, "; ".join(fixes)


def _from_array(samples: Samples) -> _Words:
    shape = label_shape(samples)
    if len(shape) > 1:
        message = f"each label has the shape {shape}, which `data.task: classify` cannot take"
        fix = "set `data.task: regress`; or for a class at each pixel, `data.task: custom` with a SoftmaxWithLoss layer"
        raise InputError(Problem(message, fix, Place(samples.origin)))
    values = label_array(samples)
    if shape[0] > 1 and ((values == 1).sum(axis=1) == 1).all() and ((values != 0).sum(axis=1) == 1).all():
        return _distinct(values.argmax(axis=1), one_hot=True)
    if shape[0] > MAX_IN_MEMORY:
        message = f"each sample has {shape[0]} labels, too many for `data.task: classify`"
        raise InputError(Problem(message, "set `data.task` to multilabel or regress", Place(samples.origin)))
    if values.dtype.kind == "f" and len(
        wrong := np.argwhere(~(np.abs(values) < 2.0**53) | (values != np.round(values)))
    ):
        row, position = wrong[0].tolist()
        reason = f"the label {values[row, position]:g} is not a whole number, as `data.task: classify` needs"
        raise InputError(*samples.problems({row: reason}, _FOR_NUMBERS))
    return _distinct(values[:, 0] if shape == (1,) else values)


def _distinct(values: np.ndarray, one_hot: bool = False) -> _Words:
    distinct, codes = np.unique(values, return_inverse=True)
    return _Words([str(int(value)) for value in distinct.tolist()], codes.reshape(values.shape), one_hot)
