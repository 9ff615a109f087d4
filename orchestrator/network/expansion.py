"""From layers as they are written, with blocks, repeats, insertions and removals, to one row of plain layers."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from orchestrator.errors import InputError, Problem, Problems, did_you_mean
from orchestrator.network.arguments import MOST_CHARACTERS, for_repeat, substituted
from orchestrator.network.blocks import Stack, block_of, idle_parts
from orchestrator.network.layer import LAYERS
from orchestrator.network.scope import Scope, network_args
from orchestrator.network.wiring import (
    inserted_after,
    inserted_before,
    passing,
    reading_as_named,
    removed,
    rewired,
    spliced,
)
from orchestrator.network.written import (
    COMMON_KEYS,
    LAYERS_KEY,
    PLACING_KEYS,
    SIDES,
    Provenance,
    WrittenLayer,
    WrittenLayers,
    key_of,
)
from orchestrator.spelling import nearest

MOST_LAYERS, MOST_DEPTH = 10_000, 20


class Group(NamedTuple):
    """The layers that one use of a block has made, or one repeat of it."""

    name: str
    block: str
    repeat: int | None = None
    alias: str | None = None
    """The use's `output`."""
    depth: int = 0
    first: str = ""
    last: str = ""
    output: str = ""
    """The blob that its names stand for."""


class Expanded(NamedTuple):
    layers: WrittenLayers
    groups: list[Group]
    problems: list[Problem]
    """The layers that these are about are left out."""
    idle: list[Problem]
    """Of the blocks and defaults that nothing uses. A file may well hold those, but an override of one is a slip."""


class _TooLarge(Exception):
    """Not an InputError, since those are gathered while the work goes on."""


def expanded(network: Stack, blocks: Mapping[str, Stack]) -> Expanded:
    args = network_args(network, blocks)
    expansion = _Expansion(blocks, args)
    fill = functools.partial(substituted, arguments=args) if args else lambda value: value
    brought, own = ({key: each.with_each(key, fill) for key, each in part.items()} for part in network.overlaid(blocks))
    follows_data = any(layer.keys.get("after") == "data" for layer in own.values())
    start = {"data": WrittenLayer({"input": "data"}, Provenance(LAYERS_KEY), passes=True)} if follows_data else {}
    try:
        layers, passed = rewired(expansion.row(start, brought, own))
    except _TooLarge as limit:
        raise InputError(*limit.args) from None
    members = defaultdict(list)
    for key, layer in layers.items():
        for depth, name in enumerate(layer.within):
            members[name, depth].append(key)
    groups = [
        expansion.uses[name]._replace(depth=depth, first=keys[0], last=keys[-1], output=passed.get(name, name))
        for (name, depth), keys in members.items()
    ]
    return Expanded(layers, groups, expansion.problems.found, list(idle_parts(blocks, expansion.taken)))


