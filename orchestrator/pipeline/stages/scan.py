"""scan: the samples, their labels and the split. Planning has found them; this stage stores them."""

from pathlib import Path
from typing import Any

from orchestrator.data.scan import FORMAT
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.stage import STAGES, Context, Stage
from orchestrator.workspace.files import content_key


@STAGES.register("scan")
class ScanStage(Stage):
    doing = "Listing the samples"
    format = FORMAT

    def settings(self, plan: Plan) -> list[Any]:
        scan = plan.scan
        found = [[finding.kind, finding.count, finding.files] for finding in scan.findings]
        return [scan.stored_key, scan.fingerprints, plan.labels.in_key(), found]

    def key(self, plan: Plan) -> str:
        return content_key(self.name, *self.key_parts(plan))  # With its name, as in release 1.0.

    def build(self, plan: Plan, folder: Path, context: Context) -> None:
        plan.scan.save(folder)
