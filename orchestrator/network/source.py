"""Where a network's layers come from, and so where a mistake in one is shown."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from orchestrator.errors import InputError, Problem, Problems
from orchestrator.labels import TableInput
from orchestrator.network.blocks import Stack, defined_blocks
from orchestrator.network.decoder import with_decoder
from orchestrator.network.expansion import Group, expanded
from orchestrator.network.layer import Layer, ParameterizedLayer
from orchestrator.network.options import NetworkOptions
from orchestrator.network.parsing import parse_layer, parse_layers
from orchestrator.network.presets import PRESETS
from orchestrator.network.written import WrittenLayers, as_brought, as_written, not_mappings, once_each

if TYPE_CHECKING:
    from orchestrator.network.prototxt import CaffeNet

_SECOND_WIDTH = 64
_MOST_PROBLEMS = 100


@dataclass(frozen=True)
class LayerSource:
    layers: Mapping[str, Layer]
    written: WrittenLayers = field(default_factory=dict)
    groups: Sequence[Group] = ()
    notes: Sequence[str] = ()
    problems: Sequence[Problem] = ()
    """Of layers that did not validate. `layers` then end before the first of them, and can still be checked."""
    added: frozenset[str] = frozenset()
    """The layers that are laid over another's network: a preset's, a prototxt's or another file's."""
    idle: Sequence[Problem] = ()
    """Of the blocks and defaults that nothing uses."""
    preset: str | None = None

    def problem(self, layer: str, message: str, fix: str, at: str | None = None) -> Problem:
        """The message goes on from "layer `name` "."""
        problem = Problem(f"layer `{layer}` {message}", fix, key=(layer, at) if at else (layer,))
        written = self.written.get(layer) or as_written({layer: {}})[layer]
        if layer in self.added and not self.has_a_place(layer):
            problem = replace(problem, fix=f"{fix}. A new layer goes last, unless it has `before` or `after`")
        return written.placed(problem)

    def has_a_place(self, layer: str) -> bool:
        """Whether it lies before the last of the layers that it was added to."""
        keys = list(self.written)
        return not self.added.issuperset(keys[keys.index(layer) :])


def read_source(
    options: NetworkOptions, table: TableInput | None = None, added: Collection[str] = (), per_pixel: bool = False
) -> LayerSource:
    """`added` are those of the section's layers that were written elsewhere than the rest."""
    network, blocks, notes = as_given(options, table, per_pixel)
    network = replace(network, own={key: replace(each, amends=key in added) for key, each in network.own.items()})
    source = replace(_source(network, blocks, not_mappings(options.layers)), notes=notes, preset=options.preset)
    return _joined(source, table.field) if table and table.field != "data" and not source.problems else source


def as_given(
    options: NetworkOptions, table: TableInput | None, per_pixel: bool
) -> tuple[Stack, dict[str, Stack], Sequence[str]]:
    """The network and its blocks, before they are written out; and what there is to say of a prototxt."""
    brought: WrittenLayers = {}
    blocks, args, notes = {}, {}, []
    if options.preset:
        preset = PRESETS[options.preset]()
        if preset.for_table and table and table.field == "data":
            preset = preset._replace(layers=preset.for_table(table))
        preset = with_decoder(preset) if per_pixel else preset
        brought, blocks, args = as_brought(preset.layers), dict(preset.blocks), dict(preset.args)
    elif options.prototxt:
        from orchestrator.network.prototxt import read_prototxt

        net = read_prototxt(options.prototxt)
        brought, notes = as_brought(net.layers, net.places), net.notes
    network = Stack(brought, as_written(options.layers), args=args | (options.args or {}))
    return network, defined_blocks(blocks, options.blocks or {}), notes


def prototxt_source(net: "CaffeNet") -> LayerSource:
    source = _source(Stack(as_brought(net.layers, net.places)), {})
    Problems(source.problems).raise_any()
    return replace(source, notes=net.notes)


def _source(network: Stack, blocks: Mapping[str, Stack], known: Sequence[Problem] = ()) -> LayerSource:
    written, groups, gaps, idle = expanded(network, blocks)
    layers, problems = {}, [*known, *gaps]
    for key, layer in written.items():
        try:
            parsed = parse_layer(key, layer.keys, [block.name for block in blocks.values()])
        except InputError as error:
            problems += [
                layer.placed(replace(each, message=f"layer `{key}`: {each.message}")) for each in error.problems
            ]
        if not problems:
            layers[key] = parsed
        elif len(problems) > _MOST_PROBLEMS:
            break
    if known or gaps:  # With layers missing, the wiring and the shapes would only be wrong because of that.
        raise InputError(*once_each(problems))
    if not written:
        raise InputError(Problem("the network has no layers left", "remove fewer", key=("network", "layers")))
    later = {key for key, layer in network.own.items() if layer.amends}
    added = frozenset(
        key
        for key, layer in written.items()
        if (not layer.brought if network.brought else (*layer.within, key)[0] in later)
    )
    return LayerSource(layers, written, groups, problems=once_each(problems), added=added, idle=idle)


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
