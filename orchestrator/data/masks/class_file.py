"""`data.classes` for masks: names, each maybe beside its value, its colour or both."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from orchestrator.data.cells import QUOTES, clean
from orchestrator.data.class_list import read_classes
from orchestrator.data.options import DataOptions
from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.masks import Ink
from orchestrator.formats.text import read_text

_HEX = re.compile(r"(?:#|0x)([0-9a-f]{6})(?:[0-9a-f]{2})?(?![0-9a-z])", re.IGNORECASE)
_CELLS = re.compile(r'"([^"]*)"|([^,;|\t"，；]+)')
_BESIDE_A_NUMBER = re.compile(r"(?<=\d)\s*[:=]+|[:=]+\s*(?=[-(\[#]?\d|#|$)")
_WHOLE = r"-?\d+(?:(?:\.\d+)?[eE]\+\d\d?|\.0*)?"
_NUMBERS = re.compile(rf"[\s()\[\]]*(?:(?:rgba?\()?{_WHOLE}(?:[\s,;()\[\]]+|$))+", re.IGNORECASE)
_AT_THE_ENDS = re.compile(r"((?:-?\d+[.)]?\s+(?:- )?)*)(.*?)((?:\s+[(\[]?-?\d+[)\]]?)*)")
_CHANNELS = {"r": 0, "red": 0, "g": 1, "green": 1, "b": 2, "blue": 2}
_JSON_KEYS = (("name", "title", "label", "class"), ("value", "index", "id"), ("color", "colour", "rgb"))
_LABELME = "__ignore__"
"""It stands first in labelme's lists, for -1."""
_VALUE_TITLES = re.compile("value|pixel|gr[ae]y|intensity")


class NamedInk(NamedTuple):
    name: str
    ink: Ink | None = None


class _Line(NamedTuple):
    words: list[str]
    numbers: list[int]
    colour: int | None


def colour_in(text: str) -> int | None:
    return int(found[1], 16) if (found := _HEX.search(text)) else None


def read_mask_classes(options: DataOptions) -> list[NamedInk]:
    """Either all have an ink, or none."""
    source = options.classes
    if source is None:
        return []
    texts = read_text(source, options.encoding).split("\n") if isinstance(source, Path) else source
    if isinstance(source, Path) and source.suffix.lower() == ".json":
        texts = _json_lines(source, "\n".join(texts))
        options = options.model_copy(update={"classes": tuple(text.strip('"') for text in texts)})
    lines = {
        number: line
        for number, text in enumerate(map(clean, texts), 1)
        if not (text.startswith(("#", "//")) and not _HEX.match(text))
        and ((line := _parted(text)).words or line.numbers or line.colour is not None)
        and [word.casefold() for word in line.words] != ["total"]
    }
    inked = {number: line for number, line in lines.items() if line.numbers or line.colour is not None}
    names = {" ".join(line.words) for line in inked.values()}
    are_few = not inked or (len(inked) < 2 < len(lines)) or 2 * len(inked) < len(lines) - 1
    if are_few or (len(names) == 1 < len(inked) and "" not in names):
        listed = read_classes(options)  # Such as `class 1` and `class 2`.
        return [NamedInk(name) for name in listed.names if name != _LABELME] if listed else []
    widest = max(len(line.numbers) for line in inked.values())
    # Not a title.
    first = min(number for number, line in inked.items() if len(line.numbers) >= (widest - (widest > 2)))
    titles = next((lines[number].words for number in reversed(lines) if number < first), [])
    titles = [word.casefold() for title in titles for word in (title.split() if len(titles) == 1 else [title])]
    found: dict[Ink, NamedInk] = {}
    for number, line in ((number, line) for number, line in lines.items() if number >= first):
        ink = _ink(line, titles) if len(line.numbers) == widest else None
        if ink is None or ink in found:
            wrong = f"{ink} is listed twice" if ink else "this line lacks a value or a colour like the others'"
            fix = "write a name and its value on each line, or a name and its red, green and blue from 0 to 255"
            place = Place(source, number) if isinstance(source, Path) else None
            raise InputError(Problem(wrong, fix, place, key=("data", "classes")))
        found[ink] = NamedInk(line.words[0] if line.words else str(ink), ink)
    return list(found.values())


def _json_lines(path: Path, text: str) -> list[str]:
    """Of names, names by value, values or colours by name, or records; alone or under one key."""

    def cells(entry: object) -> Sequence[object]:
        if not isinstance(entry, dict):
            return entry if isinstance(entry, tuple) else [entry]
        return [next((entry[key] for key in keys if key in entry), None) for keys in _JSON_KEYS]

    try:
        content = json.loads(text)
        if isinstance(content, dict):
            content = content.get("id2label") or content.get("classes") or content.get("labels") or content
        rows = map(cells, content.items() if isinstance(content, dict) else content)
        return [",".join(json.dumps(cell, ensure_ascii=False) for cell in row if cell is not None) for row in rows]
    except (ValueError, TypeError, RecursionError):
        fix = 'write the classes as {"0": "background", "1": "road"}'
        raise InputError(Problem("this is not a list or a mapping in JSON", fix, Place(path))) from None


def _parted(text: str) -> _Line:
    colour, words, numbers = colour_in(text), [], []
    cells = [
        (quoted or plain).strip(QUOTES + " ")
        for quoted, plain in _CELLS.findall(_HEX.sub(" ", _BESIDE_A_NUMBER.sub(",", text)))
    ]
    cells = list(filter(None, cells))
    is_delimited = any(map(_NUMBERS.fullmatch, cells)) and not any(re.search(r" [(\[]\d+$", cell) for cell in cells)
    for cell in cells:
        parts = None if is_delimited or colour is not None else _AT_THE_ENDS.fullmatch(cell)
        for part in parts.groups() if parts else (cell,):
            if _NUMBERS.fullmatch(part := part.strip(QUOTES + " -") if part.endswith("- ") else part):
                numbers += [int(Decimal(each)) for each in re.findall(_WHOLE, part)]
            elif part.strip():
                words.append(part.strip())
    return _Line(words, numbers, colour)


def _ink(line: _Line, titles: list[str]) -> Ink | None:
    numbers, colour = line.numbers, line.colour
    channels = [_CHANNELS[title] for title in titles if title in _CHANNELS]
    if len(numbers) == 4 and {"a", "alpha", "rgba"}.intersection(titles):
        numbers = numbers[:3]
    if len(numbers) in (3, 4) and colour is None:
        value_is_last = len(numbers) == 4 and len(channels) == 3 and titles[-1] not in _CHANNELS
        value_is_last &= not any(re.search("name|class$", title) for title in titles[-1:])
        parts, numbers = (numbers[:3], numbers[3:]) if value_is_last else (numbers[-3:], numbers[:-3])
        if not all(0 <= part < 256 for part in parts):
            return None
        is_bgr = channels == [2, 1, 0] or "bgr" in titles
        colour = int.from_bytes(bytes(parts[::-1] if is_bgr else parts))
    if len(numbers) == 2 and (valued := [at for at, title in enumerate(titles) if _VALUE_TITLES.search(title)]):
        numbers = numbers[:1] if valued[0] == 0 else numbers[1:]
    return Ink(next(iter(numbers), None), colour) if len(numbers) < 2 and (numbers or colour is not None) else None
