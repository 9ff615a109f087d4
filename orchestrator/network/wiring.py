"""Which layer reads which, by name alone, and how that follows when layers are put in or taken out.

Every change is made with layers that only pass their input on. `rewired` then takes those out, and names the
input of each layer that would otherwise read something else. Layers that no change touches stay as written.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from orchestrator.errors import InputError, Problem, did_you_mean
from orchestrator.network.layer import LAYERS, PHASES, ScoringLayer
from orchestrator.network.plugins import find_type
from orchestrator.network.written import WrittenLayer, WrittenLayers, once_each

_MOST_PROBLEMS = 30


def _is_read_next(layer: WrittenLayer) -> bool:
    """A loss, a metric or a Silence is passed over by the layer after it."""
    with suppress(InputError):  # A broken plugin is named when its layer is validated.
        if not layer.passes and (kind := find_type(str(layer.keys["type"]))):
            return bool(LAYERS[kind].gives[1]) and not issubclass(LAYERS[kind], ScoringLayer)
    return True


def passing(layer: WrittenLayer, **keys: object) -> WrittenLayer:
    """In the layer's phase. With no `input`, it stands for the layer before."""
    return replace(layer, keys={}, passes=True).with_keys(phase=layer.keys.get("phase"), **keys)


def removed(key: str, layer: WrittenLayer) -> WrittenLayers:
    if not _is_read_next(layer):
        return {}
    return {key: passing(layer, input=layer.inputs[:1] or None, output=layer.outputs(key))}


def spliced(layers: WrittenLayers, at: str, pieces: WrittenLayers) -> WrittenLayers:
    """With the pieces in the place of one layer."""
    return {key: each for old, layer in layers.items() for key, each in (pieces if old == at else {old: layer}).items()}


def inserted_after(layers: WrittenLayers, anchor: str, new: WrittenLayers) -> WrittenLayers:
    """The anchor's name then passes on what the new layers give. Several that follow one anchor keep their order."""
    layer, end = layers[anchor], f"{anchor} followed"
    if end in layers:
        return spliced(layers, end, new | {end: layers[end]})
    names = list(dict.fromkeys([layer.outputs(anchor)[0], anchor]))
    if not _is_read_next(layer):
        return spliced(layers, anchor, {anchor: layer} | new)
    itself, onwards = {f"{anchor} itself": passing(layer)}, {end: passing(layer, output=names)}
    return spliced(layers, anchor, {anchor: layer} | itself | new | onwards)


def reading_as_named(layer: WrittenLayer, followed: Mapping[str, str]) -> WrittenLayer:
    """For a new layer whose `input` names a layer that another is put after: it means that layer, and not the other.

    `followed` has the keys of those, by the names that they go by.
    """
    inputs = [f"{followed[name]} itself" if name in followed else name for name in layer.inputs]
    return layer if inputs == layer.inputs else layer.with_keys(input=inputs)


def inserted_before(layers: WrittenLayers, anchor: str, new: WrittenLayers) -> WrittenLayers:
    layer, start = layers[anchor], f"{next(iter(new))} preceded"
    earlier = itertools.takewhile(lambda item: item[0] != anchor, layers.items())
    beside = (each.outputs(key) for key, each in earlier if set(each.phases) & set(layer.phases))
    made = {"data", *itertools.chain(*beside)}
    read = layer.inputs[:1] or [name for name in layer.outputs(anchor) if name in made][:1]
    if not read:
        return spliced(layers, anchor, new | {anchor: layer})
    name = f"{start} output"
    pieces = {start: passing(layer, input=read)} | new | {name: passing(layer)}
    pieces[anchor] = layer.with_keys(input=[name, *layer.inputs[1:]])
    if layer.outputs(anchor) == read:  # It stays in place, on the new layer's output.
        pieces |= {anchor: pieces[anchor].with_keys(output=name), f"{start} end": passing(layer, output=read)}
    return spliced(layers, anchor, pieces)


def rewired(layers: WrittenLayers) -> tuple[WrittenLayers, dict[str, str]]:
    """Without the layers that only pass their input on; and the name of what each of those passed on."""
    if not any(layer.passes for layer in layers.values()):
        return layers, {}
    wiring = _Wiring(layers)
    for position, (key, layer) in enumerate(layers.items()):
        if layer.passes:
            wiring.pass_on(key, layer, position)
        else:
            wiring.keep(key, layer)
    return wiring.kept, wiring.passed


