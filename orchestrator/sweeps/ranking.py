"""A sweep's settings in order of merit, and their table. Trials that differ only in seeds and folds are one setting."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.config.overrides import Override
from orchestrator.pipeline.summary import Summary
from orchestrator.sweeps.noise import measured, told_apart
from orchestrator.training.options import AUTO
from orchestrator.workspace.standings import (
    FOLD,
    REPEATS,
    SPLIT_SEED,
    Merit,
    SettingScores,
    TrialScores,
    group_by_setting,
    standings,
)

Tried = tuple[tuple[Override, ...], Summary]
"""What varies in a trial, and how it ended."""
Row = dict[str, str | float | None]
Comparison = Literal["best", "as good", "worse"]
_RATE = "solver.base_lr"
_NOUNS: dict[tuple[str, ...], str] = {("seed",): "seeds", (SPLIT_SEED,): "splits", (FOLD,): "folds"}


@dataclass(frozen=True)
class Setting:
    varied: tuple[Override, ...]
    """Without `REPEATS`."""
    scored: list[Tried]
    """The trials that have the monitored metric. The first stands for the setting."""
    unscored: list[Tried]
    status: str
    rank: int | None = None
    verdict: Comparison | None = None
    """Beside the best. None where they could not be compared."""
    validation: int = 0
    """Which of the sweep's sets of validation samples it has."""

    @property
    def name(self) -> str:
        return " ".join(map(str, self.varied))

    @property
    def shown(self) -> Summary:
        return (self.scored or self.unscored)[0][1]

    def mean(self, metric: str) -> float | None:
        return statistics.fmean(values) if (values := self._values(metric)) else None

    def deviation(self, metric: str) -> float | None:
        return statistics.stdev(values) if len(values := self._values(metric)) > 1 else None

    def mean_unpicked(self, metric: str) -> float | None:
        """Where validation picked the weights: the mean with each run stopped where those on other samples were."""
        runs, values = [summary for _, summary in self.scored], []
        if all(run.final_iteration == run.iterations for run in runs):
            return None
        for run in runs:
            others = [each.final_iteration or 0 for each in runs if each.validation != run.validation]
            curve = {each.iteration: each.metrics[metric] for each in run.events if metric in each.metrics}
            if not others or not curve:
                return None
            usual = statistics.median(others)
            values.append(curve[min(curve, key=lambda iteration: abs(iteration - usual))])
        return statistics.fmean(values)

    def _values(self, metric: str) -> list[float]:
        return [summary.metrics[metric] for _, summary in self.scored if metric in summary.metrics]


@dataclass(frozen=True)
class Ranking:
    monitor: str
    maximise: bool
    settings: list[Setting]
    """Best first. Then come those without the metric, the pruned and the failed."""
    repeats: tuple[str, ...]
    """Those of `REPEATS` that are swept."""

    @property
    def is_comparable(self) -> bool:
        """Whether all were validated on the same samples. If not, none has a rank."""
        return not any(setting.validation for setting in self.settings)

    @property
    def best(self) -> Setting | None:
        return self.settings[0] if self.settings[0].rank else None

    @property
    def winner(self) -> Tried | None:
        return self.best.scored[0] if self.best else None

    @property
    def over_splits(self) -> bool:
        """Whether a setting's runs differ in their validation samples, so that only their mean says anything."""
        return FOLD in self.repeats or SPLIT_SEED in self.repeats

    @property
    def noun(self) -> str:
        """For a setting's runs."""
        return _NOUNS.get(self.repeats, "runs")

    @property
    def title(self) -> str:
        if self.is_one_setting:
            return f"{self.monitor} over {len(self.settings[0].scored + self.settings[0].unscored)} {self.noun}"
        figure = f"the mean over {self.noun} of " * bool(self.repeats) + self.monitor
        return f"Ranked by {figure}" if self.is_comparable else f"Not ranked: {figure}, on different validation samples"

    @property
    def is_one_setting(self) -> bool:
        """Whether only the folds or splits vary."""
        return self.over_splits and len(self.settings) == 1

    def merit(self, setting: Setting) -> tuple[float, float]:
        """Of one that has a score. Less is better."""
        return Merit(self.monitor, self.maximise).of(summary.metrics for _, summary in setting.scored)

    def metrics(self) -> dict[str, float]:
        """Those of the sweep: the winner's, or over splits the best setting's means, each with its deviation."""
        if not (best := self.best) or not self.over_splits:
            return dict(best.shown.metrics) if best else {}
        found: dict[str, float | None] = {}
        for name in (name for name in best.shown.metrics if all(name in each.metrics for _, each in best.scored)):
            found |= {name: best.mean(name), f"{name}_std": best.deviation(name)}
        return {name: value for name, value in found.items() if value is not None}

    def rows(self) -> list[Row]:
        has_verdicts = any(setting.verdict for setting in self.settings)
        has_pruned = any(setting.status == "pruned" for setting in self.settings)
        is_comparable, rows = self.is_comparable, []
        for setting in self.settings:
            row: Row = {"rank": str(setting.rank) if setting.rank else None}
            if not is_comparable:
                row["validation"] = f"set {setting.validation + 1}" if setting.scored else None
            row |= _cells(setting.varied) | self._figures(setting)
            if row.get(_RATE) == AUTO and setting.shown.base_lr:
                row[_RATE] = f"{AUTO} ({setting.shown.base_lr:g})"
            if has_verdicts:
                row["verdict"] = setting.verdict
            if has_pruned:
                row["iterations"] = f"{setting.shown.iterations:,}" if setting.shown.iterations else None
            rows.append(row | {"run": setting.shown.run_id or setting.shown.run_key, "status": setting.status})
        return rows

    def _figures(self, setting: Setting) -> Row:
        """A pruned one has those of its last validation."""
        figure = setting.shown.metrics.get if setting.status == "pruned" else setting.mean
        row: Row = {self.monitor: figure(self.monitor)}
        if self.repeats:
            row |= {"deviation": setting.deviation(self.monitor), self.noun: str(len(setting.scored))}
        return row | {"val/loss": figure("val/loss")}

    def repeat_rows(self) -> list[Row]:
        """In place of a ranking of one setting: each of its folds or splits, and then their mean and deviation."""
        if not self.is_one_setting:
            return []
        (setting,), metrics = self.settings, dict.fromkeys([self.monitor, "val/loss"])
        rows: list[Row] = [
            _cells([each for each in varied if each.key in REPEATS])
            | {name: summary.metrics.get(name) if summary.status != "failed" else None for name in metrics}
            | {
                "run": summary.run_id or summary.run_key,
                "status": "failed" if summary.status == "failed" else "finished",
            }
            for varied, summary in sorted(
                [*setting.scored, *setting.unscored], key=lambda each: _trial_scores(each).place
            )
        ]
        for title, figure in {"mean": setting.mean, "deviation": setting.deviation}.items():
            rows.append(
                dict.fromkeys(rows[0]) | {next(iter(rows[0])): title} | {name: figure(name) for name in metrics}
            )
        return rows


