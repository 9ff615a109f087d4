"""Where each run ended in a train folder. An ending is written last, so it marks that training as done."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from orchestrator.workspace.files import read_stored
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.records import RunRecord

_ENDINGS = "endings"


class Ending(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: Literal[1] = 1
    iterations: int
    resumed_from: int
    device: str
    weights_sha256: str
    """Of the last weights."""
    best_iteration: int | None
    best_value: float | None
    best_sha256: str | None = None
    manner: dict[str, bool | int | str | None] = {}


@dataclass(frozen=True)
class Trained:
    ending: Ending
    iteration: int
    """Of the final weights: the last or the best."""
    sha256: str


def ending_path(train_folder: Path, key: str) -> Path:
    return train_folder / _ENDINGS / f"{key}.json"


def weights_hash(workspace: Workspace, run: RunRecord) -> str | None:
    """Of the run's model, as its training measured it. None if its train folder no longer says."""
    for path in (workspace.stage("train", run.stages.get("train", "")) / _ENDINGS).glob("*.json"):
        if ending := read_stored(path, Ending):
            if run.final_iteration is None and ending.iterations == run.iterations:
                return ending.weights_sha256
            if ending.best_sha256 and ending.best_iteration == run.final_iteration:
                return ending.best_sha256
    return None
