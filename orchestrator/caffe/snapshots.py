"""The workspace's snapshots as PREFIX_iter_N.caffemodel and .solverstate."""

import math
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from orchestrator.caffe.paths import Finder, as_path
from orchestrator.errors import InputError
from orchestrator.formats.caffemodel import SavedState, write_caffemodel, write_solverstate
from orchestrator.formats.prototxt import Block
from orchestrator.network.prototxt.writing import saved_layers
from orchestrator.pipeline.plan import Plan
from orchestrator.training.policies import POLICIES
from orchestrator.training.schedule import Schedule
from orchestrator.workspace.files import explaining_full_disk, replacing
from orchestrator.workspace.snapshots import Snapshot

KINDS = ("caffemodel", "solverstate")


@dataclass(frozen=True)
class SnapshotFiles:
    prefix: str
    hdf5: bool

    @classmethod
    def of(cls, solver: Block, finder: Finder) -> "SnapshotFiles":
        """Makes the prefix's folder now, so that a wrong one is not found out after hours of training."""
        written = solver.message.snapshot_prefix
        stem = as_path(f"{written}_") if written else solver.file.with_name(f"{solver.file.stem}_")
        stem = finder.new_path(stem, solver)
        try:
            stem.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=stem.parent).close()
        except OSError as error:
            message = f"snapshots cannot be written to {stem.parent}: {error.strerror}"
            raise InputError(
                solver.problem(message, "give a folder that you can write to", "snapshot_prefix")
            ) from None
        return cls(str(stem).removesuffix("_"), solver.message.snapshot_format == solver.message.HDF5)

    def path(self, iteration: int, kind: str) -> Path:
        return Path(f"{self.prefix}_iter_{iteration}.{kind}{'.h5' * self.hdf5}")

    def iterations(self) -> set[int]:
        """Of the files that are there."""
        start = Path(f"{self.prefix}_iter_")
        names = (re.match(rf"{re.escape(start.name)}(\d+)\.", path.name) for path in start.parent.iterdir())
        return {int(name[1]) for name in names if name}

    def write(self, plan: Plan, snapshot: Snapshot, net_name: str) -> None:
        """The weights go first, so that a state never names a file that is not whole."""
        network, iteration = plan.network, snapshot.iteration
        weights = self.path(iteration, "caffemodel")
        history = [
            slot[name] if name in slot else np.zeros(network.parameters[name].shape, np.float32)
            for slot in snapshot.history
            for name in network.train.parameters
        ]
        state = SavedState(iteration, str(weights), history, _steps_taken(plan.schedule, iteration))
        with explaining_full_disk(weights.parent):
            with replacing(weights) as partial:
                write_caffemodel(partial, saved_layers(network, snapshot.weights), net_name, self.hdf5)
            with replacing(self.path(iteration, "solverstate")) as partial:
                write_solverstate(partial, state, self.hdf5)


def _steps_taken(schedule: Schedule, iteration: int) -> int:
    """Caffe keeps count of the rate's drops, and `multistep` goes on from that count."""
    if schedule.solver.lr_policy not in ("step", "multistep") or iteration == 0:
        return 0
    if schedule.solver.lr_policy == "step":
        return (iteration - 1) // schedule.curve.stepsize
    return round(math.log2(POLICIES["multistep"].factor(iteration - 1, replace(schedule.curve, gamma=2))))
