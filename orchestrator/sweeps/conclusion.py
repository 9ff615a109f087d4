"""What a sweep found: into its record and its folder, and onto the console."""

import time
from collections.abc import Sequence

from orchestrator.sweeps.ranking import Ranking, rank
from orchestrator.sweeps.trials import Result, SweepCommand
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import mark_reported
from orchestrator.workspace.records import SweepRecord


def conclude(workspace: Workspace, record: SweepRecord, results: Sequence[Result], command: SweepCommand) -> Ranking:
    """Saves only what has changed, since a changed record is published again."""
    ranking = rank([(each.varied, summary) for each, summary in results], record.monitor, record.maximise)
    before, failed = record.model_copy(deep=True), sum(summary.status == "failed" for _, summary in results)
    record.status = "failed" if failed == len(results) else "finished"
    record.reason = f"{failed} of {len(results)} trials failed" if failed else None
    record.table, record.winner, record.metrics = ranking.rows(), None, {}
    if ranking.winner:
        winner = ranking.winner[1]
        record.winner, record.metrics, record.pipeline = winner.run_key, winner.metrics, winner.pipeline
    if record != before:
        record.ended = time.time()
        record.save(workspace)
    mark_reported(workspace, record)
    return ranking
