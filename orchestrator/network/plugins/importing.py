"""Runs a plugin's source as a package of its own.

Python's import would keep an edited module's old code, in `sys.modules` or in a .pyc of the same second, and would
mix up two plugins' helpers of one name. Here each version of a plugin has a name that no other has.
"""

import builtins
import hashlib
import importlib
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from types import ModuleType
from typing import Any

from orchestrator.network.plugins.code import Plugin, module_name
from orchestrator.tf import tf


class _Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]  # The stubs of SourceLoader's bases disagree.
    def __init__(self, plugin: Plugin, package: str) -> None:
        self._plugin, self._package = plugin, package
        self._sources = {f"{package}.{module_name(source)}": source for source in plugin.sources}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if fullname in self._sources:
            return spec_from_loader(fullname, self)
        holds_some = any(name.startswith(f"{fullname}.") for name in self._sources)
        return ModuleSpec(fullname, None, is_package=True) if holds_some else None

    def is_package(self, fullname: str) -> bool:
        return self._sources[fullname].endswith("/__init__.py")

    def get_filename(self, fullname: str) -> str:
        return str(self._plugin.paths[self._sources[fullname]])

    def get_data(self, path: str) -> bytes:
        return next(self._plugin.sources[name] for name, found in self._plugin.paths.items() if str(found) == path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        super().exec_module(module)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        top = "" if level else name.partition(".")[0]
        if top in self._plugin.own_names:
            module = __import__(f"{self._package}.{name}", globals, locals, fromlist)
            return module if fromlist else sys.modules[f"{self._package}.{top}"]
        if top == name == "tensorflow" and not fromlist:  # So planning does not load it.
            return tf
        if top in ("tensorflow", "keras"):
            tf.__version__  # noqa: B018 - It reads our settings only as it loads.
        return __import__(name, globals, locals, fromlist, level)


def import_plugin(plugin: Plugin) -> ModuleType:
    """Its main module, which runs once in a process."""
    identity = hashlib.sha256(ascii([plugin.sha256, plugin.main, sorted(plugin.paths.items())]).encode())
    package = f"_orchestrator_plugin_{identity.hexdigest()[:16]}"
    if package not in sys.modules:
        sys.meta_path.insert(0, _Importer(plugin, package))  # It stays, for the imports inside functions.
    return importlib.import_module(f"{package}.{module_name(plugin.main)}")
