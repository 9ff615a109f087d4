"""Handing a sweep's trials to one of Hydra's launchers."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Self

from hydra.core.utils import env_override

from orchestrator.cli.hydra_app import HydraApp, Multirun, job_of, quoted
from orchestrator.cli.submitted import waiting_for_every_job
from orchestrator.errors import InputError, Place, Problem
from orchestrator.passwords import hide_passwords
from orchestrator.slurm import RESTARTS_VARIABLE
from orchestrator.sweeps.job import TrialJob
from orchestrator.sweeps.launch import Launch, require_gpu
from orchestrator.sweeps.workers import URI_VARIABLE, Slots, Worker, holding_leash, tracked_at
from orchestrator.system import IS_WINDOWS
from orchestrator.workspace.observer import Observer

_BESIDE = ("JoblibLauncher", "LocalLauncher")
"""Those that start other processes on this machine."""
_OF_SUBMITIT = ("LocalLauncher", "SlurmLauncher")
_ON_A_CLUSTER = 4
"""Trials in a round of a search. More would wait less, and learn less from each other."""


class HydraLauncher(Launch):
    """A search calls it for each round. Hydra's callbacks hear of one sweep, which ends with the `with` block."""

    def __init__(self, app: HydraApp, typed: Sequence[str] = ()) -> None:
        """`typed` are the command's overrides."""
        self._multirun, self._typed = Multirun(app), typed
        self._settings, self.overrides = app.settings(), app.overrides
        self._kind = str(self._settings.launcher._target_).rpartition(".")[2]
        self.is_elsewhere = self._kind not in {"BasicLauncher", *_BESIDE}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self._multirun.end()

    def width(self, device: str, trials: int) -> int:
        if self._kind in _BESIDE:
            return Slots.share(Path(), self._wanted(), trials, device).count
        return self._wanted() or _ON_A_CLUSTER if self.is_elsewhere else 1

    def check(self) -> None:
        if self._kind in _OF_SUBMITIT and IS_WINDOWS:
            fix = "use hydra/launcher=joblib"
            raise InputError(Problem("submitit needs signals that Windows lacks", fix, Place("hydra/launcher")))
        if self._kind == "SlurmLauncher" and not shutil.which("sbatch"):
            fix = "give the command on a cluster's login node, or use hydra/launcher=joblib on this machine"
            raise InputError(Problem("Slurm's `sbatch` is not on PATH", fix, Place("hydra/launcher=submitit_slurm")))

    def __call__(self, jobs: Sequence[TrialJob], folder: Path, observer: Observer, trials: int) -> None:
        logs = self._settings.sweep.dir or folder
        device, settings = jobs[0].options.device, [f"hydra.sweep.dir={quoted(logs)}"]
        # A launcher sends every trial's configuration along with each trial, which only callbacks are worth.
        heard = [
            job_of(job.document, job.options, self._alone(job)) if self._settings.callbacks else {} for job in jobs
        ]
        is_local = self._kind in _BESIDE
        slots = Slots.share(folder, self._wanted(), trials, device) if is_local else None
        in_this_process = self._kind == "BasicLauncher"
        if slots and self._kind == "JoblibLauncher":
            settings.append(f"hydra.launcher.n_jobs={slots.count}")
            in_this_process = slots.count == 1  # For one job at a time, joblib starts no worker.
        if in_this_process:
            require_gpu(device)
            self._multirun.launch(lambda index: jobs[index].attempt(observer), heard, settings)
            return
        if slots and not self._multirun.launched:
            observer.note(f"Running {trials} trials, {slots}.")
        if self._kind != "JoblibLauncher" and not self._multirun.launched:
            observer.note(f"The trials' logs are in {logs}")

        # Launchers write what they send to files, so an address with a password goes through the environment.
        uri = jobs[0].document.content.get("tracking", {}).get("uri", "")
        command = [hide_passwords(text) for text in sys.orig_argv]
        with (
            # This command may be a requeued job itself, and its trials would inherit its count.
            env_override({URI_VARIABLE: str(uri), RESTARTS_VARIABLE: "0"}),
            holding_leash(folder) if slots else nullcontext() as leash,
            waiting_for_every_job(on_slurm=not slots) if self._kind in _OF_SUBMITIT else nullcontext(),
        ):
            trials_sent = [tracked_at(job, None) for job in jobs]
            worker = Worker(trials_sent, command, slots, leash, can_requeue=self._kind in _OF_SUBMITIT)
            for error in self._multirun.launch(worker, heard, settings):
                observer.warn(f"The launcher lost a trial: {hide_passwords(str(error)).strip()}")

    def _alone(self, job: TrialJob) -> list[str]:
        """The overrides of the trial's own run."""
        typed = {text.lstrip("+").partition("=")[0]: text for text in self._typed}
        own = typed | {each.key: str(each) for each in job.varied}
        return [text for key, text in own.items() if key not in ("folds", "trials")]

    def _wanted(self) -> int | None:
        count = self._settings.launcher.get("n_jobs", -1)
        return count if count > 0 else self._settings.sweeper.max_batch_size
