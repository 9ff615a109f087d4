"""What the curves and scores say, in words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from orchestrator.report.curves import Curve
from orchestrator.report.measures import ClassMeasures, Measures, TargetMeasures

Curves = Mapping[str, Curve]

_CLEARLY = 0.97
"""Of a constant answer's error, which a model must stay below."""
_AGAINST_OVERFITTING = (
    "More data or more augmentation under `transform` helps most; then dropout, a larger `solver.weight_decay` or a "
    "smaller network."
)


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "note", "bad"]
    title: str
    evidence: str
    advice: str = ""


def judge(curves: Curves, validation: Measures | None, final_iteration: int | None = None) -> list[Verdict]:
    """One verdict on the learning, and one on the speed if it calls for it. None without a training curve.

    `final_iteration` is that of the weights which `validation` measures, where they are not the last.
    """
    if "train/loss" not in curves:
        return []
    learning = (
        _not_learning(curves, validation)
        or _no_better_than_constant(validation)
        or _overfitting(curves, validation, final_iteration)
        or _still_improving(curves)
        or _settled(curves, validation)
    )
    return [learning, *filter(None, [_starved(curves)])]


def _no_better_than_constant(measures: Measures | None) -> Verdict | None:
    """Though it may tell something apart."""
    title = "No better than a constant answer"
    advice = "Look at the curves, try another `solver.base_lr`, and check the labels."
    if isinstance(measures, TargetMeasures):
        varied = measures.baseline_rmse > 0
        if varied.any() and np.square(measures.rmse[varied] / measures.baseline_rmse[varied]).mean() < _CLEARLY**2:
            return None
        return Verdict("bad", title, "Over all targets, always answering the mean would be as close.", advice)
    if measures is None or measures.errors < _CLEARLY * measures.constant_errors:
        return None
    evidence = (
        f"On validation it makes {measures.errors:,} wrong decisions, and always giving the commonest answer "
        f"would make {measures.constant_errors:,}."
    )
    if not measures.constant_errors:
        return Verdict("note", title, evidence, "Validation needs samples of more than one class.")
    rare = " If the rare classes are what matters, judge it by their recall and precision below."
    return Verdict("bad", title, evidence, advice + rare)


def _at_baseline(measures: Measures) -> str | None:
    """Says so if a constant answer would do about as well."""
    if isinstance(measures, TargetMeasures):
        varied = measures.baseline_rmse > 0
        if varied.any() and (measures.rmse[varied] > _CLEARLY * measures.baseline_rmse[varied]).all():
            return "On validation, always answering the mean would be as close."
        return None
    classes, present = measures.classes, measures.classes.actual > 0
    if measures.confusions is None:
        # Guessing without looking, however often, has the class's share as its precision.
        by_chance = (classes.predicted * classes.actual).sum() / len(measures.right)
        if present.any() and classes.hits.sum() <= by_chance + 0.05 * (classes.actual.sum() - by_chance):
            return "On validation, it finds the classes no more often than guessing would."
        return None
    if present.sum() < 2:
        return None
    # By the mean recall, since a balanced training may rightly score below the commonest class's share.
    chance = 1 / present.sum()
    noise = chance * math.sqrt(chance * (1 - chance) * (1 / classes.actual[present]).sum())
    if classes.recall[present].mean() - chance > np.clip(2 * noise, 0.02 * chance, 0.25 * (1 - chance)):
        return None
    return (
        f"Validation accuracy is {measures.accuracy:.1%}, and always giving the commonest answer "
        f"would score {measures.baseline:.1%}."
    )


