"""What a run did, for scripts."""

import uuid
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict

from orchestrator.errors import Finding, Problem, RunError


@dataclass(frozen=True)
class Trial:
    sweep: str
    """The key of its SweepRecord."""
    name: str
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex)
    """The same for all trials of one command, so that `force=train` does a folder that they share only once."""


class StageSummary(BaseModel):
    model_config = ConfigDict(defer_build=True)

    cached: bool
    seconds: float = 0.0
    path: str | None
    """In a dry run, None for a folder whose name depends on weights that are not trained yet."""


class Summary(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: Literal[1] = 1
    pipeline: str
    status: Literal["finished", "planned", "stopped", "failed"]
    """`planned` after a dry run, and `stopped` where `until` left stages to do."""
    reason: str | None = None
    """Why it failed or stopped early."""
    run_id: str | None = None
    """MLflow's."""
    run_key: str | None = None
    """The name of the run's folder in the workspace."""
    device: str | None = None
    iterations: int | None = None
    final_iteration: int | None = None
    """That of the final weights: the best or the last, by `solver.final_weights`."""
    resumed_from: int = 0
    weights_sha256: str | None = None
    classes: list[str] = []
    samples: dict[str, int] = {}
    metrics: dict[str, float] = {}
    """Of the final weights."""
    monitor: str | None = None
    maximise: bool = True
    best_iteration: int | None = None
    best_value: float | None = None
    stages: dict[str, StageSummary] = {}
    findings: list[Finding] = []


class RunFailed(RunError):
    """A failed run, with the summary of how far it came."""

    def __init__(self, summary: Summary, *problems: Problem) -> None:
        super().__init__(*problems)
        self.summary = summary
        self.args = (summary, *problems)  # So that it survives the trip from a launcher's process.
