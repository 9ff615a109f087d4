"""What a run did, for scripts and notebooks."""

import functools
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from orchestrator.errors import Finding, Problem, RunError, counted, figure, listing
from orchestrator.tracking import contents
from orchestrator.tracking.tables import shown_safely
from orchestrator.training.job import Pruner
from orchestrator.workspace.journal import Event
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.outputs import REPORT
from orchestrator.workspace.records import read_run


@dataclass(frozen=True)
class Trial:
    sweep: str
    """The key of its SweepRecord."""
    name: str
    """What varies, in full. It is in the run's key."""
    title: str = ""
    """The run's name."""
    pruner: Pruner | None = None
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
    trial: str | None = None
    """In a sweep, the values that it has of what varies: `solver.base_lr=0.1 data.fold=2/5`."""
    status: Literal["finished", "planned", "stopped", "pruned", "failed"]
    """`planned` after a dry run, `stopped` where `until` left stages to do, and `pruned` where a search ended it."""
    reason: str | None = None
    """Why it failed or stopped early."""
    diverged: bool = False
    """Whether that is why it failed."""
    run_id: str | None = None
    """MLflow's."""
    run_key: str | None = None
    """The name of the run's folder in the workspace."""
    device: str | None = None
    base_lr: float | None = None
    """As a number. Under `auto`, None until the range test has chosen it."""
    iterations: int | None = None
    final_iteration: int | None = None
    """That of the final weights: the best or the last, by `solver.final_weights`."""
    resumed_from: int = 0
    weights_sha256: str | None = None
    classes: list[str] = []
    samples: dict[str, int] = {}
    validation: str | None = None
    """A hash that is the same for runs that are validated on the same samples."""
    metrics: dict[str, float] = {}
    """Of the final weights."""
    monitor: str | None = None
    maximise: bool = True
    best_iteration: int | None = None
    best_value: float | None = None
    stages: dict[str, StageSummary] = {}
    findings: list[Finding] = []
    """The costliest first."""
    verdicts: list[str] = []
    """Those at the top of the report."""

    @functools.cached_property
    def events(self) -> list[Event]:
        """The run's part of the journal, as MLflow has it, whichever command wrote it."""
        folder = next((Path(stage.path) for stage in self.stages.values() if stage.path), None)
        if folder is None or self.run_key is None:
            return []
        record = read_run(workspace := Workspace(folder.parent.parent), self.run_key)
        return contents.events(workspace, record) if record else []

    @property
    def is_trained(self) -> bool:
        """Of a trial that was given to train: whether that came to its end."""
        return self.status in ("finished", "stopped")

    def with_history(self) -> Self:
        """Read now, so that it outlasts a workspace in a temporary folder."""
        _ = self.events
        return self

    @property
    def history(self) -> Any:
        """A pandas frame of the curves and `lr`, by iteration. NaN is where a figure was not measured."""
        import pandas as pd

        rows: dict[int, dict[str, float]] = {}
        for event in self.events:
            for name, value in event.metrics.items():
                if "/" in name or name == "lr":
                    rows.setdefault(event.iteration, {})[name] = value
        frame = pd.DataFrame(list(rows.values()), pd.Index(list(rows), "int64", name="iteration"))
        return frame[sorted(frame.columns, key=lambda name: ("/" not in name, name.partition("/")[0]))]

    def headline(self) -> str:
        after = (
            f" after {counted(self.iterations, 'iteration')}" if self.iterations and self.status != "planned" else ""
        )
        return f"{self.pipeline}: {self.status}{after}"

    def facts(self) -> dict[str, str]:
        """In words, for `repr` and a notebook."""
        pending = "to run" if self.status == "planned" else "done"
        report = self.stages.get("evaluate") if self.status != "planned" else None
        is_earlier = self.final_iteration not in (None, self.iterations)
        has_best = self.best_value is not None and self.best_iteration is not None
        facts = {
            "best": has_best and f"{self.monitor} {figure(self.best_value or 0)} at iteration {self.best_iteration:,}",
            "weights": is_earlier and f"of iteration {self.final_iteration:,}",
            "samples": ", ".join(f"{count:,} {split}" for split, count in self.samples.items() if count),
            "classes": listing(self.classes, 10),
            "stages": ", ".join(f"{name} {'cached' if each.cached else pending}" for name, each in self.stages.items()),
            "run": self.run_id,
            "report": report and f"{report.path}/{REPORT}",
        }
        return {name: text for name, text in facts.items() if isinstance(text, str) and text}

    def __repr__(self) -> str:
        lines = {"reason": self.reason} | {name: figure(value) for name, value in self.metrics.items()} | self.facts()
        lines["findings"] = ", ".join(finding.kind for finding in self.findings)
        width = max(map(len, lines))
        return shown_safely(
            "\n  ".join([self.headline(), *(f"{name:{width}}  {text}" for name, text in lines.items() if text)])
        )

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from orchestrator.pipeline.display import summary_html

        return summary_html(self)


class RunFailed(RunError):
    """A failed run, with the summary of how far it came."""

    def __init__(self, summary: Summary, *problems: Problem) -> None:
        super().__init__(*problems)
        self.summary = summary
        self.args = (summary, *problems)  # So that it survives the trip from a launcher's process.
