"""`data.classes`: names, each maybe beside its label, as in `n01440764 tench`, `0 cat`, `cat 0` or `cat`."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from orchestrator.data.cells import QUOTES, canonical, clean, is_comment, likeness, whole_in
from orchestrator.data.options import DataOptions
from orchestrator.errors import InputError, Place, Problem, listing
from orchestrator.formats.text import read_text

_LABEL_FIRST = re.compile(r"(?P<label>[^\s,;:=|]+?)[.)]?(?: - |[\s,;:=|]+)(?P<name>.+)")
_LABEL_LAST = re.compile(r"(?P<name>.+?)[\s,;:=|]+(?P<label>[0-9]+)")
_SYNSET = re.compile(r"[a-z][0-9]{4,}")
_HEADER = re.compile(r"(?:(?:class(?:es)?|label|id|index|number|name|category)s?[\W_]*)+|sep=.", re.IGNORECASE)


@dataclass(frozen=True)
class ClassList:
    names: tuple[str, ...]
    labels: tuple[str, ...] | None = None
    """Where the file gives them."""


def read_classes(options: DataOptions, used: Collection[str] = ()) -> ClassList | None:
    """`used` holds the data's labels, which tell `golden retriever` from a label and its name."""
    if not isinstance(options.classes, Path):
        return ClassList(tuple(map(clean, options.classes))) if options.classes else None
    path = options.classes
    lines = {
        number: text
        for number, line in enumerate(read_text(path, options.encoding).split("\n"), 1)
        if (text := clean(line).strip(",; ")) and not is_comment(text)
    }
    for number, text in list(lines.items())[:2]:
        if not _HEADER.fullmatch(_unquoted(text)) or _unquoted(text) in used:
            break
        del lines[number]
    if not lines:
        raise InputError(Problem("there are no classes in this file", "write a name on each line", Place(path)))
    names = tuple(map(_unquoted, lines.values()))
    are_labels = bool(used) and set(used) <= set(map(canonical, names))
    pairs = None if are_labels else _label_first(lines, used, path) or _label_last(lines, used)
    if not pairs:
        return ClassList(_distinct(names, tuple(map(str, range(len(names))))))
    labels = tuple(sorted(pairs, key=int) if all(whole_in(label) is not None for label in pairs) else pairs)
    return ClassList(_distinct(tuple(pairs[label] for label in labels), labels), labels)


def _unquoted(text: str) -> str:
    return text[1:-1].strip() if len(text) > 1 and text[0] in QUOTES and text[-1] in QUOTES else text


def _parted(pattern: re.Pattern[str], text: str) -> tuple[str, str]:
    match = pattern.fullmatch(text)
    return (canonical(_unquoted(match["label"])), _unquoted(match["name"])) if match else ("", text)


def _label_first(lines: dict[int, str], used: Collection[str], path: Path) -> dict[str, str] | None:
    """Names by label, if the lines start with numbers, synsets or the data's own labels."""
    entries = {number: _parted(_LABEL_FIRST, text) for number, text in lines.items()}
    coded = [
        number for number, (label, _) in entries.items() if whole_in(label) is not None or _SYNSET.fullmatch(label)
    ]
    if len(coded) > len(entries) / 2:
        if not _numbers_are_labels([entries[number] for number in coded], used, path):
            return None
        entries = {number: entry for number, entry in entries.items() if number >= coded[0]}  # Without titles.
        if odd := sorted(entries.keys() - set(coded)):
            message = "this line does not have a label and a name, as the others do"
            raise InputError(
                Problem(message, "write every line in one way, or give a list of names", Place(path, odd[0]))
            )
    elif not used or not set(used) <= {label for label, _ in entries.values()}:
        return None
    pairs: dict[str, str] = {}
    for number, (label, name) in entries.items():
        if label in pairs:
            raise InputError(Problem(f"the label {label} is listed twice", "keep one line for it", Place(path, number)))
        pairs[label] = name
    return None if "" in pairs else pairs


def _numbers_are_labels(entries: list[tuple[str, str]], used: Collection[str], path: Path) -> bool:
    """Or else they are part of the names, as in `7 Up`."""
    labels, names = (list(column) for column in zip(*entries, strict=True))
    if any(whole_in(label) is None for label in labels):
        return True
    if used and (set(used) <= set(labels) or set(map(likeness, used)) <= set(map(likeness, names))):
        return True
    if _are_counted(labels if used else sorted(labels, key=int)):
        return len({name.removesuffix("s") for name in names}) > len(names) / 2  # Not `1 star`, `2 stars`, `3 stars`.
    if set(used).isdisjoint(labels):
        return False
    if set(used) <= set(map(str, range(len(labels) + 1))):
        message = f"the numbers that start these lines ({listing(labels)}) are only some of the data's labels"
        fix = "write each line as its label and name, such as `0 7 Up`; or list the names in `data.classes` itself"
        raise InputError(Problem(message, fix, Place(path)))
    return True


def _are_counted(labels: Collection[str]) -> bool:
    return any(list(labels) == [str(first + step) for step in range(len(labels))] for first in (0, 1))


def _label_last(lines: dict[int, str], used: Collection[str]) -> dict[str, str] | None:
    """`cat 0` is a name and its label; `class 0` and `iphone 11` are names."""
    pairs = dict(_parted(_LABEL_LAST, text) for text in lines.values())
    numbered = all(whole_in(label) is not None for label in pairs) and len(set(pairs.values())) == len(lines)
    if not numbered or not used:
        return pairs if numbered and _are_counted(sorted(pairs, key=int)) else None
    return pairs if set(used) <= set(pairs) or set(used) <= set(pairs.values()) else None


def _distinct(names: tuple[str, ...], labels: tuple[str, ...]) -> tuple[str, ...]:
    """ImageNet has two classes named crane."""
    counts = Counter(names)
    return tuple(name if counts[name] == 1 else f"{name} ({label})" for name, label in zip(names, labels, strict=True))
