"""Layers before they are validated: their keys as written, and where each was written."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.errors import InputError, Key, Place, Problem, Use
from orchestrator.network.layer import PHASES, Layer
from orchestrator.options import as_list

Mappings = Mapping[str, Mapping[str, Any]]
"""Layers by key, as a pipeline file writes them."""

LAYERS_KEY = ("network", "layers")
PLACING_KEYS = {
    "after": ("text", "Puts a new layer after this one. All that read that layer now read the new one."),
    "before": ("text", "Puts a new layer between this one and its input."),
    "remove": ("true, false", "Takes the layer out. What read it now reads its input."),
    "repeat": ("whole number", "Makes so many in a row. A key may then be `{each: [2, 1]}` or `{first: 2, rest: 1}`."),
}
"""Any layer may have these. They are gone once the layers are in one row."""
SIDES = frozenset({"after", "before"})
COMMON_KEYS = (*Layer.model_fields, *PLACING_KEYS)


@dataclass(frozen=True)
class Provenance:
    key: Key
    """In the pipeline file."""
    place: Place | None = None
    """In a prototxt."""
    uses: tuple[Use, ...] = ()

    def placed(self, problem: Problem) -> Problem:
        """For a problem whose key begins with the layer's."""
        key = (*self.key, *problem.key[1:])
        return replace(problem, key=key, place=problem.place or self.place, uses=self.uses)


@dataclass(frozen=True)
class WrittenLayer:
    keys: Mapping[str, Any]
    origin: Provenance
    origins: Mapping[str, Provenance] = field(default_factory=dict)
    """Of the keys that were written elsewhere than the layer."""
    brought: bool = False
    """Whether a preset or prototxt has it."""
    amends: bool = False
    """Whether an override or another file has laid it over the file's own layers."""
    passes: bool = False
    """It stands for its input, under its own names: a removed layer, or the start or end of a block."""
    within: tuple[str, ...] = ()
    """The uses and repeats of blocks that it lies in, from the outermost."""

    def placed(self, problem: Problem) -> Problem:
        return self.origins.get(str(problem.key[1]) if problem.key[1:] else "", self.origin).placed(problem)

    def error(self, key: str, message: str, fix: str, at: str | None = None) -> InputError:
        return InputError(self.placed(Problem(f"layer `{key}`: {message}", fix, key=(key, at) if at else (key,))))

    @contextmanager
    def blamed(self, key: str, at: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.error(key, error.problems[0].message, error.problems[0].fix, at) from None

    def with_each(self, key: str, change: Callable[[Any], Any]) -> "WrittenLayer":
        """With every value changed. What that raises is shown at the value's key."""
        values = {}
        for name, value in self.keys.items():
            with self.blamed(key, name):
                values[name] = change(value)
        return self.with_keys(**values)

    def with_keys(self, /, **keys: Any) -> "WrittenLayer":
        """None takes a key away."""
        changed = {**self.keys, **keys}
        return replace(self, keys={name: value for name, value in changed.items() if value is not None})

    def changed_by(self, change: "WrittenLayer") -> "WrittenLayer":
        """Of a layer that gets another type, only the wiring stays."""
        kind = str(self.keys.get("type")).casefold()
        is_same = str(change.keys.get("type", kind)).casefold() == kind
        kept = {name: value for name, value in self.keys.items() if is_same or name in Layer.model_fields}
        return replace(
            change, keys=kept | dict(change.keys), brought=self.brought, amends=self.amends, within=self.within
        )

    @property
    def inputs(self) -> list[str]:
        """Empty where it reads the layer before."""
        return names_in(self.keys.get("input"))

    def outputs(self, key: str) -> list[str]:
        return names_in(self.keys.get("output")) or names_in(self.keys.get("name")) or [key]

    @property
    def phases(self) -> list[str]:
        own = str(self.keys.get("phase")).casefold()
        return [own] if own in PHASES else list(PHASES)


WrittenLayers = dict[str, WrittenLayer]


def names_in(written: Any) -> list[str]:
    return [str(name) for name in as_list(written) if isinstance(name, str | int)]


def as_written(layers: Mappings, under: Key = LAYERS_KEY) -> WrittenLayers:
    """Those of a pipeline file, but for those that `not_mappings` names."""
    return {
        key: WrittenLayer(keys, Provenance((*under, key))) for key, keys in layers.items() if isinstance(keys, Mapping)
    }


def not_mappings(layers: Mappings, under: Key = LAYERS_KEY) -> list[Problem]:
    fix = "write it as {type: ReLU}, or as indented `key: value` lines, with a space after each colon"
    return [
        Problem(f"layer `{key}`: a layer is a mapping of keys, not `{keys}`", fix, key=(*under, key, "type"))
        for key, keys in layers.items()
        if not isinstance(keys, Mapping)
    ]


def as_brought(layers: Mappings, places: Mapping[Key, Place] | None = None) -> WrittenLayers:
    """Those of a preset or a prototxt. `places` are by (layer,) and (layer, key)."""
    places = places or {}

    def origin(*at: str) -> Provenance:
        return Provenance((*LAYERS_KEY, at[0]), places.get(at))

    return {
        key: WrittenLayer(keys, origin(key), {name: origin(key, name) for name in keys if (key, name) in places}, True)
        for key, keys in layers.items()
    }


def key_of(name: str, layers: WrittenLayers) -> str | None:
    """A layer also goes by its `name`, if no other has that."""
    if name in layers:
        return name
    named = [key for key, layer in layers.items() if layer.keys.get("name") == name]
    return named[0] if len(named) == 1 else None


def once_each(problems: Iterable[Problem]) -> list[Problem]:
    """A mistake in a block would otherwise be named for every use and repeat."""
    found: dict[tuple[Key, str], Problem] = {}
    for problem in problems:
        found.setdefault((problem.key, problem.fix), problem)
    return list(found.values())
