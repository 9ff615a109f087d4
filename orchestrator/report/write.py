"""Writes report.html, which needs no other file, and beside it its pictures and the predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from markupsafe import Markup

from orchestrator.errors import Finding
from orchestrator.inference.predictions import write_comparison
from orchestrator.network.build import Network
from orchestrator.network.costs import costs_of
from orchestrator.report import pictures, plots
from orchestrator.report.curves import curves_of
from orchestrator.report.diagram import network_svg
from orchestrator.report.sections import MOST_CLASSES, SplitView
from orchestrator.report.templating import template
from orchestrator.report.verdicts import verdicts
from orchestrator.tasks.section import ScoredSplit, Section
from orchestrator.tasks.task import ACCURACY, Task
from orchestrator.training.range_test import RangeTest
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
    range_test: RangeTest | None = None


def write_report(folder: Path, report: Report) -> None:
    task = report.task.for_report(list(report.splits.values()))
    sections = {name: task.section(split) for name, split in report.splits.items()}
    views = [SplitView(name, split, sections[name], report.class_counts) for name, split in report.splits.items()]
    curves = curves_of(report.events)
    quality = next(iter(task.metrics.items()), ("accuracy", ACCURACY))
    convergence = plots.convergence(curves, *quality, report.best_iteration) if curves else None
    rates = plots.range_test(report.range_test) if report.range_test and report.range_test.tried else None
    samples = pictures.grid(report.samples)
    iterations = max((event.iteration for event in report.events), default=None)
    earlier = None if report.final_iteration == iterations else report.final_iteration
    page = template("report.html").render(
        report=report,
        facts=task.facts,
        views=views,
        verdicts=verdicts(curves, sections.get("val", Section()), earlier),
        iterations=iterations,
        earlier=earlier,
        convergence=convergence,
        rates=rates,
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
    for name, content in {"converge": convergence, "range_test": rates, "samples": samples, **charts}.items():
        if content:
            (folder / f"{name}.png").write_bytes(content)
