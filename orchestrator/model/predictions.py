"""What a model says of its inputs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from orchestrator.errors import Problem
from orchestrator.tasks.task import Label


@dataclass(frozen=True, eq=False)
class Prediction:
    input: str
    """The file's path, or the array's or store's row."""
    label: Label
    """The class's name or label; a list of them for several labels; for regression, the predicted numbers."""
    scores: np.ndarray
    """The network's output: for a classifier, a probability for each class."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """The predictions in the order of the inputs: by column in these fields, or by row through `[]` and `for`."""

    inputs: list[str]
    labels: list[Label]
    scores: np.ndarray
    skipped: tuple[Problem, ...] = ()
    """The inputs that could not be read, under `on_error="skip"`."""

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: int) -> Prediction:
        return Prediction(self.inputs[index], self.labels[index], self.scores[index])

    def __iter__(self) -> Iterator[Prediction]:
        return map(self.__getitem__, range(len(self)))
