"""A run's last lines: its figures, and what to type next."""

import shlex

from orchestrator.pipeline.summary import Summary
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer


def tell_result(summary: Summary, observer: Observer) -> None:
    held_out = {name: value for name, value in summary.metrics.items() if not name.startswith("train/")}
    figures = ", ".join(f"{name} {value:.4g}" for name, value in (held_out or summary.metrics).items())
    reason = f" ({summary.reason})" if summary.reason else ""
    after = f"After {summary.iterations:,} iteration{'s' * (summary.iterations != 1)}{reason}"
    if summary.final_iteration != summary.iterations:
        after += f", with the best weights, of iteration {summary.final_iteration:,}"
    observer.note(f"{after}: {figures}")
    is_best = summary.final_iteration == summary.best_iteration
    if not is_best and summary.best_value not in (None, summary.metrics.get(summary.monitor or "")):
        best = f"{summary.monitor} {summary.best_value:.4g} at iteration {summary.best_iteration:,}"
        observer.note(f"Best: {best}; `--snapshot best` uses those weights")


def tell_next_steps(summary: Summary, store: Store, observer: Observer) -> None:
    if "evaluate" in summary.stages:
        observer.note(f"Report: {summary.stages['evaluate'].path}/report.html")
    if summary.run_id:
        tell_where(f"run {summary.run_id}", store, observer)
    if "export" in summary.stages:
        tell_how_to_predict(summary, store, observer)


def tell_where(run: str, store: Store, observer: Observer) -> None:
    where = f"open it with: orchestrator ui{_flag(store)}" if store.is_local else f"it is at {store.shown}"
    observer.note(f"MLflow: {run}; {where}")


def tell_how_to_predict(summary: Summary, store: Store, observer: Observer) -> None:
    observer.note(f"Predict: orchestrator predict {summary.run_id or summary.run_key!s:.8} INPUT{_flag(store)}")


def _flag(store: Store) -> str:
    workspace = store.workspace
    return "" if workspace == Workspace.at("workspace") else f" --workspace {shlex.quote(str(workspace.root))}"
