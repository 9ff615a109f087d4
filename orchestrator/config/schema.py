"""The whole pipeline file."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from orchestrator.data.options import ConvertOptions, DataOptions, MeanOptions
from orchestrator.errors import printable
from orchestrator.network.options import NetworkOptions
from orchestrator.options import NameIn, Options, Whole, mistake
from orchestrator.tasks.task import task_names
from orchestrator.training.options import SolverOptions
from orchestrator.transforms.options import TransformOptions

_MLFLOW_KEY = re.compile(r"[\w.\-/: ]{1,250}")


def _tags(value: Any) -> Any:
    if not isinstance(value, dict):
        raise mistake("tags are names with values", "write them as {owner: ann, batch: 7}")
    for name in map(str, value):
        if not _MLFLOW_KEY.fullmatch(name) or ".." in name or name.startswith("/"):
            raise mistake(f"MLflow does not take `{name}` as a tag's name", "use letters, digits, spaces and _ . - : /")
    return {str(name): printable(str(text)) for name, text in value.items()}


class TrackingOptions(Options):
    """Where the run is recorded."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    experiment: str | None = Field(
        None, min_length=1, max_length=250, description="MLflow's experiment. Default: the file's name."
    )
    run_name: str | None = Field(None, max_length=250, description="The run's name in MLflow.")
    tags: Annotated[dict[str, str], BeforeValidator(_tags)] = Field({}, description="Your own tags for the run.")
    uri: str | None = Field(
        None, description="An MLflow server. Default: MLFLOW_TRACKING_URI, else the workspace's SQLite file."
    )


class DataSection(DataOptions):
    task: Annotated[str, NameIn(task_names)] = Field(
        "classify",
        description="What the labels are: one class, any number of classes, numbers to predict, or masks. "
        "`custom` hands them as stored to the network's own loss layers.",
    )


class Pipeline(Options):
    """One job, from the data to a trained model."""

    seed: Whole = Field(0, ge=0, description="Decides the first weights, the order of samples and the augmentation.")
    data: DataSection = Field(description="The samples and their labels.")
    convert: ConvertOptions = Field(default_factory=ConvertOptions, description="How samples are stored for training.")
    mean: MeanOptions = Field(default_factory=MeanOptions, description="What is subtracted from every sample.")
    transform: TransformOptions = Field(default_factory=TransformOptions, description="Crop, scale and augmentation.")
    network: NetworkOptions = Field(description="The layers, and the weights to start from.")
    solver: SolverOptions = Field(default_factory=SolverOptions, description="How the network is trained.")
    tracking: TrackingOptions = Field(default_factory=TrackingOptions, description="Where the run is recorded.")
