"""A stage, between `mean` and `train`: the largest value that training will be given."""

import numpy as np

from orchestrator.pipeline.stages.convert import datasets_of
from orchestrator.pipeline.stages.stage import STAGES, Stage


@STAGES.register("peak")
class Peak(Stage):
    inputs = ("convert", "mean")
    before = ("train",)

    def build(self, plan, folder, context):
        with datasets_of(plan) as datasets:
            train = datasets["train"]
            (folder / "peak.txt").write_text(str(train.take(np.arange(len(train)))["data"].max()))

    def summarise(self, plan, summary, observer):
        summary.metrics["train/peak"] = float((plan.folder(self.name) / "peak.txt").read_text())
