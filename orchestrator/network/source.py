"""Where a network's layers come from, and so where a mistake in one is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from orchestrator.errors import InputError, Key, Place, Problem
from orchestrator.labels import TableInput
from orchestrator.network.layer import Layer, ParameterizedLayer
from orchestrator.network.options import NetworkOptions
from orchestrator.network.parsing import Mappings, overlaid, parse_layers
from orchestrator.network.presets import PRESETS

LAYERS_KEY = ("network", "layers")
_SECOND_WIDTH = 64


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


def read_source(options: NetworkOptions, table: TableInput | None = None) -> LayerSource:
    source = _as_written(options, table)
    return _joined(source, table.field) if table and table.field != "data" else source


def _as_written(options: NetworkOptions, table: TableInput | None) -> LayerSource:
    if options.preset:
        preset = PRESETS[options.preset]()
        if preset.for_table and not (table and table.field == "data"):
            fix = "use `mlp` for arrays, and another preset for images; it joins any columns beside them itself"
            raise InputError(
                Problem(f"`{options.preset}` is for a table without images", fix, key=("network", "preset"))
            )
        return source_of(preset.for_table(table) if preset.for_table and table else preset.layers, options.layers)
    if options.prototxt:
        from orchestrator.network.prototxt import read_prototxt

        net = read_prototxt(options.prototxt)
        return replace(source_of(net.layers, options.layers, net.places), notes=net.notes)
    return LayerSource(options.layers)


def _joined(source: LayerSource, second: str) -> LayerSource:
    """Unless a layer reads the second input, it gets a hidden layer of its own, and joins the rest before the head."""
    keys, layers = list(source.layers), source.layers
    if any(second in (layer.input or ()) for layer in layers.values()):
        return source
    head = next((key for key in reversed(keys) if isinstance(layers[key], ParameterizedLayer)), None)
    if head is None or layers[head].type != "InnerProduct":
        fix = f"end in an InnerProduct, or give a Concat `{second}` as one of its inputs"
        raise InputError(Problem("no layer reads the columns beside the images", fix, key=("network",)))
    at, flat, own = keys.index(head), f"{second}_beside", f"{second}_relu"
    added = parse_layers(
        {
            flat: {"type": "Flatten", "input": layers[head].input},
            f"{second}_fc": {"type": "InnerProduct", "input": second, "num_output": _SECOND_WIDTH},
            own: {"type": "ReLU"},
            f"{second}_joined": {"type": "Concat", "input": [flat, own]},
        }
    )
    rest = {key: layers[key] for key in keys[at:]} | {head: layers[head].model_copy(update={"input": None})}
    note = f"The columns beside the images join the network before `{head}`."
    return replace(source, layers={key: layers[key] for key in keys[:at]} | added | rest, notes=[*source.notes, note])


def source_of(base: Mappings, changes: Mappings, places: Mapping[Key, Place] | None = None) -> LayerSource:
    # A layer that the pipeline file changes is shown there.
    places = {key: place for key, place in (places or {}).items() if key[0] not in changes}
    try:
        return LayerSource(parse_layers(overlaid(base, changes)), places)
    except InputError as error:
        named = (replace(each, message=f"layer `{each.key[0]}`: {each.message}") for each in error.problems)
        raise InputError(*map(LayerSource({}, places).placed, named)) from None
