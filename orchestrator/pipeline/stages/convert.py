"""convert: each split as a store that training can read quickly."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.data.convert import (
    FORMAT,
    conversion_settings,
    convert,
    open_datasets,
    read_conversion,
    store_bytes,
    stored_as,
)
from orchestrator.data.dataset import Dataset
from orchestrator.data.unreadable import SKIPPED_FILE
from orchestrator.errors import InputError, Problem
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.stage import STAGES, Context, Stage
from orchestrator.workspace.files import content_key


@STAGES.register("convert")
class ConvertStage(Stage):
    doing = "Converting"
    inputs = ("scan",)
    format = FORMAT
    by_content = resumable = True

    def settings(self, plan: Plan) -> list[Any]:
        return conversion_settings(plan.scan.stored, plan.pipeline.convert)

    def key(self, plan: Plan) -> str:
        return content_key(self.name, *self.key_parts(plan))  # With its name, as in release 1.0.

    def build(self, plan: Plan, folder: Path, context: Context) -> None:
        earlier = [] if context.force else [other for other in folder.parent.iterdir() if other != folder]
        convert(plan.scan.stored, plan.pipeline.convert, folder, earlier, context.observer)

    def disk_bytes(self, plan: Plan) -> int:
        return store_bytes(plan.scan.stored, plan.pipeline.convert)

    def adopt(self, plan: Plan) -> Plan:
        conversion = read_conversion(folder := plan.folder(self.name))
        counts: dict[str, int] = {name: len(stored_as(folder, name, plan.scan.parts).kept) for name in plan.scan.splits}
        if empty := next((name for name, count in counts.items() if not count), None):
            message = f"no {empty} sample of the fold {plan.pipeline.data.fold} can be read"
            fix = f"ask for fewer folds, or mend or remove the samples in {folder / SKIPPED_FILE}"
            raise InputError(Problem(message, fix, key=("data", "fold")))
        findings = {finding.kind: finding for finding in (*plan.scan.findings, *conversion.findings)}
        found = tuple(findings.values())
        return replace(plan, counts=counts, skipped=conversion.skipped, data_findings=found)


def datasets_of(plan: Plan) -> AbstractContextManager[dict[str, Dataset]]:
    return open_datasets(plan.scan, plan.pipeline.convert, plan.folder("convert"))
