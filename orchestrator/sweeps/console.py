"""A sweep's trials and its result on the console."""

from collections.abc import Sequence

from orchestrator.errors import counted, rounded
from orchestrator.pipeline.description import tell_how_to_predict, tell_where
from orchestrator.sweeps.page import page_path
from orchestrator.sweeps.ranking import Ranking
from orchestrator.sweeps.trials import Result, SweepCommand
from orchestrator.tracking.store import Store
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import SweepRecord

ID_LENGTH = 8
_MOST_ROWS = 20
"""Of a search. A grid's values were all asked for, so all are shown."""


def tell_trials(results: Sequence[Result], observer: Observer) -> None:
    """For a sweep that trained nothing. A folder that trials share is counted for the first of them."""
    rows, seen = [], set()
    for number, (candidate, summary) in enumerate(results, 1):
        stages = summary.stages.items()
        work = [name for name, stage in stages if not stage.cached and (stage.path is None or stage.path not in seen)]
        seen |= {stage.path for _, stage in stages}
        iterations = f"{summary.iterations:,}" if summary.iterations else ""
        rows.append([str(number), candidate.name, iterations, ", ".join(work) or "none"])
    planned = results[0][1].status == "planned"
    header = ["trial", "settings", "iterations", "stages to run" if planned else "stages done"]
    observer.table(f"{len(results)} trials", header, rows)


def tell_ranking(
    ranking: Ranking, record: SweepRecord, command: SweepCommand, store: Store, parent: str | None, observer: Observer
) -> None:
    rows = ranking.repeat_rows() or ranking.rows()
    shown = rows[:_MOST_ROWS] if command.space.is_search and len(ranking.settings) > _MOST_ROWS else rows
    observer.table(ranking.title, list(rows[0]), [[_cell(*each) for each in row.items()] for row in shown])
    if more := len(rows) - len(shown):
        observer.note(f"The sweep's page has {counted(more, 'more row')}.")
    for remark in record.remarks:
        observer.note(remark)
    for verdict in ranking.winner[1].verdicts if ranking.winner else ():  # The best may still be no good.
        observer.note(f"The winner's run: {verdict}")
    observer.note(f"Report: {page_path(store.workspace, record)}")
    if parent:
        tell_where(f"parent run {parent}", store, observer)
    for purpose, text in record.commands.items():
        observer.note(f"{purpose}: {text}")
    if ranking.winner:
        tell_how_to_predict(ranking.winner[1], store, observer, command.space.options.plugins)


def _cell(column: str, value: str | float | None) -> str:
    if isinstance(value, float):
        return rounded(value)
    return (value or "")[: ID_LENGTH if column == "run" else None]
