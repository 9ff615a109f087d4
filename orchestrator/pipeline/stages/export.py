"""export: the final weights, with the graph, preprocessing and class names, as one folder."""

from pathlib import Path
from typing import Any

from orchestrator.pipeline.final_weights import exported, final_weights
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.mean import model_of
from orchestrator.pipeline.stages.stage import STAGES, Context, Stage


@STAGES.register("export")
class ExportStage(Stage):
    inputs = ("mean", "train", "evaluate")  # It does not read the report, but is the last.
    by_content = True

    def settings(self, plan: Plan) -> list[Any]:
        data = plan.pipeline.data
        arrays = [data.colour, data.layout, plan.manifest.naming]
        return [plan.train_key, plan.labels.in_key(), arrays, plan.final.sha256]

    def build(self, plan: Plan, folder: Path, context: Context) -> None:
        model_of(plan, final_weights(plan)).save(folder)

    def is_sound(self, plan: Plan) -> bool:
        return exported(plan) is not None
