"""The order in which training meets the samples: a function of the seed and the position, so it resumes exactly."""

import functools
from collections.abc import Callable

import numpy as np

from orchestrator.randomness import stream_key


def sample_indices(
    count: int, seed: int, shuffle: bool, balance_labels: np.ndarray | None = None
) -> Callable[[int, int], np.ndarray]:
    """A function from a position in the endless stream of epochs, and a length, to those samples' indices.

    With `balance_labels`, an epoch keeps its length but holds each class equally often.
    """
    members = None if balance_labels is None else _members_by_class(balance_labels)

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


def _members_by_class(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _balanced(members: list[np.ndarray], count: int, random: np.random.Generator) -> np.ndarray:
    share = -(-count // len(members))
    drawn = np.concatenate([np.resize(random.permutation(indices), share) for indices in members])
    return random.permutation(drawn)[:count]
