"""A sweep's charts: the curves together, the metric against each key, and the map of two keys."""

import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from orchestrator.errors import rounded
from orchestrator.report.chart import COLOURS, AxisScale, Chart, Dot, Line
from orchestrator.report.curves import Curve
from orchestrator.report.sweep_data import Progress, SettingView, SweepReport, SweptKey, TrialView

_MOST_CURVES = 48
_MOST_POINTS = 60
_MOST_TIPS = 100
_MOST_MARKED = 8
_SIDE_BY_SIDE = 6
_MAPPED_FIRST = ("solver.base_lr", "solver.batch_size")


class _Drawn(NamedTuple):
    trial: TrialView
    progress: Progress
    look: str


@dataclass(frozen=True)
class Curves:
    charts: list[Chart]
    legend: dict[str, str]
    """What each look means."""
    drawn: int


def curves(report: SweepReport) -> Curves:
    """Against epochs where an iteration is not the same amount of data in every trial."""
    looks, legend = _looks(report)
    drawn = [_Drawn(trial, progress, look) for trial, look in _some(looks) if (progress := trial.progress())]
    lengths = [each.progress.iterations_per_epoch for each in drawn] or [1]
    by_epoch = max(lengths) > 1.02 * min(lengths)  # Folds differ by a sample.
    names = [name for name in {report.monitor: 0, "val/loss": 0, "train/loss": 0} if _having(drawn, name)]
    charts = [_curve_chart(name, _having(drawn, name), by_epoch) for name in names]
    used = {word for each in drawn for word in each.look.split()}
    return Curves(charts, {look: text for look, text in legend.items() if used >= {*look.split()}}, len(drawn))


def _having(drawn: Sequence[_Drawn], name: str) -> list[_Drawn]:
    return [each for each in drawn if name in each.progress.curves]


def _looks(report: SweepReport) -> tuple[list[tuple[TrialView, str]], dict[str, str]]:
    """The leading settings have a colour each. Of a single setting, its trials have."""
    groups = report.settings
    if len(groups) == 1:
        groups = [SettingView(trial.name, [trial], is_best=False) for trial in groups[0].trials]
    looks, legend, colours = [], {}, iter(COLOURS)
    for group in groups:
        colour = next(colours, None) if any(each.outcome == "finished" for each in group.trials) else None
        look = f"{colour or 'other'}{' best' * group.is_best}"
        if colour:
            legend[look] = group.name + ", the best" * group.is_best
        looks += [(each, look if each.outcome == "finished" else each.outcome) for each in group.trials]
    return looks, legend | {"other": "the others", "pruned": "pruned", "diverged": "diverged", "failed": "failed"}


def _some(looks: list[tuple[TrialView, str]]) -> list[tuple[TrialView, str]]:
    """The best, and others from all through the ranking."""
    if len(looks) <= _MOST_CURVES:
        return looks
    half = _MOST_CURVES // 2
    return looks[:half] + [looks[round(at)] for at in np.linspace(half, len(looks) - 1, half)]


def _points(curve: Curve, unit: float) -> list[tuple[float, float]]:
    """Of a long curve, the median of each stretch."""
    stretches = np.array_split(np.arange(len(curve.values)), min(len(curve.values), _MOST_POINTS))
    return [(int(curve.iterations[own[-1]]) / unit, statistics.median(curve.values[own].tolist())) for own in stretches]


def _curve_chart(name: str, drawn: Sequence[_Drawn], by_epoch: bool) -> Chart:
    lines = [
        Line(_points(progress.curves[name], progress.iterations_per_epoch if by_epoch else 1), look, trial.name)
        for trial, progress, look in reversed(drawn)
    ]
    y, note = _metric_scale(name, [[value for _, value in line.points] for line in lines])
    x = AxisScale(0, max(line.points[-1][0] for line in lines) or 1)
    ends = [line for line in lines if line.look in ("pruned", "diverged", "failed") or len(line.points) == 1]
    dots = [Dot(*line.points[-1], line.look, line.tip) for line in ends]
    return Chart(name, "epoch" if by_epoch else "iteration", x, y, lines, dots, note)


def _metric_scale(name: str, series: Sequence[Sequence[float]]) -> tuple[AxisScale, str]:
    """And what to say of the values that it has no room for, since one trial that blew up would flatten the rest."""
    values = [value for each in series for value in each]
    typical = statistics.median_low(max(map(abs, each)) for each in series)
    limit = max(1, typical * (1000 if min(values) > 0 else 10))  # A logarithmic scale has more room.
    usual = [value for value in values if abs(value) <= limit]
    scale = AxisScale.around(usual, log=None if max(usual) > 1 or name.endswith("loss") else False)
    return scale, "Values far from the rest are off the scale." * (len(usual) < len(values))


