"""Where trials run."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.inference.devices import open_devices
from orchestrator.sweeps.job import TrialJob
from orchestrator.workspace.observer import Observer


class Launch:
    """One after the other, in this process. Hydra's launchers are a subclass."""

    is_elsewhere = False
    """Whether they run on other machines, so that this one may lack their device."""
    overrides: Sequence[str] = ()
    """Those that chose it."""

    def width(self, device: str, trials: int) -> int:
        """How many of so many run at the same time."""
        return 1

    def __call__(self, jobs: Sequence[TrialJob], folder: Path, observer: Observer, trials: int) -> None:
        """Runs the jobs in any order. They may be only some of the `trials`. The folder is for its own files."""
        require_gpu(jobs[0].options.device)
        for job in jobs:
            job.run(observer)


def require_gpu(device: str) -> None:
    """For trials in this process: a missing GPU is one mistake, not a failure of each."""
    if device.startswith("gpu"):
        open_devices(device)
