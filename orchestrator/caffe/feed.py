"""One phase's data layers together, as a pipeline's `data`, `convert`, `mean` and `transform`."""

import functools
import io
import math
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from orchestrator.caffe.data_layers import Origin, idle_settings, open_origin
from orchestrator.caffe.paths import Finder
from orchestrator.data.labelling import numbers_in
from orchestrator.errors import InputError, Key, Place, Problems
from orchestrator.formats.caffe_schema import LayerParameter
from orchestrator.network.fillers import Filler
from orchestrator.network.presets import Sections
from orchestrator.network.prototxt import CaffeNet, Selection, translate
from orchestrator.network.prototxt.keys import filler_keys, one_or_all, plain
from orchestrator.options import Shape
from orchestrator.workspace.files import replacing

_RANDOM_BATCHES = 32
_MOST_MADE_VALUES = 2**28
_UNTRANSFORMED: Sections = {"convert": {}, "mean": {"kind": "none"}, "transform": {"scale": 1}}


@dataclass(frozen=True)
class Feed:
    selection: Selection
    """The phase's layers, with one more for each of `rescales`."""
    main: Origin
    """The one that gives `data`."""
    origins: list[Origin]
    sections: Sections
    """`convert`, `mean` and `transform`."""
    rescales: Sections
    """By a layer's name, the scale and mean of a second source, which those sections cannot hold."""

    @property
    def batch_size(self) -> int:
        return self.main.layer.batch_size

    @property
    def fields(self) -> set[str]:
        return {field for origin in self.origins for field in origin.fields}

    @property
    def keys(self) -> dict[str, str]:
        made = {field: field for field in self.main.fields} if self.main.path is None else {}
        return made | {field: key for origin in self.origins for field, key in origin.keys.items()}

    @property
    def root(self) -> Path | None:
        return next((origin.root for origin in self.origins if origin.root), None)

    @property
    def from_a_program(self) -> list[Origin]:
        """The layers that Caffe expects a program to fill."""
        return [origin for origin in self.origins if origin.layer.type in ("Input", "MemoryData")]

    @property
    def is_present(self) -> bool:
        return all(origin.path is None or origin.path.exists() for origin in self.origins)

    @property
    def notes(self) -> list[str]:
        return [note for origin in self.origins for note in idle_settings(origin)]

    @functools.cached_property
    def stored_shapes(self) -> dict[str, Shape]:
        return {field: shape for origin in self.origins for field, shape in origin.shapes().items()}

    @property
    def input_shapes(self) -> dict[str, Shape]:
        """As the network gets them."""
        shapes, crop = self.stored_shapes, self.sections["transform"].get("crop_size")
        return shapes | ({"data": (shapes["data"][0], crop, crop)} if crop else {})

    def places(self, split: str) -> dict[Key, Place]:
        block, section = self.main.layer.block, self.main.layer.section
        found: dict[Key, Place] = {("data", split): block.place(section, "source")}
        if split == "train":
            found |= {(name,): block.place("transform_param") for name in ("mean", "transform")}
            found |= {("data",): block.place(), ("convert",): block.place(section)}
            found |= {("transform", key): block.place("transform_param", key) for key in self.sections["transform"]}
            found["mean", "file"] = block.place("transform_param", "mean_file")
            found["mean", "values"] = block.place("transform_param", "mean_value")
            found["solver", "batch_size"] = block.place(section, "batch_size")
        return found

    def location(self, folder: Path, program_data: Path | None = None) -> Path | dict[str, Path]:
        """What no store can give as a field is written to a file in `folder`.

        `program_data` stands for the arrays of Input and MemoryData, which are otherwise zeros.
        """
        stores: dict[str, Path] = {}
        arrays: dict[str, np.ndarray] = {}
        for origin in self.origins:
            path = program_data if origin in self.from_a_program else origin.path
            if path is None:
                arrays |= self._filled(origin)
                continue
            stores |= dict.fromkeys(origin.fields, path)
            if origin.has_datums and (label := origin.layer.fields[1:]) and label[0] in origin.fields:
                del stores[label[0]]
                if (origin, label[0]) != (self.main, "label"):
                    arrays[label[0]] = numbers_in(origin.samples(), False, "labels are whole numbers")[:, 0]
        if arrays:
            stores |= dict.fromkeys(arrays, _saved(arrays, folder))
        others = {field: path for field, path in stores.items() if field not in self.main.fields}
        return {"data": stores["data"], **others} if others else stores["data"]

    def _filled(self, origin: Origin) -> dict[str, np.ndarray]:
        layer = origin.layer
        given = [Filler.model_validate(filler_keys(each)) for each in getattr(layer.settings, "data_filler", ())]
        fillers = dict(zip(layer.fields, (given or [Filler()]) * len(layer.fields), strict=False))
        if stored := next((each for each in self.origins if each.path), None):
            with closing(stored.samples()) as samples:
                count = len(samples)
        else:
            count = self.batch_size * (_RANDOM_BATCHES if any(map(is_random, self.origins)) else 1)
        if count * sum(map(math.prod, origin.shapes().values())) > _MOST_MADE_VALUES:
            message = f"would need over {4 * _MOST_MADE_VALUES >> 30} GB of values for {count:,} samples"
            raise InputError(origin.problem(message, "give it smaller shapes, or store the values in HDF5"))
        random = np.random.default_rng(self.origins.index(origin))
        return {
            field: np.concatenate(
                [fillers[field].draw(layer.shapes[field], random) for _ in range(0, count, layer.batch_size)]
            )[:count]
            for field in origin.fields
        }


