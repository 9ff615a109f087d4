"""Columns that seem to give the label away."""

from collections.abc import Callable, Iterator

import numpy as np

from orchestrator.data.labelling import LabelEncoder
from orchestrator.data.samples import MAX_FILES
from orchestrator.data.split import Split
from orchestrator.data.tables.column import Feature, TableColumn
from orchestrator.data.tables.titles import folded, in_yaml, quoted
from orchestrator.errors import Finding

_FEWEST_ROWS, _MOST_ROWS = 30, 5000
_MOST_TARGETS = 16
_ERRORS_LEFT = 0.08
"""Of the mistakes that guessing makes."""
_CORRELATION, _CORRELATION_OF_NAMESAKES = 0.97, 0.85


def label_leaks(train: Split, task: LabelEncoder) -> Iterator[Finding]:
    """Goes by each column alone: whether rows that are next to each other in its order have the same label."""
    column = next((each for each in train.samples.columns.values() if isinstance(each, TableColumn)), None)
    if column is None or train.targets is None or len(train) < _FEWEST_ROWS:
        return
    positions = np.random.default_rng(0).permutation(len(train))[:_MOST_ROWS]
    values = column.recoded(train.rows[positions], column.key_hashes())
    targets = train.targets.values[positions].reshape(len(positions), -1)[:, :_MOST_TARGETS].T
    found: dict[str, None] = {}
    for number, target in enumerate(targets):
        name = task.labels.names[number] if task.amounts and number < len(task.labels.names) else ""
        known = ~np.isnan(target)
        test = _amount_test(target[known], name) if task.amounts else _class_test(target)
        rows = np.asfortranarray(values[known])
        found |= {each.title: None for at, each in enumerate(column.features) if test and test(each, rows[:, at])}
    if found:
        message = (
            f"{quoted(found, 20)} {'seems' if len(found) == 1 else 'each seem'} to give the label away. If that will "
            f"not be known when you predict, add `data.columns.ignore: [{', '.join(map(in_yaml, list(found)[:20]))}]`."
        )
        yield Finding("label_leak", len(found), message, tuple(found)[:MAX_FILES])


Test = Callable[[Feature, np.ndarray], bool]


def _neighbours(feature: Feature, values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Pairs of rows. Categories have no order, so only rows of one category count, if there are enough."""
    order = np.argsort(values, kind="stable")
    first, second = order[:-1], order[1:]
    if feature.type != "category":
        return first, second
    same = values[first] == values[second]
    return (first[same], second[same]) if same.mean() >= 0.5 else None


def _class_test(classes: np.ndarray) -> Test | None:
    counts = np.unique(classes, return_counts=True)[1]
    if len(classes) - counts.max() < 10 or 4 * len(counts) > len(classes):
        return None
    by_chance = 1 - np.square(counts / len(classes)).sum()

    def gives_away(feature: Feature, values: np.ndarray) -> bool:
        if (pairs := _neighbours(feature, values)) is None:
            return False
        borders = 0 if feature.type == "category" else len(counts) - 1
        return bool(
            (classes[pairs[0]] != classes[pairs[1]]).sum() - borders <= _ERRORS_LEFT * by_chance * len(pairs[0])
        )

    return gives_away


def _amount_test(amounts: np.ndarray, name: str) -> Test | None:
    if len(amounts) < _FEWEST_ROWS or not np.ptp(amounts):
        return None
    ranks = _ranks(amounts)
    stems = {folded(name)[start : start + 5] for start in range(len(folded(name)) - 4)}

    def gives_away(feature: Feature, values: np.ndarray) -> bool:
        least = _CORRELATION_OF_NAMESAKES if any(stem in folded(feature.title) for stem in stems) else _CORRELATION
        if feature.type == "category":
            pairs = _neighbours(feature, values)
            return (
                pairs is not None
                and np.square(ranks[pairs[0]] - ranks[pairs[1]]).mean() <= 2 * (1 - least**2) * ranks.var()
            )
        known = ~np.isnan(values)
        if 2 * known.sum() < len(values) or not np.ptp(values[known]) or not np.ptp(ranks[known]):
            return False
        return bool(abs(np.corrcoef(_ranks(values[known]), ranks[known])[0, 1]) >= least)

    return gives_away


def _ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share one."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes])