def _cells(varied: Sequence[Override]) -> Row:
    return {each.key: each.value_text for each in varied}


def rank(trials: Sequence[Tried], monitor: str, maximise: bool) -> Ranking:
    merit = Merit(monitor, maximise)
    everyone = group_by_setting(map(_trial_scores, trials), merit)
    lists, settings = standings(everyone, merit), []
    for validation, own in enumerate(lists):
        verdicts = _verdicts(own, monitor) if len(lists) == 1 else {}
        for place, each in enumerate(own):
            ranked = place + 1 if len(lists) == 1 else None
            settings.append(_setting(each, monitor, rank=ranked, verdict=verdicts.get(place), validation=validation))

    def how_far(setting: Setting) -> tuple[bool, bool, int, tuple[float, float]]:
        last = setting.shown
        if setting.status != "pruned" or monitor not in last.metrics:
            return "failed" in setting.status, setting.status == "pruned", 0, (0, 0)
        return False, True, -(last.iterations or 0), merit.of([last.metrics])

    settings += sorted((_setting(each, monitor) for each in everyone if not each.scored), key=how_far)
    swept = {each.key for varied, _ in trials for each in varied}
    return Ranking(monitor, maximise, settings, tuple(key for key in REPEATS if key in swept))


def _trial_scores(trial: Tried) -> TrialScores[Tried]:
    varied, summary = trial
    metrics = summary.metrics if summary.is_trained else {}
    return TrialScores(trial, " ".join(map(str, varied)), summary.validation, metrics)


def _setting(
    own: SettingScores[Tried],
    monitor: str,
    rank: int | None = None,
    verdict: Comparison | None = None,
    validation: int = 0,
) -> Setting:
    scored, unscored = [each.run for each in own.scored], [each.run for each in own.unscored]
    varied, ends = (scored or unscored)[0][0], [summary.status for _, summary in unscored]
    if failed := ends.count("failed"):
        status = f"{failed} failed" if len(scored + unscored) > 1 else "failed"
    else:
        status = "finished" if scored else "pruned" if "pruned" in ends else f"no {monitor}"
    rest = tuple(each for each in varied if each.key not in REPEATS)
    return Setting(rest, scored, unscored, status, rank, verdict, validation)


def _verdicts(ranked: Sequence[SettingScores[Tried]], monitor: str) -> dict[int, Comparison]:
    """By their places, for the settings that have all the runs that the best has. Empty unless all those pair."""
    runs = [{each.place: each.run[1] for each in own.scored} for own in ranked]
    found = {place: measured(own, monitor) for place, own in enumerate(runs) if own.keys() == runs[0].keys()}
    best, others = found.pop(0), [each for each in found.values() if each]
    if not best or not found or len(others) < len(found) or not all(map(best.pairs_with, others)):
        return {}
    verdicts: dict[int, Comparison] = {0: "best"}
    for place, is_clear in zip(found, told_apart(best, others), strict=True):
        verdicts[place] = "worse" if is_clear else "as good"
    return verdicts
