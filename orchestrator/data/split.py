"""One split's samples. A fraction of train is held out by a hash of the seed and each content or group."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from orchestrator.data.labelling import LabelEncoder, Targets
from orchestrator.data.names import PickedNames
from orchestrator.data.samples import Samples
from orchestrator.errors import InputError, Problem
from orchestrator.randomness import stream_key
from orchestrator.rows import grouped_by, in_blocks, picked
from orchestrator.workspace.hashes import short_ids


@dataclass(frozen=True)
class Split:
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
        return np.zeros(len(self), np.uint8) if column.extras is None else column.extras[self.rows]

    def only(self, positions: np.ndarray) -> "Split":
        targets = self.targets and Targets(
            picked(self.targets.values, positions), picked(self.targets.stored, positions)
        )
        digests = {name: values[positions] for name, values in self.digests.items()}
        return Split(self.samples, self.rows[positions], digests, targets)

    def without(self, positions: list[int]) -> "Split":
        return self.only(np.delete(np.arange(len(self)), positions)) if positions else self

    def classes(self, task: LabelEncoder) -> np.ndarray | None:
        return task.classes_of(self.targets.values) if self.targets else None

    def label_texts(self, task: LabelEncoder) -> Iterator[str]:
        if self.targets is None:
            return itertools.repeat("", len(self))
        return itertools.chain.from_iterable(task.as_written(block) for (block,) in in_blocks(self.targets.values))


def content_ids(split: Split) -> np.ndarray:
    """64 bits that are equal for samples with equal inputs."""
    ids = np.zeros(len(split), np.uint64)
    for name in sorted(split.digests.keys() - {"label"}):
        ids = mixed(ids) ^ short_ids(split.digests[name])
    return ids


def fits_datum(split: Split) -> bool:
    """Whether each sample's label is one whole number."""
    return split.targets is not None and split.targets.stored.ndim == 1 and split.targets.stored.dtype == np.int32


def divided(split: Split, task: LabelEncoder, fraction: float, seed: int) -> tuple[Split, Split]:
    """Train and validation."""
    groups, classes = split.samples.groups, split.classes(task)
    units = content_ids(split) if groups is None else groups[split.rows]
    classes = np.zeros(len(split), np.int32) if classes is None else classes
    in_val = held_out(units, classes, fraction, seed, grouped=groups is not None)
    if not in_val.any():
        cause = "each class has a single sample" if groups is None else "the groups are too few"
        fix = "add samples, name a validation set, or write `val: 0` to train without one"
        raise InputError(Problem(f"nothing can be held out for validation: {cause}", fix, key=("data", "val")))
    return split.only(np.flatnonzero(~in_val)), split.only(np.flatnonzero(in_val))


def held_out(units: np.ndarray, classes: np.ndarray, fraction: float, seed: int, *, grouped: bool) -> np.ndarray:
    """Whether each sample goes to validation. Samples with one value in `units` stay together."""
    distinct, unit_of = np.unique(units, return_inverse=True)
    position = mixed(distinct ^ np.uint64(stream_key(seed, "split"))) / 2.0**64
    in_val = position < fraction
    distance = np.abs(position - fraction)
    # Training's side is mended last: moving a group can empty a side of another class, and that one matters more.
    for wanted in (True, False):
        for members in _lacking(classes, in_val[unit_of] == wanted):
            own = np.unique(unit_of[members])
            if (len(own) > 1 or not wanted) and wanted not in in_val[own]:
                in_val[own[distance[own].argmin()]] = wanted
    result = in_val[unit_of]
    if not grouped:
        for members in _lacking(classes, result):
            if len(members) > 1 and (unit_of[members] == unit_of[members[0]]).all():
                result[members[-min(max(round(fraction * len(members)), 1), len(members) - 1) :]] = True
    return result


def _lacking(classes: np.ndarray, on_side: np.ndarray) -> list[np.ndarray]:
    """The samples of each class that has none on a side."""
    return grouped_by(np.flatnonzero(~np.isin(classes, classes[on_side])), classes)


def mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's last step: every bit of the result depends on every bit given."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
