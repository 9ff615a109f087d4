"""Builds one phase's graph, a layer at a time, working out shapes as it goes."""

import math
from collections.abc import Mapping, Sequence

from orchestrator.errors import Problem
from orchestrator.network.graph import Blob, Graph, Node, Parameter
from orchestrator.network.layer import MANY, Layer, Loss, ParameterizedLayer, Phase, ScoringLayer, ShapeError, Slot
from orchestrator.network.source import LayerSource
from orchestrator.options import Shape, shown

LARGEST_PARAMETER = 2**31 - 1
"""Caffe's limit too."""


class Parameters:
    """A parameter is named `layer/role` after the first layer that uses it.

    As in Caffe, layers share one when they give it the same `param` name, or have the same name in two phases.
    """

    def __init__(self) -> None:
        self.by_name: dict[str, Parameter] = {}
        self._shared: dict[str, str] = {}
        self._by_slot: dict[str, str] = {}
        self._named: dict[tuple[Phase, str], str] = {}

    def claim(self, key: str, layer: Layer, slots: Sequence[Slot], phase: Phase) -> tuple[str, ...]:
        if not slots:
            return ()
        assert isinstance(layer, ParameterizedLayer)
        owner = layer.name or key
        if (other := self._named.setdefault((phase, owner), key)) != key:
            message = f"has the name `{owner}`, as `{other}` has, so a weights file cannot tell them apart"
            raise ShapeError(message, "rename one; to share weights, give both the same `param` names", "name")
        names = []
        for index, slot in enumerate(slots):
            own = f"{owner}/{slot.role}"
            name = self._by_slot.get(own, own)
            if index < len(layer.param) and layer.param[index]:
                name = self._shared.setdefault(layer.param[index], name)
            self._by_slot[own] = name
            lr_mult = 0.0 if slot.statistic else _entry(layer.lr_mult, index)
            decay_mult = 0.0 if slot.statistic else _entry(layer.decay_mult, index)
            wanted = Parameter(slot.shape, lr_mult, decay_mult, phase == "train" and lr_mult != 0, slot.filler, key)
            _check_alike(self.by_name.setdefault(name, wanted), wanted, slot.role, phase)
            names.append(name)
        return tuple(names)


def _entry(values: Sequence[float], index: int) -> float:
    return values[0] if len(values) == 1 else values[index] if index < len(values) else 1.0


def _check_alike(owned: Parameter, wanted: Parameter, role: str, phase: Phase) -> None:
    if owned.shape != wanted.shape:
        first = "itself in training" if owned.layer == wanted.layer else f"`{owned.layer}`"
        raise ShapeError(
            f"shares its {role} with {first}, but needs {shown(wanted.shape)} where that has {shown(owned.shape)}",
            "give both the same sizes and the same input, or different names",
            "param",
        )
    for key in ("lr_mult", "decay_mult"):
        # 1 is what a layer has when it says nothing, and then the first user's value holds.
        if phase == "train" and getattr(wanted, key) not in (1, getattr(owned, key)):
            message = f"shares its {role} with `{owned.layer}`, but has another `{key}`"
            raise ShapeError(message, "give both the same value; `freeze` must cover both or neither", key)


