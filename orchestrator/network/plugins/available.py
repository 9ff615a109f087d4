"""Which plugins' layers are at hand: those of the files that the user names, and of installed packages."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeAlias

from orchestrator.errors import InputError, Place, Problem, Problems, listing
from orchestrator.network.layer import LAYERS
from orchestrator.network.plugins.classes import layers_of
from orchestrator.network.plugins.code import Plugin, read_file, read_installed
from orchestrator.network.plugins.faults import defined_at
from orchestrator.network.plugins.guard import Guard

ENTRY_POINTS = "orchestrator.plugins"
PluginPaths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


class _Scope:
    def __init__(self) -> None:
        self.layers: dict[str, type[Guard]] = {}
        self.unreadable: list[Problem] = []

    @cached_property
    def installed(self) -> list[Plugin]:
        """Read and not run, and only once a layer type is found nowhere else."""
        found = []
        for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.value):
            try:
                found.append(read_installed(entry))
            except InputError as error:
                self.unreadable += error.problems
        return found


_scope: ContextVar[_Scope | None] = ContextVar("plugins", default=None)


@contextmanager
def using_plugins(paths: PluginPaths) -> Iterator[None]:
    """Within it, `LAYERS` also has the layers of these files, and `find_type` finds those of installed packages."""
    scope, problems = _Scope(), Problems()
    for path in () if paths is None else paths if _is_several(paths) else [paths]:  # type: ignore[union-attr]
        with problems.gather():
            for layer in layers_of(_read(path)).values():
                _add(layer, scope.layers)
    problems.raise_any()
    token = _scope.set(scope)
    try:
        with LAYERS.extended(scope.layers):
            yield
    finally:
        _scope.reset(token)


def _is_several(paths: Any) -> bool:
    return isinstance(paths, Iterable) and not isinstance(paths, str | bytes)


def _read(path: Any) -> Plugin:
    if not isinstance(path, str | os.PathLike):
        raise InputError(Problem(f"a plugin is the path of a Python file, not {path!r}", "save the code as FILE.py"))
    return path if isinstance(path, Plugin) else read_file(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111


def _place(layer: type[Guard]) -> Place:
    return defined_at(layer.defined_by, layer.plugin)


def _add(layer: type[Guard], layers: dict[str, type[Guard]]) -> None:
    """A class that one plugin imports from another is the same layer. Its own file then stands for it."""
    name, place = layer.__name__, _place(layer)
    if built_in := _spelled(name, LAYERS.built_in):
        raise InputError(Problem(f"`{name}` has the name of the built-in layer `{built_in}`", "rename it", place))
    other = layers.get(_spelled(name, layers) or name)
    if other and (other.__name__ != name or not _is_same_code(layer, other)):
        raise InputError(Problem(f"`{name}` is also defined at {_place(other)}", "rename one of them", place))
    if not other or len(layer.plugin.sources) < len(other.plugin.sources):
        layers[name] = layer


def _is_same_code(one: type[Guard], other: type[Guard]) -> bool:
    return Path(_place(one).file).resolve() == Path(_place(other).file).resolve()


def _spelled(written: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if name.casefold() == written.casefold()), None)


def find_type(written: str) -> str | None:
    """The layer type of this name, in any letter case. Only a package that has a class of that name is run."""
    if (known := _spelled(written, LAYERS)) or not (scope := _scope.get()):
        return known
    found: dict[str, type[Guard]] = {}
    broken = Problems()
    for plugin in (plugin for plugin in scope.installed if _spelled(written, _class_names(plugin))):
        layers = {}
        with broken.gather():
            layers = layers_of(plugin)
        if name := _spelled(written, layers):
            _add(layers[name], found)
    if not found:
        broken.raise_any()
    scope.layers |= found
    return next(iter(found), None)


def _class_names(plugin: Plugin) -> list[str]:
    """By a pattern, so that a file with a syntax error still tells what it was meant to give."""
    texts = (source.decode(errors="replace") for source in plugin.sources.values())
    return [name for text in texts for name in re.findall(r"^\W*class\s+(\w+)", text, re.MULTILINE)]


def unknown_type_hint() -> str:
    hint = "for a layer of your own, name its file: `plugins=FILE.py` for `run`, `--plugins FILE.py` elsewhere"
    if not (scope := _scope.get()):
        return hint
    packages = {plugin.name: listing(_class_names(plugin)) for plugin in scope.installed}
    notes = [f"the installed `{name}` has {classes}" for name, classes in packages.items() if classes]
    return "; ".join([hint, *notes, *(problem.message for problem in scope.unreadable)])
