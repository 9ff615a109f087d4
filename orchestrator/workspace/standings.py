"""Which of a sweep's trials is the best. The sweep's table, a pipeline's name and the list of runs all go by this."""

import re
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

FOLD, SPLIT_SEED = "data.fold", "data.split_seed"
REPEATS = ("seed", SPLIT_SEED, FOLD)
"""Trials that differ only in these are one setting, measured again."""
VALIDATION_TAG = "orchestrator.validation"
"""A run's `Plan.validation`."""
_REPEAT = re.compile(rf"(?:^| )({'|'.join(map(re.escape, REPEATS))})=(-?\d+)\S*")

Run = TypeVar("Run")


@dataclass(frozen=True)
class TrialScores(Generic[Run]):
    """A trial, from wherever it is known."""

    run: Run
    name: str
    """What varies, in full: `solver.base_lr=0.1 data.fold=2/5`."""
    validation: str | None
    metrics: Mapping[str, float]
    """Empty unless it trained to its end."""

    @property
    def setting(self) -> str:
        return _REPEAT.sub("", self.name).strip()

    @property
    def repeat(self) -> dict[str, int]:
        return {key: int(number) for key, number in _REPEAT.findall(self.name)}

    @property
    def split(self) -> tuple[int, ...]:
        """Empty unless folds or split seeds are swept."""
        repeat = self.repeat
        return tuple(repeat[key] for key in (SPLIT_SEED, FOLD) if key in repeat)

    @property
    def place(self) -> tuple[int, ...]:
        """Among the runs of its setting."""
        return *self.split, self.repeat.get("seed", 0)


@dataclass(frozen=True)
class SettingScores(Generic[Run]):
    """A setting."""

    scored: list[TrialScores[Run]]
    """The first stands for it: its first fold or split, or where only `seed` varies, its best run."""
    unscored: list[TrialScores[Run]]

    @property
    def validations(self) -> set[str]:
        return {each.validation for each in self.scored if each.validation}

    @property
    def validation(self) -> int:
        """Of all its runs together. As a sum, it is the same however the samples were cut into folds."""
        return sum(int(each, 16) for each in self.validations) % 2**64

    @property
    def splits(self) -> int:
        return len({each.split for each in self.scored})


@dataclass(frozen=True)
class Merit:
    """By the final weights, which are what a run's name stands for. A tie goes to the lower validation loss."""

    monitor: str
    maximise: bool

    def of(self, runs: Iterable[Mapping[str, float]]) -> tuple[float, float]:
        """From the metrics of a setting's runs. Less is better."""
        value, loss = zip(*((each[self.monitor], each.get("val/loss", 0.0)) for each in runs), strict=True)
        mean = float(f"{statistics.fmean(value):.12g}")  # Else rounding would break a tie of 0.7, 0.9 with 0.8, 0.8.
        return -mean if self.maximise else mean, statistics.fmean(loss)


def group_by_setting(trials: Iterable[TrialScores[Run]], merit: Merit) -> list[SettingScores[Run]]:
    """In the order of their first trials. Of two trials with one name, the later counts."""
    by_setting: dict[str, SettingScores[Run]] = {}
    for trial in {each.name: each for each in trials}.values():
        own = by_setting.setdefault(trial.setting, SettingScores([], []))
        (own.scored if merit.monitor in trial.metrics else own.unscored).append(trial)
    for own in by_setting.values():
        own.scored.sort(key=lambda each: each.place if each.split else merit.of([each.metrics]))
    return list(by_setting.values())


def standings(settings: Iterable[SettingScores[Run]], merit: Merit) -> list[list[SettingScores[Run]]]:
    """Those with a score, best first, in a list for each set of validation samples. No list is better than another.

    A setting that lacks some of its runs comes after those that have more, lest it win on its lucky ones.
    """
    scored = [each for each in settings if each.scored]
    most, by_samples = max((each.splits for each in scored), default=0), dict[int, list[SettingScores[Run]]]()
    for each in scored:
        if each.splits == most:
            by_samples.setdefault(each.validation, []).append(each)
    lists = list(by_samples.values())
    for each in scored:
        if each.splits < most:
            next((own for own in lists if each.validations <= own[0].validations), lists[0]).append(each)
    return [
        sorted(own, key=lambda each: (-len(each.scored), merit.of(trial.metrics for trial in each.scored)))
        for own in lists
    ]


def chosen(trials: Iterable[TrialScores[Run]], merit: Merit) -> Run | None:
    """The one that a pipeline's name stands for. Where validation samples differ, it goes by the first trial's."""
    found = standings(group_by_setting(trials, merit), merit)
    return found[0][0].scored[0].run if found else None
