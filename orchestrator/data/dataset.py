"""A split as training, the mean and evaluation see it: named fields, read by index."""

import copy
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from orchestrator.data.columns import Item, its_mask, read_item
from orchestrator.data.kinds.kind import FieldKind
from orchestrator.data.kinds.mask import Mask
from orchestrator.data.manifest import Manifest
from orchestrator.data.options import SplitName
from orchestrator.data.split import Split
from orchestrator.errors import InputError
from orchestrator.randomness import stream_key
from orchestrator.resources import cores
from orchestrator.rows import grouped_by

Batch = dict[str, np.ndarray]
Take = Callable[[np.ndarray], np.ndarray]
"""One field's values at these positions of the split."""


class Dataset:
    """`data` is the input: (features,), or (channels, height, width) with colour as BGR. `label` is as the task
    encodes it, and is absent where the samples have none."""

    views = 1
    """Of each sample. Each epoch takes the next."""

    def __init__(
        self, manifest: Manifest, name: SplitName, split: Split, stored: Mapping[str, Take] | None = None
    ) -> None:
        """Fields that are not `stored` are read from the source."""
        self.split = split
        self.names: Sequence[str] = split.names
        self.labels: np.ndarray | None = split.classes(manifest.task)
        """Each sample's class, where it has one."""
        self.kinds = {
            field: kind for field, kind in manifest.fitted_kinds(name).items() if field in split.samples.columns
        }
        stored = stored or {}
        self._takes = {
            field: stored.get(field) or from_source(split, field, kind) for field, kind in self.kinds.items()
        }
        self._targets = split.targets.values if split.targets else None
        self.fields = {field: kind.output for field, kind in self.kinds.items()}
        self.fields |= {"label": split.targets.field} if split.targets else {}

    def __len__(self) -> int:
        return len(self.names)

    def only(self, fields: Collection[str]) -> "Dataset":
        """Without the cost of reading the others."""
        narrow = copy.copy(self)
        narrow.fields = {name: field for name, field in self.fields.items() if name in fields}
        narrow.kinds = {name: kind for name, kind in self.kinds.items() if name in fields}
        narrow._targets = self._targets if "label" in fields else None
        return narrow

    def untransformed(self, field: str, indices: np.ndarray) -> np.ndarray:
        """As its kind decodes it."""
        return self._takes[field](indices)

    def whole_masks(self, indices: np.ndarray) -> list[np.ndarray]:
        """Each at its own size, and so from its source."""
        kind, samples, rows, masks = self.kinds["label"], self.split.samples, self.split.rows[indices], []
        assert isinstance(kind, Mask)
        for row, item in zip(rows.tolist(), samples.columns["label"].items(rows), strict=True):
            try:
                masks.append(kind.at_own_size(read_item(item)))
            except InputError as error:
                reason = f"{its_mask(item)}: {error.problems[0].message}"
                raise InputError(*samples.problems({row: reason}, "put it back, and give the command again")) from None
        return masks

    def take(self, indices: np.ndarray, epochs: np.ndarray | int = 0) -> Batch:
        """Each field for these samples, in this order. Indices may repeat. Any thread may call it.

        `epochs` are those in which training takes them, for a dataset that holds several views of a sample."""
        indices = np.asarray(indices)
        batch = {field: kind.transform(self._takes[field](indices)) for field, kind in self.kinds.items()}
        return batch if self._targets is None else batch | {"label": self._targets[indices]}


def decoding(split: Split, kind: FieldKind, items: Callable[[np.ndarray], Sequence[Item]]) -> Take:
    def take(positions: np.ndarray) -> np.ndarray:
        values, contents = np.empty((len(positions), *kind.shape), kind.field.dtype), items(positions)

        def decode(slots: range) -> None:
            for slot in slots:
                try:
                    values[slot] = kind.decode(read_item(contents[slot]))
                except InputError as error:
                    raise split.samples.failure(int(split.rows[positions[slot]]), error) from None

        threads = cores()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(decode, [range(first, len(positions), threads) for first in range(threads)]))
        return values

    return take


def from_source(split: Split, name: str, kind: FieldKind) -> Take:
    column, rows = split.samples.columns[name], split.rows
    if not kind.is_ready(column):
        return decoding(split, kind, lambda positions: column.items(rows[positions]))
    take = kind.taking(column)
    return lambda positions: take(rows[positions])


def sample_indices(
    count: int, seed: int, shuffle: bool, balance_labels: np.ndarray | None = None
) -> Callable[[int, int], np.ndarray]:
    """A function from a position in the endless stream of epochs, and a length, to those samples' indices.

    It depends on the seed and the position alone, so training resumes exactly.
    With `balance_labels`, an epoch keeps its length but holds each class equally often.
    """
    members = None if balance_labels is None else grouped_by(np.arange(len(balance_labels)), balance_labels)

    @functools.lru_cache(maxsize=2)
    def epoch(number: int) -> np.ndarray:
        random = np.random.default_rng([stream_key(seed, "order"), number])
        if members is not None:
            return _balanced(members, count, random)
        return random.permutation(count) if shuffle else np.arange(count)

    def indices(position: int, length: int) -> np.ndarray:
        numbers = range(position // count, (position + length - 1) // count + 1)
        return np.concatenate([epoch(n)[max(0, position - n * count) : position + length - n * count] for n in numbers])

    return indices


def _balanced(members: list[np.ndarray], count: int, random: np.random.Generator) -> np.ndarray:
    share = -(-count // len(members))
    drawn = np.concatenate([np.resize(random.permutation(indices), share) for indices in members])
    return random.permutation(drawn)[:count]
