"""The layer types that a plugin defines."""

import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from pydantic import PydanticUserError

from orchestrator.errors import InputError, Place, Problem, Problems
from orchestrator.network.layer import Layer, Loss, ParameterizedLayer
from orchestrator.network.plugins.code import Plugin
from orchestrator.network.plugins.faults import defined_at, raised_at, reason
from orchestrator.network.plugins.guard import Guard
from orchestrator.network.plugins.importing import import_plugin
from orchestrator.network.written import PLACING_KEYS

_SETTINGS: dict[str, tuple[Any, ...]] = {
    "precision": ("input", "reduced", "float32"),
    "activation": ("Softmax", "Sigmoid", None),
}


def layers_of(plugin: Plugin) -> dict[str, type[Guard]]:
    """Runs it. A class whose name begins with `_` does not count, nor does a base without `forward`."""
    module = _run(plugin)
    package = module.__name__.partition(".")[0]
    classes = [each for each in vars(module).values() if isinstance(each, type) and issubclass(each, Layer)]
    own = [each for each in dict.fromkeys(classes) if each.__module__.startswith(package) and each.__name__[0] != "_"]
    bases = {base for each in own for base in each.__mro__[1:] if getattr(base, "forward", None) is Layer.forward}
    layers, problems = dict[str, type[Guard]](), Problems()
    for original in (each for each in own if each not in bases):
        place = defined_at(original, plugin)
        problems.add(*(Problem(f"`{original.__name__}` {what}", fix, place) for what, fix in _mistakes(original)))
        if not problems.found:
            layers[original.__name__] = _guarded(original, plugin, place)
    problems.raise_any()
    if not layers:
        fix = "add a subclass of orchestrator.Layer or orchestrator.Loss: docs/plugins.md has examples"
        raise InputError(Problem("this plugin defines no layer", fix, Place(plugin.paths[plugin.main])))
    return layers


def _run(plugin: Plugin) -> ModuleType:
    try:
        with warnings.catch_warnings():  # A key that hides a method is refused, in better words.
            warnings.filterwarnings("ignore", "Field name .* shadows an attribute")
            return import_plugin(plugin)
    except (Exception, SystemExit) as error:
        fix = ""
        if isinstance(error, ModuleNotFoundError):
            fix = "install it, or put its file beside the plugin"
        elif isinstance(error, PydanticUserError):
            fix = "give each key a type, as in `gamma: float = 2.0`"
        place = raised_at(error, plugin, Place(plugin.paths[plugin.main]))
        raise InputError(Problem(f"this plugin cannot be loaded: {reason(error)}", fix, place)) from error


def _mistakes(original: type[Layer]) -> Iterator[tuple[str, str]]:
    if original.forward is Layer.forward:
        yield "has no `forward`", "add `def forward(self, call):`, which returns the output for `call.inputs`"
    base = Loss if issubclass(original, Loss) else Layer
    ours = {name for each in original.__mro__ if each.__module__ == Layer.__module__ for name in _declared(each)}
    for each in (each for each in original.__mro__ if each.__module__ != Layer.__module__):
        for key in sorted(_declared(each) & original.model_fields.keys()):
            if key in (*ours, *ParameterizedLayer.model_fields, *PLACING_KEYS) or hasattr(base, key):
                fix = (
                    f"rename it; to set `{key}` for the class, leave out its type"
                    if key in base.__class_vars__
                    else "rename it"
                )
                yield f"has a key `{key}`, a name that every layer already uses", fix
    for name, allowed in _SETTINGS.items():
        if hasattr(base, name) and name not in original.model_fields and getattr(original, name) not in allowed:
            yield f"has `{name} = {getattr(original, name)!r}`", f"use one of: {', '.join(map(repr, allowed))}"
    for name in {"takes", "gives"} - original.model_fields.keys():
        match getattr(original, name):
            case (int(least), int(most)) if 1 <= least <= most:
                pass
            case other:
                yield f"has `{name} = {other!r}`", "give the least and the most, as in (2, 2)"


def _declared(model: type) -> set[str]:
    return set(vars(model).get("__annotations__", ()))


def _guarded(original: type[Layer], plugin: Plugin, place: Place) -> type[Guard]:
    has_weights = original.slots is not Layer.slots and not issubclass(original, ParameterizedLayer)
    members = {"plugin": plugin, "defined_by": original, "__module__": original.__module__, "__doc__": original.__doc__}
    # Under mixed precision, code that was not written for it would mix types, or lose digits.
    if not any("precision" in vars(each) for each in original.__mro__ if each is not Layer):
        members["precision"] = "float32"
    try:
        guarded: Any = type(original.__name__, (Guard, original, *[ParameterizedLayer] * has_weights), members)
        guarded.model_rebuild(force=True)
    except Exception as error:
        fix = "a key holds a number, text, true or false, or a list of them"
        raise InputError(
            Problem(f"`{original.__name__}` has a key whose type cannot be used: {reason(error)}", fix, place)
        ) from error
    return guarded
