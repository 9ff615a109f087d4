"""What the network's other keys change in its layers, before they are bound."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from orchestrator.errors import InputError, Problem, Problems, did_you_mean
from orchestrator.network.head import Objective
from orchestrator.network.layer import Layer
from orchestrator.network.source import Source


def rewritten(source: Source, task: Objective, freeze: str | None, smoothing: float) -> Source:
    problems = Problems()
    frozen: list[str] = []
    with problems.gather():
        frozen = _up_to(source.layers, freeze)
    layers = {}
    for key, layer in source.layers.items():
        changes: dict[str, Any] = {"lr_mult": (0.0,), "use_global_stats": True} if key in frozen else {}
        if getattr(layer, "num_output", None) == "classes":
            changes["num_output"] = task.width(layer)
            if not changes["num_output"]:
                message = "has `num_output: classes`, but the data has no classes"
                problems.add(source.problem(key, message, "write the number, or set `data.task`", "num_output"))
        if smoothing:
            changes["label_smoothing"] = smoothing
        changes |= task.layer_settings
        known = {name: value for name, value in changes.items() if name in type(layer).model_fields}
        layers[key] = layer.model_copy(update=known)
    problems.raise_any()
    return replace(source, layers=layers)


def _up_to(layers: Mapping[str, Layer], last: str | None) -> list[str]:
    if last is None:
        return []
    keys = list(layers)
    matches = [index for index, key in enumerate(keys) if last in (key, layers[key].name)]
    if not matches:
        message = f"there is no layer `{last}` to freeze up to"
        raise InputError(Problem(message, did_you_mean(last, keys), key=("network", "freeze")))
    return keys[: matches[-1] + 1]
