"""Writes report.html, which needs no other file, and beside it its pictures and the predictions."""

import base64
import math
from pathlib import Path
from typing import Any

import jinja2
import yaml
from markupsafe import Markup, escape

from orchestrator.report import pictures, plots
from orchestrator.report.content import Report
from orchestrator.report.curves import curves_of
from orchestrator.report.measures import as_classifier, measure
from orchestrator.report.predictions import write_predictions
from orchestrator.report.sections import MOST_CLASSES, build_section
from orchestrator.report.verdicts import judge


def write_report(folder: Path, report: Report) -> None:
    labels = as_classifier(report.labels, list(report.splits.values()))
    measures = {name: measure(labels, split) for name, split in report.splits.items()}
    sections = [
        build_section(name, labels, split, measures[name], report.class_counts) for name, split in report.splits.items()
    ]
    curves = curves_of(report.events)
    convergence = plots.convergence(curves, report.best_iteration) if curves else None
    samples = pictures.grid(report.samples)
    iterations = max((event.iteration for event in report.events), default=None)
    earlier = None if report.final_iteration == iterations else report.final_iteration
    page = _template().render(
        report=report,
        labels=labels,
        sections=sections,
        verdicts=judge(curves, measures.get("val"), earlier),
        iterations=iterations,
        earlier=earlier,
        convergence=convergence,
        samples=samples,
        settings=yaml.safe_dump(dict(report.settings), sort_keys=False, allow_unicode=True, default_flow_style=None),
        most_classes=MOST_CLASSES,
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
    write_predictions(folder / "predictions.csv", labels, report.splits)
    chart = "scatter" if labels.task == "regress" else "confusion"
    charts = {chart if section.name == "val" else f"{chart}_{section.name}": section.chart for section in sections}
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