def against(report: SweepReport, key: SweptKey) -> Chart:
    """A dot for each setting, with its deviation and its trials where it has several."""
    x, place = _key_scale(key)
    y, note = _metric_scale(report.monitor, [[each.score] for each in report.trials if each.score is not None])
    chart, tips = Chart(key.title, key.key, x, y, note=note), len(report.trials) <= _MOST_TIPS
    best_at: dict[float, float] = {}
    sharing, seen = Counter(each.values[key.key] for each in report.settings), Counter[str]()
    for setting in reversed(report.settings):
        text = setting.values[key.key]
        at = place(text)
        if report.repeats and sharing[text] > 1:  # Side by side, so that their spreads can be told apart.
            at = x.moved(at, _SIDE_BY_SIDE * (0.5 - seen[text] / (sharing[text] - 1)))
            seen[text] += 1
        for trial in setting.trials:
            if trial.outcome != "finished" or (report.repeats and trial.score is not None):
                chart.dots.append(_dot(at, trial, "repeat", tips))
        if (mean := setting.mean) is not None:
            look, best_at[place(text)] = "first best" if setting.is_best else "setting", mean
            if setting.deviation:
                chart.lines.append(Line([(at, mean - setting.deviation), (at, mean + setting.deviation)], "spread"))
            chart.dots.append(Dot(at, mean, look, f"{setting.name}: {rounded(mean)}" * (tips or setting.is_best)))
    if not key.searched and len(key.numbers) == len(key.labels) and report.best:
        chart.lines.insert(0, Line(sorted(best_at.items()), "ridge"))
    return chart


def over_repeats(report: SweepReport, setting: SettingView, key: SweptKey) -> Chart:
    """One setting's score on each fold or seed, with the mean and one deviation to either side."""
    places = {text: index for index, text in enumerate(key.labels)}
    mean, deviation = setting.mean or 0, setting.deviation or 0
    levels = [(mean - deviation, "bound"), (mean + deviation, "bound"), (mean, "ridge")]
    x = AxisScale.of_names(list(key.labels.values()))
    y = AxisScale.around([*setting.scores, *(level for level, _ in levels)], log=False)
    lines = [Line([(x.low, level), (x.high, level)], look) for level, look in levels]
    dots = [_dot(places[each.values[key.key]], each, "setting", tip=True) for each in setting.trials]
    title = f"{key.title}, for the best setting" if report.keys else key.title
    return Chart(title, key.key, x, y, lines, dots, "The lines are the mean, and one standard deviation to each side.")


def _dot(at: float, trial: TrialView, finished: str, tip: bool) -> Dot:
    said = trial.outcome if trial.score is None else rounded(trial.score)
    return Dot(
        at, trial.score, finished if trial.outcome == "finished" else trial.outcome, f"{trial.name}: {said}" * tip
    )


def _key_scale(key: SweptKey) -> tuple[AxisScale, Callable[[str], float]]:
    """Names are evenly spaced, and so are a few numbers that a true scale would heap up, such as 0, 1e-4 and 0.1."""
    if key.searched:
        return AxisScale(*key.searched), key.numbers.__getitem__
    if len(key.numbers) == len(key.labels):
        numbers = list(key.numbers.values())
        scales = [AxisScale.around(numbers, log) for log in (False, numbers[-1] >= 4 * numbers[0])]
        scale = min(scales, key=lambda each: max(_gaps(each, numbers)))
        if len(numbers) > _MOST_MARKED and max(_gaps(scale, numbers)) < 50:
            return scale, key.numbers.__getitem__
        if min(_gaps(scale, numbers)) >= 8:
            marked = [(key.numbers[text], label) for text, label in key.labels.items()]
            return AxisScale(scale.low, scale.high, scale.log, marked), key.numbers.__getitem__
    places = {text: float(index) for index, text in enumerate(key.labels)}
    return AxisScale.of_names(list(key.labels.values())), places.__getitem__


def _gaps(scale: AxisScale, numbers: Sequence[float]) -> list[float]:
    """In percent of the chart's width."""
    return [right - left for left, right in itertools.pairwise(map(scale.at, numbers))] or [100]


@dataclass(frozen=True)
class GridMap:
    down: SweptKey
    across: SweptKey
    others: list[SweptKey]
    cells: Mapping[tuple[str, str], SettingView]
    """Of the settings with those two values, the one that ranks highest."""
    strengths: Mapping[float, float]
    """Of the colour of each mean, from 0 to 1."""


def grid_map(report: SweepReport) -> GridMap | None:
    """Of the rate and the batch size, or else of the keys with the most values."""
    if not report.best or len(report.keys) < 2 or any(key.searched for key in report.keys):
        return None
    keys = sorted(report.keys, key=lambda key: (key.key not in _MAPPED_FIRST, -len(key.labels), key.key))
    down, across = sorted(keys[:2], key=lambda key: -len(key.labels))
    cells = {(each.values[down.key], each.values[across.key]): each for each in reversed(report.settings)}
    means = sorted({each.mean for each in cells.values() if each.mean is not None}, reverse=not report.maximise)
    # Half by value and half by rank, so that a trial that learned nothing does not make the rest look alike.
    strengths = {
        mean: ((mean - means[0]) / (means[-1] - means[0]) + place / (len(means) - 1)) / 2 if len(means) > 1 else 1
        for place, mean in enumerate(means)
    }
    return GridMap(down, across, keys[2:], cells, strengths)
