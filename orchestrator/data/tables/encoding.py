"""What is learned of a table's columns from its training rows, and how that makes them a network's input.

A row is first given as `values`: one float32 for each column, which is a number less its origin, a date's days less
its origin, or a category's index. `apply` takes it from there, in NumPy or inside an export.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Self

import numpy as np
from pydantic import Field

from orchestrator.data.cells import clean
from orchestrator.data.tables.column import TableColumn, category_key, loose_key
from orchestrator.options import Options
from orchestrator.tf import Tensor, tf

_MOST_ONE_HOT, _MOST_INDICES = 100, 10_000
"""Categories of one column. The rarer ones have the index 0, as unseen ones do."""
_PERIODS = (365.2425, 7.0, 1.0)
"""In days."""
_FARTHEST = 5
"""Deviations, where numbers are scaled here."""
_ROWS_FOR_MEDIANS = 100_000


class Encoding(Options):
    fills: tuple[float, ...]
    """For each column, the value that stands for a blank."""
    origins: dict[int, float] = Field(default_factory=dict)
    flagged: tuple[int, ...] = ()
    """The columns of numbers or dates that had blanks. The network is told which of their cells are blank."""
    cycles: tuple[tuple[int, float], ...] = ()
    """Columns of dates, each with a period that gives a sine and a cosine."""
    categories: dict[int, tuple[str, ...]] = Field(default_factory=dict)
    """By column, commonest first. The first has the index 1; an empty one stands for a blank."""
    one_hot: bool = True
    scaling: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    """The centre and the spread of each number, for an input that the `mean` stage does not scale."""

    @classmethod
    def fitted(cls, column: TableColumn, rows: np.ndarray, one_hot: bool, scaled: bool) -> Self:
        fills, origins, flagged, cycles, categories, spreads = [], {}, [], list[tuple[int, float]](), {}, []
        step = -(-len(rows) // _ROWS_FOR_MEDIANS)
        for position, feature in enumerate(column.features):
            values = column.values[rows, position]
            if feature.type == "category":
                most = _MOST_ONE_HOT if one_hot else _MOST_INDICES
                categories[position] = names = _commonest(column.words[position], values, column.marks_blanks)[:most]
                fills.append(names.index("") + 1.0 if "" in names else 0.0)
                continue
            known = values[~np.isnan(values)]
            flagged += [position] * (len(known) < len(values))
            known = np.sort(known[:: step if len(known) > _ROWS_FOR_MEDIANS else 1]) if len(known) else np.zeros(1)
            median, span = float(known[len(known) // 2]), float(known[-1]) - float(known[0])
            # float32 has seven digits, and they should go to what differs between the rows.
            if feature.type == "date" or (feature.exact and abs(median) > 10 * span):
                origins[position] = float(math.floor(median))
            if feature.type == "date":
                has_times = bool((known % 1).any())
                cycles += [
                    (position, period) for period in _PERIODS if span >= 1.5 * period and (period > 1 or has_times)
                ]
            fills.append(median - origins.get(position, 0))
            spreads += [float(known.std()) or 1.0] if scaled else []
        centres = tuple(fill for position, fill in enumerate(fills) if position not in categories)
        return cls(
            fills=tuple(fills),
            origins=origins,
            flagged=tuple(flagged),
            cycles=tuple(cycles),
            categories=categories,
            one_hot=one_hot,
            scaling=(centres, tuple(spreads)) if scaled else None,
        )

    # From a table to `values`

    def indices(self, position: int, words: Sequence[str]) -> np.ndarray:
        """NaN for a blank, and 0 for a word that is not known."""
        exact, loose = self._lookups[position]
        # `NA` is a blank, unless training had it as a category.
        keys = (key if (key := category_key(word, True)) in exact else category_key(word) for word in words)
        return np.array([(exact.get(key) or loose.get(loose_key(key), 0)) if key else np.nan for key in keys], float)

    @functools.cached_property
    def _lookups(self) -> dict[int, tuple[dict[str, int], dict[str, int]]]:
        found = {}
        for position, names in self.categories.items():
            loose: dict[str, int] = {}
            for index, name in enumerate(names, 1):
                key = loose_key(name)
                loose[key] = 0 if key in loose else index
            found[position] = {category_key(name, True): index for index, name in enumerate(names, 1)}, loose
        return found

    def values_of(self, column: TableColumn) -> Callable[[np.ndarray], np.ndarray]:
        """A function of the rows."""
        codes = {position: self.indices(position, words) for position, words in column.words.items()}

        def take(rows: np.ndarray) -> np.ndarray:
            values = column.recoded(rows, codes)
            values[:, list(self.origins)] -= list(self.origins.values())
            return values.astype(np.float32, copy=False)

        return take

    # From `values` to the network's input

    @functools.cached_property
    def numbers(self) -> list[int]:
        """The columns of numbers and dates."""
        return [position for position in range(len(self.fills)) if position not in self.categories]

    @property
    def number_count(self) -> int:
        """Of the input's values before its categories."""
        return len(self.numbers) + len(self.flagged) + 2 * len(self.cycles)

    @property
    def width(self) -> int:
        return self.number_count + (sum(map(len, self.categories.values())) if self.one_hot else len(self.categories))

    def apply(self, values: Tensor) -> Tensor:
        """The numbers, their flags, the dates' sines and cosines, and the categories."""
        ops = _NUMPY if isinstance(values, np.ndarray) else _tensor_ops()
        blank = ops.is_nan(values)
        values = ops.where(blank, self._fills, values)
        numbers = ops.take(values, self.numbers) if self.categories and self.numbers else values
        if self.scaling and self.numbers:
            centres, spreads = np.array(self.scaling, np.float32)
            numbers = ops.clip((numbers - centres) / spreads, -_FARTHEST, _FARTHEST)
        parts = [numbers] if self.numbers else []
        parts += [ops.take(ops.floats(blank), self.flagged)] if self.flagged else []
        if self.cycles:
            columns, periods = zip(*self.cycles, strict=True)
            days, lengths = ops.take(values, columns), np.array(periods, np.float32)
            angles = (days - ops.floor(days / lengths) * lengths) * (np.float32(2 * np.pi) / lengths)
            parts += [ops.sin(angles), ops.cos(angles)]
        if self.categories and self.one_hot:
            parts.append(ops.floats(ops.equal(ops.take(values, self._one_hot[0]), self._one_hot[1].astype(np.float32))))
        elif self.categories:
            parts.append(ops.take(values, list(self.categories)))
        return ops.join(parts) if len(parts) > 1 else parts[0]

    @functools.cached_property
    def _fills(self) -> np.ndarray:
        return np.array(self.fills, np.float32)

    @functools.cached_property
    def _one_hot(self) -> np.ndarray:
        """The column and the index behind each 0 or 1."""
        return np.array(
            [(column, index + 1) for column, names in self.categories.items() for index in range(len(names))]
        ).T


