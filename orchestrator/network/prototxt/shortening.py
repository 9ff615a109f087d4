"""Leaving out the inputs and outputs that a pipeline file would assume anyway."""

from typing import Any

from orchestrator.network.layer import LAYERS, PHASES, Judge, Loss
from orchestrator.network.prototxt.keys import one_or_all

Layers = dict[str, dict[str, Any]]
"""Going in, every layer has its `input` and `output` as lists."""


def shortened(layers: Layers) -> Layers:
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
        usual = [latest, "label"] if issubclass(model, Judge) else [latest]
        if layer["input"] != usual or (issubclass(model, Loss) and model.activation == latest_kind):
            unusual.append(key)
        if model.gives[1] and not issubclass(model, Judge):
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
