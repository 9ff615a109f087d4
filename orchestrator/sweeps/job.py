"""One trial, as it is handed to whichever process runs it."""

import gc
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.document import Document
from orchestrator.config.overrides import Override
from orchestrator.errors import OrchestratorError, Problem
from orchestrator.passwords import hide_passwords
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.runner import run_pipeline
from orchestrator.pipeline.summary import RunFailed, Summary, Trial
from orchestrator.workspace.files import read_stored, write_text
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import read_run


@dataclass(frozen=True, eq=False)
class TrialJob:
    number: int
    total: int
    trial: Trial
    document: Document
    options: RunOptions
    outcome: Path
    """Where its summary goes. A launcher that loses one worker loses the return values of all."""
    varied: tuple[Override, ...] = ()
    told: frozenset[str] = frozenset()
    """The warnings that the sweep has already given."""

    def run(self, observer: Observer) -> None:
        with suppress(RunFailed):
            self.attempt(observer)

    def attempt(self, observer: Observer) -> Summary:
        """A failure is told and recorded, and then raised for Hydra's callbacks."""
        observer.note(f"Trial {self.number} of {self.total}: {self.trial.name}")
        said = None
        try:
            summary = run_pipeline(self.document, self.options, observer, self.trial)
        except OrchestratorError as error:
            summary = error.summary if isinstance(error, RunFailed) else self.failure(str(error).partition("\n")[0])
            said = hide_passwords(str(error))
        except Exception as error:  # Whatever it is, it must not cost the other trials their table.
            summary = self.failure(f"{type(error).__name__}: {error}".partition("\n")[0])
            said = hide_passwords(traceback.format_exc())
        if summary.diverged and self.options.trials:  # A search expects some to, and needs no advice.
            observer.note(f"Trial {self.number}: {summary.reason}")
        elif said is not None:
            observer.warn(f"Trial {self.number} failed: {said}")
        self.record(summary)
        if not ("train" in summary.stages and summary.stages["train"].cached):
            gc.collect()  # Traced functions hold their variables in cycles, and the next trial needs that memory.
        if said is not None:  # A new error: the first one holds the network in its frames, and may not pickle.
            raise RunFailed(summary, Problem(said))
        return summary

    def record(self, summary: Summary) -> None:
        write_text(self.outcome, summary.model_dump_json())

    def summary(self) -> Summary | None:
        """None if it has not ended, or if `orchestrator clean` has since removed its run."""
        summary = read_stored(self.outcome, Summary)
        if summary and summary.run_key and not read_run(Workspace.at(self.options.workspace), summary.run_key):
            return None
        return summary

    def has_finished(self) -> bool:
        summary = self.summary()
        return summary is not None and summary.status == self.options.outcome

    def is_cached(self) -> bool:
        """Whether every stage is still there, so that giving it again needs no device."""
        dry_run = self.options.model_copy(update={"dry_run": True})
        with suppress(OrchestratorError):
            stages = run_pipeline(self.document, dry_run, Observer(), self.trial).stages
            return all(stage.cached for stage in stages.values())
        return False

    def failure(self, reason: str) -> Summary:
        return Summary(
            pipeline=self.document.name, trial=self.trial.name, status="failed", reason=hide_passwords(reason)
        )
