"""Whether every `input` names something. It needs only names, so it works on layers that did not validate."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from orchestrator.errors import Problem, did_you_mean
from orchestrator.network.layer import PHASES


def wiring_problems(layers: Mapping[str, Any], inputs: Collection[str]) -> list[Problem]:
    """Each has the key (layer, "input")."""
    written = {str(key): layer if isinstance(layer, Mapping) else {} for key, layer in layers.items()}
    problems = {problem.message: problem for phase in PHASES for problem in _unknown_inputs(written, inputs, phase)}
    return list(problems.values())


def _unknown_inputs(layers: Mapping[str, Mapping], inputs: Collection[str], phase: str) -> Iterator[Problem]:
    everything = {name for key, layer in layers.items() for name in _given(key, layer)}
    known = dict.fromkeys(inputs)
    for key, layer in layers.items():
        if str(layer.get("phase") or phase).casefold() != phase:
            continue
        for name in _names(layer.get("input")):
            if name in known:
                continue
            if name in everything:
                message = f"layer `{key}` reads `{name}`, which is not made before it in the {phase} phase"
                if not any(other.get("phase") for other in layers.values()):
                    message = f"layer `{key}` reads `{name}`, which comes later"
                yield Problem(
                    message, "put each layer after those that it reads, in the same phase", key=(key, "input")
                )
            else:
                message = f"layer `{key}` reads `{name}`, which is no layer and no field of the data"
                yield Problem(message, did_you_mean(name, known), key=(key, "input"))
        known.update(dict.fromkeys(_given(key, layer)))


def _given(key: str, layer: Mapping) -> list[str]:
    return [key, *(_names(layer.get("output")) or _names(layer.get("name")))]


def _names(written: Any) -> list[str]:
    listed = written if isinstance(written, list | tuple) else [written]
    return [str(name) for name in listed if isinstance(name, str | int)]
