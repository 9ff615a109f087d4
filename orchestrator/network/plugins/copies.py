"""A plugin's source, kept beside a run so that MLflow's model can carry it when the file has changed or gone."""

import shutil
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path

from orchestrator.network.plugins.code import Plugin
from orchestrator.network.plugins.records import PluginRecord

COPIES = "plugins"
"""The folder of them, in a run's record and in a logged model's code."""


def folder_name(plugin: Plugin | PluginRecord) -> str:
    return f"{COPIES}/{plugin.sha256[:12]}"


def keep_copy(plugin: Plugin, beside: Path) -> None:
    if not read_copy(plugin, beside):
        folder = beside / folder_name(plugin)
        shutil.rmtree(folder, ignore_errors=True)
        for name, source in plugin.sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source)


def read_copy(wanted: Plugin | PluginRecord, beside: Traversable) -> Plugin | None:
    """None unless it is whole. The hash tells which file is the main one, whatever that was called."""
    files = dict(_files(beside / folder_name(wanted)))
    sources = {name: file.read_bytes() for name, file in files.items()}
    paths = {name: Path(str(file)) for name, file in files.items()}
    candidates = (Plugin(wanted.name, main, sources, paths, wanted.installed) for main in sources)
    return next((plugin for plugin in candidates if plugin.sha256 == wanted.sha256), None)


def _files(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    for entry in folder.iterdir() if folder.is_dir() else ():
        if entry.is_dir():
            yield from _files(entry, f"{prefix}{entry.name}/")
        elif entry.name.endswith(".py"):
            yield f"{prefix}{entry.name}", entry
