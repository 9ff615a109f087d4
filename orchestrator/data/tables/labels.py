"""A table's label columns, as its task takes them."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from orchestrator.data.cells import MISSING, is_blank, number_in
from orchestrator.data.class_list import read_classes
from orchestrator.data.readers.reader import Request
from orchestrator.data.samples import Cells, WrittenLabels
from orchestrator.data.tables.column import Feature
from orchestrator.data.tables.numbers import Shows
from orchestrator.data.tables.sheet import Sheet
from orchestrator.data.tables.types import Typed, typed_columns
from orchestrator.errors import InputError, Problem

_LONGEST_LIST = 100_000
_KEYS_OF_LABELS = ("choices", "labels", "label", "name", "tags", "class", "taxonomy", "value", "result")
"""Where labelling tools put them in an object."""


def written_labels(sheet: Sheet, columns: list[int], request: Request) -> tuple[WrittenLabels, np.ndarray, list[Typed]]:
    """Also whether each row lacks its label, and the columns if they are numbers, which have mistakes of their own."""
    titles = tuple(sheet.titles[column] for column in columns) if sheet.has_header else ()
    for column in columns:
        if any(cell is not None and cell.ndim > 1 for cell in sheet.grid.arrays.get(column, ())):
            message = f"the label `{sheet.titles[column]}` holds arrays of several axes, which a table's label cannot"
            raise InputError(Problem(message, "give (inputs, labels) as two arrays", sheet.place))
    if request.task.amounts and all(2 * len(each.rows(Shows.WORD)) < len(sheet) for each in sheet.numbers(columns)):
        typed = typed_columns(sheet, columns, request.options, {c: Feature(title=sheet.titles[c]) for c in columns})
        numbers = np.stack([each.values for each in typed], axis=1)
        return WrittenLabels([], np.arange(len(sheet)), titles, numbers=numbers), np.isnan(numbers).all(axis=1), typed
    words, codes = zip(*map(sheet.words, columns), strict=True)
    if len(columns) > 1:
        labels = WrittenLabels.of(
            zip(*(np.array(own, object)[rows] for own, rows in zip(words, codes, strict=True)), strict=True), titles
        )
    else:
        as_given = sheet.grid.marks_blanks and not request.task.amounts
        names = words[0] if as_given else _without_missing(words[0], request)
        values = _from_lists(words[0]) or [(name,) for name in names]
        labels = WrittenLabels(values, codes[0], titles if len(values[0]) == 1 else (), marks_blanks=as_given)
    is_missing = np.array(
        [all(is_blank(cell, True) if len(cells) > 1 else not cell for cell in cells) for cells in labels.values]
    )
    return labels, is_missing[labels.codes] & (not request.task.may_be_empty), []


def _without_missing(words: list[str], request: Request) -> list[str]:
    """`NA` is a class where the classes are listed with it, and `-` is one beside `+`."""
    missing = {word for word in words if word and (word.casefold() in MISSING or is_blank(word))}
    if missing:
        listed = read_classes(request.options)
        missing -= {*request.task.labels.labels, *(listed.names if listed else ()), *"-" * ("+" in words)}
    return ["" if word in missing else word for word in words]


def _from_lists(words: list[str]) -> list[Cells] | None:
    """For cells that hold lists or JSON. Numbers, as many in each, are several labels; others are the names present."""
    if not any(word[:1] in ("[", "{") and word[-1:] in ("]", "}") for word in words):
        return None
    lists = [_parsed(word) for word in words]
    if all(own is None for own in lists):
        return None
    lists = [
        [word] * (word.casefold() not in MISSING) if own is None else own
        for word, own in zip(words, lists, strict=True)
    ]
    filled = [own for own in lists if own]
    if len(set(map(len, filled))) == 1 and all(number_in(cell) is not None for own in filled for cell in own):
        return [tuple(own or [""] * len(filled[0])) for own in lists]
    # A mark after each name keeps one with a space in it whole.
    is_several = any(len(own) > 1 for own in filled)
    return [(";".join(own or ()) + ";" * (is_several and bool(own)),) for own in lists]


def _parsed(word: str) -> list[str] | None:
    if word[:1] in ("[", "{") and len(word) <= _LONGEST_LIST:
        # NumPy prints a list without commas. Only literals are read, and nothing is run.
        for read, text in ((json.loads, word), (ast.literal_eval, re.sub(r"(?<=['\d.])\s+(?=['\d-])", ",", word))):
            with (
                suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
                warnings.catch_warnings(action="ignore"),
            ):
                return _names_in(read(text))
    return None


def _names_in(value: Any) -> list[str]:
    if isinstance(value, dict):
        if key := next((key for key in _KEYS_OF_LABELS if key in value), None):
            return _names_in(value[key])
        if all(isinstance(each, bool) or each in (0, 1) for each in value.values()):
            return [str(name) for name, is_present in value.items() if is_present]
        return _names_in(list(value.values()))
    if isinstance(value, list | tuple | set):
        return [
            name for each in (sorted(value, key=str) if isinstance(value, set) else value) for name in _names_in(each)
        ]
    return [] if value is None else [str(value).strip()]
