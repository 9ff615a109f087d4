"""Changing a document by dotted keys."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.config.defaults_entries import DefaultsEntry
from orchestrator.config.document import Document, dotted
from orchestrator.config.locating import SECTIONS, is_group
from orchestrator.config.merging import Merged, Overlay
from orchestrator.config.yaml_file import MAX_DEPTH
from orchestrator.errors import InputError, Key, Place, Problem
from orchestrator.options import as_list
from orchestrator.passwords import hide_passwords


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
    def value_text(self) -> str:
        return str(self).partition("=")[2]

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
    """A mapping is laid over what is there as a file's would be, and anything else replaces it."""
    key = split_key(document.content, override.key)
    if "" in key or len(key) > MAX_DEPTH:
        raise InputError(Problem("this is not a key", "write names with one dot between them", override.place))
    merged, overlay = Merged(document.content, document.places, document.added), Overlay(lambda _: override.place)

    def put(parent: Any, key: Key, value: Any) -> None:
        if isinstance(parent, dict):
            merged.put(parent, key, value, overlay, inherits=bool(parent))
            return
        at = int(key[-1])
        merged.put(entry := {at: parent[at]}, key, value, overlay, inherits=True)
        parent[at : at + 1] = entry.values()

    parent: Any = document.content
    for depth, part in enumerate(key, 1):
        if isinstance(parent, list) and not (isinstance(part, int) and part < len(parent)):
            message = f"`{dotted(key[: depth - 1])}` is a list of {len(parent)}, with no entry `{part}`"
            raise InputError(Problem(message, "number its entries from 0, or give the whole list", override.place))
        if depth == len(key):
            break
        if _entry(parent, part) is None:
            put(parent, key[:depth], {})
        if not isinstance(inner := parent[part], dict | list):
            message = f"`{dotted(key[:depth])}` is a single value, with no `{key[depth]}` in it"
            raise InputError(Problem(message, f"give the whole value: {dotted(key[:depth])}=...", override.place))
        parent = inner
    put(parent, key, override.value)
    document.overridden.update(_leaves(override.value, key))


def _entry(parent: Any, part: str | int) -> Any:
    return parent.get(part) if isinstance(parent, dict) else parent[part]


def _leaves(value: Any, key: Key) -> Iterator[Key]:
    if not isinstance(value, dict):
        yield key
    for name, item in value.items() if isinstance(value, dict) else ():
        yield from _leaves(item, (*key, name))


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
