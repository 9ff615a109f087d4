"""The samples of one split, after the scan."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from orchestrator.data.columns import ImageFiles
from orchestrator.data.labelling import LabelEncoder, Targets
from orchestrator.data.samples import Samples
from orchestrator.data.splitting import mixed
from orchestrator.data.texts import PickedNames
from orchestrator.rows import in_blocks, picked


@dataclass(frozen=True)
class Part:
    samples: Samples
    rows: np.ndarray
    """Which of the source's samples, ascending. The other arrays follow this one."""
    digests: Mapping[str, np.ndarray]
    """For each column."""
    targets: Targets | None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> PickedNames:
        return PickedNames(self.samples.names, self.rows)

    @property
    def labelled(self) -> bool:
        return self.targets is not None or "label" in self.samples.columns

    @property
    def extras(self) -> np.ndarray:
        """For each sample, the `Extras` of its image file."""
        column = self.samples.columns["data"]
        return column.extras[self.rows] if isinstance(column, ImageFiles) else np.zeros(len(self), np.uint8)

    def only(self, positions: np.ndarray) -> "Part":
        targets = self.targets and Targets(
            picked(self.targets.values, positions), picked(self.targets.stored, positions)
        )
        digests = {name: values[positions] for name, values in self.digests.items()}
        return Part(self.samples, self.rows[positions], digests, targets)

    def without(self, positions: list[int]) -> "Part":
        return self.only(np.delete(np.arange(len(self)), positions)) if positions else self

    def classes(self, task: LabelEncoder) -> np.ndarray | None:
        return task.classes_of(self.targets.values) if self.targets else None

    def label_texts(self, task: LabelEncoder) -> Iterator[str]:
        if self.targets is None:
            return itertools.repeat("", len(self))
        return itertools.chain.from_iterable(task.as_written(block) for (block,) in in_blocks(self.targets.values))


def content_ids(part: Part) -> np.ndarray:
    """64 bits that are equal for samples with equal inputs."""
    ids = np.zeros(len(part), np.uint64)
    for name in sorted(part.digests.keys() - {"label"}):
        ids = mixed(ids) ^ part.digests[name].view("<u8")[::2]
    return ids


def fits_datum(part: Part) -> bool:
    """Whether each sample's label is one whole number."""
    return part.targets is not None and part.targets.stored.ndim == 1 and part.targets.stored.dtype == np.int32
