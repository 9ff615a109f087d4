"""What names and arguments mean inside one use of a block."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.errors import InputError, Problem, Problems, Use, did_you_mean
from orchestrator.network.arguments import ARGUMENT, MOST_CHARACTERS, substituted
from orchestrator.network.blocks import BLOCKS_KEY, INPUT, OUTPUT, Stack, block_of
from orchestrator.network.written import Provenance, WrittenLayer, WrittenLayers, names_in
from orchestrator.spelling import nearest

_NAMING_KEYS = ("input", "output", "name", "after", "before")


@dataclass(frozen=True)
class Scope:
    name: str
    """Of the use, or of one repeat of it. Its layers' names begin with this."""
    last_name: str
    """That of a layer called `output`."""
    inputs: list[str]
    use: WrittenLayer
    use_key: str
    block: Stack
    arguments: Mapping[str, Any]

    def applied(self, parts: tuple[WrittenLayers, ...], blocks: Mapping[str, Stack]) -> list[WrittenLayers]:
        """The block's layers with the use's arguments, phase and names. A name that it lacks is the network's."""
        problems, filled = Problems(), list[WrittenLayers]()
        for layers in parts:
            filled.append({})
            for key, layer in layers.items():
                with problems.gather():
                    filled[-1][key] = self._filled(key, layer)
        problems.raise_any()
        all_layers = [item for layers in filled for item in layers.items()]
        own = {name for key, layer in all_layers for name in (key, *layer.outputs(key))}
        uses = [key for key, layer in all_layers if "repeat" in layer.keys or block_of(layer, blocks)]
        deeper = tuple(f"{key}_" for key in uses)
        special = {f"{INPUT}_{index}": [name] for index, name in enumerate(self.inputs)} | {INPUT: self.inputs}

        def named(name: str) -> list[str]:
            if name == INPUT or not (name in own or name.startswith(deeper)):
                return special.get(name, [name])
            # A use cannot share the name of the use around it, which passes its output on in any case.
            return [self.last_name if name == OUTPUT and name not in uses else f"{self.name}_{name}"]

        def renamed(layer: WrittenLayer) -> WrittenLayer:
            written = {key: names_in(layer.keys.get(key)) for key in _NAMING_KEYS}
            new = {key: [each for name in names for each in named(name)] for key, names in written.items() if names}
            return layer.with_keys(**{key: names[0] if len(names) == 1 else names for key, names in new.items()})

        phases = set(self.use.phases)
        return [
            {named(key)[0]: renamed(layer) for key, layer in layers.items() if phases.intersection(layer.phases)}
            for layers in filled
        ]

    def _filled(self, key: str, layer: WrittenLayer) -> WrittenLayer:
        origins = {
            name: self._origin(layer, argument)
            for name, value in layer.keys.items()
            for argument in ARGUMENT.findall(str(value))
            if argument in self.use.keys
        }
        layer = replace(layer, origin=self._origin(layer), origins=origins, within=self.use.within)
        layer = layer.with_keys(phase=layer.keys.get("phase", self.use.keys.get("phase")))
        layer = layer.with_each(f"{self.name}_{key}", lambda value: substituted(value, self.arguments))
        return replace(layer, brought=layer.brought and self.use.brought)

    def _origin(self, layer: WrittenLayer, argument: str = "") -> Provenance:
        """A mistake in a preset's own block is shown at the use, since the user can change only that."""
        use = self.use.origins.get(argument, self.use.origin)
        use = replace(use, key=(*use.key, argument)) if argument else use
        if layer.origin.key[:2] != BLOCKS_KEY:
            return use
        return replace(layer.origin, uses=(Use(self.block.name, self.use_key, use.key), *use.uses))


def network_args(network: Stack, blocks: Mapping[str, Stack]) -> dict[str, Any]:
    """One that nothing uses is a slip, and would change nothing."""
    used = network.used_names.union(*(block.used_names - block.args.keys() for block in blocks.values()))
    # A block's default may be the network's argument of the same name.
    used |= {name for block in blocks.values() for name in ARGUMENT.findall(str(block.args))}
    values, problems = dict[str, Any](), Problems()
    for name, value in network.args.items():
        key = ("network", "args", name)
        if name not in used:
            fix = did_you_mean(name, used) if nearest(name, used) else f"give a layer or a block's use `${name}`"
            problems.add(Problem(f"no layer uses the network's argument `{name}`", fix, key=key))
        try:
            values[name] = substituted(value, values)
        except InputError as error:
            raise InputError(replace(error.problems[0], key=key)) from None
        if len(str(values[name])) > MOST_CHARACTERS:
            raise InputError(Problem(f"written out, `{name}` is over the limit of 10 MB", "shorten it", key=key))
    problems.raise_any()
    return values
