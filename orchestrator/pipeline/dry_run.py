"""Which stages a command would run, and the disk that they would take."""

from rich.filesize import decimal

from orchestrator.pipeline.final_weights import finished
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.stages.stage import TRAIN, result_stages, stage_table
from orchestrator.pipeline.summary import StageSummary, Summary
from orchestrator.workspace.disk import free_bytes
from orchestrator.workspace.observer import Observer


def dry_run(plan: Plan, options: RunOptions, observer: Observer, summary: Summary) -> None:
    summary.status, summary.iterations = "planned", plan.schedule.max_iter
    plan = plan.with_result(None if options.forces(TRAIN) else finished(plan, needs_weights=options.force is not None))
    rows, needed = [], 0
    for name, stage in stage_table().items():
        if options.reaches(name):
            is_known = plan.trained is not None or stage not in result_stages()
            cached = is_known and stage.is_done(plan) and not options.forces(name)
            summary.stages[name] = StageSummary(cached=cached, path=str(plan.folder(name)) if is_known else None)
            size = 0 if cached else stage.disk_bytes(plan)
            needed += size
            rows.append([name, "cached" if cached else "to run", decimal(size) if size else ""])
    observer.table("Stages", ["stage", "state", "disk"], rows)
    free = free_bytes(plan.workspace.root)
    tell = observer.warn if needed > free else observer.note
    tell(f"Disk: up to {decimal(needed)} needed in {plan.workspace.root}, {decimal(free)} free")
