"""A table's columns: numbers, categories and dates, with blanks. What is learned of them is in their `Encoding`."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import field_serializer

from orchestrator.data.columns import Column, Field
from orchestrator.data.kinds.array import Array
from orchestrator.data.kinds.kind import KINDS, FieldColumns, FieldKind, MismatchError, unsaved
from orchestrator.data.samples import MAX_FILES
from orchestrator.data.tables.column import Feature, TableColumn, are_plain
from orchestrator.data.tables.encoding import Encoding
from orchestrator.data.tables.titles import quoted
from orchestrator.errors import DAMAGED, Finding, InputError, Place, Problem, counted, listing
from orchestrator.labels import TableInput
from orchestrator.rows import column_sums
from orchestrator.tf import Tensor

_QUANTILES = np.linspace(0.005, 0.995, 13)
_VALUES_FOR_QUANTILES = 2**23


@KINDS.register("table")
class Table(FieldKind):
    """A decoded sample is a row's `values`."""

    keeps_shape = False

    features: tuple[Feature, ...]
    encoding: Encoding | None = None
    """Once it is fitted."""
    one_hot: bool = unsaved(True)
    is_main: bool = unsaved(True)
    """Or else a second input, beside images."""
    statistics: TableInput | None = unsaved(None)

    @field_serializer("features")
    def _briefly(self, features: tuple[Feature, ...]) -> list[dict[str, Any]]:
        return [feature.model_dump(exclude_defaults=True) for feature in features]

    @classmethod
    def of(cls, features: Sequence[Feature], **settings: Any) -> Self:
        return cls(shape=(len(features),), dtype="float32", features=tuple(features), **settings)

    @classmethod
    def recognises(cls, columns: FieldColumns) -> bool:
        return isinstance(columns.splits[0][0].columns[columns.name], TableColumn)

    @classmethod
    def choose(cls, columns: FieldColumns) -> Self:
        train = columns.splits[0][0].columns[columns.name]
        assert isinstance(train, TableColumn)
        for key in ("resize", "encoded"):
            if getattr(columns.options, key):
                side = math.isqrt(count := len(train.features))
                is_square = side**2 == count > 9
                pixels = f"if the columns are pixels, set `data.shape: [{side}, {side}]`; else " * is_square
                message = f"`{key}` is for images, and the samples are rows of {counted(count, 'column')}"
                raise InputError(
                    Problem(message, f"{pixels}drop `{key}`, or the preset that sets it", key=("convert", key))
                )
        kind = cls.of(train.features, one_hot=columns.options.categories == "one_hot", is_main=columns.name == "data")
        if odd := next(
            (samples for samples, _ in columns.splits if not kind.is_ready(samples.columns[columns.name])), None
        ):
            message = (
                f"these samples do not have train's columns: {quoted(feature.title for feature in train.features)}"
            )
            raise InputError(Problem(message, "give a table with them", Place(odd.origin)))
        return kind

    @property
    def titles(self) -> list[str]:
        return [feature.title for feature in self.features]

    @property
    def is_numeric(self) -> bool:
        """Whether a row's `values` are its own numbers, so that an array can stand for a table."""
        return all(feature.type == "number" for feature in self.features) and not (
            self.encoding and self.encoding.origins
        )

    @property
    def output(self) -> Field:
        return Field((self.encoding.width,), "float32") if self.encoding else self.field

    def in_key(self) -> list[Any]:
        if are_plain(self.features):
            return Array(shape=self.shape, dtype=self.dtype).in_key()
        return [self.name, self.format, [[each.type, each.exact] for each in self.features], self.one_hot]

    def is_ready(self, column: Column) -> bool:
        return isinstance(column, TableColumn) or (are_plain(self.features) and super().is_ready(column))

    def stays_in(self, column: Column) -> bool:
        """A Datum cannot hold a word or all of a date, and the table is in memory anyway."""
        return not are_plain(self.features) or super().stays_in(column)

    def taking(self, column: Column) -> Callable[[np.ndarray], np.ndarray]:
        if self.encoding and isinstance(column, TableColumn):
            return self.encoding.values_of(column)
        return super().taking(column)

    def decode(self, content: bytes | np.ndarray) -> np.ndarray:
        if isinstance(content, bytes) or not self.is_numeric:
            message = f"the model takes the columns {quoted(self.titles)}"
            raise MismatchError(Problem(message, "give a table or a data frame that has them"))
        if np.isinf(content).any():
            raise InputError(Problem("the sample holds infinity", "use NaN for a blank", kind=DAMAGED))
        if (shaped := self._shaped(content.astype(np.float32, copy=False))) is None:
            raise self._other_shape(content.shape)
        return shaped

    def sample(self, column: Column, rows: np.ndarray) -> np.ndarray:
        return self.taking(column)(
            rows[:: max(1, len(rows) * self.shape[0] // _VALUES_FOR_QUANTILES, len(rows) // 20_000)]
        )

    def fit(self, column: Column, rows: np.ndarray) -> dict[str, Any]:
        assert isinstance(column, TableColumn)
        encoding = Encoding.fitted(column, rows, self.one_hot, scaled=not self.is_main)
        if self.one_hot:
            return {"encoding": encoding}
        seen = encoding.apply(self.model_copy(update={"encoding": encoding}).sample(column, rows))
        numbers = np.asfortranarray(seen[:, : encoding.number_count]).T
        sizes = [len(names) + 1 for names in encoding.categories.values()]
        deviations = numbers.std(axis=1, dtype=np.float64).tolist()
        return {
            "encoding": encoding,
            "statistics": TableInput("", list(map(_quantiles, numbers)), deviations, sizes, len(rows)),
        }

    def transform(self, batch: Tensor) -> Tensor:
        return self.encoding.apply(batch) if self.encoding else batch

    def described(self, field: str) -> TableInput:
        """Only with `categories: index` does it have the numbers' statistics."""
        count = self.output.shape[0]
        return (self.statistics or TableInput("", [[0.0]] * count, [0.0] * count, []))._replace(field=field)

    def usual_row(self) -> dict[str, float | str]:
        """Each column's median, or its commonest category."""
        encoding, row = self.encoding, dict[str, float | str]()
        assert encoding
        for position, feature in enumerate(self.features):
            row[feature.title] = value = encoding.fills[position] + encoding.origins.get(position, 0)
            if feature.type == "category":
                row[feature.title] = next(filter(None, encoding.categories[position]), "")
            elif feature.type == "date":
                row[feature.title] = str(np.datetime64(math.floor(value), "D"))
        return row

    def surprises(self, column: Column, rows: np.ndarray) -> list[Finding]:
        if not (self.encoding and isinstance(column, TableColumn)):
            return []
        encoding, unseen, blank, examples = self.encoding, Counter[str](), Counter[str](), {}
        for position, words in column.words.items():
            indices, title = encoding.indices(position, words), self.features[position].title
            counts = np.bincount(column.values[rows, position].astype(np.int64), minlength=len(words))
            unseen[title] = int(counts[indices == 0].sum())
            examples[title] = f" ({quoted(itertools.compress(words, (indices == 0) & (counts > 0)), 3)})"
            blank[title] = 0 if encoding.fills[position] else int(counts[np.isnan(indices)].sum())
        gaps = column_sums(np.isnan, column.values if len(rows) == len(column) else column.values[rows])
        for position in sorted(set(np.flatnonzero(gaps).tolist()) - set(encoding.flagged)):
            blank[self.features[position].title] = int(gaps[position])
        told: tuple[tuple[str, Counter[str], str, dict[str, str]], ...] = (
            ("unseen_category", +unseen, "Categories that the model has not learned are taken as unknown", examples),
            ("new_blank", +blank, "Blanks where training had none are filled", {}),
        )
        return [
            Finding(kind, counts.total(), f"{what}: {_by_column(counts, more)}.", tuple(counts)[:MAX_FILES])
            for kind, counts, what, more in told
            if counts
        ]


def _quantiles(values: np.ndarray) -> list[float]:
    """A value weighs as the root of its count, or a column that is mostly 0 would have all its quantiles there."""
    distinct, counts = np.unique(values, return_counts=True)
    reached = np.cumsum(np.sqrt(counts))
    return list(distinct[np.searchsorted(reached, _QUANTILES * reached[-1])].tolist())


def _by_column(counts: Mapping[str, int], remarks: Mapping[str, str]) -> str:
    return listing((f"{count:,} in `{title}`{remarks.get(title, '')}" for title, count in counts.items()), 20)