class _Wiring:
    def __init__(self, layers: WrittenLayers) -> None:
        self.kept: WrittenLayers = {}
        self.passed: dict[str, str] = {}
        self._taken = {name for key, layer in layers.items() for name in (key, *layer.outputs(key))}
        self._aliases: dict[str, dict[str, str]] = {phase: {} for phase in PHASES}
        self._alike: dict[str, set[str]] = defaultdict(set)
        # By phase: what a layer with no `input` is meant to read, and what it would read among the kept ones.
        self._meant, self._latest = (dict.fromkeys(map(str, PHASES), "data") for _ in range(2))
        self._last_read = {name: at for at, layer in enumerate(layers.values()) for name in layer.inputs}
        self._last_made = {
            name: at
            for at, (key, layer) in enumerate(layers.items())
            if not layer.passes
            for name in layer.outputs(key)
        }

    def pass_on(self, key: str, layer: WrittenLayer, position: int) -> None:
        names, sources = layer.outputs(key), self._sources(layer, next(iter(layer.inputs), None))
        if "propagate_down" in layer.keys or any(self._collide(names, each, position) for each in sources.values()):
            sources = dict.fromkeys(sources, self._copy(key, layer, sources))
        for phase, source in sources.items():
            self._aliases[phase] |= dict.fromkeys([*names, *[key] * (key not in self._last_made)], source)
            self._alike[source].update(names)
            self._meant[phase] = self.passed[key] = source

    def keep(self, key: str, layer: WrittenLayer) -> None:
        read = [self._sources(layer, name) for name in layer.inputs] or [self._sources(layer, None)]
        own = layer.outputs(key)
        in_place = {name: sources for name in own if (sources := self._sources(layer, name)) in read}
        is_default = not layer.inputs and all(self._latest[phase] == name for phase, name in read[0].items())
        is_by_phase = any(len(set(sources.values())) > 1 for sources in in_place.values())
        inputs = [] if is_default and not is_by_phase else [self._one(key, layer, sources) for sources in read]
        outputs = [
            (inputs or [*read[0].values()])[read.index(in_place[name])] if name in in_place else name for name in own
        ]
        if inputs != layer.inputs:
            layer = layer.with_keys(input=_short(inputs))
        self.kept[key] = layer if outputs == own else layer.with_keys(output=_short(outputs))
        for phase in layer.phases:
            self._aliases[phase] |= zip(own, outputs, strict=True)
            if _is_read_next(layer):
                self._meant[phase] = self._latest[phase] = outputs[0]

    def _sources(self, layer: WrittenLayer, name: str | None) -> dict[str, str]:
        """What a name stands for, by phase. None is the layer before."""
        return {phase: self._aliases[phase].get(name, name) if name else self._meant[phase] for phase in layer.phases}

    def _collide(self, names: list[str], source: str, position: int) -> bool:
        """Two names cannot become one blob if a later layer works in place on one, while the other is still read."""

        def later(last: Mapping[str, int], among: Collection[str]) -> bool:
            return any(last.get(name, -1) > position for name in among)

        others = {source, *self._alike[source]} - set(names)
        made, read = self._last_made, self._last_read
        return (later(made, names) and later(read, others)) or (later(made, others) and later(read, names))

    def _one(self, key: str, layer: WrittenLayer, sources: Mapping[str, str]) -> str:
        name, *others = set(sources.values())
        return self._copy(f"{key} input", passing(layer), sources) if others else name

    def _copy(self, wanted: str, layer: WrittenLayer, sources: Mapping[str, str]) -> str:
        """Adds a Split, or one for each phase, that gives the sources a name of their own."""
        stem = re.sub(r"\W", "_", wanted) + "_copy"
        name = next(each for n in itertools.count(1) if (each := f"{stem}{n if n > 1 else ''}") not in self._taken)
        self._taken.add(name)
        copy = replace(layer, keys={"type": "Split"}, passes=False)
        copy = copy.with_keys(propagate_down=layer.keys.get("propagate_down"))
        for phase, source in sources.items():
            if len(sources) > len(set(sources.values())):
                self.kept[name] = copy.with_keys(input=source)
            else:
                self.kept[f"{name}_{phase}"] = copy.with_keys(input=source, output=name, phase=phase)
            self._latest[phase] = name
        return name


def _short(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def wiring_problems(layers: WrittenLayers, inputs: Collection[str]) -> list[Problem]:
    """It needs only names, so it works on layers that did not validate."""
    return once_each(itertools.islice(_unknown_inputs(layers, inputs), _MOST_PROBLEMS))


def _unknown_inputs(layers: WrittenLayers, inputs: Collection[str]) -> Iterator[Problem]:
    everything = {name for key, layer in layers.items() for name in (key, *layer.outputs(key))}
    has_phases = any(layer.keys.get("phase") for layer in layers.values())
    for phase in PHASES:
        known = dict.fromkeys(inputs)
        for key, layer in ((key, layer) for key, layer in layers.items() if phase in layer.phases):
            for name in (name for name in layer.inputs if name not in known):
                why, fix = "comes later", "put each layer after those that it reads, in the same phase"
                if name not in everything:
                    why, fix = "is no layer and no field of the data", did_you_mean(name, _as_seen_by(layer, known))
                elif has_phases:
                    why = f"is not made before it in the {phase} phase"
                yield layer.placed(Problem(f"layer `{key}` reads `{name}`, which {why}", fix, key=(key, "input")))
            known.update(dict.fromkeys([key, *layer.outputs(key)]))


def _as_seen_by(layer: WrittenLayer, names: Collection[str]) -> list[str]:
    """Inside a block, its layers go by their short names."""
    if not layer.within:
        return list(names)
    prefix = f"{layer.within[-1]}_"
    return ["input", *(name.removeprefix(prefix) for name in names if name.startswith(prefix))]
