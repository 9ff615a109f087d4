"""Where a network's layers come from, and so where a mistake in one is shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.errors import InputError, Key, Place, Problem
from orchestrator.network.layer import Layer
from orchestrator.network.options import NetworkOptions
from orchestrator.network.parsing import overlaid, parse_layers
from orchestrator.network.presets import PRESETS

LAYERS_KEY = ("network", "layers")


@dataclass(frozen=True)
class Source:
    layers: Mapping[str, Layer]
    places: Mapping[Key, Place] = field(default_factory=dict)
    """Lines of a prototxt, by (layer,) and (layer, key). A pipeline file's are found from a problem's key."""

    def problem(self, layer: str, message: str, fix: str, at: str | None = None) -> Problem:
        """The message goes on from "layer `name` "."""
        return self.placed(Problem(f"layer `{layer}` {message}", fix, key=(layer, at) if at else (layer,)))

    def placed(self, problem: Problem) -> Problem:
        """For a problem whose key begins with a layer's."""
        place = self.places.get(problem.key[:2]) or self.places.get(problem.key[:1])
        return replace(problem, place=place, key=(*LAYERS_KEY, *problem.key))


def read_source(options: NetworkOptions) -> Source:
    base: Mapping[str, Any]
    places: Mapping[Key, Place] = {}
    if options.preset:
        base = PRESETS[options.preset]().layers
    elif options.prototxt:
        from orchestrator.network.prototxt import read_prototxt

        net = read_prototxt(options.prototxt)
        base = net.layers
        # A layer that the pipeline file changes is shown there.
        places = {key: place for key, place in net.places.items() if key[0] not in options.layers}
    else:
        return Source(options.layers)
    try:
        return Source(parse_layers(overlaid(base, options.layers)), places)
    except InputError as error:
        named = (replace(each, message=f"layer `{each.key[0]}`: {each.message}") for each in error.problems)
        raise InputError(*map(Source({}, places).placed, named)) from None