def is_random(origin: Origin) -> bool:
    return any(filler.type != "constant" for filler in getattr(origin.layer.settings, "data_filler", ()))


def _saved(arrays: dict[str, np.ndarray], folder: Path) -> Path:
    named: dict[str, Any] = {name: values.astype(np.float32) for name, values in arrays.items()}
    np.savez(content := io.BytesIO(), **named)
    path = folder / f"arrays-{xxhash.xxh3_64_hexdigest(content.getbuffer())}.npz"
    if not path.exists():
        with replacing(path) as partial:
            partial.write_bytes(content.getbuffer())
    return path


def read_feed(selection: Selection, finder: Finder) -> Feed:
    layers = translate(selection, selection).data["train"]
    read = {name for block in selection.layers if block.message.type != "Silence" for name in block.message.bottom}
    problems, origins = Problems(), []
    for layer in layers:
        tops = zip(layer.fields, layer.block.message.top, strict=True)
        if fields := tuple(field for field, top in tops if top in read or field == "data"):
            with problems.gather():
                origins.append(open_origin(layer, fields, finder))
    problems.raise_any()
    main = next((origin for origin in origins if "data" in origin.fields), None)
    if main is None:
        fix = "add one, or check the data layers' `include` rules against the solver's states, --stage and --level"
        raise InputError(selection.net.problem("this net has no data layer in one of its phases", fix, "layer"))
    for origin in origins:
        if origin.layer.batch_size != main.layer.batch_size:
            message = f"has batches of {origin.layer.batch_size}, and `{main.name}` of {main.layer.batch_size}"
            fix = "give them one batch size, so that they stay in step"
            problems.add(origin.problem(message, fix, origin.layer.section, "batch_size"))
    rescales, stand_ins = {}, []
    for origin in origins:
        with problems.gather():
            if origin is not main and (keys := _rescale(origin)):
                block = origin.layer.block
                tops = block.message.top[:1]
                stand_in = LayerParameter(name=f"{tops[0]}_transform", type="Power", bottom=tops, top=tops)
                rescales[stand_in.name] = keys
                stand_ins.append(replace(block, message=stand_in))
    sections = _UNTRANSFORMED
    if main.has_datums:
        with problems.gather():
            sections = _sections(main, finder)
    if any(origin.has_datums for origin in origins):  # The net's mean, scale and weights are for Caffe's pixels.
        sections = sections | {"convert": sections["convert"] | {"pixels": "caffe"}}
    problems.raise_any()
    return Feed(selection._replace(layers=[*stand_ins, *selection.layers]), main, origins, sections, rescales)


def _sections(main: Origin, finder: Finder) -> Sections:
    defaults, block = main.layer.defaults(), main.layer.block
    sections = {name: defaults[name] for name in _UNTRANSFORMED}
    if written := block.message.transform_param.mean_file:
        sections["mean"] = {"file": finder.find(written, block, "transform_param", "mean_file")}
    sections["transform"] = {key: value for key, value in sections["transform"].items() if value is not False}
    return sections


def _rescale(origin: Origin) -> dict[str, Any]:
    """A second store's scale and mean as the keys of a Rescale layer, if it needs one."""
    given = origin.layer.block.message.transform_param
    if not origin.has_datums or origin.layer.fields[0] not in origin.fields:
        return {}
    for name in ("crop_size", "mirror", "mean_file"):
        if getattr(given, name):
            message = f"has `{name}`, but a second source can only have `scale` and `mean_value`"
            fix = "store its samples as the net needs them, or as more channels of the first source, parted by Slice"
            raise InputError(origin.problem(message, fix, "transform_param", name))
    factor = {"factor": plain(given.scale)} if given.scale != 1 else {}
    offsets = [plain(-given.scale * value) for value in given.mean_value]
    return factor | ({"offset": one_or_all(offsets)} if any(offsets) else {})


def net_of(train: Feed, test: Feed | None = None, keep_in_place: bool = True) -> CaffeNet:
    """Caffe has no Rescale, so the selections hold Power layers in their places."""
    net = translate(train.selection, (test or train).selection, keep_in_place)
    rescales = (test or train).rescales | train.rescales
    for key, layer in net.layers.items():
        if keys := rescales.get(layer.get("name", key)):
            layer.update(type="Rescale", **keys)
    return net
