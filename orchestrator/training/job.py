"""All that decides a training."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from orchestrator.data.dataset import Dataset
from orchestrator.network.build import Network
from orchestrator.tasks.task import Task
from orchestrator.training.options import SolverOptions
from orchestrator.training.schedule import Schedule
from orchestrator.transforms.preprocessing import Preprocessing
from orchestrator.workspace.journal import Event


class Pruner:
    """Decides, for a search, whether a training is worth going on with."""

    def checks(self, max_iter: int) -> Collection[int]:
        """The iterations at which to validate and ask."""
        raise NotImplementedError

    def is_behind(self, max_iter: int, events: Iterable[Event]) -> bool:
        """From the validations up to a check."""
        raise NotImplementedError


@dataclass(frozen=True)
class TrainingJob:
    seed: int
    schedule: Schedule
    network: Network
    preprocessing: Preprocessing
    task: Task
    train: Dataset
    val: Dataset | None
    train_labels: np.ndarray | None = None
    """Each training sample's class, which `solver.balance` needs."""
    val_preprocessing: Preprocessing | None = None
    """Default: training's."""
    depths: Mapping[str, int] = field(default_factory=dict)
    """Of the parameters below the head, where `solver.head_first` or `solver.layer_decay` needs them."""
    checks: Collection[int] = ()
    """A `Pruner`'s, at which it validates beside its own interval."""

    @property
    def solver(self) -> SolverOptions:
        return self.schedule.solver