class _Expansion:
    def __init__(self, blocks: Mapping[str, Stack], args: Mapping[str, Any]) -> None:
        self._blocks, self._args = blocks, args
        self.uses: dict[str, Group] = {}
        """By the name of each use and repeat."""
        self.taken: dict[str, set[str]] = {}
        """For each block that is used, the arguments whose default some use takes."""
        self.problems = Problems()
        self._open: list[str] = []
        self._layers = self._characters = 0

    def row(self, start: WrittenLayers, brought: WrittenLayers, own: WrittenLayers) -> WrittenLayers:
        row, waiting, known = dict(start), {}, len(self.problems.found)
        for key, layer in [*brought.items(), *own.items()]:
            is_change = "type" not in layer.keys or (key in row and (row[key].brought or layer.amends))
            if is_change or layer.keys.keys() & SIDES:
                waiting[key] = layer
                continue
            with self.problems.gather():
                row |= self._new(key, layer, row)
        anchors = (str(layer.keys["after"]) for layer in waiting.values() if "after" in layer.keys)
        followed = {name: key_of(name, row | waiting) or name for name in anchors}
        waiting = {key: reading_as_named(layer, followed) for key, layer in waiting.items()}
        # One may name another that is written after it.
        while key := next((key for key, layer in waiting.items() if _target(key, layer, row)), ""):
            with self.problems.gather():
                row = self._edited(row, key, waiting.pop(key))
        if len(self.problems.found) == known:  # Else what they name may be a layer that has failed.
            self.problems.add(*(_nowhere(key, layer, row, waiting) for key, layer in list(waiting.items())[:20]))
        if self._open and len(self.problems.found) > known:
            raise InputError  # Each repeat would only give the same mistakes again.
        return row

    def _new(self, key: str, layer: WrittenLayer, row: WrittenLayers) -> WrittenLayers:
        pieces = self._pieces(key, layer)
        if taken := next((name for name in pieces if name in row), None):
            fix = "rename one: a block's layers are named after its use, with `_` and their own name"
            raise layer.error(key, f"there is a layer `{taken}` already", fix)
        return pieces

    def _edited(self, row: WrittenLayers, key: str, layer: WrittenLayer) -> WrittenLayers:
        anchor = _target(key, layer, row)
        if layer.keys.keys() >= SIDES:
            raise layer.error(key, "it has both `after` and `before`", "keep one", "before")
        if layer.keys.keys().isdisjoint(SIDES):
            return self._changed(row, key, layer)
        new = self._new(key, layer.with_keys(phase=layer.keys.get("phase", row[anchor].keys.get("phase"))), row)
        if "after" in layer.keys:
            return inserted_after(row, anchor, new)
        return inserted_before(row, _start_of(anchor) if anchor in self.uses else anchor, new)

    def _changed(self, row: WrittenLayers, key: str, change: WrittenLayer) -> WrittenLayers:
        if key in self.uses and change.keys == {"remove": True}:
            inside = (name for name, layer in row.items() if key in layer.within and name != _start_of(key))
            return row | {name: passing(row[name], output=row[name].outputs(name)) for name in inside}
        if row[key].passes:
            fix = "give the use's keys, with {each: [...]} for a value for each repeat; or name a layer inside it"
            raise change.error(key, "this is a whole block, or a removed layer", fix)
        others = {name: layer for name, layer in row.items() if name != key}
        return spliced(row, key, self._new(key, row[key].changed_by(change), others))

    def _pieces(self, key: str, layer: WrittenLayer) -> WrittenLayers:
        repeat, remove = layer.keys.get("repeat"), layer.keys.get("remove", False)
        if not isinstance(remove, bool):
            raise layer.error(key, f"`remove` cannot be `{remove}`", "write true or false", "remove")
        if repeat is not None and (type(repeat) is not int or repeat < 0):
            raise layer.error(key, f"`repeat` cannot be `{repeat}`", "write a whole number from 0 up", "repeat")
        if layer.within:
            self._spend(key, layer, 1, len(str(layer.keys)))
        if remove or repeat == 0:
            return removed(key, layer)
        block, layer = block_of(layer, self._blocks), layer.with_keys(**dict.fromkeys(PLACING_KEYS))
        if block or repeat:
            self._spend(key, layer, repeat or 0, 0)
            return self._use(key, layer, block, repeat)
        return {key: _in_repeat(key, layer, 0, 1)}

    def _use(self, key: str, use: WrittenLayer, block: Stack | None, repeat: int | None) -> WrittenLayers:
        """Each repeat reads the one before, and any further inputs of the use."""
        self.uses[key] = Group(key, block.name if block else str(use.keys["type"]), repeat, use.outputs(key)[0])
        use, start, count = replace(use, within=(*use.within, key)), _start_of(key), repeat or 1
        further = {f"{start} {at}": passing(use, input=name) for at, name in enumerate(use.inputs) if at}
        first = passing(use, input=use.inputs[:1] or None, propagate_down=use.keys.get("propagate_down"))
        row = further | {start: first}
        for index in range(count):
            name = f"{key}_{index}" if repeat else key
            if block is None:
                plain = _in_repeat(key, use, index, count).with_keys(output=None, name=None, propagate_down=None)
                row |= self._pieces(name, plain.with_keys(input=[next(reversed(row)), *further] if further else None))
                continue
            self.uses.setdefault(name, Group(name, block.name))
            one = replace(use, within=(*use.within, name)) if repeat else use
            last_name, inputs = name if index + 1 < count else key, [_start_of(name), *further]
            scope = Scope(name, last_name, inputs, one, key, block, self._arguments(key, use, block, index, count))
            row |= self._inside(scope, {inputs[0]: passing(one) if repeat else first})
            row |= _end(name, passing(one), row) if repeat else {}
        if block and "loss_weight" in use.keys:
            last = [name for name, layer in row.items() if not layer.passes][-1:]
            row |= {name: row[name].with_keys(loss_weight=use.keys["loss_weight"]) for name in last}
        return row | _end(key, passing(use, output=use.outputs(key)), row)

    def _inside(self, scope: Scope, start: WrittenLayers) -> WrittenLayers:
        name = scope.block.name
        if name in self._open or len(self._open) >= MOST_DEPTH:
            loop = " → ".join([*self._open[self._open.index(name) :], name]) if name in self._open else ""
            message = f"the block `{name}` uses itself: {loop}" if loop else f"blocks are nested over {MOST_DEPTH} deep"
            raise _TooLarge(*scope.use.error(scope.use_key, message, "use `repeat` for many in a row", "type").problems)
        self._open.append(name)
        try:
            brought, own = scope.applied(scope.block.overlaid(self._blocks), self._blocks)
            first = brought or own
            for key in list(first)[:1] if len(scope.inputs) > 1 else ():
                first[key] = first[key].with_keys(input=first[key].inputs or scope.inputs)
            return self.row(start, brought, own)
        finally:
            self._open.pop()

    def _arguments(self, key: str, use: WrittenLayer, block: Stack, index: int, count: int) -> dict[str, Any]:
        for name in (name for name in use.keys if name not in block.args and name not in COMMON_KEYS):
            fix = did_you_mean(name, [*block.args, *(COMMON_KEYS if nearest(name, COMMON_KEYS) else ["repeat"])])
            raise use.error(key, f"the block `{block.name}` has no argument `{name}`", fix, name)
        given, arguments = _in_repeat(key, use, index, count).keys, dict(self._args)
        self.taken.setdefault(block.name, set()).update(block.args.keys() - given.keys())
        for name, default in block.args.items():
            with use.blamed(key, name):
                value = given[name] if name in given else for_repeat(substituted(default, arguments), index, count)
            if value is None:
                raise use.error(key, f"the block `{block.name}` needs `{name}`", f"add `{name}: ...`")
            arguments[name] = value
            self._spend(key, use, 0, len(str(value)))
        return arguments

    def _spend(self, key: str, layer: WrittenLayer, layers: int, characters: int) -> None:
        self._layers, self._characters = self._layers + layers, self._characters + characters
        if self._layers > MOST_LAYERS or self._characters > MOST_CHARACTERS:
            limit = f"{MOST_LAYERS:,} layers and repeats" if self._layers > MOST_LAYERS else "10 MB"
            message = f"written out, the blocks are over the limit of {limit}"
            raise _TooLarge(*layer.error(key, message, "lower `repeat`; nested repeats multiply", "repeat").problems)


