"""Trials in order of merit. Those that differ only in `seed` are one setting, measured several times."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.config.overrides import Override
from orchestrator.pipeline.summary import Summary

Row = dict[str, str | float | None]


@dataclass(frozen=True)
class Setting:
    varied: tuple[Override, ...]
    """Without `seed`."""
    scored: list[tuple[tuple[Override, ...], Summary]]
    """The trials that have the monitored metric, best first."""
    unscored: list[Summary]


@dataclass(frozen=True)
class Ranking:
    monitor: str
    settings: list[Setting]
    over_seeds: bool

    @property
    def winner(self) -> tuple[tuple[Override, ...], Summary] | None:
        return next((setting.scored[0] for setting in self.settings if setting.scored), None)

    def rows(self) -> list[Row]:
        return [self._row(rank, setting) for rank, setting in enumerate(self.settings, 1)]

    def _row(self, rank: int, setting: Setting) -> Row:
        summaries = [summary for _, summary in setting.scored]
        row: Row = {"rank": str(rank) if summaries else None}
        row |= {each.key: str(each).partition("=")[2] for each in setting.varied}
        row[self.monitor] = _mean(summaries, self.monitor)
        if self.over_seeds:
            values = [summary.metrics[self.monitor] for summary in summaries]
            row["deviation"] = statistics.stdev(values) if len(values) > 1 else None
            row["seeds"] = str(len(values))
        row["val/loss"] = _mean(summaries, "val/loss")
        shown = (summaries or setting.unscored)[0]
        row["run"] = shown.run_id or shown.run_key
        row["status"] = self._status(setting)
        return row

    def _status(self, setting: Setting) -> str:
        failed = sum(summary.status == "failed" for summary in setting.unscored)
        if failed:
            return f"{failed} failed" if self.over_seeds else "failed"
        return "finished" if setting.scored else f"no {self.monitor}"


def rank(trials: Sequence[tuple[tuple[Override, ...], Summary]], monitor: str, maximise: bool) -> Ranking:
    """By the final weights, which are what a run's name stands for. A tie goes to the lower validation loss."""

    def merit(summaries: list[Summary]) -> tuple[float, float]:
        value = _mean(summaries, monitor) or 0.0
        return -value if maximise else value, _mean(summaries, "val/loss") or 0.0

    by_setting: dict[str, Setting] = {}
    for varied, summary in trials:
        rest = tuple(each for each in varied if each.key != "seed")
        setting = by_setting.setdefault(repr(rest), Setting(rest, [], []))
        if summary.status != "failed" and monitor in summary.metrics:
            setting.scored.append((varied, summary))
        else:
            setting.unscored.append(summary)
    for setting in by_setting.values():
        setting.scored.sort(key=lambda trial: merit([trial[1]]))
    # A setting that diverged with some seed must not win on the mean of its lucky ones.
    settings = sorted(
        by_setting.values(),
        key=lambda each: (not each.scored, bool(each.unscored), merit([summary for _, summary in each.scored])),
    )
    return Ranking(monitor, settings, any(each.key == "seed" for varied, _ in trials for each in varied))


def _mean(summaries: list[Summary], metric: str) -> float | None:
    values = [summary.metrics[metric] for summary in summaries if metric in summary.metrics]
    return statistics.fmean(values) if values else None
