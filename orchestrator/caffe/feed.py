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

from orchestrator.caffe.data_layers import RANDOM_BATCHES, Origin, idle_settings, open_origin
from orchestrator.caffe.paths import Finder
from orchestrator.caffe.recurrent_faults import marker_check
from orchestrator.caffe.sequences import save_batches
from orchestrator.data.labelling import numbers_in
from orchestrator.errors import InputError, Key, Place, Problems
from orchestrator.formats.caffe_schema import LayerParameter
from orchestrator.formats.prototxt import Block
from orchestrator.network.build import Network
from orchestrator.network.presets import Sections
from orchestrator.network.prototxt import CaffeNet, Selection, translate
from orchestrator.network.prototxt.keys import one_or_all, plain
from orchestrator.options import Shape
from orchestrator.tasks.custom import build_caffe_net
from orchestrator.workspace.files import replacing

_MOST_MADE_VALUES = 2**28
_UNTRANSFORMED: Sections = {"convert": {}, "mean": {"kind": "none"}, "transform": {"scale": 1}}


@dataclass(frozen=True)
class Feed:
    selection: Selection
    """The phase's layers, with one more for each of `rescales`, and for a recurrent net's `data`."""
    main: Origin
    """The one that gives `data`."""
    origins: list[Origin]
    sections: Sections
    """`convert`, `mean` and `transform`."""
    rescales: Sections
    """By a layer's name, the scale and mean of a second source, which those sections cannot hold."""

    @property
    def batch_size(self) -> int:
        return 1 if self.whole_batches else self.main.layer.batch_size

    @property
    def whole_batches(self) -> bool:
        """In a recurrent net, a sample is what Caffe calls a batch."""
        return bool(self.selection.recurrent)

    @property
    def fields(self) -> set[str]:
        return {field for origin in self.origins for field in origin.fields}

    @property
    def keys(self) -> dict[str, str]:
        if self.whole_batches:
            return {field: field for field in sorted(self.fields)}
        made = {field: field for field in self.main.fields} if self.main.path is None else {}
        return made | {field: key for origin in self.origins for field, key in origin.keys.items()}

    @property
    def root(self) -> Path | None:
        return next((origin.root for origin in self.origins if origin.root and not self.whole_batches), None)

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
        each = (origin.blob_shapes() if self.whole_batches else origin.shapes() for origin in self.origins)
        return {field: shape for shapes in each for field, shape in shapes.items()}

    @property
    def input_shapes(self) -> dict[str, Shape]:
        """As the network gets them."""
        shapes, crop = self.stored_shapes, self.sections["transform"].get("crop_size")
        return shapes | ({"data": (shapes["data"][0], crop, crop)} if crop else {})

    def network(self) -> Network:
        return build_caffe_net(net_of(self), self.input_shapes, self.batch_size)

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

    def location(self, folder: Path, program_data: Path | None = None, once: bool = False) -> Path | dict[str, Path]:
        """What no store can give as a field is written to a file in `folder`.

        `program_data` stands for the arrays of Input and MemoryData, which are otherwise zeros.
        With `once`, only one batch will be run.
        """
        if self.whole_batches:
            check = marker_check(self.network(), carries=not once)
            return save_batches(self.origins, self.input_shapes, check, folder)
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
        layer, fillers = origin.layer, origin.fillers
        if stored := next((each for each in self.origins if each.path), None):
            with closing(stored.samples()) as samples:
                count = len(samples)
        else:
            count = self.batch_size * (RANDOM_BATCHES if any(each.is_random for each in self.origins) else 1)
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
        stated = layer.type == "Input" and selection.recurrent  # The other phase may need its shape.
        if fields := tuple(field for field, top in tops if top in read or field == "data" or stated):
            with problems.gather():
                origins.append(open_origin(layer, fields, finder))
    problems.raise_any()
    main = next((origin for origin in origins if "data" in origin.fields), None)
    if main is None:
        fix = "add one, or check the data layers' `include` rules against the solver's states, --stage and --level"
        raise InputError(selection.net.problem("this net has no data layer in one of its phases", fix, "layer"))
    if selection.recurrent:
        return _recurrent_feed(selection, main, origins)
    for origin in origins:
        if origin.layer.batch_size != main.layer.batch_size:
            message = f"has batches of {origin.layer.batch_size}, and `{main.name}` of {main.layer.batch_size}"
            fix = "give them one batch size, so that they stay in step"
            problems.add(origin.problem(message, fix, origin.layer.section, "batch_size"))
    rescales, stand_ins = {}, []
    for origin in origins:
        with problems.gather():
            if origin is not main and (keys := _rescale(origin)):
                stand_ins.append(_in_place(origin, origin.layer.fields[0], "transform", type="Power"))
                rescales[stand_ins[-1].message.name] = keys
            if origin is not main:
                _check_second_source(origin)
    sections = _UNTRANSFORMED
    if main.has_datums:
        with problems.gather():
            sections = _sections(main, finder)
    if any(origin.has_datums for origin in origins):  # The net's mean, scale and weights are for Caffe's pixels.
        sections = sections | {"convert": sections["convert"] | {"pixels": "caffe"}}
    problems.raise_any()
    return Feed(selection._replace(layers=[*stand_ins, *selection.layers]), main, origins, sections, rescales)


def _recurrent_feed(selection: Selection, main: Origin, origins: list[Origin]) -> Feed:
    """Its batches are stored as they are read, and `data` flat, so layers give them their shape, mean and scale."""
    shape = {"shape": {"dim": main.blob_shapes()["data"]}}
    rescales, stand_ins = {}, [_in_place(main, "data", "shape", type="Reshape", reshape_param=shape)]
    for origin in origins:
        if keys := _rescale(origin):
            stand_ins.append(_in_place(origin, origin.layer.fields[0], "transform", type="Power"))
            rescales[stand_ins[-1].message.name] = keys
    return Feed(selection._replace(layers=[*stand_ins, *selection.layers]), main, origins, _UNTRANSFORMED, rescales)


def _in_place(origin: Origin, field: str, purpose: str, **settings: Any) -> Block:
    """A layer that works on one of the origin's tops, and has its line."""
    block = origin.layer.block
    top = block.message.top[origin.layer.fields.index(field)]
    return replace(block, message=LayerParameter(name=f"{top}_{purpose}", bottom=[top], top=[top], **settings))


def _sections(main: Origin, finder: Finder) -> Sections:
    defaults, block = main.layer.defaults(), main.layer.block
    sections = {name: defaults[name] for name in _UNTRANSFORMED}
    if written := block.message.transform_param.mean_file:
        sections["mean"] = {"file": finder.find(written, block, "transform_param", "mean_file")}
    sections["transform"] = {key: value for key, value in sections["transform"].items() if value is not False}
    return sections


def _check_second_source(origin: Origin) -> None:
    for name in origin.picture_transforms:
        message = f"has `{name}`, but a second source can only have `scale` and `mean_value`"
        fix = "store its samples as the net needs them, or as more channels of the first source, parted by Slice"
        raise InputError(origin.problem(message, fix, "transform_param", name))


def _rescale(origin: Origin) -> dict[str, Any]:
    """A store's scale and mean as the keys of a Rescale layer, if it needs one."""
    given = origin.layer.block.message.transform_param
    if not origin.gives_pixels:
        return {}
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
