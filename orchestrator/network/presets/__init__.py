"""Ready-made networks, one file each, with the settings under which they learn."""

from collections.abc import Callable
from typing import Any, NamedTuple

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


PRESETS: Registry[Callable[[], Preset]] = Registry(__name__)


def layer(kind: str, **keys: Any) -> dict[str, Any]:
    return {"type": kind, **keys}
