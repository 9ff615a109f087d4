"""Which stages a command would run, and the disk that they would take."""

from rich.filesize import decimal

from orchestrator.data.convert import store_bytes
from orchestrator.pipeline.needs import training_bytes
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.schema import RunOptions
from orchestrator.stages.endings import RESULTS, finished
from orchestrator.stages.summary import StageSummary, Summary
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.disk import free_bytes
from orchestrator.workspace.layout import STAGES
from orchestrator.workspace.observer import Observer


def dry_run(plan: Plan, options: RunOptions, observer: Observer, summary: Summary) -> None:
    summary.status, summary.iterations = "planned", plan.schedule.max_iter
    trained = None if options.forces("train") else finished(plan, needs_weights=options.force is not None)
    keys = plan.stage_keys
    if trained:
        keys |= {stage: plan.result_key(stage, trained.sha256) for stage in RESULTS}
    sizes = {"convert": store_bytes(plan.scan, plan.pipeline.convert), "train": training_bytes(plan)}

    rows, needed = [], 0
    for stage in filter(options.reaches, STAGES):
        folder = plan.workspace.stage(stage, keys[stage]) if stage in keys else None
        there = trained is not None if stage == "train" else folder is not None and is_whole(folder)
        cached = there and not options.forces(stage)
        summary.stages[stage] = StageSummary(cached=cached, path=str(folder) if folder else None)
        size = 0 if cached else sizes.get(stage, 0)
        needed += size
        rows.append([stage, "cached" if cached else "to run", decimal(size) if size else ""])
    observer.table("Stages", ["stage", "state", "disk"], rows)
    free = free_bytes(plan.workspace.root)
    tell = observer.warn if needed > free else observer.note
    tell(f"Disk: up to {decimal(needed)} needed in {plan.workspace.root}, {decimal(free)} free")
