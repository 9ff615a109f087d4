"""Whether one setting's lead over another is more than chance, from how they did on the same samples.

If two settings are equally good, each part of the validation samples is as likely to favour one as the other. So the
lead is set against those that random signs for the parts give. With one sample in a part, that is McNemar's exact test.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orchestrator.inference.shares import PARTS, SHARES, Shares
from orchestrator.pipeline.summary import Summary
from orchestrator.workspace.files import read_stored

LEVEL = 0.05
"""How often two equal settings may be told apart."""
_DRAWS = 20_000
_ROUNDING = 1e-9
_MOST_LUCK = 2
"""In standard errors of the leader's own mean."""


@dataclass(frozen=True)
class Measured:
    """A setting's runs: a row for each seed, split or fold, and a column for each part."""

    shares: np.ndarray
    sizes: np.ndarray

    def pairs_with(self, other: "Measured") -> bool:
        """Not so if they differ in `data.columns.group`, which moves samples between the parts."""
        return self.sizes.shape == other.sizes.shape and np.array_equal(self.sizes.sum(0), other.sizes.sum(0))


def measured(runs: Mapping[tuple[int, ...], Summary], monitor: str) -> Measured | None:
    """The runs are under their seeds and folds. None unless each has been evaluated on the metric."""
    (split, _, metric), shares, sizes = monitor.partition("/"), [], []
    for _, summary in sorted(runs.items()):
        stage = summary.stages.get("evaluate")
        stored = read_stored(Path(stage.path, SHARES), Shares) if stage and stage.path else None
        if split != "val" or stored is None or metric not in stored.metrics:
            return None
        shares.append(stored.metrics[metric])
        sizes.append(stored.sizes)
    return Measured(np.array(shares), np.array(sizes))


def told_apart(best: Measured, others: Sequence[Measured]) -> list[bool]:
    """For each of the others. By Holm's rule, so that many trials do not make it happen by chance."""
    chances = np.array([chance_of_lead(best, other) for other in others])
    order = np.argsort(chances, kind="stable")
    is_clear = np.zeros(len(others), bool)
    is_clear[order] = np.logical_and.accumulate(chances[order] <= LEVEL / np.arange(len(others), 0, -1))
    return list(is_clear.tolist())


def chance_of_lead(one: Measured, other: Measured) -> float:
    """That equal settings differ by as much, in either direction."""
    differences = one.shares - other.shares
    parts, runs = differences.mean(axis=0), len(differences)
    by_chance = _signs() @ parts
    if runs > 1:
        by_chance += _luck_of_training(one, other) * _student(runs)
    # Where nothing differs, rounding must not decide.
    slack = _ROUNDING * np.abs(one.shares).sum() / runs
    return float(np.mean(np.abs(by_chance) >= abs(parts.sum()) - slack))


def _luck_of_training(one: Measured, other: Measured) -> float:
    """The lead's standard error from run to run, beyond what the samples explain: the signs already give that.

    Equal settings vary alike, so the leading `one` sets a limit. Else a hopeless setting would hide in its own spread.
    """

    def centred(own: Measured) -> np.ndarray:
        weights = own.sizes / own.sizes.sum(axis=1, keepdims=True)
        return np.asarray(own.shares - weights * own.shares.sum(axis=1, keepdims=True))

    leads = (one.shares - other.shares).sum(axis=1)
    from_samples = (centred(one) - centred(other)).var(axis=0, ddof=1).sum()
    of_one = one.shares.sum(axis=1).var(ddof=1) / len(leads) + np.square(centred(one).mean(axis=0)).sum()
    return float(np.sqrt(np.clip((leads.var(ddof=1) - from_samples) / len(leads), 0, _MOST_LUCK**2 * of_one)))


@functools.cache
def _signs() -> np.ndarray:
    return np.random.default_rng(0).choice([-1.0, 1.0], (_DRAWS, PARTS))


@functools.lru_cache(maxsize=1)
def _student(runs: int) -> np.ndarray:
    """Two runs get a degree of freedom more than is due, or they could tell hardly any settings apart."""
    return np.random.default_rng(1).standard_t(max(2, runs - 1), _DRAWS)
