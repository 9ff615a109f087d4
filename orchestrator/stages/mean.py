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


def preprocessing_of(plan: Plan) -> Preprocessing:
    mean, std = read_mean(plan.workspace.stage("mean", plan.data_keys["mean"]))
    field, data = plan.survey.fields["data"], plan.pipeline.data
    return Preprocessing(
        plan.pipeline.transform,
        field.shape,
        field.dtype,
        mean,
        std,
        plan.survey.reading,
        data.colour,
        data.layout or "nchw",
        plan.naming,
    )
