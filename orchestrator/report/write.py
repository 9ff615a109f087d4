"""Writes report.html, which needs no other file, and beside it its pictures and the predictions."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml
from markupsafe import Markup, escape

from orchestrator.errors import Finding
from orchestrator.inference.predictions import write_comparison
from orchestrator.network.build import Network
from orchestrator.network.costs import costs_of
from orchestrator.report import pictures, plots
from orchestrator.report.curves import curves_of
from orchestrator.report.diagram import network_svg
from orchestrator.report.sections import MOST_CLASSES, SplitView
from orchestrator.report.verdicts import verdicts
from orchestrator.tasks.section import ScoredSplit, Section
from orchestrator.tasks.task import ACCURACY, Task
from orchestrator.workspace.journal import Event


@dataclass(frozen=True)
class Report:
    title: str
    task: Task
    splits: Mapping[str, ScoredSplit] = field(default_factory=dict)
    """Under `val` and `test`, as present."""
    events: Sequence[Event] = ()
    findings: Sequence[Finding] = ()
    network: Network | None = None
    samples: np.ndarray | None = None
    """A training batch as the network sees it: N×H×W×C floats, colour as BGR."""
    class_counts: Sequence[int] | None = None
    """The training samples of each class, by output index."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The resolved pipeline file."""
    monitor: str | None = None
    best_iteration: int | None = None
    final_iteration: int | None = None
    """That of the weights which were scored."""


def write_report(folder: Path, report: Report) -> None:
    task = report.task.for_report(list(report.splits.values()))
    sections = {name: task.section(split) for name, split in report.splits.items()}
    views = [SplitView(name, split, sections[name], report.class_counts) for name, split in report.splits.items()]
    curves = curves_of(report.events)
    quality = next(iter(task.metrics.items()), ("accuracy", ACCURACY))
    convergence = plots.convergence(curves, *quality, report.best_iteration) if curves else None
    samples = pictures.grid(report.samples)
    iterations = max((event.iteration for event in report.events), default=None)
    earlier = None if report.final_iteration == iterations else report.final_iteration
    page = _template().render(
        report=report,
        facts=task.facts,
        views=views,
        verdicts=verdicts(curves, sections.get("val", Section()), earlier),
        iterations=iterations,
        earlier=earlier,
        convergence=convergence,
        samples=samples,
        costs=costs_of(report.network) if report.network else [],
        diagram=Markup(network_svg(report.network, report.title)) if report.network else None,
        settings=yaml.safe_dump(dict(report.settings), sort_keys=False, allow_unicode=True, default_flow_style=None),
        most_classes=MOST_CLASSES,
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
    # A name that is not valid UTF-8 keeps its bytes, so that it still names its file.
    with (folder / "predictions.csv").open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        write_comparison(file, report.splits, task)
    charts = {
        kind if view.name == "val" else f"{kind}_{view.name}": chart
        for view in views
        for kind, chart in view.charts.items()
    }
    for name, content in {"converge": convergence, "samples": samples, **charts}.items():
        if content:
            (folder / f"{name}.png").write_bytes(content)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "shown": _shown, "with_code": _with_code}
    return environment.get_template("report.html")


def _embedded(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _shown(number: Any, form: str = ",") -> str:
    return "–" if number is None or math.isnan(number) else format(number, form)


def _with_code(text: str) -> Markup:
    """What messages put between backticks, set as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    return Markup("").join(Markup("<code>{}</code>").format(part) if i % 2 else part for i, part in enumerate(parts))
