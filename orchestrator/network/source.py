"""Where a network's layers come from, and so where a mistake in one is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from orchestrator.errors import InputError, Key, Place, Problem
from orchestrator.network.layer import Layer
from orchestrator.network.options import NetworkOptions
from orchestrator.network.parsing import Mappings, overlaid, parse_layers
from orchestrator.network.presets import PRESETS

LAYERS_KEY = ("network", "layers")


@dataclass(frozen=True)
class LayerSource:
    layers: Mapping[str, Layer]
    places: Mapping[Key, Place] = field(default_factory=dict)
    """Lines of a prototxt, by (layer,) and (layer, key). A pipeline file's are found from a problem's key."""
    notes: Sequence[str] = ()

    def problem(self, layer: str, message: str, fix: str, at: str | None = None) -> Problem:
        """The message goes on from "layer `name` "."""
        return self.placed(Problem(f"layer `{layer}` {message}", fix, key=(layer, at) if at else (layer,)))

    def placed(self, problem: Problem) -> Problem:
        """For a problem whose key begins with a layer's."""
        place = self.places.get(problem.key[:2]) or self.places.get(problem.key[:1])
        return replace(problem, place=place, key=(*LAYERS_KEY, *problem.key))


def read_source(options: NetworkOptions) -> LayerSource:
    if options.preset:
        return source_of(PRESETS[options.preset]().layers, options.layers)
    if options.prototxt:
        from orchestrator.network.prototxt import read_prototxt

        net = read_prototxt(options.prototxt)
        return replace(source_of(net.layers, options.layers, net.places), notes=net.notes)
    return LayerSource(options.layers)


def source_of(base: Mappings, changes: Mappings, places: Mapping[Key, Place] | None = None) -> LayerSource:
    # A layer that the pipeline file changes is shown there.
    places = {key: place for key, place in (places or {}).items() if key[0] not in changes}
    try:
        return LayerSource(parse_layers(overlaid(base, changes)), places)
    except InputError as error:
        named = (replace(each, message=f"layer `{each.key[0]}`: {each.message}") for each in error.problems)
        raise InputError(*map(LayerSource({}, places).placed, named)) from None
