"""A sweep of every combination of the values."""

from orchestrator.sweeps.names import titles
from orchestrator.sweeps.planning import Planned, Planner
from orchestrator.sweeps.running import NumberedTrial, TrialRunner
from orchestrator.sweeps.trials import Result, Space, is_swept
from orchestrator.workspace.standings import FOLD


class GridSweep:
    def __init__(self, space: Space, planner: Planner) -> None:
        candidates = list({each.name: each for each in space.grid()}.values())
        self.plan = planner.check(candidates, f"A sweep of {len(candidates)} trials. The first, {candidates[0].name}:")
        keys = [axis[0].key for axis in space.axes if is_swept(axis)]
        swept = ", ".join(key.rpartition(".")[2] for key in keys if key != FOLD or not space.options.folds)
        self.key = self.plan.key
        self.name = f"sweep of {swept or 'one trial'}" if swept or not space.options.folds else "cross-validation"

    def first_trials(self) -> list[Planned]:
        """Those that are known before any has run."""
        return self.plan.trials

    def run(self, runner: TrialRunner) -> list[Result]:
        trials = self.plan.trials
        named = zip(trials, titles([trial.candidate for trial in trials]), strict=True)
        return runner.run(
            [NumberedTrial(trial, number, title) for number, (trial, title) in enumerate(named, 1)], len(trials)
        )
