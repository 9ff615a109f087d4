"""What a network's outputs mean, and its inputs where they are a table's columns."""

from typing import Any, NamedTuple

from pydantic import Field

from orchestrator.options import Options, Shape, keyed


class Units(NamedTuple):
    """The scale of targets: one number for each target of a vector; one for all the targets of a map."""

    centre: list[float]
    spread: list[float]
    shift: list[float] | None = None
    """Where those two are of log(target + shift)."""

    def as_json(self) -> list[list[float]]:
        return [part for part in self if part is not None]


class TableInput(NamedTuple):
    """A table as it reaches the network: numbers, and after them any categories' indices."""

    field: str
    quantiles: list[list[float]]
    """Of each number in training, from near its least to near its greatest."""
    deviations: list[float]
    categories: list[int]
    """How many indices each has."""
    rows: int = 0


class LabelMap(Options):
    """The task's name, and the user's word for each output. Each task's class says what its labels and outputs hold."""

    task: str
    labels: tuple[str, ...] = ()
    """For each class, its label as the training data writes it."""
    names: tuple[str, ...] = ()
    """For each class or target, what results show: its name from `data.classes`, else its label."""
    shape: Shape = ()
    """One sample's label."""
    units: Units | None = Field(default=None, exclude=True)
    """Where the network may learn the labels at another scale. A network that does so keeps them itself."""

    log_units: Units | None = Field(default=None, exclude=True)
    """The same for their logarithms, where they are skewed."""
    learned: dict[str, Any] = Field(default_factory=dict)
    """Whatever else the task has learned from the training samples, as plain JSON."""

    thresholds: tuple[float, ...] = Field((), exclude_if=lambda thresholds: not thresholds)
    """Of a trained model's decisions, where they are not the task's usual ones."""

    def in_key(self) -> dict[str, Any]:
        return keyed(self, always=("labels", "names", "shape"))
