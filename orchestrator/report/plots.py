"""Charts as PNG: for the files beside the report, for a notebook, and where a page would be too large."""

import io
import logging
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, ParamSpec

import numpy as np

from orchestrator.report.chart import COLOURS, Chart
from orchestrator.tasks.section import Confusions

logging.getLogger("matplotlib").setLevel(logging.ERROR)  # On its first import it announces its font cache.

import matplotlib.style  # noqa: E402
from matplotlib import font_manager, ticker  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402

_COLOURS = COLOURS | {"point": COLOURS["first"], "diverged": "#c5221f"}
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
    "legend.edgecolor": "none",
}
_LONGEST_NAME = 18
_MOST_NAMED = 30
_IN_A_ROW = 3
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


def drawable(names: Sequence[str], longest: int = _LONGEST_NAME) -> list[str]:
    """Names as a chart can show them. One that its font lacks, such as Chinese, gives way to its position."""
    short = (name if len(name) <= longest else name[: longest - 1] + "…" for name in names)
    return [name if _glyphs().issuperset(map(ord, name)) else f"#{index}" for index, name in enumerate(short)]


@_png
def side_by_side(charts: Sequence[Chart]) -> Figure:
    columns = min(_IN_A_ROW, len(charts))
    rows = -(-len(charts) // columns)
    figure = Figure(figsize=(max(5.5, 3.5 * columns), 3.3 * rows), layout="constrained")
    for place, (chart, title) in enumerate(zip(charts, drawable([each.title for each in charts], 44), strict=True), 1):
        axes = figure.add_subplot(rows, columns, place, title=title, xlabel=chart.x_title)
        for line in filter(lambda line: line.points, chart.lines):
            look, *more = line.look.split()
            style = {"alpha": 0.25, "linewidth": 0.8} if more else {"label": chart.legend.get(look)}
            dashes = ":" if look == "guide" else "-"
            axes.plot(*zip(*line.points, strict=True), dashes, color=_COLOURS.get(look, _GREY), **style)
        for look in dict.fromkeys(dot.look for dot in chart.dots):
            x, y = zip(*((dot.x, dot.y) for dot in chart.dots if dot.look == look), strict=True)
            sign, size = ("x", 6) if look == "diverged" else ("o", 3)
            axes.plot(
                x, y, sign, color=_COLOURS.get(look, _GREY), markersize=size, alpha=0.45 if look == "point" else 1
            )
        for name, scale in (("x", chart.x), ("y", chart.y)):
            values, labels = [value for value, _ in scale.labelled], [label for _, label in scale.labelled]
            axes.set(**{f"{name}scale": "log" if scale.log else "linear"})
            getattr(axes, f"set_{name}ticks")(values, labels, rotation=30 * (name == "x" and scale.is_crowded))
        axes.minorticks_off()
        axes.grid(True)
        if chart.legend:
            axes.legend()
    return figure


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
