"""What a sweep found: into its record and its folder."""

import functools
import time
from collections.abc import Iterator, Sequence

from orchestrator.process import is_guest
from orchestrator.sweeps import commands, remarks
from orchestrator.sweeps.edges import Edge, edges
from orchestrator.sweeps.folds import on_all_data, write_predictions
from orchestrator.sweeps.page import linked_runs, page_path, write_page
from orchestrator.sweeps.ranking import Ranking, rank
from orchestrator.sweeps.trials import Result, SweepCommand
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import best_trial, mark_reported
from orchestrator.workspace.records import RunRecord, SweepRecord, read_run
from orchestrator.workspace.standings import FOLD


def conclude(workspace: Workspace, record: SweepRecord, results: Sequence[Result], command: SweepCommand) -> Ranking:
    """Saves only what has changed, since a changed record is published again."""
    ranking = rank([(each.varied, summary) for each, summary in results], record.monitor, record.maximise)
    before, space = record.model_copy(deep=True), command.space
    _set_status(record, results, space.is_search)
    record.table, record.metrics, record.winner = ranking.rows(), ranking.metrics(), None
    record.runs = linked_runs(ranking)
    at_edges, best = [], _of_best(ranking, results)
    if ranking.winner:
        varied, winner = ranking.winner
        record.winner, record.pipeline = winner.run_key, winner.pipeline
        at_edges = edges(ranking, space.axes, functools.partial(commands.can_run, space, varied))
    record.remarks = [*_remarks(workspace, ranking, results, space.is_search), *map(remarks.of_edge, at_edges)]
    suggested = {} if is_guest() else _commands(workspace, ranking, best, command, at_edges)
    page = page_path(workspace, record)
    if record != before:
        page.unlink(missing_ok=True)  # First, so that a kill leaves no page of an earlier result.
        record.commands, record.ended = suggested, time.time()
        record.save(workspace)
    write_predictions(record.results(workspace), best)
    if not page.exists():
        write_page(workspace, record, ranking, space.axes)
    mark_reported(workspace, record)
    record.commands = suggested  # For the console. Another `device` or launcher is no reason to save them.
    return ranking


def failures(results: Sequence[Result], is_search: bool) -> list[Result]:
    """In a search, a trial that diverges has done its job, as long as another has finished."""
    excused = is_search and any(summary.is_trained for _, summary in results)
    return [(trial, end) for trial, end in results if end.status == "failed" and not (end.diverged and excused)]


def _set_status(record: SweepRecord, results: Sequence[Result], is_search: bool) -> None:
    failed = len(failures(results, is_search))
    record.status = "finished" if any(summary.is_trained for _, summary in results) else "failed"
    record.reason = f"{failed} of {len(results)} trials failed" if failed else None


def _of_best(ranking: Ranking, results: Sequence[Result]) -> list[Result]:
    """The best setting's results, in the order of the trials."""
    own = {id(summary) for _, summary in ranking.best.scored + ranking.best.unscored} if ranking.best else set()
    return [(candidate, summary) for candidate, summary in results if id(summary) in own]


def _remarks(workspace: Workspace, ranking: Ranking, results: Sequence[Result], is_search: bool) -> Iterator[str]:
    if is_search:
        yield remarks.of_search(ranking)
    if ranking.best:
        yield from remarks.of_best(ranking, ranking.best)
    if not ranking.is_comparable:
        by_pipeline: dict[str, list[RunRecord]] = {}
        for _, summary in results:
            if summary.run_key and (run := read_run(workspace, summary.run_key)) and run.status == "finished":
                by_pipeline.setdefault(run.pipeline, []).append(run)
        meant = {pipeline: best_trial(runs) for pipeline, runs in by_pipeline.items()}
        yield from remarks.of_unranked(ranking, {pipeline: run.trial or run.name for pipeline, run in meant.items()})


def _commands(
    workspace: Workspace, ranking: Ranking, best: Sequence[Result], command: SweepCommand, at_edges: Sequence[Edge]
) -> dict[str, str]:
    """Not for a Python program, whose pipeline and samples may be in no file."""
    if not ranking.winner:
        return {}
    varied = ranking.winner[0]
    if FOLD in ranking.repeats:
        which = "it" if ranking.is_one_setting else "the best setting"
        found = {f"Train {which} on all the data": commands.alone(command, varied, on_all_data(workspace, best))}
    else:
        which = "The first split" if ranking.is_one_setting else "The winner"
        found = {f"{which} on its own": commands.alone(command, varied)}
    return found | ({"Extend the range": commands.extended(command, varied, at_edges)} if at_edges else {})
