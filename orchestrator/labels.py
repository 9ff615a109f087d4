"""What a network's outputs mean."""

from typing import Any, NamedTuple

from pydantic import Field

from orchestrator.options import Options, Shape, keyed


class Units(NamedTuple):
    """The scale of targets: one number for each target of a vector; one for all the targets of a map."""

    centre: list[float]
    spread: list[float]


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

    learned: dict[str, Any] = Field(default_factory=dict)
    """Whatever else the task has learned from the training samples, as plain JSON."""

    def in_key(self) -> dict[str, Any]:
        return keyed(self, always=("labels", "names", "shape"))
