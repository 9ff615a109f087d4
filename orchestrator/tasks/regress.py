"""Numbers to predict, in any shape. Blank ones are NaN, which the loss leaves out."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from orchestrator.data.cells import clean
from orchestrator.data.class_list import read_classes
from orchestrator.data.kinds.array import Array
from orchestrator.data.kinds.kind import FieldKind
from orchestrator.data.labelling import (
    MAX_IN_MEMORY,
    Access,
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
from orchestrator.errors import InputError, Place, Problem, counted, listing, rounded
from orchestrator.labels import LabelMap, Units
from orchestrator.options import is_map
from orchestrator.rows import Rows, for_each_row
from orchestrator.tasks.section import (
    CLEARLY,
    Metric,
    PerTarget,
    ScoredSplit,
    Section,
    Verdict,
    first_few,
    like_a_constant,
    ratio,
)
from orchestrator.tasks.task import TASKS, Counts, Task, shortest

_MOST_TARGETS = 100
_MOST_STRATA, _STRATUM = 50, 10
"""The latter is the fewest samples in one."""
_SKEWED = 1
"""The third standard moment."""
_FIX = (
    "`data.task: regress` takes numbers such as 1234.5, and an empty cell or `nan` for a blank; names need `classify`"
)


@TASKS.register("regress")
class Regress(Task):
    """A label is floats of any shape, NaN where blank. The output has that shape."""

    order, amounts, allows_blanks = 2, True, True
    losses = ("EuclideanLoss", "SigmoidCrossEntropyLoss")
    layer_settings: ClassVar[Mapping[str, Any]] = {"ignore_blank": True}
    meaning = "The predicted targets, as the training data gave them."

    def encode(self, splits: Splits, options: DataOptions, known: LabelMap | None, access: Access) -> Labelling:
        read = for_each(splits, _targets)
        shapes = {
            name: label_shape(splits[name]) if values is None else values.shape[1:] for name, values in read.items()
        }
        shape = common_shape(splits, shapes, known)
        names = known.names if known else _names(splits["train"], shape, options)
        targets = {}
        for name, values in read.items():
            if values is not None:
                titles = [clean(title) for title in labels.titles] if (labels := splits[name].labels) else []
                if titles and sorted(titles) == sorted(names):
                    values = values[:, [titles.index(title) for title in names]]
                targets[name] = Targets(values, values)
        columns = {name: splits[name].columns["label"] for name in read if name not in targets}
        units = Units([0], [1]) if "train" in targets else None
        label_map = LabelMap(task=self.labels.task, labels=names, names=names, shape=shape, units=units)
        return Labelling(label_map, targets, columns)

    def label_kind(self) -> FieldKind:
        return Array(shape=self.labels.shape, dtype="float32")

    def fit(self, targets: Targets) -> Self:
        units = {"units": units_of(targets.values[:]), "log_units": _log_units(targets.values[:])}
        return replace(self, labels=self.labels.model_copy(update=units))

    def strata(self, values: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Stretches of the first target's range, with about equally many samples in each."""
        amounts = values[:].reshape(len(values), -1)[:, 0]
        count = min(_MOST_STRATA, max(2, len(amounts) // _STRATUM))
        edges = np.sort(amounts)[np.arange(1, count) * len(amounts) // count]
        return np.arange(len(amounts)), np.searchsorted(edges, amounts, side="right")

    @property
    def may_be_positions(self) -> bool:
        return True

    def loss_settings(self) -> Mapping[str, Any]:
        return {"normalization": "VALID", "ignore_blank": True}

    def described(self) -> str:
        names = self.labels.names
        return counted(len(names), "target") + ("" if all(map(str.isdigit, names)) else f": {self._listed_names()}")

    @property
    def metrics(self) -> dict[str, Metric]:
        return {"mae": Metric("Mean absolute error", False), "rmse": Metric("Root mean square error", False)}

    def count(self, scores: np.ndarray, truth: np.ndarray) -> Counts:
        """For each target that is listed, else for all together."""
        errors = (scores.reshape(truth.shape).astype(np.float64) - truth).reshape(-1, len(self._listed) or 1)
        known = ~np.isnan(truth).reshape(errors.shape)
        errors = np.where(known, errors, 0)
        return {"known": known.sum(0), "absolute": np.abs(errors).sum(0), "squared": np.square(errors).sum(0)}

    def conclude(self, counts: Counts) -> dict[str, float]:
        known = max(1, counts["known"].sum())
        return {"mae": counts["absolute"].sum() / known, "rmse": np.sqrt(counts["squared"].sum() / known)}

    @property
    def _listed(self) -> list[str]:
        """The targets' names. None where they are a map, or too many to list."""
        count = math.prod(self.labels.shape)
        if count > _MOST_TARGETS or is_map(self.labels.shape):
            return []
        if len(self.labels.names) == count:
            return list(self.labels.names)
        return ["target"] if count == 1 else [f"target {index + 1}" for index in range(count)]

    @property
    def comparison_titles(self) -> list[str]:
        if len(self._listed) == 1:
            return ["label", "predicted", "error"]
        return [*(f"{kind} {target}" for target in self._listed for kind in ("label", "predicted")), "error"]

    def comparison_cells(self, scores: np.ndarray, truth: np.ndarray | None = None) -> list[list]:
        predicted = scores.reshape(len(scores), -1)
        true = np.full_like(predicted, np.nan) if truth is None else truth.reshape(predicted.shape)
        columns = [values[:, target] for target in range(len(self._listed)) for values in (true, predicted)]
        columns.append(_sample_errors(predicted, true).astype(np.float32))
        return [["" if np.isnan(value) else value for value in shortest(column)] for column in columns]

    def section(self, split: ScoredSplit) -> Section:
        section = super().section(split)
        if split.scores is None or split.truth is None or not len(split.truth):
            return section
        section.targets = targets = self._each_target(split.scores, split.truth)
        errors = for_each_row(_sample_errors, split.scores, split.truth)
        worst = first_few(np.flatnonzero(errors > 0), -errors)
        section.examples_title = "The largest errors"
        section.examples = self.examples(split, worst, (f"off by {rounded(errors[index], 3)}" for index in worst))
        varied = targets.baseline_rmse > 0
        section.is_compared, shares = True, targets.rmse[varied] / targets.baseline_rmse[varied]
        if varied.any() and (shares > CLEARLY).all():
            section.like_guessing = "On validation, always answering the mean would be as close."
        if not (varied.any() and np.square(shares).mean() < CLEARLY**2):
            section.like_a_constant = like_a_constant("Over all targets, always answering the mean would be as close.")
        section.headline = _against_the_mean(
            targets, np.flatnonzero(varied), shares, beats=section.like_a_constant is None
        )
        return section

    def _each_target(self, scores: Rows, truth: Rows) -> PerTarget:
        counts, names = self.count_all(scores, truth), self._listed or ["all targets"]
        true, known = truth[:].reshape(len(truth), -1).astype(np.float64), counts["known"]
        means = np.broadcast_to(ratio(np.nansum(true, 0), (~np.isnan(true)).sum(0)), true.shape)
        rmse, baseline = (np.sqrt(ratio(each["squared"], known)) for each in (counts, self.count(means, true)))
        true, predicted = (values.reshape(-1, len(names)) for values in (true, scores[:]))
        return PerTarget(names, true, predicted, known, ratio(counts["absolute"], known), rmse, baseline)


def _against_the_mean(targets: PerTarget, varied: np.ndarray, shares: np.ndarray, beats: bool) -> Verdict:
    """For the targets that have `varied`, `shares` is the error as a share of the mean's."""
    if not len(varied):
        return Verdict("note", "Not compared with guessing the mean", "These samples all have the same target.")
    if len(varied) == 1:
        own, guessed = (rounded(each[varied[0]]) for each in (targets.rmse, targets.baseline_rmse))
        evidence = f"Its root mean square error is {own}, and always answering the mean would give {guessed}"
        evidence += f": {1 - shares[0]:.0%} less error, and an R² of {1 - shares[0] ** 2:.3f}." if beats else "."
    else:
        failing = [targets.names[at] for at in varied[shares >= CLEARLY]]
        evidence = (
            f"Over {len(varied):,} targets, its root mean square error is {np.sqrt(np.square(shares).mean()):.0%} "
            "of that of always answering the mean."
        )
        evidence += f" It is no closer for {listing(failing)}." * bool(failing and beats)
    if beats:
        return Verdict("good", "The model beats guessing the mean", evidence)
    return Verdict("bad", "The model does not beat guessing the mean", evidence)


def _sample_errors(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each sample's mean absolute error; NaN if all its targets are blank."""
    errors = np.abs(scores.reshape(len(truth), -1) - truth.reshape(len(truth), -1))
    return ratio(np.nansum(errors, 1), (~np.isnan(errors)).sum(1))


def units_of(targets: np.ndarray) -> Units:
    """From the training labels, with NaN for a blank."""
    columns = targets.T if targets.ndim == 2 else [targets.ravel()]
    centres, spreads = [], []
    for column in columns:
        known = column[~np.isnan(column)].astype(np.float64)
        centre, spread = (known.mean(), known.std()) if known.size else (0, 0)
        spread = spread or abs(centre) or 1
        # Three digits of the spread, so that a few more samples seldom make it another network.
        digits = 2 - math.floor(math.log10(spread))
        centres.append(round(float(centre), digits))
        spreads.append(round(float(spread), digits))
    return Units(centres, spreads)


def _log_units(targets: np.ndarray) -> Units | None:
    """For targets that are never negative, and each have a long tail. The shift keeps the least from weighing most."""
    shifts = []
    for column in targets.T.astype(np.float64) if targets.ndim == 2 else ():
        known = column[~np.isnan(column)]
        if (
            len(known) < 3
            or known.min() < 0
            or np.mean((known - known.mean()) ** 3) <= _SKEWED * known.std() ** 3
            or not np.ptp(known)
        ):
            return None
        shifts.append(float(f"{np.median(known[known > 0]):.2g}"))
    return units_of(np.log(targets + np.array(shifts)))._replace(shift=shifts) if shifts else None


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
