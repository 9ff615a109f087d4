"""Changing a document by dotted keys."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.config.defaults_entries import DefaultsEntry
from orchestrator.config.document import Document, dotted
from orchestrator.config.locating import SECTIONS, is_group
from orchestrator.config.merging import holds_arguments, replaces_by_repeat
from orchestrator.config.yaml_file import MAX_DEPTH
from orchestrator.errors import InputError, Key, Place, Problem, hide_passwords
from orchestrator.options import as_list


@dataclass(frozen=True)
class Override:
    key: str
    value: Any
    """None removes the key."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", self.key.lstrip("+"))  # Hydra's mark of a new key, which none needs here.

    def __str__(self) -> str:
        """As it would be typed, less any password."""
        return hide_passwords(f"{self.key}={_typed(self.value)}")

    @property
    def place(self) -> Place:
        return Place(str(self))

    def as_choice(self, config_dir: Path | None) -> DefaultsEntry | None:
        """None unless it names options of a group. `solver=null` and `solver={...}` change the section itself."""
        names = [] if self.value is None else as_list(self.value)
        are_names = all(isinstance(name, str | int | float) and "${" not in str(name) for name in names)
        if not is_group(self.key, config_dir) or not are_names or (not names and self.key in SECTIONS):
            return None
        return DefaultsEntry(self.key, tuple(map(_typed, names)), self.place)


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{_typed(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_typed, value)) + "]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value)


def apply_override(document: Document, override: Override) -> None:
    """A mapping is merged into what is there, and anything else replaces it, as in Hydra."""
    key = split_key(document.content, override.key)
    if "" in key or len(key) > MAX_DEPTH:
        raise InputError(Problem("this is not a key", "write names with one dot between them", override.place))
    parent: Any = document.content
    for depth, part in enumerate(key, 1):
        if isinstance(parent, list) and not (isinstance(part, int) and part < len(parent)):
            message = f"`{dotted(key[: depth - 1])}` is a list of {len(parent)}, with no entry `{part}`"
            raise InputError(Problem(message, "number its entries from 0, or give the whole list", override.place))
        if depth == len(key):
            break
        inner = _entry(parent, part)
        if inner is None:
            inner = parent[part] = {}
            document.places[key[:depth]] = override.place
        elif not isinstance(inner, dict | list):
            message = f"`{dotted(key[:depth])}` is a single value, with no `{key[depth]}` in it"
            raise InputError(Problem(message, f"give the whole value: {dotted(key[:depth])}=...", override.place))
        parent = inner
    _set(document, parent, key, override.value, override.place)


def _entry(parent: Any, part: str | int) -> Any:
    return parent.get(part) if isinstance(parent, dict) else parent[part]


def _set(document: Document, parent: Any, key: Key, value: Any, place: Place) -> None:
    old = _entry(parent, key[-1])
    if not (isinstance(value, dict) and isinstance(old, dict)) or replaces_by_repeat(old, value, key):
        if isinstance(old, dict | list):
            document.places = {each: at for each, at in document.places.items() if each[: len(key)] != key}
        document.places[key] = place
        parent[key[-1]] = {} if isinstance(value, dict) else value
    if isinstance(value, dict):
        for name, item in value.items():
            _set(document, parent[key[-1]], (*key, str(name)), item, place)
        return
    document.overridden.add(key)
    if value is None and old is not None and not holds_arguments(key[:-1]):
        del parent[key[-1]]


def split_key(content: Any, text: str) -> Key:
    """A dotted key's parts. A name that has dots itself, such as a layer `conv1.1`, is known by being there."""
    key: Key = ()
    parts = re.sub(r"\[(\d+)\]", r".\1", text).split(".")
    while parts:
        known = _spellings(content, key)
        taken = next((count for count in range(len(parts), 1, -1) if ".".join(parts[:count]) in known), 1)
        typed = ".".join(parts[:taken])
        part: str | int = known.get(typed, typed)
        if isinstance(content, list) and typed.isdecimal():
            part = int(typed)
            content = content[part] if part < len(content) else None
        else:
            content = content.get(part) if isinstance(content, dict) else None
        key, parts = (*key, part), parts[taken:]
    return key


def _spellings(content: Any, key: Key) -> dict[str, str]:
    """How each entry may be typed. A layer also goes by its `name`, as after an import, if no other layer has it."""
    if not isinstance(content, dict):
        return {}
    named: dict[str, list[str]] = {}
    for entry, layer in content.items() if key == ("network", "layers") else ():
        if isinstance(layer, dict) and "name" in layer:
            named.setdefault(str(layer["name"]), []).append(entry)
    return {name: entries[0] for name, entries in named.items() if len(entries) == 1} | {each: each for each in content}
