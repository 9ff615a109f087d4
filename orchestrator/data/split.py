"""A split, ready to be read: the `Dataset` that training, the mean and evaluation get."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from orchestrator.data.columns import Item
from orchestrator.data.dataset import Batch, Field
from orchestrator.data.labelling import LabelEncoder
from orchestrator.data.part import Part
from orchestrator.data.recipe import Recipe
from orchestrator.errors import InputError
from orchestrator.resources import cores

Reader = Callable[[np.ndarray], np.ndarray]
"""One field's values at these positions of the split."""


class Split:
    def __init__(
        self, part: Part, task: LabelEncoder, recipes: Mapping[str, Recipe], readers: Mapping[str, Reader]
    ) -> None:
        """Fields without a reader are read from the source."""
        self.names: Sequence[str] = part.names
        self.labels: np.ndarray | None = part.classes(task)
        self._fields = {name: recipe.field for name, recipe in recipes.items() if name in part.samples.columns}
        self._readers = {name: readers.get(name) or _from_source(part, name, recipes[name]) for name in self._fields}
        if part.targets:
            values = part.targets.values
            self._fields["label"], self._readers["label"] = (
                Field(values.shape[1:], values.dtype.name),
                values.__getitem__,
            )

    @property
    def fields(self) -> Mapping[str, Field]:
        return self._fields

    def __len__(self) -> int:
        return len(self.names)

    def take(self, indices: np.ndarray) -> Batch:
        indices = np.asarray(indices)
        return {name: read(indices) for name, read in self._readers.items()}


def decoding(part: Part, recipe: Recipe, items: Callable[[np.ndarray], Sequence[Item]]) -> Reader:
    def read(positions: np.ndarray) -> np.ndarray:
        values, contents = np.empty((len(positions), *recipe.field.shape), recipe.field.dtype), items(positions)

        def decode(slots: range) -> None:
            for slot in slots:
                try:
                    values[slot] = recipe.array(contents[slot])
                except InputError as error:
                    fault = {int(part.rows[positions[slot]]): error.problems[0].message}
                    raise InputError(*part.samples.problems(fault, error.problems[0].fix)) from None

        threads = cores()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(decode, [range(first, len(positions), threads) for first in range(threads)]))
        return values

    return read


def _from_source(part: Part, name: str, recipe: Recipe) -> Reader:
    column, rows, field = part.samples.columns[name], part.rows, recipe.field
    if not recipe.is_ready(column):
        return decoding(part, recipe, lambda positions: column.items(rows[positions]))
    return lambda positions: column.take(rows[positions]).astype(field.dtype, copy=False).reshape(-1, *field.shape)
