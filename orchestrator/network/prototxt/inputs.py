"""A net's data layers: the fields that they give, and the settings that they imply."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.formats.prototxt import Block
from orchestrator.network.layer import LAYERS, ScoringLayer
from orchestrator.network.prototxt.keys import plain
from orchestrator.network.prototxt.types import RECURRENT_TYPES
from orchestrator.options import Shape

_SECTIONS = {
    "Data": "data_param",
    "ImageData": "image_data_param",
    "HDF5Data": "hdf5_data_param",
    "MemoryData": "memory_data_param",
    "DummyData": "dummy_data_param",
    "Input": "input_param",
}


@dataclass(frozen=True)
class DataLayer:
    block: Block
    """Its message is a LayerParameter, also where the file has the old syntax."""
    fields: tuple[str, ...]
    """For each top, the name that the network reads it by."""

    @property
    def type(self) -> str:
        return self.block.message.type

    @property
    def section(self) -> str:
        return _SECTIONS[self.type]

    @property
    def settings(self) -> Any:
        return getattr(self.block.message, self.section)

    @property
    def shapes(self) -> dict[str, Shape]:
        """With the batch axis, for the layers that state them: Input, DummyData and MemoryData."""
        settings, count = self.settings, len(self.fields)
        shapes = [tuple(shape.dim) for shape in getattr(settings, "shape", ())]
        if self.type == "MemoryData":
            shapes = [(settings.batch_size, settings.channels, settings.height, settings.width), (settings.batch_size,)]
        elif self.type == "DummyData" and not shapes:
            columns = (settings.num, settings.channels, settings.height, settings.width)
            shapes = list(zip(*(_for_each(list(column), count) for column in columns), strict=False))
        return dict(zip(self.fields, _for_each(shapes, count), strict=False))

    @property
    def batch_size(self) -> int:
        """0 where the layer does not say."""
        return getattr(self.settings, "batch_size", 0) or next((shape[0] for shape in self.shapes.values() if shape), 0)

    def defaults(self) -> dict[str, dict[str, Any]]:
        """The layer's transform, size and batch size, as sections of a pipeline file."""
        shape = self.shapes.get("data", ())
        convert: dict[str, Any] = {"channels": shape[1], "resize": list(shape[2:])} if len(shape) == 4 else {}
        if self.type in ("Input", "DummyData"):
            return {"convert": convert}
        given = self.block.message.transform_param
        if self.type == "ImageData":
            convert["channels"] = 3 if self.settings.is_color else 1
            if self.settings.new_height and self.settings.new_width:
                convert["resize"] = [self.settings.new_height, self.settings.new_width]
        elif given.force_color or given.force_gray:
            convert["channels"] = 3 if given.force_color else 1
        crop = {"crop_size": given.crop_size} if given.crop_size else {}
        transform = {"scale": plain(given.scale), **crop, "mirror": given.mirror}
        solver = {"batch_size": self.batch_size} if self.batch_size else {}
        return {"convert": convert, "mean": self._mean(), "transform": transform, "solver": solver}

    def _mean(self) -> dict[str, Any]:
        given = self.block.message.transform_param
        if given.mean_value:
            values = list(map(plain, given.mean_value))
            return {"values": values[::-1] if len(values) == 3 else values}
        if not given.mean_file:
            return {"kind": "none"}
        # The file belongs to the prototxt's data. Where it did not come along, the pipeline's data gives the mean.
        found = [path for path in (Path(given.mean_file), self.block.file.parent / given.mean_file) if path.is_file()]
        return {"file": str(found[0].absolute())} if found else {"kind": "image"}


def _for_each(values: list[Any], count: int) -> list[Any]:
    return values * count if len(values) == 1 else values


def field_names(data: Sequence[Block], computing: Sequence[Block]) -> dict[str, str]:
    """New names for blobs, so that the main input is `data` and the main label is `label`."""
    tops = [top for layer in data for top in layer.message.top]
    scoring = [layer.message for layer in computing if issubclass(LAYERS[layer.message.type], ScoringLayer)]
    scored = [scorer.bottom[-1] for scorer in scoring if scorer.bottom and scorer.bottom[-1] in tops]
    seconds = [top for layer in data if layer.message.type != "Input" for top in layer.message.top[1:2]]
    steps = _behind_steps(computing)
    mains = sorted((top for top in tops if top != "label"), key=lambda top: top not in steps)
    renamed: dict[str, str] = {}
    for field, candidates in (("data", mains), ("label", scored + seconds)):
        free = [top for top in candidates if top not in renamed and top != "data"]
        if field not in tops and free:
            renamed |= {free[0]: field, field: f"{field}_made"}
    return renamed


def _behind_steps(computing: Sequence[Block]) -> set[str]:
    """The blobs that lead to a recurrent layer's first input. `cont`, which is often listed first, is no main input."""
    found: set[str] = set()
    for layer in (block.message for block in reversed(computing)):
        if layer.type in RECURRENT_TYPES or found.intersection(layer.top):
            found.update(layer.bottom[:1])
    return found
