"""Writes report.html, which needs no other file, and beside it its pictures and the predictions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from markupsafe import Markup

from orchestrator.data.audit.deep import Exhibit
from orchestrator.errors import Finding
from orchestrator.inference.predictions import write_comparison
from orchestrator.network.build import Network
from orchestrator.network.costs import costs_of
from orchestrator.report import pictures, plots, run_charts
from orchestrator.report.curves import curves_of
from orchestrator.report.diagram import panel_svgs
from orchestrator.report.sections import MOST_CLASSES, SplitView, cards_of
from orchestrator.report.templating import template
from orchestrator.report.verdicts import verdicts
from orchestrator.tasks.section import ScoredSplit, Section, Verdict
from orchestrator.tasks.task import ACCURACY, Task
from orchestrator.training.range_test import RangeTest
from orchestrator.workspace.journal import Event
from orchestrator.workspace.outputs import PREDICTIONS, REPORT


@dataclass(frozen=True)
class Report:
    title: str
    task: Task
    splits: Mapping[str, ScoredSplit] = field(default_factory=dict)
    """Under `val` and `test`, as present."""
    mark: str = ""
    """For the browser's tab, since runs may share a name."""
    events: Sequence[Event] = ()
    findings: Sequence[Finding] = ()
    notes: Collection[str] = ()
    """The kinds of finding that call for no action."""
    exhibits: Mapping[str, Sequence[Exhibit]] = field(default_factory=dict)
    """By the kind of finding."""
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


def write_report(folder: Path, report: Report) -> list[Verdict]:
    """Gives what the page begins with."""
    task = report.task.for_report(list(report.splits.values()))
    sections = {name: task.section(split) for name, split in report.splits.items()}
    views = [SplitView(name, split, sections[name], report.class_counts) for name, split in report.splits.items()]
    curves = curves_of(report.events)
    quality = next(iter(task.metrics.items()), ("accuracy", ACCURACY))
    convergence = run_charts.convergence(curves, *quality, report.best_iteration)
    rates = [run_charts.range_test(report.range_test)] if report.range_test and report.range_test.tried else []
    samples = pictures.grid(report.samples)
    iterations = max((event.iteration for event in report.events), default=None)
    earlier = None if report.final_iteration == iterations else report.final_iteration
    first = next(iter(sections.values()), Section())
    on_training = verdicts(curves, sections.get("val", Section()), earlier)
    concluded = [*filter(None, [first.headline]), *on_training, *first.remarks]
    page = template("report.html").render(
        report=report,
        facts=task.facts,
        views=views,
        verdicts=concluded,
        warnings=sum(finding.kind not in report.notes for finding in report.findings),
        exhibits={kind: cards_of(own) for kind, own in report.exhibits.items()},
        iterations=iterations,
        earlier=earlier,
        chosen_on_val=earlier is not None and (report.monitor or "").startswith("val/"),
        convergence=convergence,
        rates=rates,
        samples=samples,
        costs=costs_of(report.network) if report.network else [],
        diagram=list(map(Markup, panel_svgs(report.network, report.title))) if report.network else [],
        settings=yaml.safe_dump(dict(report.settings), sort_keys=False, allow_unicode=True, default_flow_style=None),
        most_classes=MOST_CLASSES,
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / REPORT).write_text(page, encoding="utf-8", errors="replace")
    # A name that is not valid UTF-8 keeps its bytes, so that it still names its file.
    with (folder / PREDICTIONS).open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        write_comparison(file, report.splits, task)
    drawn, files = {"converge": convergence, "range_test": rates}, {"samples": samples}
    for view in views:
        ending = "" if view.name == "val" else f"_{view.name}"
        drawn[f"scatter{ending}"], files[f"confusion{ending}"] = view.scatter, view.confusion
    for name, content in (files | {name: plots.side_by_side(own) for name, own in drawn.items() if own}).items():
        if content:
            (folder / f"{name}.png").write_bytes(content)
    return concluded
