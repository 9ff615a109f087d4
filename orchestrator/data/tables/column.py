"""A table's input columns, as one field."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import xxhash

from orchestrator.data.cells import MISSING, clean, likeness, number_in
from orchestrator.data.columns import Column, Faults, Field, Item, blocks, digests_of
from orchestrator.data.options import ColumnType, DateOrder
from orchestrator.options import Options
from orchestrator.workspace.hashes import DIGEST, FileHashes
from orchestrator.workspace.observer import Observer

FEATURES = "features"
"""The field of the columns beside an image."""


class Feature(Options):
    """One input column, as the training table has it."""

    title: str
    type: ColumnType = "number"
    unit: str = ""
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    exact: bool = False
    """Whether float32 would make some of its distinct numbers equal."""


def are_plain(features: Iterable[Feature]) -> bool:
    """Whether float32 holds them as they are, so that a store can."""
    return all(feature.type == "number" and not feature.exact for feature in features)


def category_key(word: str, marks_blanks: bool = False) -> str:
    """The same for the spellings of one category. `007` is not `7`, and `Aa` not `AA`; a missing one is empty.

    Where the table `marks_blanks` itself, `NA` is a category like any other.
    """
    word = clean(word)
    if word.casefold() in MISSING and not marks_blanks:
        return ""
    is_code = word.isdigit() or (len(word) < 3 and word.casefold() not in ("no", "ok"))
    return word if is_code else loose_key(word)


def loose_key(word: str) -> str:
    """For new data, which may have lost its zeros or its case on the way."""
    number = number_in(word)
    return repr(number) if number is not None and not number.is_integer() else likeness(word).casefold()


class TableColumn(Column):
    """Numbers, dates as days, and for a category its position in `words`. What is missing is NaN."""

    field: Field

    def __init__(
        self,
        features: Sequence[Feature],
        values: np.ndarray,
        words: Mapping[int, Sequence[str]],
        files: Sequence[Path] = (),
        marks_blanks: bool = False,
        table: str = "",
    ) -> None:
        """`table` is a hash of the whole table that they are from, whichever of its columns are read."""
        self.features, self.values, self.words, self._files = tuple(features), values, words, files
        self.marks_blanks, self.table = marks_blanks, table
        self.field = Field((len(features),), "float32")

    def __len__(self) -> int:
        return len(self.values)

    def files(self) -> Sequence[Path]:
        return self._files

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.values[rows].astype(np.float32, copy=False)

    def items(self, rows: np.ndarray) -> list[Item]:
        return list(self.take(rows))

    def recoded(self, rows: np.ndarray, codes: Mapping[int, np.ndarray]) -> np.ndarray:
        """With each category as its entry in `codes`, which has one for each of the column's words."""
        values = self.values[rows]
        for position, own in codes.items():
            values[:, position] = own[values[:, position].astype(np.int64)]
        return values

    def key_hashes(self) -> dict[int, np.ndarray]:
        """For `recoded`: numbers that mean the same in every table."""

        def hashed(word: str) -> int:
            return xxhash.xxh3_64_intdigest(category_key(word, self.marks_blanks).encode()) >> 12

        return {position: np.array(list(map(hashed, words)), float) for position, words in self.words.items()}

    def digests(self, hashes: FileHashes, observer: Observer) -> tuple[np.ndarray, Faults]:
        digests, codes = np.zeros(len(self), DIGEST), self.key_hashes()
        for rows in blocks(len(self), self.field):
            values = self.recoded(rows, codes)
            values[np.isnan(values)] = np.nan  # There are many, with other bits.
            digests[rows] = digests_of(values)
        return digests, {}
