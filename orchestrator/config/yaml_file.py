"""The one door for YAML: limits first, then plain data that remembers its lines."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from orchestrator.config.yaml_errors import explain_syntax, mend, unquoted
from orchestrator.errors import InputError, Key, Place, Problem
from orchestrator.formats.text import read_text
from orchestrator.options import RUN_ID, THOUSANDS_OR_WHOLE, Written
from orchestrator.system import command_line

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 50
MAX_INTERPOLATIONS = 1000

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_PACKAGE = re.compile(r"(?:(?:---)?[ ]*(?:#.*)?\n)*?#+ *@ *package:? +(\S+)")
_STANDARD_TAG = "tag:yaml.org,2002:"
_DATA_TAGS = {_STANDARD_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map")}


@dataclass
class YamlFile:
    content: dict[str, Any] = field(default_factory=dict)
    places: dict[Key, Place] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    path: Path | None = None
    blank: set[Key] = field(default_factory=set)
    """The keys with nothing after them. Unlike `null`, they take nothing away from another file."""
    package: str | None = None
    """Of a comment `# @package NAME` at the top, as in Hydra."""
    size: int = 0
    interpolations: int = 0
    """These two count its aliases as written out."""


def read_yaml(path: Path) -> YamlFile:
    if path.suffix == ".prototxt":
        fix = f"make one of it: orchestrator caffe import {command_line(path)} --out job.yaml"
        raise InputError(Problem("this is a file of Caffe's, not a pipeline file", fix, Place(path)))
    text = mend(_read_text(path))
    try:
        size, interpolations = _check_limits(text, path)
        roots = [root for root in yaml.compose_all(text, _Composer) if root.value != ""]
    except yaml.YAMLError as error:
        raise InputError(explain_syntax(error, text, path)) from None
    if len(roots) > 1:
        place = Place(path, roots[1].start_mark.line + 1)
        raise InputError(Problem("a second YAML document starts here", "remove the `---` above this line", place))
    if roots and not isinstance(roots[0], yaml.MappingNode):
        fix = "a pipeline file has sections such as `data:` and `network:`; `orchestrator init` writes one"
        raise InputError(Problem("this file does not hold `key: value` lines", fix, Place(path, 1)))
    reader = _Reader(path)
    content = reader.value(roots[0], ()) if roots else {}
    header = _PACKAGE.match(text)
    package = header[1] if header else None
    return YamlFile(content, reader.places, reader.problems, path, reader.blank, package, size, interpolations)


def scalar(text: str) -> Any:
    """Unquoted text as a value. Unlike in YAML 1.1, `1e-3` is a number, and `no`, `010` and dates stay text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _WHOLE.fullmatch(text):
        return int(text)
    if THOUSANDS_OR_WHOLE.fullmatch(text) or RUN_ID.fullmatch(text):
        return text
    return float(text) if _DECIMAL.fullmatch(text) and math.isfinite(float(text)) else unquoted(text)


def _read_text(path: Path) -> str:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        fix = "give the pipeline file, not the data; long lists of class names go in a file of their own"
        raise InputError(Problem("a pipeline file may hold at most 1 MB", fix, Place(path)))
    try:
        return read_text(path)
    except InputError as error:
        raise InputError(replace(error.problems[0], fix="give a pipeline file, saved as UTF-8 text")) from None


