"""A column that says which split each row is in."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from orchestrator.data.cells import FLAGS, canonical
from orchestrator.data.options import SplitName
from orchestrator.data.tables.sheet import Sheet
from orchestrator.data.tables.titles import COLUMNS_TRIED, SPLIT_WORDS, folded

_WORDS: dict[str, SplitName] = {word: split for split, words in SPLIT_WORDS.items() for word in words}
_WORDS |= {"publictest": "val", "privatetest": "test", "holdout": "test", "eval": "val", "validate": "val"}
_WORDS["unassigned"] = "train"
_TITLES = {"split", "splits", "subset", "partition", "datasplit", "datasetsplit", "traintestsplit"}
_FLAGS: dict[str, tuple[SplitName, SplitName]] = {
    **dict.fromkeys(("istrain", "istraining", "istrainingimage", "istrainingimg"), ("test", "train")),
    **dict.fromkeys(("isvalid", "isval", "isvalidation"), ("train", "val")),
    "istest": ("train", "test"),
}
"""By the column's title, what no and yes mean."""
SPLITS = tuple(SPLIT_WORDS)


def is_about_splits(title: str) -> bool:
    return folded(title) in {*_TITLES, *_FLAGS, "fold", "kfold", "cvfold"} - {"subset", "partition"}


def split_column(sheet: Sheet, columns: Sequence[int]) -> int | None:
    """The first of these that plainly is one: it has train and another split, and next to nothing else."""
    for column in dict.fromkeys([*columns[:COLUMNS_TRIED], *columns[-COLUMNS_TRIED:]]):
        if folded(sheet.titles[column]) in {*_TITLES, *_FLAGS} or any(
            _named(word) for word in sheet.first_texts(column)[:5]
        ):
            found = row_splits(sheet, column)
            is_titled = is_about_splits(sheet.titles[column])
            if (found == 0).any() and (found > 0).any() and np.mean(found < 0) <= (0.5 if is_titled else 0.02):
                return column
    return None


def _named(word: str) -> SplitName | None:
    return _WORDS.get(re.sub("(?:set|data|split)$", "", folded(word)))


def row_splits(sheet: Sheet, column: int) -> np.ndarray:
    """Each row's position in `SPLITS`; -1 where its cell names none."""
    words, codes = sheet.words(column)
    meanings = _of_numbers(words, np.bincount(codes), folded(sheet.titles[column])) if len(words) < 10 else {}
    found = [_named(word) or meanings.get(canonical(word).casefold()) for word in words]
    return np.array([SPLITS.index(split) if split else -1 for split in found])[codes]


def _of_numbers(words: list[str], counts: np.ndarray, title: str) -> dict[str, SplitName]:
    """0, 1 and 2 are the splits in their order, and so are 1, 2 and 3. Of two values, train's is much the commoner."""
    if title in _FLAGS:
        return {word: _FLAGS[title][flag] for word, flag in FLAGS.items()}
    by_word = Counter[str]()
    for word, count in zip(words, counts.tolist(), strict=True):
        by_word[canonical(word)] += count
    del by_word[""]
    if len(by_word) not in (2, 3) or not by_word.keys() <= set("0123"):
        return {}
    (train, most), (_, second), *_ = by_word.most_common()
    if most < 1.4 * second or (len(by_word) == 3 and train != min(by_word)):
        return {}
    order = [train, *sorted(by_word.keys() - {train})]
    return dict(zip(order, SPLITS if len(order) == 3 else SPLITS[::2], strict=True))
