"""Which values a search tries next. Optuna's sampler decides, from the seed and how the earlier trials did."""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from orchestrator.randomness import stream_key
from orchestrator.sweeps.interval import Interval

Values = dict[str, int | float | str]
"""By key: a number of its interval, or one of its choices as it is typed."""
Dimensions = Mapping[str, Interval | Sequence[str]]

_GUIDED_ATTEMPTS, _ATTEMPTS = 10, 5000
"""To draw values that no trial has had."""


@dataclass(frozen=True)
class Standing:
    """How a trial did. More is better, and one that failed has neither."""

    score: float | None = None
    """None unless it came to its end."""
    checks: Mapping[int, float] = field(default_factory=dict)
    """Its scores on the way, by how far it had come."""
    spent: int = 0
    length: int = 0
    """The iterations that its runs took, and those that they would have taken to their ends."""


@contextmanager
def quiet_optuna() -> Iterator[Any]:
    """The module, which would log each study and trial. A calling program's own setting comes back."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield optuna
    finally:
        optuna.logging.set_verbosity(verbosity)


class Sampler:
    """What it proposes depends only on what it has been told, so a search that goes on draws as an unbroken one."""

    def __init__(self, dimensions: Dimensions, seed: int) -> None:
        self._dimensions, self._seed = dict(sorted(dimensions.items())), seed
        self.spread = max(8, 2 * len(dimensions))
        """How many trials cover the space evenly, before results guide the others."""
        self._trials: dict[tuple[object, ...], Any] = {}
        with quiet_optuna() as optuna:
            self._study = optuna.create_study(direction="maximize")
            self._distributions = {key: _distribution(optuna, each) for key, each in self._dimensions.items()}

    def propose(self) -> Values | None:
        """Values that no trial has had. None if there seem to be no more."""
        if len(self._trials) >= math.prod(map(_size, self._dimensions.values())):
            return None
        with quiet_optuna() as optuna:
            return next((each for each in self._draws(optuna) if self._identity(each) not in self._trials), None)

    def begin(self, values: Values) -> None:
        with quiet_optuna():
            self._study.enqueue_trial(values)
            self._trials[self._identity(values)] = self._study.ask(self._distributions)

    def tell(self, values: Values, standing: Standing) -> None:
        """To the sampler, one that was pruned is worse the sooner that was, and one with no score at all the worst."""
        trial = self._trials[self._identity(values)]
        with quiet_optuna() as optuna:
            for step, score in standing.checks.items():
                trial.report(score, step)
            if standing.score is None:  # It would take no notice of one that is told as failed.
                self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            else:
                self._study.tell(trial, standing.score)

    def _draws(self, optuna: Any) -> Iterator[Values]:
        number, study = len(self._trials), self._study
        if number < self.spread:
            yield from itertools.islice(self._evenly(optuna), number, _ATTEMPTS)
            return
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=0, multivariate=True, seed=stream_key(self._seed, f"trial {number}") % 2**32
        )
        for _ in range(_GUIDED_ATTEMPTS):
            trial = study.ask(self._distributions)
            study.tell(trial, state=optuna.trial.TrialState.FAIL)  # `begin` enters it with its rounded values.
            yield self._rounded(trial.params)
        yield from itertools.islice(self._evenly(optuna), _ATTEMPTS)

    def _evenly(self, optuna: Any) -> Iterator[Values]:
        """A Sobol sequence, each beginning of which covers the space."""
        seed = stream_key(self._seed, "spread") % 2**32
        study = optuna.create_study(sampler=optuna.samplers.QMCSampler(scramble=True, seed=seed))
        study.tell(study.ask(self._distributions), 0)  # The sequence starts once a trial has shown it the space.
        while True:
            yield self._rounded(study.ask(self._distributions).params)

    def _rounded(self, drawn: Values) -> Values:
        return {
            key: each.rounded(float(drawn[key])) if isinstance(each, Interval) else drawn[key]
            for key, each in self._dimensions.items()
        }

    def _identity(self, values: Values) -> tuple[object, ...]:
        return tuple(values[key] for key in self._dimensions)


def _size(dimension: Interval | Sequence[str]) -> float:
    if not isinstance(dimension, Interval):
        return len(dimension)
    return dimension.high - dimension.low + 1 if dimension.whole else math.inf


def _distribution(optuna: Any, dimension: Interval | Sequence[str]) -> Any:
    kinds = optuna.distributions
    if not isinstance(dimension, Interval):
        return kinds.CategoricalDistribution(dimension)
    return (kinds.IntDistribution if dimension.whole else kinds.FloatDistribution)(
        dimension.low, dimension.high, log=dimension.log
    )
