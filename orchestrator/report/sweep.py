"""A sweep's page, which needs no other file."""

from collections import Counter

from orchestrator.report import sweep_charts
from orchestrator.report.sweep_data import SweepReport, TrialView
from orchestrator.report.templating import template


def sweep_page(report: SweepReport) -> str:
    trials, failures = report.trials, dict[str, list[TrialView]]()
    for trial in trials:
        if trial.outcome in ("diverged", "failed"):
            failures.setdefault(trial.reason or "No reason was recorded.", []).append(trial)
    has_scores = any(trial.score is not None for trial in trials)
    shown = report.best if report.keys else report.settings[0]
    repeats = report.repeats if shown and shown.scores else []
    page = template("sweep.html").render(
        report=report,
        shown=shown,
        outcomes=Counter(trial.outcome for trial in trials),
        iterations=sum(trial.iterations for trial in trials),
        columns=_columns(report),
        titles={key.key: key.title for key in [*report.keys, *report.repeats]},
        curves=sweep_charts.curves(report),
        against=[sweep_charts.against(report, key) for key in report.keys if has_scores],
        over_repeats=[sweep_charts.over_repeats(report, shown, key) for key in repeats if shown],
        map=sweep_charts.grid_map(report),
        failures=failures,
    )
    return page.encode(errors="replace").decode()  # A path need not be valid UTF-8.


def _columns(report: SweepReport) -> list[str]:
    """Those that hold anything. The metric comes second, where a phone shows it without scrolling."""
    rows = report.repeat_rows or report.rows
    first, *rest = dict.fromkeys(name for row in rows for name in row)
    filled = [name for name in rest if any(row.get(name) is not None for row in rows)]
    return [first, *sorted(filled, key=lambda name: name not in (report.monitor, "deviation"))]
