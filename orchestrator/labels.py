"""What a network's outputs mean."""

from typing import Any, Literal

from orchestrator.options import Options, Shape, keyed

Task = Literal["classify", "multilabel", "regress", "custom"]


class LabelMap(Options):
    """The task, and the user's word for each output.

    A dataset's `label` field and the network's output hold, for each sample:

    | task       | label                                      | output                                  |
    |------------|--------------------------------------------|-----------------------------------------|
    | classify   | class indices: shape (), or (labels,)      | probabilities: (classes, *label shape)  |
    | multilabel | a 0 or 1 for each class: (classes,)        | probabilities: (classes,)               |
    | regress    | floats of any shape, NaN where blank       | the label's shape                       |
    | custom     | the stored values as they are, if any      | whatever the network's layers give      |
    """

    task: Task
    labels: tuple[str, ...] = ()
    """For each class, its label as the training data writes it."""
    names: tuple[str, ...] = ()
    """For each class or target, what results show: its name from `data.classes`, else its label."""
    shape: Shape = ()
    """One sample's label."""

    def in_key(self) -> dict[str, Any]:
        return keyed(self, always=("labels", "names", "shape"))
