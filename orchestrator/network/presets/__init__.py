"""Ready-made networks, with the settings under which they learn.

Each is a pipeline file without its data. Only one whose layers depend on the data is Python.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from orchestrator.labels import TableInput
from orchestrator.registry import Registry

Layers = dict[str, dict[str, Any]]
Sections = dict[str, dict[str, Any]]


class PublishedWeights(NamedTuple):
    """A preset's `x-weights`: weights that were trained elsewhere, on RGB bytes less the preset's mean."""

    address: str
    licence: str
    megabytes: int
    deviation: Sequence[float]
    """What red, green and blue were divided by."""
    first: str
    """The layer that reads the pixels."""
    known_by: Sequence[str]
    """Tensors, by their new `names`, that tell a file of this family from others."""
    names: Mapping[str, str | None] = {}
    """Regular expressions for whole names, and what those become: `layer.role`, or nothing. The first match counts.

    Tensors that get one name are stacked in the order of these rules. A layer's dots then become underscores."""


class DecoderInputs(NamedTuple):
    """A backbone's `x-decoder`."""

    instead_of: str
    """The first layer of the usual head."""
    reads: Sequence[str]
    """Maps, from the coarsest to the finest."""
    layers: Mapping[str, dict[str, Any]] = {}
    """Any that must come first, to make those."""


class Preset(NamedTuple):
    layers: Layers
    defaults: Sections
    """Other sections, as a pipeline file would write them."""
    with_caffemodel: str | None = None
    """The choice of scales, where published caffemodels need another than the preset's."""
    published: PublishedWeights | None = None
    decoder: DecoderInputs | None = None
    for_table: Callable[[TableInput], Layers] | None = None
    """Where the layers are made for a table's columns. `layers` are then only an example."""
    huber_delta: float = 0
    blocks: Mapping[str, Mapping[str, Any]] = {}
    args: Mapping[str, Any] = {}
    weights: str | None = None
    """The default of `network.weights`."""


PRESETS: Registry[Callable[[], Preset]] = Registry(__name__)


def _read(path: Path) -> Preset:
    sections = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    network = sections.pop("network")
    defaults = {name: section for name, section in sections.items() if not name.startswith("x-")}
    published = PublishedWeights(**sections["x-weights"]) if "x-weights" in sections else None
    decoder = DecoderInputs(**sections["x-decoder"]) if "x-decoder" in sections else None
    return Preset(network.pop("layers"), defaults, sections.get("x-with-caffemodel"), published, decoder, **network)


for _path in Path(__file__).parent.glob("*.yaml"):
    PRESETS.register(_path.stem)(functools.partial(_read, _path))
