"""The layers of a net that are used in one phase, all in the current syntax."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.errors import InputError, Place, Problem, Problems
from orchestrator.formats.caffe_schema import LayerParameter, NetParameter, NetState
from orchestrator.formats.prototxt import Block, read_block
from orchestrator.network.layer import LAYERS, Phase
from orchestrator.network.parsing import DATA_TYPES, type_problem
from orchestrator.network.prototxt.types import RECURRENT_TYPES, is_only_ours
from orchestrator.network.prototxt.upgrading import upgraded_layers


class Selection(NamedTuple):
    net: Block
    layers: list[Block]
    notes: Sequence[str] = ()
    """Of old fields that have no effect."""

    @property
    def recurrent(self) -> list[Block]:
        """With any of these, axis 0 is time, and a sample is a whole batch."""
        return [layer for layer in self.layers if layer.message.type in RECURRENT_TYPES]


def read_net(path: Path) -> Block:
    net = read_block(path, NetParameter)
    if not net.message.layer and not net.message.layers:
        fix = "give the net's prototxt, not the solver's; `orchestrator caffe import` takes a solver"
        raise InputError(Problem("this file has no layers", fix, Place(path)))
    return net


def select(net: Block, phase: Phase, state: Any = None) -> Selection:
    """`state` is a NetState that is laid over the net's own, as a solver's `train_state` and `test_state` are."""
    merged = NetState()
    merged.MergeFrom(net.message.state)
    merged.MergeFrom(state or NetState())
    merged.phase = phase.upper()
    problems = Problems()
    upgraded, notes = upgraded_layers(net)
    layers = sorted([*net.children("layer"), *upgraded], key=lambda layer: layer.place().line or 0)
    with problems.gather():
        layers = [*_header(net), *layers]
    chosen = []
    excused: set[Problem] = set()
    for layer in layers:
        message = layer.message
        known = (message.type in LAYERS and not is_only_ours(message.type)) or message.type in DATA_TYPES
        excused.update(() if known else layer.unknown_fields())
        if message.include and message.exclude:
            problems.add(
                layer.problem(f"layer `{message.name}` has both `include` and `exclude`", "keep one", "exclude")
            )
        matched = any(_meets(rule, merged) for rule in message.include or message.exclude)
        if matched != bool(message.include):
            continue
        chosen.append(layer)
        if not known:
            reason, fix = _from_a_fork(message.type) if is_only_ours(message.type) else type_problem(message.type)
            problems.add(layer.problem(f"layer `{message.name}`: {reason}", fix, "type"))
        elif message.type in RECURRENT_TYPES and len(message.bottom) < 2 and not layer.unknown_fields():
            fix = "give it a second bottom of steps×streams, with 0 where a sequence begins and else 1"
            problems.add(layer.problem(f"layer `{message.name}` lacks `cont`, which Caffe 1.0 needs", fix, "bottom"))
    problems.add(*(problem for problem in net.unknown_fields() if problem not in excused))
    problems.raise_any()
    return Selection(net, chosen, notes)


def _from_a_fork(kind: str) -> tuple[str, str]:
    reason = f"`{kind}` is not a layer of Caffe 1.0, and a fork's may compute something else than ours of that name"
    return reason, "if ours is what you mean, take it out of the prototxt, and write it under `network.layers`"


def _meets(rule: Any, state: Any) -> bool:
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and set(rule.stage) <= set(state.stage)
        and set(rule.not_stage).isdisjoint(state.stage)
    )


def _header(net: Block) -> list[Block]:
    """The old `input` fields, as an Input layer."""
    names, sizes = net.message.input, net.message.input_dim
    if not names:
        return []
    layer = LayerParameter(name="input", type="Input", top=names)
    layer.input_param.shape.extend(net.message.input_shape)
    if not layer.input_param.shape and len(sizes) == 4 * len(names):
        for start in range(0, len(sizes), 4):
            layer.input_param.shape.add(dim=sizes[start : start + 4])
    if len(layer.input_param.shape) != len(names):
        fix = "give each `input` one `input_shape`, or four `input_dim`: batch, channels, height, width"
        raise InputError(net.problem("the sizes of the inputs are incomplete", fix, "input"))
    return [replace(net, message=layer, _path=("input", 0))]
