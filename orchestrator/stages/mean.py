"""mean: what is subtracted from every sample, from training samples only."""

from pathlib import Path

from orchestrator.data.mean import read_mean, write_mean
from orchestrator.pipeline.plan import Plan
from orchestrator.stages.convert import splits_of
from orchestrator.transform.preprocessing import Preprocessing
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.observer import Observer


def run(plan: Plan, observer: Observer, force: bool) -> bool:
    def build(folder: Path) -> None:
        with splits_of(plan) as splits:
            write_mean(splits["train"], plan.pipeline.mean, folder, observer)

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
    )
