"""The report's charts, as PNG."""

import io
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache, wraps
from typing import Any, ParamSpec

import numpy as np

from orchestrator.report.curves import Curve
from orchestrator.tasks.section import Confusions, PerTarget
from orchestrator.tasks.task import Metric
from orchestrator.training.range_test import ITERATIONS, RangeTest

logging.getLogger("matplotlib").setLevel(logging.ERROR)  # On its first import it announces its font cache.

import matplotlib.style  # noqa: E402
from matplotlib import font_manager, ticker  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402

_COLOURS = {"train": "#2f6fde", "val": "#e8710a"}
_GREY = "#6b7280"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A class may be called $5.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c9ced6",
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 10,
    "axes.labelcolor": _GREY,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "grid.color": "#eceef2",
    "legend.frameon": False,
}
_LONGEST_NAME = 18
_MOST_NAMED = 30
_MOST_POINTS = 3000
_Arguments = ParamSpec("_Arguments")


def _png(draw: Callable[_Arguments, Figure]) -> Callable[_Arguments, bytes]:
    @wraps(draw)
    def rendered(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> bytes:
        with matplotlib.style.context(["default", _STYLE]):
            content = io.BytesIO()
            draw(*args, **kwargs).savefig(content, format="png", dpi=130)
        return content.getvalue()

    return rendered


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap())


def drawable(names: Sequence[str]) -> list[str]:
    """Names as a chart can show them. One that its font lacks, such as Chinese, gives way to its position."""
    short = (name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…" for name in names)
    return [name if _glyphs().issuperset(map(ord, name)) else f"#{index}" for index, name in enumerate(short)]


@_png
def convergence(curves: Mapping[str, Curve], quality: str, metric: Metric, best_iteration: int | None) -> Figure:
    """`quality` names the metric that is drawn beside the loss."""
    panels = [("Loss", ["train/loss", "val/loss"])]
    if {f"train/{quality}", f"val/{quality}"} & set(curves):
        panels.append((metric.title, [f"train/{quality}", f"val/{quality}"]))
    widths = [3] * len(panels)
    if "lr" in curves:
        panels.append(("Learning rate", ["lr"]))
        widths.append(2)
    figure = Figure(figsize=(10.5, 3.3), layout="constrained")
    for axes, (title, names) in zip(
        figure.subplots(1, len(panels), squeeze=False, width_ratios=widths)[0], panels, strict=True
    ):
        shown = {name: curves[name] for name in names if name in curves}
        for name, curve in shown.items():
            _draw_curve(axes, name, curve)
        axes.set(title=title, xlabel="iteration")
        axes.grid(True)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(4 if names == ["lr"] else 6, integer=True, steps=[1, 2, 5, 10]))
        values = np.concatenate([curve.values for curve in shown.values()] or [np.ones(1)])
        if title == metric.title and metric.is_share:
            axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
        elif title == "Loss" and values.min() > 0 and values.max() > 30 * values.min():
            axes.set_yscale("log")
            if values.max() < 1000 * values.min():
                axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(ticker.NullFormatter())
        if shown and names != ["lr"]:
            if best_iteration is not None:
                axes.axvline(best_iteration, color=_GREY, linestyle=":", linewidth=1, label="best")
            axes.legend(loc="lower right" if title == metric.title and metric.rises else "upper right")
    return figure


@_png
def range_test(test: RangeTest) -> Figure:
    figure = Figure(figsize=(10.5, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.set(title=f"Mean training loss of the first {ITERATIONS} iterations", xlabel="learning rate", xscale="log")
    rates, losses = np.array(test.tried, float).T
    axes.plot(rates, losses, color=_COLOURS["train"], marker="o", markersize=4, label="tried")
    if len(blown := rates[np.isnan(losses)]):
        at_the_top: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(blown, np.ones_like(blown), "x", color="#c5221f", label="blew up", **at_the_top)
    axes.axhline(test.untrained or 0, color=_GREY, linestyle=":", linewidth=1, label="without updates")
    axes.axvline(test.rate, color=_COLOURS["val"], label=f"chosen: {test.rate:g}")
    marked = sorted({*rates, test.rate})
    axes.set_xticks(marked, [f"{rate:g}" for rate in marked])
    axes.set_xlim(marked[0] / 1.5, marked[-1] * 1.5)
    axes.margins(y=0.15)
    axes.minorticks_off()
    axes.grid(True)
    figure.legend(loc="outside right center")
    return figure


def _draw_curve(axes: Any, name: str, curve: Curve) -> None:
    split = name.partition("/")[0]
    colour = _COLOURS.get(split, _GREY)
    if split == "train" and len(curve.values) >= 50:
        axes.plot(curve.iterations, curve.values, color=colour, alpha=0.2, linewidth=0.8)
        axes.plot(curve.iterations, curve.smoothed(), color=colour, label=split)
    else:
        dotted = len(curve.values) == 1 or (split == "val" and len(curve.values) <= 40)
        axes.plot(curve.iterations, curve.values, color=colour, label=split, marker="o" * dotted, markersize=3)


@_png
def confusion(confusions: Confusions, names: Sequence[str]) -> Figure:
    size = len(names)
    figure = Figure(figsize=(6.4, 5.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="predicted", ylabel="true", aspect="equal")
    axes.spines[["top", "right"]].set_visible(True)
    shares = confusions.count / np.bincount(confusions.true, confusions.count, size)[confusions.true]
    if size > _MOST_NAMED:
        # A cell would be smaller than a pixel, so each is a dot that can still be seen, with the largest on top.
        order = np.argsort(shares, kind="stable")
        dots = axes.scatter(
            confusions.predicted[order],
            confusions.true[order],
            c=shares[order],
            s=max(3.0, (330 / size) ** 2),
            marker="s",
            linewidths=0,
            cmap="viridis_r",
            vmin=0,
            vmax=1,
        )
        axes.set(
            xlim=(-0.5, size - 0.5),
            ylim=(size - 0.5, -0.5),
            xlabel="predicted class, by position",
            ylabel="true class, by position",
        )
        figure.colorbar(dots, shrink=0.7, label="share of the true class", format=ticker.PercentFormatter(1))
        return figure
    matrix = np.zeros((size, size))
    matrix[confusions.true, confusions.predicted] = shares
    axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(size), drawable(names), rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(size), drawable(names))
    for row, column, count, share in zip(confusions.true, confusions.predicted, confusions.count, shares, strict=True):
        colour = "white" if share > 0.5 else "black"
        axes.text(column, row, count, ha="center", va="center", color=colour, size=min(10, 110 / size), in_layout=False)
    return figure


@_png
def predicted_against_true(targets: PerTarget) -> Figure:
    names = drawable(targets.names[:8])
    columns = min(4, len(names))
    rows = -(-len(names) // columns)
    side = 2.6 if columns > 2 else 3.8
    figure = Figure(figsize=(side * columns, side * rows), layout="constrained")
    for target, name in enumerate(names):
        known = np.flatnonzero(~np.isnan(targets.truth[:, target]))
        known = np.random.default_rng(0).choice(known, min(len(known), _MOST_POINTS), replace=False)
        true, predicted = targets.truth[known, target], targets.predicted[known, target]
        axes = figure.add_subplot(rows, columns, target + 1, title=name, xlabel="true", ylabel="predicted")
        axes.scatter(true, predicted, s=9, alpha=0.45, linewidths=0, color=_COLOURS["train"])
        if len(known):
            axes.plot(*[[true.min(), true.max()]] * 2, color=_GREY, linewidth=1)
    return figure
