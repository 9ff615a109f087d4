"""mean: what is subtracted from every sample, from training samples only."""

from pathlib import Path

import numpy as np

from orchestrator.data.mean import read_mean, write_mean
from orchestrator.errors import InputError, Problem
from orchestrator.network.graph import ignored_label
from orchestrator.pipeline.plan import Plan, mean_stage_key
from orchestrator.stages.convert import splits_of
from orchestrator.transform.preprocessing import Preprocessing
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.observer import Observer


def run(plan: Plan, observer: Observer, force: bool) -> bool:
    def build(folder: Path) -> None:
        with splits_of(plan) as splits:
            write_mean(splits["train"], plan.pipeline.mean, folder, observer)
        if mean_stage_key(plan.scan, plan.pipeline.mean) != plan.data_keys["mean"]:
            raise InputError(
                Problem("the file changed during this run", "give the command again", key=("mean", "file"))
            )

    return ensure(plan.workspace, "mean", plan.data_keys["mean"], build, observer, force=force)


def preprocessing_of(plan: Plan, *, training: bool = False) -> Preprocessing:
    """Validation's, which the model keeps. Training's differs only where its images are stored in another size."""
    mean, std = read_mean(plan.workspace.stage("mean", plan.data_keys["mean"]))
    field, data = (plan.survey.fields if training else plan.survey.val_fields)["data"], plan.pipeline.data
    reading = plan.survey.reading
    if field.shape != mean.shape:
        mean, reading = mean[:, :1, :1], reading and reading.model_copy(update={"size": field.shape[1:]})
    return Preprocessing(
        plan.pipeline.transform,
        field.shape,
        field.dtype,
        mean,
        std,
        reading,
        data.colour,
        data.layout or "nchw",
        plan.naming,
        plan.pictures,
        float(np.abs(plan.sample).max(initial=0)) if reading and reading.depth == 32 else None,
        blends_label=plan.task.amounts,
        ignored_label=ignored_label(plan.network.train),
    )
