"""The samples of all splits, numbered in one row: train's, then validation's, then the test set's."""

from collections.abc import Iterator, Mapping

import numpy as np

from orchestrator.data.dataset import Dataset

_BLOCK_BYTES = 2**20


class Pool:
    def __init__(self, datasets: Mapping[str, Dataset]) -> None:
        self.splits = {name: datasets[name].only({"data"}) for name in ("train", "val", "test") if name in datasets}
        self._starts = np.cumsum([0, *map(len, self.splits.values())])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def numbers(self, split: str) -> np.ndarray:
        at = list(self.splits).index(split)
        return np.arange(self._starts[at], self._starts[at + 1])

    def place(self, number: int) -> tuple[str, int]:
        """Its split, and its position there."""
        at = int(np.searchsorted(self._starts, number, side="right")) - 1
        return list(self.splits)[at], int(number - self._starts[at])

    def name(self, number: int) -> str:
        split, position = self.place(number)
        return self.splits[split].names[position]

    def picture(self, number: int) -> np.ndarray:
        split, position = self.place(number)
        return np.asarray(self.splits[split].take(np.array([position]))["data"][0])

    def in_blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """All samples' numbers and `data`."""
        for name, split in self.splits.items():
            numbers, step = self.numbers(name), max(1, _BLOCK_BYTES // split.fields["data"].nbytes)
            for start in range(0, len(split), step):
                yield numbers[start : start + step], split.take(np.arange(start, min(start + step, len(split))))["data"]
