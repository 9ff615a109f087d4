"""Ready-made networks, with the settings under which they learn.

Each is a pipeline file without its data. Only one whose layers depend on the data is Python.
"""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from orchestrator.labels import TableInput
from orchestrator.registry import Registry

Layers = dict[str, dict[str, Any]]
Sections = dict[str, dict[str, Any]]


class Preset(NamedTuple):
    layers: Layers
    defaults: Sections
    """Other sections, as a pipeline file would write them."""
    with_caffemodel: str | None = None
    """The choice of scales, where published caffemodels need another than the preset's."""
    for_table: Callable[[TableInput], Layers] | None = None
    """Where the layers are made for a table's columns. `layers` are then only an example."""
    huber_delta: float = 0
    blocks: Mapping[str, Mapping[str, Any]] = {}
    args: Mapping[str, Any] = {}


PRESETS: Registry[Callable[[], Preset]] = Registry(__name__)


def _read(path: Path) -> Preset:
    sections = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    network = sections.pop("network")
    defaults = {name: section for name, section in sections.items() if not name.startswith("x-")}
    return Preset(network.pop("layers"), defaults, sections.get("x-with-caffemodel"), **network)


for _path in Path(__file__).parent.glob("*.yaml"):
    PRESETS.register(_path.stem)(functools.partial(_read, _path))
