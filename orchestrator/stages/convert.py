"""convert: each split as a store that training can read quickly."""

from contextlib import AbstractContextManager
from pathlib import Path

from orchestrator.data.convert import convert, open_datasets
from orchestrator.data.dataset import Dataset
from orchestrator.pipeline.plan import Plan
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.observer import Observer


def run(plan: Plan, observer: Observer, force: bool) -> bool:
    def build(folder: Path) -> None:
        earlier = [] if force else [other for other in folder.parent.iterdir() if other != folder]
        convert(plan.scan, plan.pipeline.convert, folder, earlier, observer)

    return ensure(plan.workspace, "convert", plan.data_keys["convert"], build, observer, force=force, resumable=True)


def datasets_of(plan: Plan) -> AbstractContextManager[dict[str, Dataset]]:
    return open_datasets(plan.scan, plan.pipeline.convert, plan.workspace.stage("convert", plan.data_keys["convert"]))
