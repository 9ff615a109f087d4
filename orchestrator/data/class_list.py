"""`data.classes`: names, each maybe beside its label, as in `n01440764 tench`, `0 cat`, `cat 0` or `cat`."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from orchestrator.data.cells import canonical, clean, whole_in
from orchestrator.data.listed import QUOTES, is_comment
from orchestrator.data.options import DataOptions
from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.text import read_text

_LABEL_FIRST = re.compile(r"([^\s,;:=|]+?)[.)]?(?: - |[\s,;:=|]+)(.+)")
_LABEL_LAST = re.compile(r"(.+?)[\s,;:=|]+([^\s,;:=|]+)")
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
    entries = list(lines.values())
    whole_lines = [_unquoted(text) for text in entries]
    if not (used and set(used) <= set(map(canonical, whole_lines))) and (
        pairs := _pairs(entries, used, list(lines), path)
    ):
        if all(whole_in(label) is not None for label, _ in pairs):
            pairs.sort(key=lambda pair: int(pair[0]))
        labels, names = zip(*pairs, strict=True)
        return ClassList(_distinct(names, labels), labels)
    return ClassList(_distinct(tuple(whole_lines), tuple(map(str, range(len(entries))))))


def _unquoted(text: str) -> str:
    return text[1:-1].strip() if len(text) > 1 and text[0] in QUOTES and text[-1] in QUOTES else text


def _pairs(entries: list[str], used: Collection[str], lines: list[int], path: Path) -> list[tuple[str, str]] | None:
    """Each entry's label and name, if the file is of that form."""
    for pattern, label_group, name_group in ((_LABEL_FIRST, 1, 2), (_LABEL_LAST, 2, 1)):
        matches = [pattern.fullmatch(text) for text in entries]
        labels = [canonical(_unquoted(match[label_group])) if match else "" for match in matches]
        coded = [whole_in(label) is not None or _SYNSET.fullmatch(label) is not None for label in labels]
        # Titles may stand above numbered entries.
        first = coded.index(True) if sum(coded) > len(coded) / 2 and label_group == 1 else 0
        if not all(coded[first:]) and not (all(labels) and used and set(used) <= set(labels)):
            if label_group == 1 and sum(coded) > max(2, len(coded) * 0.8):
                line = lines[coded.index(False, first)]
                raise InputError(
                    Problem("this line lacks the label or the name that the others have", place=Place(path, line))
                )
            continue
        pairs = [
            (label, _unquoted(match[name_group]))
            for label, match in zip(labels, matches, strict=True)
            if match and label
        ]
        pairs = pairs[len(pairs) - (len(entries) - first) :]
        given = [label for label, _ in pairs]
        if len(set(given)) == len(given):
            # `iphone 11` and `iphone 12` are names, unless the data has those numbers.
            if (
                label_group == 1
                or set(used) <= set(given)
                or (len({name for _, name in pairs}) == len(pairs) and "0" in given)
            ):
                return pairs
        elif label_group == 1 and used and set(used) <= set(given):
            twice = next(position for position, label in enumerate(given) if label in given[:position])
            raise InputError(
                Problem(f"the label {given[twice]} is listed twice", place=Place(path, lines[first + twice]))
            )
    return None


def _distinct(names: tuple[str, ...], labels: tuple[str, ...]) -> tuple[str, ...]:
    """ImageNet has two classes named crane."""
    counts = Counter(names)
    return tuple(name if counts[name] == 1 else f"{name} ({label})" for name, label in zip(names, labels, strict=True))
