"""A sweep's last lines: its table, and what to type next."""

import shlex
from collections.abc import Sequence

from orchestrator.pipeline.closing import tell_how_to_predict, tell_where
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.summary import Summary
from orchestrator.sweeps.ranking import Ranking
from orchestrator.sweeps.trials import Candidate
from orchestrator.tracking.store import Store
from orchestrator.workspace.observer import Observer

_ID_LENGTH = 8


def tell_trials(results: Sequence[tuple[Candidate, Summary]], observer: Observer) -> None:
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


def tell_ranking(ranking: Ranking, typed: list[str], store: Store, parent: str | None, observer: Observer) -> None:
    rows = ranking.rows()
    cells = [[_cell(column, value) for column, value in row.items()] for row in rows]
    title = f"Ranked by {'the mean over seeds of ' * ranking.over_seeds}{ranking.monitor}"
    observer.table(title, list(rows[0]), cells)
    if parent:
        tell_where(f"parent run {parent}", store, observer)
    if ranking.winner:
        varied, winner = ranking.winner
        chosen = {each.key: str(each) for each in varied}
        once = RunOptions.model_fields.keys() - {"workspace", "device"}
        keys = [text.lstrip("+").partition("=")[0] for text in typed]
        again = [chosen.get(key, text) for key, text in zip(keys, typed, strict=True) if key not in once]
        observer.note(f"The winner on its own: {shlex.join(['run', *again])}")
        tell_how_to_predict(winner, store, observer)


def _cell(column: str, value: str | float | None) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return (value or "")[: _ID_LENGTH if column == "run" else None]
