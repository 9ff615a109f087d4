"""mean: what is subtracted from every sample, from training samples only."""

from pathlib import Path
from typing import Any

from orchestrator.data.mean import mean_key, read_mean, write_mean
from orchestrator.data.new_data import DataSpec
from orchestrator.errors import InputError, Problem
from orchestrator.inference.model import Model
from orchestrator.network.graph import ignored_label
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.convert import datasets_of
from orchestrator.pipeline.stages.stage import STAGES, Context, Stage
from orchestrator.transforms.preprocessing import Preprocessing
from orchestrator.workspace.snapshots import Arrays


@STAGES.register("mean")
class MeanStage(Stage):
    doing = "Measuring the mean"
    inputs = ("convert",)
    by_content = True

    def settings(self, plan: Plan) -> list[Any]:
        scan, mean, kind = plan.scan, plan.pipeline.mean, plan.manifest.kinds["data"]
        if not mean.is_measured and not kind.applies_fit:
            scan = scan.stored  # All folds share it, and so they can share what reads it.
        return [scan.fingerprints["train"], kind.in_key(), mean_key(mean)]

    def build(self, plan: Plan, folder: Path, context: Context) -> None:
        with datasets_of(plan) as datasets:
            write_mean(datasets["train"], plan.pipeline.mean, folder, context.observer)
        if self.key(plan) != plan.key(self.name):
            raise InputError(
                Problem("the file changed during this run", "give the command again", key=("mean", "file"))
            )


def preprocessing_of(plan: Plan, *, training: bool = False) -> Preprocessing:
    """Validation's, which the model keeps. Training's differs where its images are stored in another size, and
    where it crops an image whose every pixel needs an answer."""
    mean, std = read_mean(plan.folder("mean"))
    field = (plan.manifest.fields if training else plan.manifest.val_fields)["data"]
    transform, is_whole = plan.pipeline.transform, plan.task.per_pixel and not training
    return Preprocessing(
        transform.model_copy(update={"crop_size": None}) if is_whole else transform,
        field.shape,
        field.dtype,
        mean if field.shape == mean.shape else mean[:, :1, :1],
        std,
        plan.pictures,
        blends_label=plan.task.amounts,
        ignored_label=ignored_label(plan.network.train),
    )


def model_of(plan: Plan, weights: Arrays) -> Model:
    return Model(plan.network, DataSpec.of(plan.manifest), preprocessing_of(plan), plan.labels, weights)