def _target(key: str, layer: WrittenLayer, row: WrittenLayers) -> str:
    """The layer that it changes, or goes beside. Empty while that is not there."""
    anchor = layer.keys.get("after", layer.keys.get("before"))
    if anchor is None:
        return key if key in row else ""
    return (key_of(str(anchor), row) or "") if "type" in layer.keys else ""


def _in_repeat(key: str, layer: WrittenLayer, index: int, count: int) -> WrittenLayer:
    return layer.with_each(key, lambda value: for_repeat(value, index, count))


def _start_of(name: str) -> str:
    return f"{name} input"


def _end(name: str, end: WrittenLayer, row: WrittenLayers) -> WrittenLayers:
    """A layer called `output` has the name already."""
    return {f"{name} end" if name in row else name: end.with_keys(output=end.outputs(name))}


def _nowhere(key: str, layer: WrittenLayer, row: WrittenLayers, waiting: WrittenLayers) -> Problem:
    known = [name for name in (*row, *waiting) if " " not in name and name != key]
    at = next((side for side in ("after", "before") if side in layer.keys), "type")
    anchor, types = str(layer.keys.get(at)), "add one of: " + ", ".join(LAYERS)
    if "type" in layer.keys and anchor in waiting:
        message, fix = f"layer `{key}`: `{anchor}` has no place itself", "name a layer that has one"
    elif "type" in layer.keys:
        message, fix = f"layer `{key}`: there is no layer `{anchor}` to go {at}", did_you_mean(anchor, known)
    elif "remove" in layer.keys:
        message, fix = f"there is no layer `{key}` to remove", did_you_mean(key, known)
    elif at != "type" or not layer.keys:
        message, fix = f"layer `{key}`: `type` is missing", types
    else:
        message = f"there is no layer `{key}` to change, and a new one needs a `type`"
        fix = did_you_mean(key, known) if nearest(key, known) else types
    return layer.placed(Problem(message, fix, key=(key, at)))
