"""Whether every `input` names something. It needs only names, so it works on layers that did not validate."""

from collections.abc import Collection, Mapping
from typing import Any

from orchestrator.errors import Problem, did_you_mean
from orchestrator.network.layer import PHASES


def wiring_problems(layers: Mapping[str, Any], inputs: Collection[str]) -> list[Problem]:
    """Each has the key (layer, "input")."""
    written = {str(key): layer if isinstance(layer, Mapping) else {} for key, layer in layers.items()}
    everything = {name for key, layer in written.items() for name in _given(key, layer)}
    has_phases = any(layer.get("phase") for layer in written.values())
    problems = {}  # By layer, input and, where it matters, phase: what both phases share is said once.
    for phase in PHASES:
        known = dict.fromkeys(inputs)
        for key, layer in written.items():
            if str(layer.get("phase") or phase).casefold() != phase:
                continue
            for name in (name for name in _names(layer.get("input")) if name not in known):
                fix, only_in = "put each layer after those that it reads, in the same phase", None
                if name not in everything:
                    why, fix = "is no layer and no field of the data", did_you_mean(name, known)
                elif has_phases:
                    why, only_in = f"is not made before it in the {phase} phase", phase
                else:
                    why = "comes later"
                message = f"layer `{key}` reads `{name}`, which {why}"
                problems[key, name, only_in] = Problem(message, fix, key=(key, "input"))
            known.update(dict.fromkeys(_given(key, layer)))
    return list(problems.values())


def _given(key: str, layer: Mapping) -> list[str]:
    return [key, *(_names(layer.get("output")) or _names(layer.get("name")))]


def _names(written: Any) -> list[str]:
    listed = written if isinstance(written, list | tuple) else [written]
    return [str(name) for name in listed if isinstance(name, str | int)]
