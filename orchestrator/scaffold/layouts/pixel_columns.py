"""label,pixel0,...,pixel783, with or without that header: a column for each pixel."""

import math
import re

import numpy as np

from orchestrator.data.tables.pictures import are_bytes
from orchestrator.scaffold.draft import Draft, layout

_TITLE = re.compile(r"(?:pixel|pix|px)[\W_]*\d+(?:[\W_]\d+)?|\d+x\d+", re.IGNORECASE)
_FEWEST_UNTITLED = 256
_MOST_CLASSES = 100


@layout(65)
def pixel_columns(draft: Draft) -> None:
    sheet = draft.sheet(draft.train)
    if not sheet or draft.roots:
        return
    pixels = [column for column, title in enumerate(sheet.titles) if _TITLE.fullmatch(title)]
    numbered = [column for column, title in enumerate(sheet.titles) if title.isdigit() and title not in draft.labels]
    labels: list[int] = []
    if not pixels and len(numbered) >= _FEWEST_UNTITLED:
        if len(numbered) == len(sheet.titles):
            labels = [column for column in (0, numbered[-1]) if _holds_classes(sheet.numbers([column])[0].values)]
        pixels = [column for column in numbered if [column] != labels]
    shape = _shape(len(pixels)) if pixels else None
    if shape and all(are_bytes(each.values) for each in sheet.numbers(pixels)):
        draft.keys["shape"] = shape
        if labels:
            draft.labels = [sheet.titles[labels[0]]]
        draft.inputs = set(pixels)


def _holds_classes(values: np.ndarray) -> bool:
    """Numbers that count up from 0 or 1, with few gaps."""
    distinct = np.unique(values)
    return bool(
        np.isnan(values).all() or (1 < len(distinct) <= _MOST_CLASSES and distinct[-1] <= 1.2 * len(distinct) + 1)
    )


def _shape(count: int) -> list[int] | None:
    for channels in (1, 3):
        side = math.isqrt(count // channels)
        if channels * side * side == count and side >= 8:
            return [channels] * (channels > 1) + [side, side]
    return None
