"""convert: each split as a store that training can read quickly."""

from contextlib import AbstractContextManager
from pathlib import Path

from orchestrator.data.convert import convert, open_splits
from orchestrator.data.split import Split
from orchestrator.pipeline.plan import Plan
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.observer import Observer


def run(plan: Plan, observer: Observer, force: bool) -> bool:
    def build(folder: Path) -> None:
        earlier = [] if force else [other for other in folder.parent.iterdir() if other != folder]
        convert(plan.scan, plan.pipeline.convert, folder, earlier, observer)

    return ensure(plan.workspace, "convert", plan.data_keys["convert"], build, observer, force=force, resumable=True)


def splits_of(plan: Plan) -> AbstractContextManager[dict[str, Split]]:
    return open_splits(plan.scan, plan.pipeline.convert, plan.workspace.stage("convert", plan.data_keys["convert"]))
