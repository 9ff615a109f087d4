"""export: the final weights, with the graph, preprocessing and class names, as one folder."""

from pathlib import Path

from orchestrator.pipeline.plan import Plan
from orchestrator.stages.endings import Trained, exported, final_weights
from orchestrator.stages.mean import model_of
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.observer import Observer


def run(plan: Plan, trained: Trained, observer: Observer, force: bool) -> bool:
    def build(folder: Path) -> None:
        model_of(plan, final_weights(plan, trained)).save(folder)

    def is_sound(folder: Path) -> bool:
        return exported(plan, trained) is not None

    key = plan.result_key("export", trained.sha256)
    return ensure(plan.workspace, "export", key, build, observer, force=force, is_sound=is_sound)
