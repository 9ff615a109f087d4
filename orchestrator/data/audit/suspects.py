"""Labels that are probably wrong, by the scores of a model that has not learned from them.

A share of the labels is taken to be wrong at random, and the rest to follow the scores, sharpened by some factor. The
share and the factor that explain the labels best give each label its chance of being wrong. So a weak model names few.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from orchestrator.rows import Rows, for_each_row

RIVALS = 8
"""Of a sample's scores, only the best few count, beside that of its label."""
MOST_CLASSES = 2000
"""For the probe, which holds a score of each class for many samples."""
_NAMED_FROM = 0.4
"""Below a half, since a look costs less than a wrong label."""
_SHARES = np.geomspace(1e-5, 0.35, 40)
_FACTORS = np.geomspace(0.2, 20, 25)
_TRUST = 10
"""As if so many more labels were known to be right, lest a few mistakes in a small set be blamed on its labels."""
_LEAST_SKILL = 0.35
"""Of the way from guessing to agreeing with every label."""
_RECOGNISED = 0.25
"""Of a class. With less, the model does not know the class, and cannot speak against its labels."""
_FEW_ACROSS = 0.25
_MOST_AT_ONCE, _MOST_FEATURES = 20_000, 1024
_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)


class Suspects(NamedTuple):
    """The likeliest first."""

    samples: np.ndarray
    labels: np.ndarray
    suggested: np.ndarray
    chances: np.ndarray
    """That the label is wrong."""

    @classmethod
    def joined(cls, parts: Sequence["Suspects"]) -> "Suspects":
        """A sample that several name is as the first of them has it."""
        columns = [np.concatenate(column) for column in zip(NO_SUSPECTS, *parts, strict=True)]
        once = np.unique(columns[0], return_index=True)[1]
        order = once[np.argsort(-columns[3][once], kind="stable")]
        return cls(*(column[order] for column in columns))

    def numbered(self, numbers: np.ndarray) -> "Suspects":
        return self._replace(samples=numbers[self.samples])


NO_SUSPECTS = Suspects(np.empty(0, int), np.empty(0, int), np.empty(0, int), np.empty(0))


def by_probabilities(probabilities: Rows, labels: np.ndarray) -> Suspects:
    """From a network's predictions for samples that it was not trained on."""
    return _doubted(probabilities, labels, lambda block: np.log(np.maximum(block, 1e-30)))


def by_features(
    features: Callable[[np.ndarray], np.ndarray], labels: np.ndarray, classes: int
) -> tuple[Suspects, float]:
    """By a ridge regression that leaves each sample out in turn. With the share of the labels that it agrees with."""
    found, agreeing, order = [], 0, np.random.default_rng(0).permutation(len(labels))
    for part in map(np.sort, np.array_split(order, -(-len(order) // _MOST_AT_ONCE))):
        inputs, own = _standardised(features, part), labels[part]
        # Wrong labels mislead the regression too, so those of a first round have no part in the second.
        scores = _left_out(inputs, own, classes, np.ones(len(part), bool))
        if len(first := _doubted(scores, own).samples):
            scores = _left_out(inputs, own, classes, ~np.isin(np.arange(len(part)), first))
        found.append(_doubted(scores, own).numbered(part))
        agreeing += int((scores.argmax(axis=1) == own).sum())
    return Suspects.joined(found), agreeing / len(labels)


def _standardised(features: Callable[[np.ndarray], np.ndarray], samples: np.ndarray) -> np.ndarray:
    """With a constant, which stands for the bias."""
    width = features(samples[:1]).shape[1]
    kept = np.linspace(0, width - 1, min(width, _MOST_FEATURES)).round().astype(int)
    values = np.concatenate([features(some)[:, kept] for some in np.array_split(samples, -(-len(samples) // 16))])
    values = np.nan_to_num((values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-12))
    return np.column_stack([values, np.full(len(values), 10, np.float32)])


def _left_out(inputs: np.ndarray, labels: np.ndarray, classes: int, trusted: np.ndarray) -> np.ndarray:
    """What a fit to the other `trusted` samples gives each, in closed form, at the penalty that does best."""
    wanted = np.zeros((len(labels), classes), np.float32)
    wanted[np.arange(len(labels)), labels] = 1
    variances, axes = np.linalg.eigh(inputs[trusted].T @ inputs[trusted])
    turned = inputs @ axes
    products, squares = turned[trusted].T @ wanted[trusted], turned**2

    def scores(penalty: float) -> np.ndarray:
        inverse = 1 / (variances.clip(0) + np.float32(penalty * trusted.sum()))
        leverage = (squares @ inverse * trusted).clip(max=0.999)[:, None]
        return np.asarray((turned @ (products * inverse[:, None]) - leverage * wanted) / (1 - leverage))

    return min(map(scores, _PENALTIES), key=lambda each: np.square(each - wanted)[trusted].sum())


def _doubted(scores: Rows, labels: np.ndarray, logits: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Suspects:
    classes, best = scores.shape[1], for_each_row(lambda block: block.argmax(axis=1), scores)
    if (best == labels).mean() < 1 / classes + _LEAST_SKILL * (1 - 1 / classes):
        return NO_SUSPECTS
    leads = for_each_row(lambda block, own: _leads(logits(block), own), scores, labels)
    leads /= max(float(np.abs(leads[:, -1]).mean()), 1e-12) / 2  # A usual lead is now 2.
    likeliest, chances = -np.inf, np.zeros(len(labels))
    for factor in _FACTORS[np.searchsorted(_FACTORS, _least_factor(leads[:, -1])) :]:
        right = 1 / (1 + np.exp((factor * leads).clip(max=50)).sum(axis=1))
        wrong = (1 - right) / (classes - 1)
        for share in _SHARES:
            either = (1 - share) * right + share * wrong
            if (fit := np.log(either).sum() + _TRUST * np.log1p(-share)) > likeliest:
                likeliest, chances = fit, share * wrong / either
    known = np.bincount(labels, best == labels, classes) >= _RECOGNISED * np.bincount(labels, minlength=classes)
    named = np.flatnonzero((chances > _NAMED_FROM) & (best != labels) & known[labels])
    named = named[np.lexsort((-leads[named, -1], -chances[named]))]
    return Suspects(named, labels[named].astype(int), best[named], chances[named])


def _least_factor(leads: np.ndarray) -> float:
    """Where few samples lie near the border, one that is far across it is better explained by its label than by doubt.

    The labels alone cannot tell the two apart. Two bell curves give a usual lead the log odds 2 gap², less about 4
    since leads that heap up at the border seem to have a gap too.
    """
    gap = np.abs(leads).mean() / max(float(np.abs(leads).std()), 1e-12)
    return float(min(gap**2 - 2, 4)) if (leads > 0).mean() <= _FEW_ACROSS else 0


def _leads(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of the best other classes over the label, the greatest last."""
    leads = logits.astype(np.float64) - np.take_along_axis(logits, labels[:, None].astype(int), axis=1)
    leads[np.arange(len(labels)), labels] = -np.inf
    return np.sort(leads, axis=1)[:, -min(RIVALS - 1, logits.shape[1] - 1) :]
