"""A model as one folder: graph, weights, preprocessing and labels. Nothing in it is code."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from orchestrator.data.kinds.array import Array
from orchestrator.data.kinds.image import Image
from orchestrator.data.kinds.kind import KINDS, FieldKind
from orchestrator.data.kinds.table import Table
from orchestrator.data.new_data import DataSpec
from orchestrator.data.tables.column import Feature
from orchestrator.data.tables.encoding import Encoding
from orchestrator.errors import InputError, Place, Problem
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network
from orchestrator.network.plugins.records import PluginRecord, record_plugins, standing_in
from orchestrator.options import Options, Shape
from orchestrator.tasks.task import Task, task_of
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.preprocessing import Preprocessing
from orchestrator.workspace.files import replacing, write_text
from orchestrator.workspace.snapshots import weights_sha256

FORMAT = 1
DESCRIPTION = "model.json"
STATISTICS = "statistics.safetensors"
WEIGHTS = "weights.safetensors"
FILES = (DESCRIPTION, STATISTICS, WEIGHTS)
_NOT_OURS = "this file is cut short, edited or not orchestrator's"


class _Input(Options):
    """The settings of `data`'s kind stand beside these."""

    model_config = ConfigDict(extra="allow")

    array_colour: Literal["rgb", "bgr"]
    array_layout: Literal["nchw", "nhwc"]
    naming: dict[str, Any]
    pictures: dict[str, Shape] = Field(default_factory=dict)
    others: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The kinds of other fields."""


class _Description(Options):
    format: int
    input: _Input
    transform: TransformOptions
    labels: LabelMap
    network: Any
    sha256: dict[str, str] = Field(default_factory=dict)
    """Of the values in each file of arrays."""
    plugins: tuple[PluginRecord, ...] = Field((), exclude_if=lambda plugins: not plugins)


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    data: DataSpec
    preprocessing: Preprocessing
    labels: LabelMap
    weights: Mapping[str, np.ndarray]
    """By parameter name, in Caffe's shapes."""
    plugins: tuple[PluginRecord, ...] = ()
    """Of a model that was loaded: those that it was trained with."""

    @property
    def task(self) -> Task:
        return task_of(self.labels)

    def with_thresholds(self, thresholds: Sequence[float]) -> Self:
        return replace(self, labels=self.task.with_thresholds(thresholds).labels)

    def save(self, folder: Path, *, with_weights: bool = True) -> None:
        """A run's record goes without the weights, which are in its snapshots."""
        preprocessing = self.preprocessing
        statistics = {"mean": preprocessing.mean, "std": preprocessing.std}
        files: dict[str, Mapping[str, np.ndarray]] = {WEIGHTS: self.weights} if with_weights else {}
        files[STATISTICS] = {name: values for name, values in statistics.items() if values is not None}
        for name, arrays in files.items():
            _write_arrays(folder / name, arrays)
        kinds = {name: {"kind": kind.name, **kind.model_dump(mode="json")} for name, kind in self.data.kinds.items()}
        description = _Description(
            format=FORMAT,
            input=_Input(
                **kinds.pop("data"),
                array_colour=self.data.colour,
                array_layout=self.data.layout,
                naming=dict(self.data.naming),
                pictures=dict(preprocessing.pictures),
                others=kinds,
            ),
            transform=preprocessing.options,
            labels=self.labels,
            network=self.network.definition,
            sha256={name: weights_sha256(arrays) for name, arrays in files.items()},
            plugins=self.plugins or record_plugins(self.network.train, self.network.test),
        )
        write_text(folder / DESCRIPTION, json.dumps(description.model_dump(mode="json"), indent=1) + "\n")

    @classmethod
    def load(cls, folder: Path, weights: Mapping[str, np.ndarray] | None = None, sha256: str | None = None) -> Self:
        """With `weights`, such as a snapshot's, the folder needs none of its own. `sha256` is what its own must be.

        A plugin's layers are stand-ins, which cannot compute until `with_plugins` replaces them.
        """
        description = _read_description(folder / DESCRIPTION)
        statistics = _read_arrays(folder / STATISTICS, description.sha256.get(STATISTICS))
        given, mean, std = description.input, statistics.get("mean"), statistics.get("std")
        saved = {"data": given.model_extra or {}, **given.others}
        kinds = {name: _read_kind(settings, folder) for name, settings in saved.items()}
        kind = kinds["data"]
        lacks_range = isinstance(kind, Image) and kind.bits is None and kind.largest is None  # As in release 1.0.
        if lacks_range and mean is not None and std is not None:
            kinds["data"] = kind.model_copy(update={"largest": float(np.abs(mean).max() + 3 * std.max())})
        if (
            isinstance(kind, Array)
            and (titles := given.naming.get("columns", {}).get("features"))
            and len(kind.shape) == 1
            and len(titles) == kind.shape[0]
        ):
            kinds["data"] = _table_of_release_one(titles, mean)
        data = DataSpec(kinds, given.array_colour, given.array_layout, given.naming)
        preprocessing = Preprocessing(
            description.transform, kind.output.shape, kind.output.dtype, mean, std, given.pictures
        )
        with standing_in(description.plugins):
            network = Network.from_definition(description.network, task_of)
        if weights is None:
            weights = _read_arrays(folder / WEIGHTS, sha256 or description.sha256.get(WEIGHTS))
        for name, parameter in network.parameters.items():
            if name not in weights or weights[name].shape != tuple(parameter.shape):
                raise _damaged(folder, f"its weights lack `{name}` of shape {tuple(parameter.shape)}")
        return cls(network, data, preprocessing, description.labels, weights, description.plugins)


