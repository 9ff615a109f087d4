"""scan: the samples, their labels and the split. Planning has found them; this stage stores them."""

from orchestrator.pipeline.plan import Plan
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.observer import Observer


def run(plan: Plan, observer: Observer, force: bool) -> bool:
    return ensure(plan.workspace, "scan", plan.data_keys["scan"], plan.scan.save, observer, force=force)
