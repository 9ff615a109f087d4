"""Which plugins' layers are at hand."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from orchestrator.network.layer import LAYERS, Layer
from orchestrator.network.plugins.code import Plugin, read_file
from orchestrator.network.plugins.importing import import_plugin

PluginPaths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


@contextmanager
def using_plugins(paths: PluginPaths) -> Iterator[None]:
    """Within it, `LAYERS` also has the layers of these files."""
    layers = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths or ():
        module = import_plugin(path if isinstance(path, Plugin) else read_file(Path(path).absolute()))
        for name, each in vars(module).items():
            if isinstance(each, type) and issubclass(each, Layer) and each.__module__ == module.__name__:
                layers[name] = each
    with LAYERS.extended(layers):
        yield


def find_type(written: str) -> str | None:
    """The layer type of this name, in any letter case."""
    return {name.casefold(): name for name in LAYERS}.get(written.casefold())


def unknown_type_hint() -> str:
    return "for a layer of your own, name its file: `plugins=FILE.py` for `run`, `--plugins FILE.py` elsewhere"
