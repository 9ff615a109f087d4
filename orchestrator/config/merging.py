"""Laying a file or an override over what is there: mappings merge, anything else replaces, and `null` takes away."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from orchestrator.config.defaults_entries import DEFAULTS
from orchestrator.config.defaults_list import Part
from orchestrator.errors import Key, Place
from orchestrator.network.arguments import varies
from orchestrator.network.written import SIDES

_SOURCES = ("preset", "prototxt")
_ALTERNATIVES: dict[Key, list[str]] = {
    ("solver", "epochs"): ["max_iter"],
    ("solver", "max_iter"): ["epochs"],
    ("mean", "kind"): ["file", "values"],
    ("mean", "file"): ["values"],
    ("mean", "values"): ["file"],
}
"""A key displaces those of a lower file that say the same thing in another way."""
_PLACING = {*SIDES, "remove"}
_WIRING = {"input", "output", "name", "phase", *_PLACING}


@dataclass(frozen=True)
class Overlay:
    """What is being laid: a file, or an override."""

    place_of: Callable[[Key], Place | None]
    is_blank: Callable[[Key], bool] = lambda key: False


@dataclass
class Merged:
    content: dict[str, Any] = field(default_factory=dict)
    places: dict[Key, Place] = field(default_factory=dict)
    added: set[Key] = field(default_factory=set)
    """The layers that went behind those of a lower file."""
    idle_nulls: list[Key] = field(default_factory=list)
    """The keys whose `null` found nothing to take away in a mapping of a lower file."""
    _removed: set[Key] = field(default_factory=set)

    def lay(self, part: Part) -> None:
        file, depth = part.file, len(part.package)
        content = {name: value for name, value in file.content.items() if name != DEFAULTS}
        for name in reversed(part.package):
            content = {str(name): content} if content else {}
        overlay = Overlay(
            lambda key: part.bundled_as.place if part.bundled_as else file.places.get(key[depth:]),
            lambda key: key[depth:] in file.blank,
        )
        self._merge(self.content, content, (), overlay)

    def put(self, lower: dict[Any, Any], key: Key, value: Any, overlay: Overlay, inherits: bool) -> None:
        """One entry of `lower`. `inherits` is whether that mapping had any before this file or override."""
        name, old = key[-1], lower.get(key[-1])
        is_null = value is None and not overlay.is_blank(key)
        if is_null and (name in lower or key in self._removed) and not holds_arguments(key[:-1]):
            self._remove(lower, key)
            return
        if inherits and is_null:
            self.idle_nulls.append(key)
        if not (isinstance(value, dict) and isinstance(old, dict)):
            self._forget(old, key)
            if inherits and holds_layers(key[:-1]) and name not in lower:
                self.added.add(key)
            lower[name] = {} if isinstance(value, dict) else copied(value)
            for each in keys_in(lower[name], key):
                self._place(each, overlay)
        elif holds_layers(key[:-1]) and "type" in value:
            self._place(key, overlay)
        if isinstance(value, dict):
            self._merge(lower[name], value, key, overlay)

    def _merge(self, lower: dict[str, Any], upper: dict[str, Any], key: Key, overlay: Overlay) -> None:
        inherits = bool(lower)
        said = {name: value for name, value in upper.items() if name not in lower or not overlay.is_blank((*key, name))}
        for name in _displaced(lower, said, key):
            self._remove(lower, (*key, name))
        restated = holds_layers(key) and all(name in said and _is_whole(said[name]) for name in lower)
        for name, value in said.items():
            self.put(lower, (*key, name), value, overlay, inherits)
        for name in said if restated else ():  # Who writes every layer out also gives their order.
            self.added.discard((*key, name))
            if name in lower:
                lower[name] = lower.pop(name)

    def _place(self, key: Key, overlay: Overlay) -> None:
        if place := overlay.place_of(key):
            self.places[key] = place

    def _remove(self, parent: dict[Any, Any], key: Key) -> None:
        value = parent.pop(key[-1], None)
        self._forget(value, key)
        self._removed.update(keys_in(value, key))

    def _forget(self, value: Any, key: Key) -> None:
        for each in keys_in(value, key):
            self.places.pop(each, None)
            self.added.discard(each)


def _is_whole(layer: Any) -> bool:
    return layer is None or (isinstance(layer, dict) and "type" in layer)


def _displaced(lower: dict[str, Any], upper: dict[str, Any], key: Key) -> list[str]:
    """The keys of the lower mapping that make no sense beside the upper one's."""

    def changes(name: str) -> bool:
        return name in upper and str(upper[name]).casefold() != str(lower.get(name)).casefold()

    if key == ("network",) and any(map(changes, _SOURCES)):
        # The layers were another network, or changes to one, unless they were changes that waited for this one.
        layers = lower["layers"].values() if isinstance(lower.get("layers"), dict) else ()
        waited = not any(map(lower.get, _SOURCES)) and not any(
            isinstance(layer, dict) and "type" in layer and _PLACING.isdisjoint(layer) for layer in layers
        )
        return [] if waited else [name for name in (*_SOURCES, "layers", "args") if name in lower]
    if holds_layers(key[:-1]) and lower.get("type") and upper.get("type") and changes("type"):
        return [name for name in lower if name not in _WIRING]
    if _replaces_by_repeat(lower, upper, key):
        return list(lower)
    rivals = (rival for name in upper if upper[name] is not None for rival in _ALTERNATIVES.get((*key, name), ()))
    return [name for name in rivals if name in lower]


def _replaces_by_repeat(lower: dict[str, Any], upper: dict[str, Any], key: Key) -> bool:
    """`{each: ...}` and `{first: ...}` are two forms of one value, which do not merge."""
    return key[:1] == ("network",) and varies(lower) and varies(upper) and ("each" in lower) != ("each" in upper)


def holds_layers(key: Key) -> bool:
    return key == ("network", "layers") or (key[:2] == ("network", "blocks") and key[3:] == ("layers",))


def holds_arguments(key: Key) -> bool:
    """Of a block. There, null marks a required one."""
    return key[:2] == ("network", "blocks") and key[3:] == ("args",)


def keys_in(value: Any, key: Key) -> Iterator[Key]:
    """`key`, and every key inside its value."""
    yield key
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from keys_in(item, (*key, name))


def copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: copied(item) for name, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list | tuple) else value
