"""Holding out a fraction of train: a threshold on a hash of the seed and each sample's content or group."""

from collections.abc import Iterable, Iterator

import numpy as np
import xxhash

from orchestrator.data.cells import canonical, likeness
from orchestrator.randomness import stream_key


def group_hashes(groups: Iterable[str]) -> np.ndarray:
    """`P01` and `p01` are one patient. The spelling that sorts first stands for them."""
    written = [canonical(group) for group in groups]
    first = {likeness(group): group for group in sorted(set(written), reverse=True)}
    hashes = {group: xxhash.xxh3_64_intdigest(first[likeness(group)].encode()) for group in set(written)}
    return np.fromiter(map(hashes.__getitem__, written), np.uint64)


def mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's last step: every bit of the result depends on every bit given."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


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


def _lacking(classes: np.ndarray, on_side: np.ndarray) -> Iterator[np.ndarray]:
    """The samples of each class that has none on a side."""
    rows = np.flatnonzero(~np.isin(classes, classes[on_side]))
    rows = rows[np.argsort(classes[rows], kind="stable")]
    if len(rows):
        yield from np.split(rows, np.flatnonzero(np.diff(classes[rows])) + 1)
