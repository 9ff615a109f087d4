"""What the curves and scores say, in words."""

from collections.abc import Mapping

import numpy as np

from orchestrator.errors import rounded
from orchestrator.report.curves import Curve
from orchestrator.tasks.section import Section, Verdict

Curves = Mapping[str, Curve]

_SHORTEST_TO_SETTLE = 50
"""Iterations. Momentum alone takes some tens of them to build up."""
_AGAINST_OVERFITTING = (
    "More data or more augmentation under `transform` helps most; then dropout, a larger `solver.weight_decay` or a "
    "smaller network."
)


def verdicts(curves: Curves, validation: Section, final_iteration: int | None = None) -> list[Verdict]:
    """One verdict on the learning, and one on the speed if it calls for it. None without a training curve.

    `final_iteration` is that of the weights which `validation` measures, where they are not the last.
    """
    if "train/loss" not in curves:
        return []
    learning = (
        _not_learning(curves, validation)
        or validation.like_a_constant
        or _overfitting(curves, validation, final_iteration)
        or _still_improving(curves)
        or _settled(curves, validation, final_iteration)
    )
    return [learning, *filter(None, [_starved(curves)])]


def _not_learning(curves: Curves, validation: Section) -> Verdict | None:
    loss = curves["train/loss"]
    if not validation.is_compared:
        flat = len(loss.values) > 1 and loss.recent > loss.values[0] - 0.03 * abs(loss.values[0])
        evidence = (
            f"The training loss went from {rounded(loss.values[0], 3)} to {rounded(loss.recent, 3)}." if flat else None
        )
    else:
        evidence = validation.like_guessing
    if evidence is None:
        return None
    if (accuracy := validation.accuracy) and "train/accuracy" in curves:
        trained = curves["train/accuracy"].recent
        if trained > (1 + accuracy.baseline) / 2:
            advice = "Check that both sets are labelled and prepared alike, and that `solver.shuffle` is on. "
            evidence += f" Yet training accuracy is {trained:.1%}: that does not carry over."
            return Verdict("bad", "Overfitting", evidence, advice + _AGAINST_OVERFITTING)
    advice = (
        "Try `solver.base_lr` ten times smaller and ten times larger, check that `transform.scale` suits the network, "
        "and look at the samples and their labels."
    )
    return Verdict("bad", "Not learning", evidence, advice)


def _overfitting(curves: Curves, validation: Section, final_iteration: int | None) -> Verdict | None:
    if loss := curves.get("val/loss"):
        lowest, last, train = loss.values.min(), loss.values[-1], curves["train/loss"]
        turn = loss.iterations[loss.values.argmin()]
        # The second term leaves alone a loss that only wavers near zero.
        rose = last - lowest > max(0.15 * abs(lowest), 0.02 * abs(train.values[0]))
        if rose and train.recent < min(train.around(turn), last):
            evidence = (
                f"The validation loss was lowest at iteration {turn:,} ({rounded(lowest, 3)}) and has risen to "
                f"{rounded(last, 3)}, while the training loss went on falling."
            )
            if final_iteration is not None:
                advice = f"The model has the best weights, of iteration {final_iteration:,}, and not the last. "
                return Verdict("note", "Overfitting", evidence, advice + _AGAINST_OVERFITTING)
            advice = "`solver.final_weights: best` takes the best weights, and `solver.early_stop` also stops there. "
            return Verdict("bad", "Overfitting", evidence, advice + _AGAINST_OVERFITTING)
    if (accuracy := validation.accuracy) and "train/accuracy" in curves:
        trained = curves["train/accuracy"].recent
        if validation.confusions and trained - accuracy.value > 0.1 and trained > accuracy.interval[1]:
            evidence = f"Accuracy is {trained:.1%} in training, but {accuracy.value:.1%} on validation."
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
    evidence = f"The {name} has fallen from {rounded(before, 3)} to {rounded(now, 3)} since iteration {earlier[-1]:,}."
    return Verdict("note", "Still improving", evidence, "Raise `solver.max_iter` or `solver.epochs`.")


def _settled(curves: Curves, validation: Section, final_iteration: int | None) -> Verdict:
    name, loss = _watched(curves)
    if len(loss.values) < 2:
        return Verdict("note", "Too short to judge", "The loss was measured only once.", "Train for longer.")
    if (length := loss.iterations[-1]) < _SHORTEST_TO_SETTLE:
        evidence = f"{length} iterations cannot show whether the loss has stopped falling."
        return Verdict("note", "Too short to judge", evidence, "Train for longer.")
    evidence = f"The {name} has stopped falling, at {rounded(loss.recent, 3)}."
    if final_iteration is not None:
        evidence = f"The {name} has stopped falling. The model has the best weights, of iteration {final_iteration:,}."
    if "val/loss" not in curves:
        return Verdict("note", "Settled", evidence, "Without validation samples, overfitting cannot be seen.")
    if not validation.is_compared:
        return Verdict("note", "Settled", evidence, "These outputs cannot be compared with a constant answer.")
    if (accuracy := validation.accuracy) and accuracy.interval[0] <= accuracy.baseline:
        evidence += (
            f" Accuracy is {accuracy.value:.1%}, and these samples cannot tell that from the {accuracy.baseline:.1%} "
            "of always giving the commonest answer."
        )
        advice = "The inputs may say little about the label; more validation samples would show."
        return Verdict("note", "Close to a constant answer", evidence, advice)
    return Verdict("good", "Learned and settled", evidence)


def _starved(curves: Curves) -> Verdict | None:
    if "input_wait" not in curves or (share := float(np.median(curves["input_wait"].values))) < 0.25:
        return None
    advice = (
        "Put the workspace on a faster disk, store smaller images with `convert.resize`, or turn `convert.encoded` off."
    )
    return Verdict("note", "Starved by input", f"Training spent {share:.0%} of its time waiting for data.", advice)
