"""The layers of a net's two phases as one mapping by key."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.errors import InputError, Key, Place, Problems
from orchestrator.formats.prototxt import Block
from orchestrator.network.layer import LAYERS, PHASES, Loss, Phase, ScoringLayer
from orchestrator.network.parsing import DATA_TYPES
from orchestrator.network.prototxt.inputs import DataLayer, field_names
from orchestrator.network.prototxt.keys import ignored_fields, one_or_all, own_keys
from orchestrator.network.prototxt.selection import Selection, read_net, select
from orchestrator.options import Shape

_TRAINING_ONLY = ("lr_mult", "decay_mult", "weight_filler", "bias_filler", "filler", "propagate_down")
"""A separate test net may leave these out, and its layers are the training net's all the same."""
Layers = dict[str, dict[str, Any]]
"""Going in, every layer has its `input` and `output` as lists."""


@dataclass(frozen=True)
class CaffeNet:
    name: str
    layers: dict[str, dict[str, Any]]
    """The computing layers, as `network.layers` takes them, with Caffe's defaults written out."""
    places: dict[Key, Place]
    """By (layer,) and (layer, key)."""
    data: Mapping[Phase, list[DataLayer]]
    notes: list[str]
    whole_batches: bool = False
    """Whether it is recurrent, so that a sample is all of a blob."""

    @property
    def input_shapes(self) -> dict[str, Shape]:
        """One sample of each field whose shape the net states."""
        layers, first = [*self.data["train"], *self.data["test"]], 0 if self.whole_batches else 1
        return {field: shape[first:] for layer in layers for field, shape in layer.shapes.items()}

    def defaults(self) -> dict[str, dict[str, Any]]:
        layers = [*self.data["train"], *self.data["test"]]
        return next((layer.defaults() for layer in layers if "data" in layer.fields), {})


class _Entry(NamedTuple):
    block: Block
    keys: dict[str, Any]
    places: dict[str, Place]

    def identity(self) -> str:
        return repr([self.block.message.name, *(item for item in self.keys.items() if item[0] not in _TRAINING_ONLY)])


def read_prototxt(path: Path) -> CaffeNet:
    """For a pipeline, whose data takes the place of the net's, even of a Python layer that only reads it."""
    net, problems, selections, notes = read_net(path), Problems(), [], []
    for block in net.children("layer"):
        if (layer := block.message).type == "Python" and not layer.bottom and len(layer.top) == 2:
            layer.type = "Input"
            notes.append(f"{block.place('type')}: `data` replaces this Python layer, and any mean or resizing in it.")
    for phase in PHASES:
        with problems.gather():
            selections.append(select(net, phase))
    problems.raise_any()
    train, test = selections
    if test.recurrent and all(block.message.type == "Input" for block in _parted(train)[0]):
        train = test  # Such a deploy net may give its steps their shape in the TEST phase alone.
    translated = translate(train, test)
    return replace(translated, notes=[*notes, *translated.notes])


def translate(train: Selection, test: Selection, keep_in_place: bool = True) -> CaffeNet:
    """Give one selection twice for a single phase.

    Without `keep_in_place`, a layer that works in place gets an output of its own, which is shorter to write.
    """
    train_data, train_entries = _entries(train, test)
    test_data, test_entries = _entries(test, train)
    layers: dict[str, dict[str, Any]] = {}
    places: dict[Key, Place] = {}
    notes = list(dict.fromkeys([*train.notes, *test.notes]))
    for entry, phase in _aligned(train_entries, test_entries):
        name = entry.block.message.name
        key = _free_key(name or entry.keys["type"].lower(), layers, phase)
        named = {"name": name} if name and name != key else {}
        layers[key] = {"type": entry.keys["type"], **named, **entry.keys, **({"phase": phase} if phase else {})}
        places[key,] = entry.block.place()
        places.update(((key, each), place) for each, place in entry.places.items())
        notes += [
            f"{entry.block.place(field)}: `{field}` has no effect in the {entry.keys['type']} layer `{name}`."
            for field in ignored_fields(entry.block)
        ]
    if not layers:
        raise InputError(train.net.problem("this net has no layer that computes", "check its `include` rules"))
    layers = shortened(layers if keep_in_place else without_in_place(layers))
    data: dict[Phase, list[DataLayer]] = {"train": train_data, "test": test_data}
    return CaffeNet(train.net.message.name, layers, places, data, notes, bool(train.recurrent or test.recurrent))


