"""export: the final weights, with the graph, preprocessing and class names, as one folder."""

from pathlib import Path

from orchestrator.model.folder import Model
from orchestrator.pipeline.plan import Plan
from orchestrator.stages.endings import Ending, final_snapshot
from orchestrator.stages.mean import preprocessing_of
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.observer import Observer


def run(plan: Plan, ending: Ending, observer: Observer, force: bool) -> bool:
    def build(folder: Path) -> None:
        weights = final_snapshot(plan, ending).weights
        Model(plan.network, preprocessing_of(plan), plan.labels, weights).save(folder)

    key = plan.result_key("export", ending.weights_sha256)
    return ensure(plan.workspace, "export", key, build, observer, force=force)
