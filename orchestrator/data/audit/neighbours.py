"""Nearest neighbours among many vectors of length 1, in time that grows as n log n. It may miss some."""

from collections.abc import Iterator

import numpy as np

_LEAF, _QUERIES_AT_ONCE = 768, 1024
_BRANCHES = 16
_FOR_CENTRES = 2048


class ClusterTree:
    """Each level puts the points with the nearest of a few centres. A query is compared only with those in its leaf."""

    def __init__(self, points: np.ndarray, members: np.ndarray, random: np.random.Generator) -> None:
        self._members, self._centres, self._children = members, points[:0], list[ClusterTree]()
        if len(members) > _LEAF:
            own = points[members]
            centres = _centres(own[random.choice(len(own), min(len(own), _FOR_CENTRES), replace=False)])
            used, branch = np.unique((own @ centres.T).argmax(axis=1), return_inverse=True)
            if np.bincount(branch).max() > 0.99 * len(members):  # All but equal, so any of them stand for the rest.
                self._members = np.sort(random.choice(members, _LEAF, replace=False))
            else:
                self._centres = centres[used]
                self._children = [ClusterTree(points, members[branch == at], random) for at in range(len(used))]

    def leaves(self, queries: np.ndarray, asked: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the `asked` rows of `queries`, and in ascending order the points to compare them with."""
        if not self._children:
            yield from (
                (asked[at : at + _QUERIES_AT_ONCE], self._members) for at in range(0, len(asked), _QUERIES_AT_ONCE)
            )
            return
        branch = (queries[asked] @ self._centres.T).argmax(axis=1)
        for at, child in enumerate(self._children):
            yield from child.leaves(queries, asked[branch == at])


def _centres(points: np.ndarray) -> np.ndarray:
    """A few rounds of k-means, from the first points."""
    centres = points[:_BRANCHES]
    for _ in range(3):
        nearest = (points @ centres.T).argmax(axis=1)
        centres = unit_length(np.eye(_BRANCHES, dtype=points.dtype)[nearest].T @ points)
    return centres


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis. Zeros stay so."""
    return np.asarray(vectors / np.sqrt(np.einsum("...i,...i->...", vectors, vectors) + 1e-30)[..., None])