def _table_of_release_one(titles: list[str], mean: np.ndarray | None) -> Table:
    """It kept a table's titles, and its columns' means, which can fill blanks."""
    fills = np.zeros(len(titles)) if mean is None else mean
    return Table.of([Feature(title=title) for title in titles], encoding=Encoding(fills=tuple(fills.tolist())))


def is_model_folder(path: Path) -> bool:
    return (path / DESCRIPTION).is_file()


def _damaged(path: Path, reason: str) -> InputError:
    fix = "copy the whole folder again; or give the `run` or `export` command that made it again"
    return InputError(Problem(f"this model is damaged: {reason}", fix, Place(path)))


def _read_description(path: Path) -> _Description:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            message = f"this model has format {content['format']}, and this orchestrator reads formats up to {FORMAT}"
            raise InputError(Problem(message, "upgrade orchestrator", Place(path)))
        return _Description.model_validate(content)
    except FileNotFoundError:
        raise _damaged(path, "this file is missing") from None
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, _NOT_OURS) from error


def _read_kind(saved: Mapping[str, Any], folder: Path) -> FieldKind:
    name = saved.get("kind") or ("image" if saved.get("reading") else "array")  # Release 1.0 had just these two.
    if name not in KINDS:
        raise InputError(
            Problem(f"the kind of field `{name}` is not known here", "upgrade orchestrator", Place(folder))
        )
    try:
        return KINDS[name].model_validate(
            {key: value for key, value in saved.items() if key in KINDS[name].model_fields}
        )
    except ValueError as error:
        raise _damaged(folder / DESCRIPTION, _NOT_OURS) from error


def _write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with replacing(path) as partial:  # safetensors would store a transposed view's memory as it lies.
        partial.write_bytes(save({name: np.asarray(values, order="C") for name, values in arrays.items()}))


def _read_arrays(path: Path, sha256: str | None) -> dict[str, np.ndarray]:
    try:
        arrays = load_file(path)
    except FileNotFoundError:
        raise _damaged(path, "this file is missing") from None
    except SafetensorError as error:
        raise _damaged(path, "this file is cut short or not in safetensors' format") from error
    if sha256 and weights_sha256(arrays) != sha256:
        raise _damaged(path, "the values in this file are not those that were saved")
    return arrays
