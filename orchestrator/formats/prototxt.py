"""Prototxt files. Protobuf parses them; a scan beside it finds each field's line, and every unknown field."""

import re
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from google.protobuf import text_format

from orchestrator.errors import InputError, Key, Place, Problem, did_you_mean
from orchestrator.formats.text import read_text

LARGEST_FILE = 4_000_000
_TOKEN = re.compile(r"""\#.*|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|[\w.+-]+|\S""")


@dataclass(frozen=True)
class Block:
    """A message of a prototxt file, or one nested in it."""

    message: Any
    file: Path
    _lines: Mapping[Key, int]
    """By path: a field's name and which of its occurrences, for each level."""
    _unknown: Mapping[Key, list[Problem]]
    """By the path of each block that they lie in, however deep."""
    _path: Key = ()

    def children(self, name: str) -> list["Block"]:
        """The blocks of a field, repeated or not, that the file has."""
        value = getattr(self.message, name)
        messages = [value] * self.message.HasField(name) if hasattr(value, "DESCRIPTOR") else value
        return [replace(self, message=each, _path=(*self._path, name, index)) for index, each in enumerate(messages)]

    def place(self, *names: str) -> Place:
        """The line of a field such as ("data_param", "source"), else of the nearest block around it."""
        path = self._path_of(names)
        while path and path not in self._lines:
            path = path[:-2]
        return Place(self.file, self._lines.get(path))

    def _path_of(self, names: Sequence[str]) -> Key:
        return (*self._path, *(part for name in names for part in (name, 0)))

    def rewritten(self, message: Any, places: Mapping[tuple[str, ...], Place]) -> "Block":
        """With another message, whose fields were written at these `places`, under other names."""
        moved = {self._path_of(names): place.line for names, place in places.items() if place.line}
        return replace(self, message=message, _lines=ChainMap(moved, cast(dict[Key, int], self._lines)))

    def problem(self, message: str, fix: str, *names: str) -> Problem:
        return Problem(message, fix, self.place(*names))

    def unknown_fields(self) -> list[Problem]:
        """Reading leaves these to the caller, who can say more: a fork's layer is one mistake, not one a field."""
        return self._unknown.get(self._path, [])


def read_block(path: Path, message_class: Any) -> Block:
    if path.is_file() and path.stat().st_size > LARGEST_FILE:
        message = f"this is too large for a prototxt: the limit is {LARGEST_FILE // 10**6} MB"
        raise InputError(Problem(message, "check that it is the text file, not the weights", Place(path)))
    text = read_text(path)
    message = message_class()
    try:
        text_format.Parse(text, message, allow_unknown_field=True)
    except text_format.ParseError as error:
        raise InputError(_syntax_problem(error, path, text, message_class.DESCRIPTOR)) from None
    except RecursionError:
        raise InputError(Problem("blocks are nested too deep", "check the braces", Place(path))) from None
    lines, unknown, _ = _scan(text, path, message_class.DESCRIPTOR)
    return Block(message, path, lines, unknown)


def _syntax_problem(error: Any, path: Path, text: str, descriptor: Any) -> Problem:
    lines = text.split("\n")
    number = min(error.GetLine() or len(lines), len(lines))
    # Protobuf puts the position, and often the whole line, before its reason.
    reason = re.sub(r"^\d+:\d+ : ('.*?': )?", "", str(error)).replace("caffe.", "").rstrip(".")
    before = "\n".join([*lines[: number - 1], lines[number - 1][: error.GetColumn() - 1]]) if error.GetColumn() else ""
    level = _scan(before, path, descriptor)[2]
    at_fault = level.descriptor and level.descriptor.fields_by_name.get(level.name or "")
    after_colon = [token for token in _TOKEN.findall(before) if token[0] != "#"][-1:] == [":"]
    enum = at_fault.enum_type if at_fault and after_colon else None
    fix = 'write `name: value` or `name { ... }`, with text in "straight quotes" and each brace closed'
    if (enum and enum.name == "LayerType") or re.search(r"\btype\s*:\s*[A-Z_]+\s*$", lines[number - 1]):
        fix = 'a `layer` has a quoted type, "Convolution"; only the old `layers` has CONVOLUTION'
    elif "\\" in lines[number - 1]:
        fix = "write a path with / between its folders: a single backslash begins an escape"
    elif at_fault and at_fault.has_presence and level.seen[at_fault.name]:  # A repeated field has no presence.
        fix = "keep one of them; if they belong to two blocks, a closing brace is missing"
    elif enum:
        fix = "write one of Caffe's names for it, in capitals and without quotes"
    return Problem(f"this is not valid prototxt: {reason}", fix, Place(path, number))


@dataclass
class _Level:
    descriptor: Any
    """None inside an unknown field."""
    path: Key
    seen: Counter[str] = field(default_factory=Counter)
    name: str | None = None
    """The field whose value comes next."""
    line: int = 0
    in_list: bool = False


def _scan(text: str, file: Path, descriptor: Any) -> tuple[dict[Key, int], dict[Key, list[Problem]], _Level]:
    """The text has parsed this far, so its grammar can be trusted. The level is the one that it ends in."""
    lines: dict[Key, int] = {}
    unknown: dict[Key, list[Problem]] = {}
    levels = [_Level(descriptor, ())]
    tokens = ((number, token) for number, line in enumerate(text.split("\n"), 1) for token in _TOKEN.findall(line))
    for number, token in tokens:
        level = levels[-1]
        if token[0] in "#:,;" or token == "-":
            continue
        if token in "}>":
            levels.pop()
        elif token in "[]":
            level.in_list = token == "["
            level.name = level.name if level.in_list else None
        elif level.name is not None:
            path = (*level.path, level.name, level.seen[level.name])
            lines[path] = number if level.in_list else level.line
            level.seen[level.name] += 1
            if token in "{<":
                known = level.descriptor and level.descriptor.fields_by_name.get(level.name)
                levels.append(_Level(known and known.message_type, path))
            level.name = level.name if level.in_list else None
        elif token[0] not in "\"'":  # A string here goes on from the one before.
            level.name, level.line = token, number
            if level.descriptor and token not in level.descriptor.fields_by_name:
                owner = (
                    f"`{level.path[-2]}`" if level.path else f"a {descriptor.name.removesuffix('Parameter').lower()}"
                )
                fix = did_you_mean(token, level.descriptor.fields_by_name)
                for around in levels:
                    problem = Problem(f"{owner} has no field `{token}` in Caffe", fix, Place(file, number))
                    unknown.setdefault(around.path, []).append(problem)
    return lines, unknown, levels[-1]
