"""A sweep from Python: its values as axes, and its trials as a ranked list."""

import functools
import html
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from numbers import Number
from typing import Any

from pydantic import Field

from orchestrator.config.from_python import SOURCES, override
from orchestrator.config.overrides import Override
from orchestrator.data.memory import InMemory
from orchestrator.errors import InputError, Problem, Problems, rounded
from orchestrator.pipeline.summary import Summary
from orchestrator.sweeps.console import ID_LENGTH
from orchestrator.sweeps.ranking import Comparison, rank
from orchestrator.sweeps.trials import MAX_TRIALS, NEVER_SWEPT, Axis, Result
from orchestrator.tracking.tables import plain_table, shown_safely
from orchestrator.workspace.metric_names import common_monitor


class RankedTrial(Summary):
    """A trial's summary, with its place in the sweep."""

    rank: int | None
    """From 1. None for a trial that has no score, and for all where they were validated on different samples."""
    verdict: Comparison | None = None
    """Its setting beside the best: `best`, `as good` or `worse`. None where they could not be compared."""
    swept: dict[str, Any] = Field(exclude=True)
    """The settings as they are shown, with a description for samples in memory."""

    @property
    def settings(self) -> dict[str, Any]:
        """Its value for each key that was swept. Samples are the caller's own objects."""
        return dict(_each_source(self.swept, lambda source: source.given))

    def headline(self) -> str:
        return ", ".join([super().headline(), *(str(Override(*each)) for each in self.swept.items())])


class Trials(list[RankedTrial]):
    """Best first. Then come those that a search pruned, and those that failed."""

    remarks: Sequence[str] = ()
    """What the command says below its table: of the winner's lead, the edges of the range, and so on."""

    @property
    def table(self) -> Any:
        """A pandas frame with a row for each trial: its settings, metrics, status and run."""
        import pandas as pd

        metrics = dict.fromkeys(name for trial in self for name in trial.metrics)
        return pd.DataFrame(self._rows(metrics)).astype({"rank": "Int64"})

    def _rows(self, metrics: Iterable[str]) -> list[dict[str, Any]]:
        return [
            {"rank": trial.rank, **_each_source(trial.swept, str)}
            | {name: trial.metrics.get(name) for name in metrics}
            | ({"verdict": trial.verdict} if self[0].verdict else {})
            | {"status": trial.status, "reason": trial.reason, "run_id": trial.run_id}
            for trial in self
        ]

    def _cells(self) -> tuple[list[str], list[list[str]]]:
        """Without the columns that are empty."""

        def cell(name: str, value: Any) -> str:
            if name in self[0].swept:
                return Override("", value).value_text
            text = "" if value is None else rounded(value) if isinstance(value, float) else str(value)
            return text[: ID_LENGTH if name == "run_id" else None]

        metrics = dict.fromkeys(filter(None, [*(trial.monitor for trial in self), "val/loss"]))
        rows = [{name: cell(name, value) for name, value in row.items()} for row in self._rows(metrics)]
        header = list(dict.fromkeys(name for row in rows for name in row if any(each[name] for each in rows)))
        return header, [[row[name] for name in header] for row in rows]

    def __repr__(self) -> str:
        return "\n".join([plain_table(*self._cells()), *map(shown_safely, self.remarks)])

    def _repr_html_(self) -> str:
        from orchestrator.pipeline.display import table_html

        return table_html(*self._cells()) + "".join(
            f"<p>{html.escape(shown_safely(each))}</p>" for each in self.remarks
        )


def ranked(results: Sequence[Result], swept: Sequence[Axis], remarks: Sequence[str]) -> Trials:
    """In the order of the sweep's own ranking, in which the trials of one setting stand together."""
    monitor = common_monitor(summary.monitor or "" for _, summary in results)
    maximise = next((summary.maximise for _, summary in results if summary.monitor == monitor), True)
    ranking = rank([(candidate.varied, summary) for candidate, summary in results], monitor, maximise)
    scored = [(trial, setting) for setting in ranking.settings for trial in setting.scored]
    others = [(trial, setting) for setting in ranking.settings for trial in setting.unscored]
    others.sort(key=lambda each: each[0][1].status == "failed")

    def settings(varied: Sequence[Override]) -> dict[str, Any]:
        chosen = {each.key: each.value for each in (*(axis[0] for axis in swept), *varied)}
        return {key: value for key, value in chosen.items() if key not in NEVER_SWEPT}

    trials = Trials()
    for place, ((varied, summary), setting) in enumerate(scored + others, 1):
        own = setting.rank if ranking.over_splits else place  # One fold is no better than another.
        standing = (
            {"rank": own, "verdict": setting.verdict} if setting.rank and place <= len(scored) else {"rank": None}
        )
        trials.append(RankedTrial(**dict(summary) | standing, swept=settings(varied)).with_history())
    trials.remarks = remarks
    return trials


def axes_of(values: Mapping[str, Any]) -> list[Axis]:
    axes, problems = [], Problems()
    for key, given in _by_dotted_key(values):
        with problems.gather():
            axes.append(_axis(key, given))
    problems.raise_any()
    return axes


def _by_dotted_key(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, given in values.items():
        if isinstance(given, Mapping) and (key := f"{prefix}{name}") not in SOURCES:
            yield from _by_dotted_key(given, f"{key}.")
        else:
            yield f"{prefix}{name}", given


def _axis(key: str, given: Any) -> Axis:
    if key == "pipeline":
        raise InputError(Problem("the pipeline is the first argument", "sweep each pipeline on its own", key=(key,)))
    if not _are_values(key, given):
        return [override(key, given)]
    listed = itertools.islice(sorted(given, key=str) if isinstance(given, Set) else given, MAX_TRIALS + 1)
    axis = [override(key, value) for value in listed]
    if not axis or len(axis) > MAX_TRIALS:
        message = f"this gives {'too many' if axis else 'no'} values"
        raise InputError(Problem(message, f"sweep from 1 to {MAX_TRIALS} values", key=(key,)))
    if len(axis) > 1 and key in NEVER_SWEPT:
        raise InputError(Problem("all trials of a sweep share this key", "give it among the overrides", key=(key,)))
    return [
        replace(each, value=_each_source(each.value, functools.partial(replace, number=number)))
        for number, each in enumerate(axis, 1)
    ]


def _each_source(value: Any, change: Callable[[InMemory], Any]) -> Any:
    """Samples may also lie inside a value, as in `{"data": [{"train": (inputs, labels)}, ...]}`."""
    if isinstance(value, dict):
        return {name: _each_source(item, change) for name, item in value.items()}
    return change(value) if isinstance(value, InMemory) else value


def _are_values(key: str, given: Any) -> bool:
    """Or else it is one value for all trials, as `(inputs, labels)` is."""
    if key in SOURCES:
        return isinstance(given, Iterable) and _are_sources(given)
    return isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", None) != 0


def _are_sources(given: Any) -> bool:
    if not isinstance(given, list | tuple):
        return getattr(given, "ndim", None) == 1  # Fractions.
    is_named = (isinstance(each, str | os.PathLike | Number | None) for each in given)
    is_whole = (isinstance(each, tuple | Mapping) or hasattr(each, "columns") for each in given)
    return all(named or (whole and isinstance(given, list)) for named, whole in zip(is_named, is_whole, strict=True))
