"""mean: what is subtracted from every sample, from training samples only."""

from pathlib import Path

from orchestrator.data.mean import read_mean, write_mean
from orchestrator.data.new_data import DataSpec
from orchestrator.errors import InputError, Problem
from orchestrator.model.folder import Model
from orchestrator.network.graph import ignored_label
from orchestrator.pipeline.plan import Plan, mean_stage_key
from orchestrator.stages.convert import datasets_of
from orchestrator.transform.preprocessing import Preprocessing
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import Arrays


def run(plan: Plan, observer: Observer, force: bool) -> bool:
    def build(folder: Path) -> None:
        with datasets_of(plan) as splits:
            write_mean(splits["train"], plan.pipeline.mean, folder, observer)
        if mean_stage_key(plan.scan, plan.pipeline.mean) != plan.data_keys["mean"]:
            raise InputError(
                Problem("the file changed during this run", "give the command again", key=("mean", "file"))
            )

    return ensure(plan.workspace, "mean", plan.data_keys["mean"], build, observer, force=force)


def preprocessing_of(plan: Plan, *, training: bool = False) -> Preprocessing:
    """Validation's, which the model keeps. Training's differs only where its images are stored in another size."""
    mean, std = read_mean(plan.workspace.stage("mean", plan.data_keys["mean"]))
    field = (plan.manifest.fields if training else plan.manifest.val_fields)["data"]
    return Preprocessing(
        plan.pipeline.transform,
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
