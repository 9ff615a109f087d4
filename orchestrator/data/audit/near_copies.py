"""The search for copies that were resized, compressed or slightly cropped.

Each picture, whole and with its edges cut in several ways, looks for its nearest neighbour by a coarse outline. The
pairs that stand out most are then compared closely, for as long as that finds copies.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from orchestrator.data.audit.neighbours import ClusterTree, unit_length
from orchestrator.data.audit.pool import Pool
from orchestrator.data.audit.same_picture import SIDE, Margins, is_copy

SMALLEST_SIDE = 16
"""Smaller pictures of one class are as alike as copies are."""
_THUMBNAIL, _WAVES = 24, 8
_CUTS: tuple[Margins, ...] = (
    *((share, share, share, share) for share in (0, 0.03, 0.06, 0.1)),
    *((0.07, 0, 0.07, 0), (0, 0.07, 0, 0.07)),
    *((0.1, 0, 0, 0), (0, 0.1, 0, 0), (0, 0, 0.1, 0), (0, 0, 0, 0.1)),
    *((0.1, 0.1, 0, 0), (0, 0.1, 0.1, 0), (0, 0, 0.1, 0.1), (0.1, 0, 0, 0.1)),
)
_STEPS = (0, 0.04, 0.08)
_MORE_CUTS = tuple(filter(any, itertools.product(_STEPS, _STEPS, _STEPS, _STEPS)))
_FEW = 3000
"""Up to so many pictures, there is time for more cuts."""
_ONE = 2**14
"""In the whole numbers that outlines are kept as."""
_TREES = 2
_CROWD = 12
"""A pair's distance counts as a share of that to the neighbour of this rank: some pictures have many like them."""
_LEAST_CROWD = 0.02
_WORTH_A_LOOK, _ALONE = 0.004, 0.002
"""Such shares, for each pixel of the side. A small picture has less to tell by, and so must stand out more."""
_PATIENCE, _MISSES_FOR_A_COPY = 100, 4
"""How many pairs may turn out to be no copies, and how many more for each that is one."""


class Copies(NamedTuple):
    same: np.ndarray
    """For each sample, the first one with just its pixels."""
    pairs: np.ndarray
    """Near copies among those first ones, the later before the earlier."""

    def among(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sample, one of the `chosen` that has its pixels, and one that is a near copy; else -1."""
        exact, near = np.full((2, len(self.same)), -1)
        exact[self.same[chosen[::-1]]] = chosen[::-1]
        for one, other in (self.pairs.T, self.pairs.T[::-1]):
            near[one[exact[other] >= 0]] = exact[other][exact[other] >= 0]
        return exact[self.same], near[self.same]


def find_copies(pool: Pool, advance: Callable[[int], None] = lambda done: None) -> Copies:
    cuts = _CUTS + _MORE_CUTS * (len(pool) <= _FEW)
    outlines, ids = np.empty((len(pool), len(cuts), _WAVES**2), np.int16), np.empty(len(pool), np.uint64)
    for at, pictures in pool.in_blocks():
        outlines[at] = _ONE * _outlines(pictures, cuts)
        ids[at] = [xxhash.xxh3_64_intdigest(each.tobytes()) for each in pictures]
        advance(len(pictures))
    _, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
    distinct, pairs, misses = np.sort(first), list[tuple[int, int]](), 0
    in_train = int(np.searchsorted(distinct, len(pool.splits["train"])))
    side = min(SIDE, *pool.splits["train"].fields["data"].shape[1:])
    for one, other, cut, distance in _candidates(
        outlines if len(distinct) == len(pool) else outlines[distinct], in_train, _WORTH_A_LOOK * side
    ):
        pair = distinct[one], distinct[other]
        if is_copy(pool.picture(pair[0]), pool.picture(pair[1]), cuts[cut], stand_alone=distance < _ALONE * side):
            pairs.append((max(pair), min(pair)))
        elif (misses := misses + 1) > _PATIENCE + _MISSES_FOR_A_COPY * len(pairs):
            break
    return Copies(first[inverse], np.array(pairs, int).reshape(-1, 2))


def _outlines(pictures: np.ndarray, cuts: tuple[Margins, ...]) -> np.ndarray:
    """For each picture and cut, a vector of length 1."""
    grey = pictures[:, :3].mean(axis=1, dtype=np.float32)
    small = _shrinking(_THUMBNAIL, grey.shape[1]) @ grey @ _shrinking(_THUMBNAIL, grey.shape[2]).T
    small = unit_length((small - small.mean(axis=(1, 2), keepdims=True)).reshape(len(small), -1))
    return unit_length((small @ _transform(cuts)).reshape(len(small), len(cuts), -1))


@functools.cache
def _transform(cuts: tuple[Margins, ...]) -> np.ndarray:
    """To each cut's slowest waves of the cosine transform. Faster ones are weaker in any picture, and so are raised."""
    waves, fine, parts = np.arange(_WAVES), 4 * _THUMBNAIL, []
    cosines = np.cos(np.pi * waves[:, None] * (np.arange(fine) + 0.5) / fine)
    for left, top, right, bottom in cuts:
        down, across = (cosines @ _shrinking(fine, _THUMBNAIL, *ends) for ends in ((top, bottom), (left, right)))
        parts.append(np.kron(down, across).T * np.hypot(waves[:, None], waves).ravel() ** 0.75)
    return np.hstack(parts, dtype=np.float32)


def _shrinking(new: int, old: int, before: float = 0, after: float = 0) -> np.ndarray:
    """new × old: what each new pixel covers of each old one, between two margins."""
    edges, starts = np.linspace(before * old, (1 - after) * old, new + 1)[:, None], np.arange(old)
    covered = (np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)).clip(0)
    return np.asarray(covered / covered.sum(axis=1, keepdims=True), np.float32)


