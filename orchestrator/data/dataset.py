"""A split as training sees it: named fields, read by index."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from orchestrator.options import Shape

Batch = dict[str, np.ndarray]


@dataclass(frozen=True)
class Field:
    shape: Shape
    """Of one sample."""
    dtype: str


class Dataset(Protocol):
    """`data` is the input: (features,), or (channels, height, width) with colour as BGR. `label` is as `LabelMap`
    describes, and is absent where the samples have none."""

    @property
    def fields(self) -> Mapping[str, Field]: ...

    @property
    def names(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...

    def take(self, indices: np.ndarray) -> Batch:
        """Each field for these samples, in this order. Indices may repeat. Any thread may call it."""
        ...
