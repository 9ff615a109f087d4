"""A summary and a table as HTML, for a notebook. They take its fonts and colours, and have no script."""

import base64
import functools
from pathlib import Path
from typing import Any

import jinja2

from orchestrator.errors import figure
from orchestrator.pipeline.summary import Summary
from orchestrator.report import plots, run_charts
from orchestrator.report.curves import curves_of
from orchestrator.tasks.section import Metric
from orchestrator.tracking.tables import shown_safely


def summary_html(summary: Summary) -> str:
    by_split: dict[str, dict[str, str]] = {}
    for name, value in summary.metrics.items():
        split, _, metric = name.partition("/")
        by_split.setdefault(split, {})[metric] = figure(value)
    metrics = list(dict.fromkeys(metric for own in by_split.values() for metric in own))
    rows = [[split, *(own.get(metric, "") for metric in metrics)] for split, own in by_split.items()]
    return str(_macros().summary(summary, ["", *metrics], rows, _chart(summary, metrics)))


def table_html(header: list[str], rows: list[list[str]]) -> str:
    return str(_macros().table(header, rows))


def _chart(summary: Summary, metrics: list[str]) -> str | None:
    if not (curves := curves_of(summary.events)):
        return None
    if "lr" in curves and len(set(curves["lr"].values)) == 1:
        del curves["lr"]
    monitored = (summary.monitor or "").partition("/")[2]
    quality = next((name for name in (monitored, *metrics) if name != "loss"), "")
    drawn = run_charts.convergence(curves, quality, Metric(quality.capitalize(), False), summary.best_iteration)
    return base64.b64encode(plots.side_by_side(drawn)).decode() if drawn else None


@functools.cache
def _macros() -> Any:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: shown_safely(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("display.html").module