def _commonest(words: Sequence[str], codes: np.ndarray, marks_blanks: bool) -> tuple[str, ...]:
    """Each category by its commonest spelling."""
    counts, names = Counter[str](), dict[str, str]()
    used = zip(np.bincount(codes.astype(np.int64), minlength=len(words)).tolist(), words, strict=True)
    for count, word in sorted(used, reverse=True):
        if count:
            counts[key := category_key(word, marks_blanks)] += count
            names.setdefault(key, key and clean(word))
    return tuple(names[key] for key in sorted(counts, key=lambda key: (-counts[key], key)))


_NUMPY = SimpleNamespace(
    **{name: getattr(np, name) for name in ("where", "clip", "floor", "sin", "cos", "equal")},
    is_nan=np.isnan,
    take=lambda values, columns: values.take(columns, axis=1),
    floats=lambda flags: flags.astype(np.float32),
    join=lambda parts: np.concatenate(parts, axis=1),
)


def _tensor_ops() -> SimpleNamespace:
    return SimpleNamespace(
        **{name: getattr(tf, name) for name in ("where", "floor", "sin", "cos", "equal")},
        clip=tf.clip_by_value,
        is_nan=lambda values: tf.not_equal(values, values),  # LiteRT has no IsNan.
        take=lambda values, columns: tf.gather(values, list(columns), axis=1),
        floats=lambda flags: tf.cast(flags, tf.float32),
        join=lambda parts: tf.concat(parts, axis=1),
    )
