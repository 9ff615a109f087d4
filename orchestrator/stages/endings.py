"""Where each run ended in a train folder. An ending is written last, so it marks that training as done."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from orchestrator.errors import InputError
from orchestrator.pipeline.plan import Plan
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.files import read_stored, write_text
from orchestrator.workspace.layout import Stage
from orchestrator.workspace.snapshots import Snapshot, read_snapshot, snapshot_path

ENDINGS = "endings"
RESULTS: tuple[Stage, ...] = ("evaluate", "export")
_MANNER = ("display", "snapshot", "test_interval", "test_initialization", "average_loss", "xla", "deterministic")


class Ending(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: Literal[1] = 1
    iterations: int
    resumed_from: int
    device: str
    weights_sha256: str
    best_iteration: int | None
    best_value: float | None
    manner: dict[str, bool | int | str | None] = {}

    def save(self, plan: Plan) -> None:
        write_text(_path(plan), self.model_dump_json(indent=1))


def folder_of(plan: Plan) -> Path:
    return plan.workspace.stage("train", plan.train_key)


def _path(plan: Plan) -> Path:
    return folder_of(plan) / ENDINGS / f"{plan.ending_key}.json"


def manner_of(plan: Plan) -> dict[str, bool | int | str | None]:
    """The solver's settings that matter only while it trains, and so are in no key."""
    solver = plan.settings()["solver"]
    return {name: solver.get(name) for name in _MANNER}


def finished(plan: Plan, *, needs_weights: bool = False) -> Ending | None:
    """The ending, if the later stages can be had from it without training."""
    if not (ending := read_stored(_path(plan), Ending)):
        return None
    results = (plan.workspace.stage(stage, plan.result_key(stage, ending.weights_sha256)) for stage in RESULTS)
    try:
        if needs_weights or not all(map(is_whole, results)):
            final_snapshot(plan, ending)
    except (InputError, FileNotFoundError):
        return None
    return ending


def best_iterations(plan: Plan) -> list[int]:
    """Of all the runs that have ended in this one's folder."""
    endings = (read_stored(path, Ending) for path in _path(plan).parent.glob("*.json"))
    return [ending.best_iteration for ending in endings if ending and ending.best_iteration is not None]


def final_snapshot(plan: Plan, ending: Ending) -> Snapshot:
    return read_snapshot(snapshot_path(folder_of(plan), ending.iterations))