def _not_learning(curves: Curves, validation: Measures | None) -> Verdict | None:
    loss = curves["train/loss"]
    if validation is None:
        flat = len(loss.values) > 1 and loss.recent > loss.values[0] - 0.03 * abs(loss.values[0])
        evidence = f"The training loss went from {loss.values[0]:.3g} to {loss.recent:.3g}." if flat else None
    else:
        evidence = _at_baseline(validation)
    if evidence is None:
        return None
    if isinstance(validation, ClassMeasures) and "train/accuracy" in curves:
        trained = curves["train/accuracy"].recent
        if trained > (1 + validation.baseline) / 2:
            advice = "Check that both sets are labelled and prepared alike, and that `solver.shuffle` is on. "
            evidence += f" Yet training accuracy is {trained:.1%}: that does not carry over."
            return Verdict("bad", "Overfitting", evidence, advice + _AGAINST_OVERFITTING)
    advice = (
        "Try `solver.base_lr` ten times smaller and ten times larger, check that `transform.scale` suits the network, "
        "and look at the samples and their labels."
    )
    return Verdict("bad", "Not learning", evidence, advice)


def _overfitting(curves: Curves, validation: Measures | None, final_iteration: int | None) -> Verdict | None:
    if loss := curves.get("val/loss"):
        lowest, last, train = loss.values.min(), loss.values[-1], curves["train/loss"]
        turn = loss.iterations[loss.values.argmin()]
        # The second term leaves alone a loss that only wavers near zero.
        rose = last - lowest > max(0.15 * abs(lowest), 0.02 * abs(train.values[0]))
        if rose and train.recent < min(train.around(turn), last):
            evidence = (
                f"The validation loss was lowest at iteration {turn:,} ({lowest:.3g}) and has risen to {last:.3g}, "
                "while the training loss went on falling."
            )
            if final_iteration is not None:
                advice = f"The model has the best weights, of iteration {final_iteration:,}, and not the last. "
                return Verdict("note", "Overfitting", evidence, advice + _AGAINST_OVERFITTING)
            advice = "`solver.final_weights: best` takes the best weights, and `solver.early_stop` also stops there. "
            return Verdict("bad", "Overfitting", evidence, advice + _AGAINST_OVERFITTING)
    if isinstance(validation, ClassMeasures) and "train/accuracy" in curves:
        trained = curves["train/accuracy"].recent
        if validation.confusions and trained - validation.accuracy > 0.1 and trained > validation.interval[1]:
            evidence = f"Accuracy is {trained:.1%} in training, but {validation.accuracy:.1%} on validation."
            return Verdict("bad", "Overfitting", evidence, _AGAINST_OVERFITTING)
    return None


def _watched(curves: Curves) -> tuple[str, Curve]:
    if (loss := curves.get("val/loss")) and len(loss.values) > 1:
        return "validation loss", loss
    return "training loss", curves["train/loss"]


def _still_improving(curves: Curves) -> Verdict | None:
    name, loss = _watched(curves)
    earlier = loss.iterations[loss.iterations <= 0.75 * loss.iterations[-1]]
    if len(loss.values) < 2 or not len(earlier):
        return None
    before, now = loss.around(earlier[-1]), loss.recent
    if before - now <= max(0.05 * abs(before), 0.002 * abs(curves["train/loss"].values[0])):
        return None
    evidence = f"The {name} has fallen from {before:.3g} to {now:.3g} since iteration {earlier[-1]:,}."
    return Verdict("note", "Still improving", evidence, "Raise `solver.max_iter` or `solver.epochs`.")


def _settled(curves: Curves, validation: Measures | None) -> Verdict:
    name, loss = _watched(curves)
    if len(loss.values) < 2:
        return Verdict("note", "Too short to judge", "The loss was measured only once.", "Train for longer.")
    evidence = f"The {name} has stopped falling, at {loss.recent:.3g}."
    if "val/loss" not in curves:
        return Verdict("note", "Settled", evidence, "Without validation samples, overfitting cannot be seen.")
    if validation is None:
        return Verdict("note", "Settled", evidence, "These outputs cannot be compared with a constant answer.")
    return Verdict("good", "Learned and settled", evidence)


def _starved(curves: Curves) -> Verdict | None:
    if "input_wait" not in curves or (share := float(np.median(curves["input_wait"].values))) < 0.25:
        return None
    advice = (
        "Put the workspace on a faster disk, store smaller images with `convert.resize`, or turn `convert.encoded` off."
    )
    return Verdict("note", "Starved by input", f"Training spent {share:.0%} of its time waiting for data.", advice)