class Binder:
    def __init__(
        self, source: LayerSource, phase: Phase, inputs: Mapping[str, Shape], batch_size: int, parameters: Parameters
    ) -> None:
        self.source, self.phase, self.batch_size, self.parameters = source, phase, batch_size, parameters
        self.nodes: dict[str, Node] = {}
        self.loss_weights: dict[str, float] = {}
        self.problems: list[Problem] = []
        # None stands for the output of a layer that failed: what reads it is passed over, not reported again.
        self._blobs: dict[str, Blob | None] = {
            name: Blob(name, None, (batch_size, *shape)) for name, shape in inputs.items()
        }
        self._by_key: dict[str, Blob | None] = {}
        self.latest = self._blobs.get("data")
        """What the next layer reads by default."""
        self.whole = True
        """Whether every layer could be bound."""

    def find(self, name: str) -> Blob | None:
        return self._blobs.get(name, self._by_key.get(name))

    def maker(self, blob: Blob) -> Node | None:
        return None if blob.maker is None else self.nodes[blob.maker]

    def before(self, blob: Blob, kind: str | None) -> Blob:
        """What went into the layer that made `blob`, if that layer is of this kind."""
        node = self.maker(blob)
        return node.inputs[0] if node and node.layer.type == kind else blob

    def free_name(self, wanted: str) -> str:
        taken = {*self._blobs, *self.nodes}
        return next(
            name for name in [wanted, *(f"{wanted}_{n}" for n in range(2, len(taken) + 3))] if name not in taken
        )

    def add(self, key: str, layer: Layer, inputs: Sequence[Blob] | None = None) -> Blob | None:
        """Gives the layer's first output, or None if it has none or a mistake was found."""
        names = layer.output if layer.output is not None else (layer.name or key,)[: layer.gives[1]]
        outputs: Sequence[Blob | None] = [None] * len(names)
        try:
            found = self._inputs(layer) if inputs is None else inputs
            if None not in found:
                self.nodes[key] = self._node(key, layer, [blob for blob in found if blob], names)
                outputs = self.nodes[key].outputs
        except ShapeError as mismatch:
            self.problems.append(self.source.problem(key, mismatch.message, mismatch.fix, mismatch.at))
        self.whole &= key in self.nodes
        self._blobs.update(zip(names, outputs, strict=True))
        if not outputs:
            return None
        self._by_key[key] = outputs[0]
        if not isinstance(layer, ScoringLayer):
            self.latest = outputs[0]
        return outputs[0]

    def _inputs(self, layer: Layer) -> list[Blob | None]:
        for name in layer.input or ():
            if name in self.nodes and name not in self._blobs and not self.nodes[name].outputs:
                raise ShapeError(f"reads `{name}`, which has no output", "name another layer", "input")
        found = [self.latest] if layer.input is None else [self.find(name) for name in layer.input]
        if layer.input is None and isinstance(layer, Loss) and self.latest:
            found = [self.before(self.latest, layer.activation)]
        if isinstance(layer, ScoringLayer) and len(found) == layer.takes[0] - 1:
            if "label" not in self._blobs:
                raise ShapeError(
                    "needs labels, but the data has none", "name its inputs with `input`, or label the data"
                )
            found.append(self._blobs["label"])
        return found

    def _node(self, key: str, layer: Layer, inputs: list[Blob], names: Sequence[str]) -> Node:
        _check_count("input", len(inputs), layer.takes)
        _check_count("output", len(names), layer.gives)
        for name in names:
            if names.count(name) > 1 or (name in self._blobs and name not in (blob.name for blob in inputs)):
                raise ShapeError(f"gives an output named `{name}`, which is taken", "give it another name", "output")
        if len(layer.propagate_down) not in (1, len(inputs)):
            message = f"has {len(layer.propagate_down)} `propagate_down` for {len(inputs)} inputs"
            raise ShapeError(message, "give one for all, or one for each", "propagate_down")
        weights = layer.loss_weight if layer.loss_weight is not None else (1.0,) * isinstance(layer, Loss)
        if len(weights) > len(names):
            message = f"has {len(weights)} `loss_weight` for {len(names)} outputs"
            raise ShapeError(message, "give one for each output", "loss_weight")
        shapes = [blob.shape for blob in inputs]
        outputs = tuple(Blob(name, key, shape) for name, shape in zip(names, layer.output_shapes(shapes), strict=False))
        slots = layer.slots(shapes)
        if slots and math.prod(slots[0].shape) > LARGEST_PARAMETER:
            message = f"would have {shown(slots[0].shape)} weights, over the limit of {LARGEST_PARAMETER:,}"
            raise ShapeError(message, "lower `num_output`, or shrink its input with pooling or `convert.resize`")
        self.loss_weights.update((name, weight) for name, weight in zip(names, weights, strict=False) if weight)
        return Node(key, layer, tuple(inputs), outputs, self.parameters.claim(key, layer, slots, self.phase))

    def unread(self) -> list[Blob]:
        read = {blob for node in self.nodes.values() for blob in node.inputs}
        return [blob for node in self.nodes.values() for blob in node.outputs if blob not in read]

    def graph(self, outputs: Sequence[str], accuracy: str | None = None) -> Graph:
        nodes = tuple(self.nodes.values())
        used = {blob for node in nodes if node.outputs for blob in (*node.inputs, *node.outputs)}
        groups = self.source.groups
        by_block = {name: self.find(each.output) for each in groups for name in (each.name, each.alias) if name}
        blobs = {name: blob for name, blob in (by_block | self._by_key | self._blobs).items() if blob and blob in used}
        return Graph(self.phase, self.batch_size, nodes, blobs, tuple(outputs), self.loss_weights, accuracy)


def _check_count(key: str, count: int, allowed: tuple[int, int]) -> None:
    least, most = allowed
    if not least <= count <= most:
        wanted = f"{least} or more" if most == MANY else str(least) if least == most else f"{least} or {most}"
        fix = f"name {wanted} under `{key}`" + (f", as in `{key}: [a, b]`" if least > 1 else "")
        raise ShapeError(f"has {count} {key}{'s' * (count != 1)}, but needs {wanted}", fix, key)
