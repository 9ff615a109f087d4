"""What the workspace knows of each run and sweep. MLflow holds a copy, which can be made again from this."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field

from orchestrator.workspace.files import read_stored, write_text
from orchestrator.workspace.layout import Workspace

RECORD = "record.json"
API_COMMAND = "orchestrator.run()"
Status = Literal["running", "finished", "pruned", "failed", "killed"]
REVIEW = "review.json"
_RESULTS = "endings"


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: Literal[1] = 1
    key: str
    pipeline: str
    experiment: str
    name: str
    tags: dict[str, str] = {}
    """The user's tags, then the command, git commit, library versions and the data's fingerprint and counts."""
    status: Status = "running"
    reason: str | None = None
    """Why it failed or stopped early."""
    monitor: str
    maximise: bool
    metrics: dict[str, float] = {}
    """Final values; for a sweep, the winner's."""
    started: float = Field(default_factory=time.time)
    ended: float | None = None
    reported: float | None = None
    """When a command last showed it again, after its pipeline's name had come to mean another run."""

    @property
    def last_shown(self) -> float:
        return max(self.started, self.ended or 0, self.reported or 0)

    def folder(self, workspace: Workspace) -> Path:
        raise NotImplementedError

    def save(self, workspace: Workspace) -> None:
        write_text(self.folder(workspace) / RECORD, self.model_dump_json(indent=1))


class RunRecord(Record):
    """One training up to one end. Runs that differ only in their end or their sweep share a train folder."""

    settings: dict[str, Any]
    """The resolved pipeline file."""
    stages: dict[str, str] = {}
    """The keys of its stage folders, as far as it has come."""
    max_iter: int
    lineage: str = ""
    """The same for runs that differ only in their length."""
    iterations: int | None = None
    """Where training ended, once it has."""
    best_iteration: int | None = None
    final_iteration: int | None = None
    """That of the run's model, where it is not the last."""
    rising: list[str] | None = None
    """The metrics, without their split, of which more is better."""
    repeats: str | None = None
    """The key of this command's first run, where `force=train` has made this one beside it."""
    started_from: dict[str, str] = {}
    """For each entry of `network.weights` that is a run's model, that run's key."""
    uses: list[str] = []
    """The keys and ids in the paths of its inputs, since they may lie in another run's folders."""
    sweep: str | None = None
    """The key of the sweep that it is a trial of."""
    trial: str | None = None
    """What varies in it, in full. Release 1.0 has that as its `name`."""
    continued_from: str | None = None
    """The key of the shorter run whose weights it went on from."""
    tunes: bool = False
    """Whether its model may have tuned thresholds. A model that release 1.0 stored must go on predicting as it did."""
    advice: list[str] = []
    """What a failure has said beside its `reason`."""
    verdicts: list[str] = []
    warnings: dict[str, int] = {}
    """The findings that call for action, each with its count."""

    def folder(self, workspace: Workspace) -> Path:
        return workspace.runs / self.key


class SweepRecord(Record):
    overrides: list[str] = []
    winner: str | None = None
    """The key of the best run."""
    table: list[dict[str, str | float | None]] = []
    """The ranking, best first."""
    runs: list[dict[str, str]] = []
    """For each row of the table, the keys of its runs, each with its seed or fold."""
    remarks: list[str] = []
    """What a reader of the ranking must know, in sentences."""
    commands: dict[str, str] = {}
    """What to run next, each under its purpose."""

    def folder(self, workspace: Workspace) -> Path:
        return workspace.sweeps / self.key

    def results(self, workspace: Workspace) -> Path:
        """The folder of its page and its out-of-fold predictions."""
        return self.folder(workspace) / "results"


def record_lock(workspace: Workspace, key: str) -> FileLock:
    """Held while a run or sweep is at work, so a record that says `running` without it was killed."""
    return workspace.lock(f"record-{key}")


def read_run(workspace: Workspace, key: str) -> RunRecord | None:
    return read_stored(workspace.runs / key / RECORD, RunRecord)


def read_sweep(workspace: Workspace, key: str) -> SweepRecord | None:
    return read_stored(workspace.sweeps / key / RECORD, SweepRecord)


def all_runs(workspace: Workspace) -> list[RunRecord]:
    """Oldest first."""
    found = (read_run(workspace, folder.name) for folder in workspace.runs.glob("*"))
    return sorted(filter(None, found), key=lambda record: record.started)


def all_sweeps(workspace: Workspace) -> list[SweepRecord]:
    """Oldest first."""
    found = (read_sweep(workspace, folder.name) for folder in workspace.sweeps.glob("*"))
    return sorted(filter(None, found), key=lambda record: record.started)


class TrainingResult(BaseModel):
    """Where a run ended in its train folder. It is written last, so it marks that training as done."""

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


class Review(BaseModel):
    """What scoring has concluded, beside the metrics."""

    model_config = ConfigDict(defer_build=True)

    format: Literal[1] = 1
    verdicts: list[str] = []
    thresholds: tuple[float, ...] = ()


def read_review(evaluate_folder: Path) -> Review:
    return read_stored(evaluate_folder / REVIEW, Review) or Review()


@dataclass(frozen=True)
class FinalWeights:
    result: TrainingResult
    iteration: int
    """Of the final weights: the last or the best."""
    sha256: str


def result_path(train_folder: Path, key: str) -> Path:
    return train_folder / _RESULTS / f"{key}.json"


def weights_hash(workspace: Workspace, run: RunRecord) -> str | None:
    """Of the run's model, as its training measured it. None if its train folder no longer says."""
    for path in (workspace.stage("train", run.stages.get("train", "")) / _RESULTS).glob("*.json"):
        if result := read_stored(path, TrainingResult):
            if run.final_iteration is None and result.iterations == run.iterations:
                return result.weights_sha256
            if result.best_sha256 and result.best_iteration == run.final_iteration:
                return result.best_sha256
    return None