def _candidates(outlines: np.ndarray, in_train: int, farthest: float) -> Iterator[tuple[int, int, int, float]]:
    """Pairs, the likeliest first, each with the cut of the first that fits the second, and their distance."""
    points, everyone, random = outlines[:, 0] / np.float32(_ONE), np.arange(len(outlines)), np.random.default_rng(0)
    trees = [ClusterTree(points, everyone, random) for _ in range(_TREES)]
    crowd = np.ones(len(points), np.float32)
    for asked, members in trees[0].leaves(points, everyone):
        if (rank := min(_CROWD, len(members) // 2)) > 1:
            crowd[asked] = np.partition(1 - points[asked] @ points[members].T, rank, axis=1)[:, rank].clip(_LEAST_CROWD)
    found = []
    # A tree may part two neighbours, so the cuts take turns among several, and the whole picture asks them all.
    for cut, tree in [*zip(range(1, outlines.shape[1]), itertools.cycle(trees)), *((0, tree) for tree in trees)]:
        for asked, nearest, distance in _nearest(tree, points, outlines[:, cut] / np.float32(_ONE), in_train):
            close = (distance := distance / crowd[nearest]) < farthest
            found.append((asked[close], nearest[close], np.full(close.sum(), cut, np.int8), distance[close]))
    ones, others, cuts, distances = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(distances, kind="stable")
    pair_ids = (np.minimum(ones, others) * len(points) + np.maximum(ones, others))[order]
    for at in order[np.sort(np.unique(pair_ids, return_index=True)[1])]:
        yield ones[at], others[at], cuts[at], distances[at]


def _nearest(
    tree: ClusterTree, points: np.ndarray, queries: np.ndarray, in_train: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Queries, their nearest other points, and how far those are: in train, and apart from that in the rest."""
    for asked, members in tree.leaves(queries, np.arange(len(queries))):
        for side in filter(len, np.split(members, [np.searchsorted(members, in_train)])):
            alike = queries[asked] @ points[side].T
            own = np.searchsorted(side, asked).clip(max=len(side) - 1)
            alike[side[own] == asked, own[side[own] == asked]] = -1
            best = alike.argmax(axis=1)
            yield asked, side[best], 1 - alike[np.arange(len(asked)), best]
