"""export: the final weights, with the graph, preprocessing and class names, as one folder."""

from pathlib import Path
from typing import Any

from orchestrator.pipeline.final_weights import exported, final_weights
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.mean import model_of
from orchestrator.pipeline.stages.stage import STAGES, Context, Stage
from orchestrator.workspace.records import read_review


@STAGES.register("export")
class ExportStage(Stage):
    doing = "Saving the model"
    inputs = ("mean", "train", "evaluate")
    by_content = True

    def settings(self, plan: Plan) -> list[Any]:
        data = plan.pipeline.data
        arrays = [data.colour, data.layout, plan.manifest.naming]
        return [plan.train_key, plan.labels.in_key(), arrays, plan.final.sha256, *["tuned"] * plan.tunes]

    def build(self, plan: Plan, folder: Path, context: Context) -> None:
        thresholds = read_review(plan.folder("evaluate")).thresholds
        model_of(plan, final_weights(plan)).with_thresholds(thresholds).save(folder)

    def is_sound(self, plan: Plan) -> bool:
        return exported(plan) is not None
