"""Columns that a network cannot learn from: ids, constants and free text."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from orchestrator.data.cells import MISSING
from orchestrator.data.samples import MAX_FILES
from orchestrator.data.tables.titles import quoted, words_in
from orchestrator.data.tables.types import Typed
from orchestrator.errors import Finding

_ID_WORDS = {"id", "no", "nr", "num", "number", "index", "idx", "key", "code", "ref", "serial", "row", "uid", "#"}
_TIME_WORDS = {"time", "timestamp", "t", "date", "day", "week", "month", "year", "age", "epoch", "hour", "x"}
_FEWEST_TEXTS, _FEWEST_NUMBERS = 8, 30
"""Distinct values, below which nothing shows an id."""
_SENTENCE = 4
"""Words."""
ID, CONSTANT, EMPTY, TEXT = "an id", "one value", "empty", "free text"


def why_unused(typed: Typed, titles: Collection[str], marks_blanks: bool = False) -> str | None:
    """`titles` are those of the table."""
    title = typed.feature.title
    if typed.feature.type == "category":
        return _of_words(typed, () if marks_blanks else MISSING)
    known = typed.values[~np.isnan(typed.values)]
    if not len(known):
        return None if len(typed.bad) else EMPTY
    if known.min() == known.max() and len(known) == len(typed.values) > 1:
        return None if _is_in_a_series(title, titles) else CONSTANT
    return ID if typed.feature.type == "number" and _counts_rows(known, title) else None


def _is_in_a_series(title: str, titles: Collection[str]) -> bool:
    """As pixel0 is: people lay such columns out as one array, which must keep its shape."""
    parts = re.fullmatch(r"(.*?)([0-9]{1,9})", title)
    steps = (-2, -1, 1, 2)
    return bool(
        parts
        and sum(f"{parts[1]}{int(parts[2]) + step:0{len(parts[2]) * (parts[2][0] == '0')}}" in titles for step in steps)
        > 1
    )


def _of_words(typed: Typed, missing: Collection[str]) -> str | None:
    counts: Counter[str] = Counter()
    for word, count in zip(typed.words, np.bincount(typed.values, minlength=len(typed.words)).tolist(), strict=True):
        counts["" if word.casefold() in missing else word.casefold()] += count
    if len(counts) == 1 and len(typed.values) > 1:
        return EMPTY if "" in counts else CONSTANT
    counts.pop("", None)
    are_sentences = 2 * sum(word.count(" ") >= _SENTENCE - 1 for word in counts) > len(counts)
    lone = sum(count == 1 for count in counts.values())
    if are_sentences and len(counts) > 2 and (lone >= 0.3 * len(counts) or len(counts) > max(20, counts.total() / 5)):
        return TEXT
    return ID if len(counts) >= _FEWEST_TEXTS and 2 * len(counts) > counts.total() else None


def _counts_rows(values: np.ndarray, title: str) -> bool:
    """Measurements can be distinct and whole too, so without a telling title the numbers must run on, or be long."""
    if len(values) < 2 or (values != np.round(values)).any():
        return False
    words, low, high = words_in(title), values.min(), values.max()
    is_unix_time = any(5e8 * unit < low and high < 2.2e9 * unit for unit in (1, 1e3, 1e6))
    is_titled = bool(words) and words[-1] in _ID_WORDS
    if not is_titled and (len(values) < _FEWEST_NUMBERS or is_unix_time or _TIME_WORDS.intersection(words)):
        return False
    distinct = len(np.unique(values))
    runs_on = distinct >= _FEWEST_NUMBERS and np.mean(np.diff(values) == 1) > 0.9
    if is_titled:
        return bool(
            runs_on or (distinct >= _FEWEST_TEXTS and distinct > (0.5 if words[-1] == "id" else 0.95) * len(values))
        )
    has_one_length = low >= 1e7 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return distinct == len(values) and bool(high - low < 1.2 * len(values) or has_one_length)


def unused_finding(reasons: Mapping[str, str], fix: str) -> list[Finding]:
    """From each column's title to why it is not used."""
    by_reason = defaultdict(list)
    for title, reason in reasons.items():
        by_reason[reason].append(title)
    parts = "; ".join(f"{quoted(titles, 20)} ({reason})" for reason, titles in by_reason.items())
    message = f"Left out: {parts}. {fix}"
    return [Finding("unused_column", len(reasons), message, tuple(reasons)[:MAX_FILES])] if reasons else []