class _Composer(yaml.CSafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """Leaves every untagged node's type open, for `scalar` to decide."""
        return "?"


def _check_limits(text: str, path: Path) -> tuple[int, int]:
    """On the parser's events, since building the tree is what a deep or aliased file makes costly."""
    size = interpolations = 0  # So far, with the aliases written out.
    unfinished: list[tuple[str | None, int, int]] = []  # Each open collection's anchor, and those two at its start.
    depths = [0]  # Below the document and each open collection.
    anchored: dict[str | None, tuple[int, int, int]] = {}

    def refuse(message: str, fix: str) -> InputError:
        return InputError(Problem(message, fix, Place(path, event.start_mark.line + 1 if event.start_mark else None)))

    for event in yaml.parse(text, _Composer):
        depth = 0
        if isinstance(event, yaml.ScalarEvent):
            size, interpolations = size + len(event.value) + 1, interpolations + event.value.count("${")
            if event.anchor:
                anchored[event.anchor] = len(event.value) + 1, event.value.count("${"), 0
        elif isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, size, interpolations))
            depths.append(0)
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, size_before, interpolations_before), depth = unfinished.pop(), depths.pop() + 1
            anchored[anchor] = size - size_before + 1, interpolations - interpolations_before, depth
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                fix = f"mark a value that ends before this line with `&{event.anchor}`, or put the text in quotes"
                raise refuse(f"the alias `*{event.anchor}` names no anchor", fix)
            own_size, own_interpolations, depth = anchored[event.anchor]
            size, interpolations = size + own_size, interpolations + own_interpolations
        if depth > depths[-1]:
            depths[-1] = depth
        if len(unfinished) + depth > MAX_DEPTH:
            raise refuse(f"values are nested more than {MAX_DEPTH} deep", "nest them less deeply")
        if size > MAX_BYTES:
            raise refuse("with its aliases written out, the file is over the limit of 1 MB", "use fewer aliases")
        if interpolations > MAX_INTERPOLATIONS:
            raise refuse(f"the file has more than {MAX_INTERPOLATIONS:,} interpolations", "write some values out")
    return size, interpolations


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder = path.absolute().parent
        self.places: dict[Key, Place] = {(): Place(path)}
        self.problems: list[Problem] = []
        self.blank: set[Key] = set()

    def value(self, node: yaml.Node, key: Key) -> Any:
        if node.tag != "?" and node.tag not in _DATA_TAGS:
            tag = node.tag.replace(_STANDARD_TAG, "!!")
            self._report(node, f"the tag `{tag}` is not supported", "a pipeline file holds plain values: remove it")
            return None
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                if item.start_mark.line != node.start_mark.line or not node.flow_style:
                    self.places[*key, index] = self._place(item)
            return [self.value(item, (*key, index)) for index, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        value = node.value if node.style or node.tag == _STANDARD_TAG + "str" else scalar(node.value)
        if key[:1] == ("defaults",) and type(value) in (int, float):  # The file 0.10 is not 0.1.
            value = node.value
        return Written.within(self._folder, value) if isinstance(value, str) else value

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        mapping = {}
        for name, (name_node, value_node) in self._entries(node).items():
            self.places[*key, name] = self._place(name_node)
            mapping[name] = self.value(value_node, (*key, name))
            if mapping[name] is None and value_node.value == "":
                self.blank.add((*key, name))
        return mapping

    def _entries(self, node: yaml.MappingNode) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """Keys are always text, so that a layer may be called `1`. A mapping's own keys win over merged ones."""
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                self._report(name, "a key must be a name, not a list or mapping", "check the brackets on this line")
            elif name.value == "<<":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(source, yaml.MappingNode):
                        merged |= {k: entry for k, entry in self._entries(source).items() if k not in merged}
                    else:
                        self._report(name, "`<<` can only merge mappings", "write `<<: *name` for a mapping's anchor")
            elif name.value in own:
                message = f"duplicate key `{name.value}`, first given on line {own[name.value][0].start_mark.line + 1}"
                self._report(name, message, "remove one of the two, or give each layer a name of its own")
            elif node.flow_style and value.value == "" and not value.style:
                self._report(name, f"`{name.value}` has no value", _fix_for_bare(name.value))
            else:
                own[name.value] = name, value
        return merged | own

    def _place(self, node: yaml.Node) -> Place:
        return Place(self._path, node.start_mark.line + 1)

    def _report(self, node: yaml.Node, message: str, fix: str) -> None:
        self.problems.append(Problem(message, fix, self._place(node)))


def _fix_for_bare(name: str) -> str:
    if name[:1].isdigit():
        return "between { } a comma starts the next key: write 0.01 for 0,01, 1000 for 1,000 and [3, 3] for a pair"
    return "write `key: value`, with a colon and then a space"
