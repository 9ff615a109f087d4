"""Caffe's lists: a path and its labels on each line."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from orchestrator.data.cells import QUOTES, is_comment, number_in
from orchestrator.data.kinds.kind import is_sample_name, sample_suffixes
from orchestrator.data.labelling import LabelEncoder
from orchestrator.data.readers.paths import is_file, listed_files, names_files, root_for
from orchestrator.data.readers.reader import READERS, Reader, Request
from orchestrator.data.readers.tables import is_table, read_table
from orchestrator.data.samples import Cells, Samples, WrittenLabels
from orchestrator.formats.text import read_text

_DELIMITERS = "\t,;|，；"
_SUFFIXES = "|".join(re.escape(suffix[1:]) for suffix in sample_suffixes())
_AFTER_PATH = rf"(?=[\s{_DELIMITERS}]|$)"
_QUOTED = re.compile(rf"[{QUOTES}](.+?)[{QUOTES}]{_AFTER_PATH}(.*)")
_TO_SUFFIX = re.compile(rf"(.*\.(?:{_SUFFIXES})){_AFTER_PATH}(.*)", re.IGNORECASE)
_TO_FIRST_SUFFIX = re.compile(rf"(.*?\.(?:{_SUFFIXES})){_AFTER_PATH}(.*)", re.IGNORECASE)
_SEPARATOR = re.compile(rf"[\s{_DELIMITERS}]+")
_ANY_SUFFIX = re.compile(rf"\w\.[A-Za-z]\w{{0,4}}[\s{_DELIMITERS}]+[-\d]")
_REMARK = re.compile(r"\s#.*")
_MAX_HEADING_LINES = 20
_MAX_PATH = 4096


@READERS.register("list")
class ImageList(Reader):
    """Text of any other kind; a table is told from a list by its content."""

    precedence = 2

    def recognises(self, path: Path, start: bytes) -> bool:
        return path.is_file()

    def read(self, path: Path, request: Request) -> Samples:
        if path in (request.sheets or ()):
            return read_table(path, request)
        text = read_text(path, request.options.encoding)
        if is_table(path, text, request):
            return read_table(path, request, text)
        root = root_for(path, request)
        lines = [
            (number, line)
            for number, line in enumerate(map(str.strip, text.split("\n")), 1)
            if line.strip(_DELIMITERS + " ") and not (is_comment(line) and not is_file(root, _split(line, root)[0]))
        ]
        heading = _heading_length([line for _, line in lines[:_MAX_HEADING_LINES]], root)
        notes = [f"{path}:{number} is taken as a heading: {line[:80]}" for number, line in lines[:heading]]
        lines = lines[heading:]
        split = _way_to_split(lines[0][1], root) if lines else _split
        listed, codes, spellings = [], [], dict[str, int]()
        for _, line in lines:
            name, rest = split(line, root)
            listed.append(name)
            codes.append(spellings.setdefault(rest, len(spellings)))
        values = [_cells(rest, request.task) for rest in spellings]
        labels = WrittenLabels(values, np.array(codes, np.int32)) if any(map(any, values)) else None
        files = listed_files(root, listed, request.options)
        numbers = np.array([number for number, _ in lines], np.int32)
        if request.wants_masks and labels and any(map(is_sample_name, itertools.chain(*values))):
            masks = listed_files(root, [next(iter(values[code]), "") for code in codes], request.options)
            return Samples(path, files.names, {"data": files, "label": masks}, None, numbers, notes=notes)
        return Samples(path, files.names, {"data": files}, labels, numbers, notes=notes)


def _split(line: str, root: Path) -> tuple[str, str]:
    """The path, and all that follows it."""
    if match := (line[0] in QUOTES and _QUOTED.match(line)) or _TO_SUFFIX.match(line):
        if not match[2] or "#" in match[1]:  # A mask, or a remark after the label, names an image too.
            first = _TO_FIRST_SUFFIX.match(line) or match
            match = match if first.end(1) >= match.end(1) or is_file(root, match[1]) else first
        return match[1], match[2]
    # Without an extension to go by, the path is the longest start of the line that is a file.
    cuts = [separator.start() for separator in _SEPARATOR.finditer(line, 1, _MAX_PATH)] or [len(line)]
    cut = next((cut for cut in [len(line), *reversed(cuts)] if is_file(root, line[:cut])), cuts[0])
    return line[:cut], line[cut:]


def _split_label_first(line: str, root: Path) -> tuple[str, str]:
    *label, name = _SEPARATOR.split(line, maxsplit=1)
    return name.strip(QUOTES), "".join(label)


def _split_before_last(line: str, root: Path) -> tuple[str, str]:
    cut = max((separator.start() for separator in _SEPARATOR.finditer(line, 1)), default=len(line))
    return line[:cut], line[cut:]


def _way_to_split(line: str, root: Path) -> Callable[[str, Path], tuple[str, str]]:
    """The label may come first, and a name without its extension may have spaces."""
    if names_files(root, [_split(line, root)[0]]):
        return _split
    if is_file(root, _split_label_first(line, root)[0]):
        return _split_label_first
    return _split_before_last if names_files(root, [_split_before_last(line, root)[0]]) else _split


def _heading_length(lines: list[str], root: Path) -> int:
    """Titles and a header come before the first line that could be a sample, even a missing one."""
    suffixed = any(_TO_SUFFIX.match(line.replace('"', " ")) for line in lines)
    for count, line in enumerate(lines):
        name, rest = _split(line, root)
        if _TO_SUFFIX.match(name) or _ANY_SUFFIX.search(line) or names_files(root, [name]):
            return count
        if not suffixed and number_in(_SEPARATOR.split(rest)[-1]) is not None:
            return count
    return 0


def _cells(rest: str, task: LabelEncoder) -> Cells:
    rest = _REMARK.sub("", rest).strip(" \u00a0\u3000")
    if rest[:1] and rest[0] in _DELIMITERS:
        cells = [cell.strip().strip(QUOTES) for cell in rest[1:].split(rest[0])]
        if task.allows_blanks and len(cells) > 1:
            return tuple(cells)  # A blank target keeps its place.
        cells = [cell for cell in cells if cell]
        if len(cells) != 1:
            return tuple(cells)
        rest = cells[0]
    words = [word.strip(QUOTES).rstrip(",;") for word in rest.split()]
    return (rest.strip(QUOTES),) if task.is_one_label(words) else tuple(words)
