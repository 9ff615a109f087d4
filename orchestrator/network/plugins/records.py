"""What a model keeps of its plugins: their names, hashes and shapes, and none of their code.

From that, stand-ins give the network again. So a model opens, lends its weights and goes to MLflow with no code run,
and needs a plugin only to compute that plugin's layers.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict

from orchestrator.errors import InputError, Problem, Problems, listing
from orchestrator.network.fillers import constant
from orchestrator.network.graph import Graph, Node
from orchestrator.network.layer import LAYERS, Call, Layer, Loss, ParameterizedLayer, Result, ShapeError, Slot
from orchestrator.network.plugins.available import find_type
from orchestrator.network.plugins.code import Plugin
from orchestrator.network.plugins.guard import Guard
from orchestrator.options import Options, Shape


class _Case(Options):
    """What the shape rules answered for these keys and inputs."""

    keys: dict[str, Any]
    inputs: list[Shape]
    outputs: list[Shape]
    slots: list[tuple[str, Shape, bool]]


class _TypeRecord(Options):
    is_loss: bool
    activation: Literal["Softmax", "Sigmoid"] | None
    takes: tuple[int, int]
    gives: tuple[int, int]
    cases: list[_Case]


class PluginRecord(Options):
    name: str
    installed: bool
    sha256: str
    types: dict[str, _TypeRecord]

    def __str__(self) -> str:
        return f"the plugin {'package ' * self.installed}`{self.name}`"

    def needed_by(self, graph: Graph) -> list[str]:
        """Its types among the graph's layers."""
        return [kind for kind in self.types if any(node.layer.type == kind for node in graph.nodes)]

    def missing(self, kinds: Iterable[str], copy: str | None = None) -> Problem:
        fix = f"if you trust it, give `--plugins {copy or self.name}`, or in Python `plugins=`"
        message = f"this model needs {self}, for {listing(f'`{kind}`' for kind in kinds)}"
        return Problem(message, "install it" if self.installed else fix)


def plugins_in(layers: Iterable[Layer]) -> list[Plugin]:
    """Those whose layers are used, in an order that their names do not change."""
    by_hash = {layer.plugin.sha256: layer.plugin for layer in layers if isinstance(layer, Guard)}
    return [by_hash[sha256] for sha256 in sorted(by_hash)]


def record_plugins(*graphs: Graph) -> tuple[PluginRecord, ...]:
    nodes = [node for graph in graphs for node in graph.nodes]
    records = []
    for plugin in plugins_in(node.layer for node in nodes):
        own = [node for node in nodes if node.layer.plugin and node.layer.plugin.sha256 == plugin.sha256]
        kinds = dict.fromkeys(node.layer.type for node in own)
        types = {kind: _record_type([node for node in own if node.layer.type == kind]) for kind in kinds}
        records.append(PluginRecord(name=plugin.name, installed=plugin.installed, sha256=plugin.sha256, types=types))
    return tuple(records)


def _record_type(nodes: Sequence[Node]) -> _TypeRecord:
    cases: list[_Case] = []
    for node in nodes:
        inputs, outputs = ([blob.shape for blob in blobs] for blobs in (node.inputs, node.outputs))
        slots = [(slot.role, slot.shape, slot.statistic) for slot in node.layer.slots(inputs)]
        case = _Case(keys=_own_keys(node.layer), inputs=inputs, outputs=outputs, slots=slots)
        cases += [case] * (case not in cases)
    layer = nodes[0].layer
    activation: Any = layer.activation if isinstance(layer, Loss) else None
    is_loss = isinstance(layer, Loss)
    return _TypeRecord(is_loss=is_loss, activation=activation, takes=layer.takes, gives=layer.gives, cases=cases)


def _own_keys(layer: Layer) -> dict[str, Any]:
    return layer.model_dump(mode="json", exclude_none=True, exclude=ParameterizedLayer.model_fields.keys() - {"output"})


class _StandIn(Layer):
    model_config = ConfigDict(extra="allow")

    plugin: ClassVar[PluginRecord]

    def _case(self, shapes: Sequence[Shape]) -> _Case:
        asked = (_own_keys(self), list(shapes))
        for case in self.plugin.types[self.type].cases:
            if (case.keys, case.inputs) == asked:
                return case
        raise ShapeError(f"has other keys or inputs than the model records for {self.plugin}", "copy the model again")

    def output_shapes(self, shapes: Sequence[Shape]) -> list[Shape]:
        return self._case(shapes).outputs

    def slots(self, shapes: Sequence[Shape]) -> list[Slot]:
        return [Slot(role, shape, constant(0), statistic) for role, shape, statistic in self._case(shapes).slots]

    def forward(self, call: Call) -> Result:
        raise InputError(self.plugin.missing([self.type]))


def _stand_ins(records: Iterable[PluginRecord]) -> Iterator[tuple[str, type[Layer]]]:
    for record in records:
        for kind, each in record.types.items():
            has_weights = any(case.slots for case in each.cases)
            bases = (_StandIn, *[Loss] * each.is_loss, *[ParameterizedLayer] * has_weights)
            members = {"plugin": record, "takes": each.takes, "gives": each.gives, "__module__": __name__}
            members |= {"model_config": _StandIn.model_config} | (
                {"activation": each.activation} if each.is_loss else {}
            )
            yield kind, type("StandIn", bases, members)


def standing_in(
    records: Iterable[PluginRecord], real: Mapping[str, type[Layer]] | None = None
) -> AbstractContextManager[None]:
    """Within it, the records' types are stand-ins, but for the `real` ones."""
    return LAYERS.extended({**dict(_stand_ins(records)), **(real or {})})


def real_layers(
    records: Iterable[PluginRecord], graph: Graph, copy_of: Callable[[PluginRecord], str | None]
) -> dict[str, type[Layer]]:
    """The records' types that are at hand. Those that `graph` computes must be."""
    found, problems = {}, Problems()
    for record in records:
        needed = record.needed_by(graph)
        for kind in record.types:
            is_known = find_type(kind) == kind if kind in needed else kind in LAYERS
            if is_known and LAYERS[kind].plugin:
                found[kind] = LAYERS[kind]
        if lacking := [kind for kind in needed if kind not in found]:
            problems.add(record.missing(lacking, copy_of(record)))
    problems.raise_any()
    return found
