"""How much a model leans on each column of a table: what its score loses when that column is shuffled."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from orchestrator.data.dataset import Batch, Dataset
from orchestrator.data.kinds.table import Table
from orchestrator.data.names import RowNames
from orchestrator.network.graph import Graph
from orchestrator.tasks.section import ColumnLosses, Metric

_FEWEST_ROWS, _MOST_ROWS = 50, 4000
"""For each column. Where there are fewer samples, each is taken several times, with other values."""
_MULTIPLY_ADDS = 4e10
"""About a second's worth, which it may always take."""
_FOR_EACH_INPUT = 300
"""Multiply-adds that take as long as gathering a value."""
_OF_TRAINING = 0.1
"""Of the samples that training has gone through, where that allows more."""
_BATCH_VALUES = 2**19


class _Shuffled(Dataset):
    def __init__(self, fed: Dataset, rows: np.ndarray, field: str, table: Table, values: np.ndarray) -> None:
        self._fed, self._rows, self._field, self._table, self._values = fed, rows, field, table, values
        self.names, self.fields = RowNames("", len(rows)), fed.fields

    def take(self, indices: np.ndarray, epochs: np.ndarray | int = 0) -> Batch:
        return self._fed.take(self._rows[indices]) | {self._field: self._table.transform(self._values[indices])}


def column_losses(
    split: Dataset,
    fed: Dataset,
    graph: Graph,
    metrics: Mapping[str, Metric],
    measure: Callable[[Dataset, int], Mapping[str, float]],
    trained_on: int = 0,
) -> ColumnLosses | None:
    """By the first of `metrics`, and in a tie by the loss. None where that would take long, or there is no table.

    `fed` is the split as `graph` takes it, and `measure` gives the metrics of such samples, at a batch size.
    """
    field, table = next(((name, kind) for name, kind in split.kinds.items() if isinstance(kind, Table)), ("", None))
    if table is None or len(table.features) < 2 or len(split) < 2 or not metrics:
        return None
    inputs = sum(map(math.prod, graph.inputs.values()))
    cost = sum(node.layer.multiply_adds([blob.shape for blob in node.inputs]) for node in graph.nodes)
    affordable = max(_MULTIPLY_ADDS / (cost + _FOR_EACH_INPUT * inputs), _OF_TRAINING * trained_on)
    if (count := min(_MOST_ROWS, int(affordable / len(table.features)))) < _FEWEST_ROWS:
        return None
    random, (name, metric) = np.random.default_rng(0), next(iter(metrics.items()))
    rows = np.resize(random.permutation(len(split)), count if count < len(split) else count - count % len(split))
    values, donors = split.untransformed(field, rows), random.permutation(len(rows))

    def with_shuffled(columns: list[int]) -> Mapping[str, float]:
        own = values.copy()
        own[:, columns] = values[donors[:, None], columns]
        return measure(_Shuffled(fed, rows, field, table, own), int(np.clip(_BATCH_VALUES // inputs, 2, 1024)))

    whole, shuffled = with_shuffled([]), [with_shuffled([column]) for column in range(len(table.features))]
    losses = [(whole[name] - each[name]) * (1 if metric.rises else -1) for each in shuffled]
    order = sorted(range(len(losses)), key=lambda at: (-round(losses[at], 9), -shuffled[at].get("loss", 0)))
    return ColumnLosses(metric, {table.titles[at]: losses[at] for at in order})
