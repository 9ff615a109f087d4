"""Which trials of a search stop early. Optuna's pruner decides, in the trial's own process."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.sweeps.sampling import Standing, quiet_optuna
from orchestrator.training.job import Pruner
from orchestrator.workspace.journal import Event

_FIRST_CHECK, _FACTOR, _WHOLE = 1, 3, 9
"""A trial is checked after a ninth and a third of its own length, so that any batch sizes compare fairly."""
_STEPS = (1, 3)


@dataclass(frozen=True)
class Rivals(Pruner):
    monitor: str
    maximise: bool
    earlier: Sequence[Standing] = ()
    """Those that had ended when this trial was drawn, so that its fate does not depend on what runs beside it."""

    def checks(self, max_iter: int) -> list[int]:
        return list(_steps(max_iter))

    def score(self, metrics: Mapping[str, float]) -> float:
        """More is better. As in the ranking, a tie goes to the lower loss."""
        value = metrics[self.monitor] * (1 if self.maximise else -1)
        return value - 1e-9 * abs(value) * math.atan(metrics.get("val/loss", 0.0))

    def scores(self, max_iter: int, events: Iterable[Event]) -> dict[int, float]:
        steps = _steps(max_iter)
        checked = (each for each in events if each.kind == "val" and each.iteration in steps)
        return {steps[each.iteration]: self.score(each.metrics) for each in checked if self.monitor in each.metrics}

    def is_behind(self, max_iter: int, events: Iterable[Event]) -> bool:
        with quiet_optuna() as optuna:
            pruner = optuna.pruners.SuccessiveHalvingPruner(_FIRST_CHECK, _FACTOR)
            study = optuna.create_study(direction="maximize", pruner=pruner, sampler=optuna.samplers.RandomSampler(0))
            for checks in (*(each.checks for each in self.earlier), self.scores(max_iter, events)):
                trial, behind = study.ask(), False
                for step, score in sorted(checks.items()):
                    trial.report(score, step)
                    behind = trial.should_prune()
        return behind


def _steps(max_iter: int) -> dict[int, int]:
    """By the iteration of each check."""
    iterations = {math.ceil(max_iter * step / _WHOLE): step for step in _STEPS}
    return {iteration: step for iteration, step in iterations.items() if iteration < max_iter}
