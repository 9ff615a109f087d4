"""Which trials of a search stop early. Optuna's pruner decides, in the trial's own process."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.sweeps.sampling import Standing, quiet_optuna
from orchestrator.training.job import Pruner
from orchestrator.workspace.journal import Event

_NINTHS = (1, 3)
"""A trial is checked at these shares of its own length, so that any batch sizes compare fairly."""
_BUDGET = 0.4
"""Of the iterations that a grid of as many trials would take."""
_MEDIAN, _BEST = 50, 0
"""As Optuna's percentiles."""


@dataclass(frozen=True)
class SearchPruner(Pruner):
    monitor: str
    maximise: bool
    earlier: Sequence[Mapping[int, float]] = ()
    """The checks of the trials that had ended when this one was drawn. What runs beside it must not decide its fate."""
    bar: int = _MEDIAN

    def after(self, standings: Sequence[Standing], spread: int) -> "SearchPruner":
        """To go on, a trial must match their median; or their best, while the search is over its budget.

        The first `spread` trials cover the space as a grid does, and so tell how long a grid's would be.
        """
        lengths = [each.length for each in standings[:spread] if each.length] or [0]
        is_over = sum(each.spent for each in standings) > _BUDGET * len(standings) * statistics.fmean(lengths)
        return replace(self, earlier=[each.checks for each in standings], bar=_BEST if is_over else _MEDIAN)

    def checks(self, max_iter: int) -> list[int]:
        return list(_steps(max_iter))

    def score(self, metrics: Mapping[str, float]) -> float:
        """More is better. As in the ranking, a tie goes to the lower loss."""
        value = metrics[self.monitor] * (1 if self.maximise else -1)
        return value - 1e-9 * (abs(value) or 1) * math.atan(metrics.get("val/loss", 0.0))

    def scores(self, max_iter: int, events: Iterable[Event]) -> dict[int, float]:
        steps = _steps(max_iter)
        checked = (each for each in events if each.kind == "val" and each.iteration in steps)
        return {steps[each.iteration]: self.score(each.metrics) for each in checked if self.monitor in each.metrics}

    def is_behind(self, max_iter: int, events: Iterable[Event]) -> bool:
        if not (scores := self.scores(max_iter, events)):  # The monitor is training's own.
            return False
        with quiet_optuna() as optuna:
            pruner = optuna.pruners.PercentilePruner(self.bar, n_startup_trials=1)
            study = optuna.create_study(direction="maximize", pruner=pruner, sampler=optuna.samplers.RandomSampler(0))
            # It looks at complete trials only, and here those that were pruned count too.
            study.add_trials(optuna.create_trial(value=0, intermediate_values=dict(each)) for each in self.earlier)
            trial, step = study.ask(), max(scores)
            trial.report(scores[step], step)
            return bool(trial.should_prune())


def _steps(max_iter: int) -> dict[int, int]:
    """By the iteration of each check."""
    iterations = {math.ceil(max_iter * ninths / 9): ninths for ninths in _NINTHS}
    return {iteration: step for iteration, step in iterations.items() if iteration < max_iter}