def _parted(selection: Selection) -> tuple[list[Block], list[Block]]:
    data = [layer for layer in selection.layers if layer.message.type in DATA_TYPES]
    return data, [layer for layer in selection.layers if layer.message.type not in DATA_TYPES]


def _entries(selection: Selection, other: Selection) -> tuple[list[DataLayer], list[_Entry]]:
    sources, computing = _parted(selection)
    # A phase whose data layers all wait for a `stage` reads the other phase's fields.
    renamed = field_names(sources, computing) if sources else field_names(*_parted(other))

    def blobs(names: Sequence[str]) -> list[str]:
        return [renamed.get(name, name) for name in names]

    data = [DataLayer(block, tuple(blobs(block.message.top))) for block in sources]
    fields = {field for layer in data for field in layer.fields}
    entries = []
    for block in computing:
        message, (keys, places) = block.message, own_keys(block)
        inputs = blobs(message.bottom)
        # A field that is only silenced need not be read at all.
        if message.type == "Silence" and not (inputs := [name for name in inputs if name not in fields]):
            continue
        if (
            message.type == "Reshape"
            and data
            and not selection.recurrent
            and not keys.get("axis")
            and keys.get("shape", [])[:1] == [data[0].batch_size]
        ):
            keys["shape"][0] = 0
        wiring = {"type": message.type, "input": inputs, "output": blobs(message.top)}
        lines = {"type": block.place("type"), "input": block.place("bottom"), "output": block.place("top")}
        entries.append(_Entry(block, wiring | keys, lines | places))
    return data, entries


def _aligned(train: list[_Entry], test: list[_Entry]) -> Iterator[tuple[_Entry, Phase | None]]:
    """Both phases' layers in one order, those that they have in common once."""
    first, second = ([entry.identity() for entry in entries] for entries in (train, test))
    matcher = difflib.SequenceMatcher(None, first, second, autojunk=False)
    for change, start, end, test_start, test_end in matcher.get_opcodes():
        yield from ((entry, None if change == "equal" else "train") for entry in train[start:end])
        if change != "equal":
            yield from ((entry, "test") for entry in test[test_start:test_end])


def _free_key(name: str, taken: Mapping[str, Any], phase: str | None) -> str:
    """A key that an override can name: `fire2/squeeze1x1` becomes `fire2_squeeze1x1`."""
    base = re.sub(r"^(?=[\d-])|[^A-Za-z0-9_-]", "_", name)
    key = f"{base}_{phase}" if phase and base in taken else base
    number = 1
    while key in taken:
        number += 1
        key = f"{base}_{number}"
    return key


def shortened(layers: Layers) -> Layers:
    """Without the inputs and outputs that a pipeline file would assume anyway."""
    needs_input = {key for phase in PHASES for key in _unusual_inputs(layers, phase)}
    result = {}
    for key, layer in layers.items():
        short = layer | {"input": one_or_all(layer["input"]), "output": one_or_all(layer["output"])}
        if key not in needs_input:
            del short["input"]
        if short["output"] in ([], layer.get("name", key)):
            del short["output"]
        result[key] = short
    return result


def _unusual_inputs(layers: Layers, phase: str) -> list[str]:
    latest, latest_kind, unusual = "data", "", []
    for key, layer in layers.items():
        if layer.get("phase", phase) != phase:
            continue
        model = LAYERS[layer["type"]]
        usual = [latest, "label"] if issubclass(model, ScoringLayer) else [latest]
        if layer["input"] != usual or (issubclass(model, Loss) and model.activation == latest_kind):
            unusual.append(key)
        if model.gives[1] and not issubclass(model, ScoringLayer):
            latest, latest_kind = (layer["output"] or [layer.get("name", key)])[0], layer["type"]
    return unusual


def without_in_place(layers: Layers) -> Layers:
    """Names each in-place layer's output after the layer. Blobs that differ by phase keep their names."""
    blobs = {name for layer in layers.values() for name in (*layer["input"], *layer["output"])}
    by_phase = {name for layer in layers.values() if "phase" in layer for name in layer["output"]}
    current: dict[str, str] = {}
    result = {}
    for key, layer in layers.items():
        inputs, name = [current.get(each, each) for each in layer["input"]], layer.get("name", key)
        in_place = len(layer["output"]) == 1 and layer["output"][0] in layer["input"]
        if in_place and layer["output"][0] not in by_phase and name not in blobs:
            current[layer["output"][0]] = name
            blobs.add(name)
        result[key] = layer | {"input": inputs, "output": [current.get(each, each) for each in layer["output"]]}
    return result
