"""Train cut into folds of about equal size and equal shares of each class, with groups and copies kept together."""

import numpy as np

from orchestrator.data.identity import label_ids
from orchestrator.data.labelling import LabelEncoder
from orchestrator.data.split import Split, content_ids, mixed
from orchestrator.errors import InputError, Place, Problem, counted
from orchestrator.randomness import stream_key
from orchestrator.workspace.hashes import short_ids

_WHOLE = 2**32
"""A stratum's weight, shared among its samples. Costs are whole numbers, so that every machine cuts alike."""
_LEAST_SHARE = 0.25
"""Of their due size, which the other folds must still reach beside groups that copies have tied together."""


def folds_of(train: Split, task: LabelEncoder, count: int, seed: int) -> np.ndarray:
    """Each sample's fold, from 0. It goes by the samples' content, labels and groups, and not by their order."""
    groups = None if train.samples.groups is None else train.samples.groups[train.rows]
    units = _units(content_ids(train), groups, count)
    if (distinct := len(np.unique(units))) < count:
        found = counted(distinct, "distinct sample" if groups is None else "group")
        fix = f"ask for at most {distinct} folds" if distinct > 1 else "cross-validation needs at least two"
        message = f"train has {found}, which is too few for {count} folds"
        raise InputError(Problem(message, fix, Place(train.samples.origin)))  # One place, so all folds say it once.
    return dealt(_steady(units, train) if groups is None else units, *_strata(train, task), count, seed)


def _steady(units: np.ndarray, train: Split) -> np.ndarray:
    """The same units, under ids that stay when other columns are the inputs, unless those make other rows copies."""
    rows = train.samples.row_hashes
    ids = short_ids(train.digests["data"]) if rows is None else rows[train.rows]
    distinct, unit_of = np.unique(units, return_inverse=True)
    least = np.full(len(distinct), ids.max())
    np.minimum.at(least, unit_of, ids)
    return least[unit_of] if len(np.unique(least)) == len(least) else units


def _strata(train: Split, task: LabelEncoder) -> tuple[np.ndarray, np.ndarray]:
    """Where the task does not know what its labels mean, each that occurs more than once counts as a class."""
    if train.targets and (known := task.strata(train.targets.values)):
        return known
    _, classes, counts = np.unique(label_ids(train, task), return_inverse=True, return_counts=True)
    members = np.flatnonzero(counts[classes] > 1)
    return members, classes[members]


def _units(contents: np.ndarray, groups: np.ndarray | None, count: int) -> np.ndarray:
    """64 bits that are equal for the samples that stay together.

    A copy in another group ties the two. Where that ties nearly all, as a table of few distinct rows does, the groups
    alone count, and the audit reports the copies.
    """
    if groups is None:
        return contents
    names, group_of = np.unique(groups, return_inverse=True)
    distinct, content_of = np.unique(contents, return_inverse=True)
    if len(distinct) == len(contents):
        return groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = len(names) + len(distinct)
    links = coo_array((np.ones(len(groups), bool), (group_of, len(names) + content_of)), shape=(nodes, nodes))
    _, first, unit_of = np.unique(
        connected_components(links, directed=False)[1][: len(names)], return_index=True, return_inverse=True
    )
    largest = np.bincount(unit_of[group_of]).max()
    leaves_enough = len(groups) - largest >= _LEAST_SHARE * len(groups) * (count - 1) / count
    are_usable = len(first) >= count and (leaves_enough or largest == np.bincount(group_of).max())
    return names[first][unit_of][group_of] if are_usable else groups


def dealt(units: np.ndarray, members: np.ndarray, strata: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The sample at `members[i]` is in `strata[i]`; it may be in several, or in none.

    Each unit goes to the fold that has least of its strata: large units first, then those of the rarest stratum.
    Units that are alike in size and strata are dealt as one lot, so a million samples take a step for each class.
    """
    from scipy.sparse import csr_array

    salt = np.uint64(stream_key(seed, "folds"))
    _, unit_of, sizes = np.unique(mixed(units ^ salt), return_inverse=True, return_counts=True)
    # One more stratum has every sample, and keeps the sizes level.
    strata = np.unique(strata, return_inverse=True)[1] + 1
    rows, columns = np.append(unit_of, unit_of[members]), np.append(np.zeros(len(units), int), strata)
    held = csr_array((np.ones(len(rows), np.int64), (rows, columns)))
    totals, starts = np.bincount(columns), held.indptr[:-1]
    weights = _WHOLE // totals
    weights[0] *= max(1, len(members) // len(units))

    entries = mixed(mixed(held.indices.astype(np.uint64) ^ salt) + held.data.astype(np.uint64))
    lots = np.add.reduceat(entries, starts)
    # Groups of nearly one size come in any order, or another seed would give the same folds.
    bulk = sizes + (sizes * (lots & np.uint64(255)).astype(np.int64)) // 768
    order = np.lexsort((lots, np.minimum.reduceat(totals[held.indices], starts), -bulk))

    filled, fold_of = np.zeros((len(totals), count), np.int64), np.zeros(len(sizes), np.int32)
    for lot in np.split(order, np.flatnonzero(np.diff(lots[order])) + 1):
        own = slice(held.indptr[lot[0]], held.indptr[lot[0] + 1])
        which, amounts = held.indices[own], held.data[own]
        weighted = weights[which] * amounts
        shares = _levelled(weighted @ filled[which], int(weighted @ amounts), len(lot))
        filled[which] += amounts[:, None] * shares
        fold_of[lot] = np.repeat(np.arange(count), shares)
    # Ties have gone to the first. They belong in the last, since the first fold's model is the one that is kept.
    return count - 1 - fold_of[unit_of]


def _levelled(costs: np.ndarray, step: int, units: int) -> np.ndarray:
    """How many units each fold gets, if each in turn goes to the cheapest and raises its cost by `step`."""
    shares = np.zeros(len(costs), np.int64)
    if units > 1:
        level = ((units * step + np.cumsum(np.sort(costs))) // np.arange(1, len(costs) + 1)).min()
        shares = np.maximum(level - costs, 0) // step
    shares[np.argsort(costs + shares * step, kind="stable")[: units - shares.sum()]] += 1
    return shares


def parts_of(folds: np.ndarray, number: int) -> dict[str, np.ndarray]:
    """The positions of the samples that the fold with this number, from 1, trains and validates on."""
    return {"train": np.flatnonzero(folds != number - 1), "val": np.flatnonzero(folds == number - 1)}


def in_several_folds(ids: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Whether each sample's id also occurs in another fold."""
    _, first, id_of = np.unique(ids, return_index=True, return_inverse=True)
    return np.isin(id_of, id_of[folds != folds[first][id_of]])
