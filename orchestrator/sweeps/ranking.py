"""Trials in order of merit, and their table. Those that differ only in `seed` are one setting, measured again."""

import shlex
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.config.overrides import Override
from orchestrator.pipeline.description import tell_how_to_predict, tell_where
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.summary import Summary
from orchestrator.process import is_guest
from orchestrator.sweeps.trials import Candidate, SweepCommand
from orchestrator.tracking.store import Store
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import SweepRecord

Row = dict[str, str | float | None]
_ID_LENGTH = 8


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


def tell_trials(results: Sequence[tuple[Candidate, Summary]], observer: Observer) -> None:
    """For a sweep that trained nothing. A folder that trials share is counted for the first of them."""
    rows, seen = [], set()
    for number, (candidate, summary) in enumerate(results, 1):
        stages = summary.stages.items()
        work = [name for name, stage in stages if not stage.cached and (stage.path is None or stage.path not in seen)]
        seen |= {stage.path for _, stage in stages}
        iterations = f"{summary.iterations:,}" if summary.iterations else ""
        rows.append([str(number), candidate.name, iterations, ", ".join(work) or "none"])
    planned = results[0][1].status == "planned"
    header = ["trial", "settings", "iterations", "stages to run" if planned else "stages done"]
    observer.table(f"{len(results)} trials", header, rows)


def tell_ranking(
    ranking: Ranking, record: SweepRecord, command: SweepCommand, store: Store, parent: str | None, observer: Observer
) -> None:
    rows, typed, options = ranking.rows(), command.typed, command.options
    cells = [[_cell(column, value) for column, value in row.items()] for row in rows]
    title = f"Ranked by {'the mean over seeds of ' * ranking.over_seeds}{ranking.monitor}"
    observer.table(title, list(rows[0]), cells)
    if parent:
        tell_where(f"parent run {parent}", store, observer)
    if ranking.winner:
        varied, winner = ranking.winner
        chosen = {each.key: str(each) for each in varied}
        once = RunOptions.model_fields.keys() - {"workspace", "device", "plugins"}
        keys = [text.lstrip("+").partition("=")[0] for text in typed]
        again = [chosen.get(key, text) for key, text in zip(keys, typed, strict=True) if key not in once]
        if not is_guest():  # A program's pipeline and samples may be in no file.
            observer.note(f"The winner on its own: {shlex.join(['run', *again])}")
        tell_how_to_predict(winner, store, observer, options.plugins)


def _cell(column: str, value: str | float | None) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return (value or "")[: _ID_LENGTH if column == "run" else None]
