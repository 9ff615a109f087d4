"""The charts of a run's report."""

from collections.abc import Mapping

import numpy as np

from orchestrator.report.chart import COLOURS, AxisScale, Chart, Dot, Line
from orchestrator.report.curves import Curve
from orchestrator.tasks.section import Metric, PerTarget, Plot
from orchestrator.tasks.task import LOSS
from orchestrator.training.range_test import ITERATIONS, RangeTest

_LOOKS = {"train": "first", "val": "second"}
_MOST_POINTS, _MOST_DOTS = 250, 600
_SMOOTHED_FROM, _DOTTED_UP_TO = 50, 20
_MOST_TARGETS = 8


def convergence(curves: Mapping[str, Curve], quality: str, metric: Metric, best_iteration: int | None) -> list[Chart]:
    """`quality` names the metric that is drawn beside the loss."""
    if not curves:
        return []
    x, charts = AxisScale(0, max(curve.iterations[-1] for curve in curves.values()) or 1, whole=True), []
    for name, own in (("loss", LOSS), (quality, metric)):
        if shown := {split: curves[f"{split}/{name}"] for split in _LOOKS if f"{split}/{name}" in curves}:
            charts.append(_over_iterations(own, shown, x, best_iteration))
    if rate := curves.get("lr"):
        line = Line(_thinned(rate.iterations, rate.values), "other")
        y = AxisScale(0, rate.values.max() or 1)
        charts.append(Chart("Learning rate", "iteration", x, y, [line], [Dot(*line.points[-1], "other")]))
    return charts


def _over_iterations(metric: Metric, curves: Mapping[str, Curve], x: AxisScale, best_iteration: int | None) -> Chart:
    values = np.concatenate([curve.values for curve in curves.values()]).tolist()
    y = AxisScale.of_shares(values) if metric.is_share else AxisScale.around(values, None if metric is LOSS else False)
    chart = Chart(metric.title, "iteration", x, y, legend={_LOOKS[split]: split for split in curves})
    for split, curve in curves.items():
        look, points = _LOOKS[split], _thinned(curve.iterations, curve.values)
        if split == "train" and len(curve.values) >= _SMOOTHED_FROM:
            chart.lines.append(Line(points, f"{look} faint"))
            points = _thinned(curve.iterations, curve.smoothed())
        chart.lines.append(Line(points, look))
        if len(points) <= (_DOTTED_UP_TO if split == "val" else 1):
            chart.dots += [Dot(*point, look) for point in points]
    if best_iteration is not None:
        chart.lines.insert(0, Line([(best_iteration, y.low), (best_iteration, y.high)], "guide"))
        chart.legend["guide"] = "best"
    return chart


def _thinned(across: np.ndarray, values: np.ndarray) -> list[tuple[float, float]]:
    kept = np.linspace(0, len(values) - 1, min(len(values), _MOST_POINTS)).round().astype(int)
    return list(zip(across[kept].tolist(), values[kept].tolist(), strict=True))


def range_test(test: RangeTest) -> Chart:
    tried, untrained = [(rate, loss) for rate, loss in test.tried if loss is not None], test.untrained or 0
    x = AxisScale.around([test.rate, *(rate for rate, _ in test.tried)], log=True)
    y = AxisScale.around([untrained, *(loss for _, loss in tried)])
    lines = [
        Line([(x.low, untrained), (x.high, untrained)], "guide"),
        Line([(test.rate, y.low), (test.rate, y.high)], "second"),
        Line(tried, "first"),
    ]
    dots = [Dot(rate, y.high, "diverged") if loss is None else Dot(rate, loss, "first") for rate, loss in test.tried]
    legend = {"first": "tried", "second": f"chosen: {test.rate:g}", "guide": "without updates"}
    note = "A cross is a rate that blew up." * (len(tried) < len(test.tried))
    return Chart(f"Mean loss of the first {ITERATIONS} iterations", "learning rate", x, y, lines, dots, note, legend)


def predicted_against_true(targets: PerTarget) -> list[Chart]:
    charts = []
    for target, name in enumerate(targets.names[:_MOST_TARGETS]):
        known = np.flatnonzero(np.isfinite(targets.truth[:, target] + targets.predicted[:, target]))
        known = np.random.default_rng(0).choice(known, min(len(known), _MOST_DOTS), replace=False)
        true, predicted = targets.truth[known, target].tolist(), targets.predicted[known, target].tolist()
        scale = AxisScale.around([*true, *predicted])
        diagonal = Line([(scale.low, scale.low), (scale.high, scale.high)], "guide")
        dots = [Dot(*point, "point") for point in zip(true, predicted, strict=True)]
        charts.append(Chart(f"Predicted against true: {name}", "true", scale, scale, [diagonal], dots))
    return charts


def of_plot(plot: Plot) -> Chart:
    whole = AxisScale.of_shares([0, 1])
    up = np.concatenate([values for _, values in plot.lines.values()]).tolist()
    chart = Chart(plot.title, plot.x_title, whole, whole if plot.from_zero else AxisScale.of_shares(up))
    chart.lines += [Line([(0, 0), (1, 1)], "guide")] * plot.diagonal
    for look, (name, line) in zip(COLOURS, plot.lines.items(), strict=False):
        chart.lines.append(Line(points := _thinned(*line), look, name))
        chart.legend |= {look: name} if name else {}
        marked = [plot.marks[name]] if name in plot.marks else points * (plot.diagonal or len(points) == 1)
        chart.dots += [Dot(*point, look, name) for point in marked]
    return chart
