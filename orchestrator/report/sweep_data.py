"""What a sweep's page shows, as plain data."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.report.curves import Curve

Outcome = Literal["finished", "pruned", "diverged", "failed"]
Row = Mapping[str, str | float | None]


@dataclass(frozen=True)
class SweptKey:
    key: str
    title: str
    labels: Mapping[str, str]
    """A short form of each of its values' texts, in the order to show them in."""
    numbers: Mapping[str, float]
    """Of the values that are numbers."""
    searched: tuple[float, float, bool] | None = None
    """The ends of a search's interval, and whether it is logarithmic."""


@dataclass(frozen=True)
class Progress:
    curves: Mapping[str, Curve]
    iterations_per_epoch: float


@dataclass(frozen=True)
class TrialView:
    name: str
    values: Mapping[str, str]
    """The text of each swept key's value."""
    outcome: Outcome
    score: float | None
    """Its monitored metric; if it was pruned, the last that it had."""
    iterations: int
    reason: str | None
    progress: Callable[[], Progress | None]
    """Read only for the trials that are drawn."""


@dataclass(frozen=True)
class SettingView:
    name: str
    trials: Sequence[TrialView]
    """One for each seed or fold."""
    is_best: bool

    @property
    def values(self) -> Mapping[str, str]:
        return self.trials[0].values

    @property
    def scores(self) -> list[float]:
        return [each.score for each in self.trials if each.outcome == "finished" and each.score is not None]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    @property
    def deviation(self) -> float | None:
        return statistics.stdev(self.scores) if len(self.scores) > 1 else None

    @property
    def outcome(self) -> Outcome:
        """The first that is not `finished`."""
        return next((each.outcome for each in self.trials if each.outcome != "finished"), "finished")


@dataclass(frozen=True)
class SweepReport:
    title: str
    monitor: str
    maximise: bool
    overrides: Sequence[str]
    remarks: Sequence[str]
    commands: Mapping[str, str]
    ranked_by: str
    settings: Sequence[SettingView]
    """Best first."""
    rows: Sequence[Row]
    """The ranking: one for each setting."""
    repeat_rows: Sequence[Row]
    """Where the sweep is one setting on several folds or splits, these take the ranking's place."""
    keys: Sequence[SweptKey]
    """Those in which the settings differ."""
    repeats: Sequence[SweptKey]
    """Those in which the trials of a setting differ."""

    @property
    def trials(self) -> list[TrialView]:
        return [trial for setting in self.settings for trial in setting.trials]

    @property
    def best(self) -> SettingView | None:
        return next((setting for setting in self.settings if setting.is_best), None)
