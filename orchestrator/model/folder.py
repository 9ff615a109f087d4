"""A model as one folder: graph, weights, preprocessing and labels. Nothing in it is code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from orchestrator.errors import InputError, Place, Problem
from orchestrator.formats.images import ImageReading
from orchestrator.labels import LabelMap
from orchestrator.network.build import Network
from orchestrator.options import Options, Shape
from orchestrator.transform.options import TransformOptions
from orchestrator.transform.preprocessing import Preprocessing
from orchestrator.workspace.files import replacing, write_text

FORMAT = 1
DESCRIPTION = "model.json"
STATISTICS = "statistics.safetensors"
WEIGHTS = "weights.safetensors"
FILES = (DESCRIPTION, STATISTICS, WEIGHTS)


class _Input(Options):
    shape: Shape
    dtype: str
    reading: ImageReading | None
    array_colour: Literal["rgb", "bgr"]
    array_layout: Literal["nchw", "nhwc"]
    naming: dict[str, Any]


class _Description(Options):
    format: int
    input: _Input
    transform: TransformOptions
    labels: LabelMap
    network: Any


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    preprocessing: Preprocessing
    labels: LabelMap
    weights: Mapping[str, np.ndarray]
    """By parameter name, in Caffe's shapes."""

    def describe(self, folder: Path) -> None:
        """Writes all but the weights, which a run keeps in its snapshots."""
        preprocessing = self.preprocessing
        statistics = {"mean": preprocessing.mean, "std": preprocessing.std}
        _write_arrays(folder / STATISTICS, {name: values for name, values in statistics.items() if values is not None})
        description = _Description(
            format=FORMAT,
            input=_Input(**{name: getattr(preprocessing, name) for name in _Input.model_fields}),
            transform=preprocessing.options,
            labels=self.labels,
            network=self.network.definition,
        )
        write_text(folder / DESCRIPTION, json.dumps(description.model_dump(mode="json"), indent=1) + "\n")

    def save(self, folder: Path) -> None:
        _write_arrays(folder / WEIGHTS, self.weights)
        self.describe(folder)

    @classmethod
    def load(cls, folder: Path, weights: Mapping[str, np.ndarray] | None = None) -> Self:
        """With `weights`, such as a snapshot's, the folder needs none of its own."""
        description = _read_description(folder / DESCRIPTION)
        statistics = _read_arrays(folder / STATISTICS)
        preprocessing = Preprocessing(
            description.transform, mean=statistics.get("mean"), std=statistics.get("std"), **dict(description.input)
        )
        network = Network.from_definition(description.network)
        weights = _read_arrays(folder / WEIGHTS) if weights is None else weights
        for name, parameter in network.parameters.items():
            if name not in weights or weights[name].shape != tuple(parameter.shape):
                raise _damaged(folder, f"its weights lack `{name}` of shape {tuple(parameter.shape)}")
        return cls(network, preprocessing, description.labels, weights)


def is_model_folder(path: Path) -> bool:
    return (path / DESCRIPTION).is_file()


def read_labels(folder: Path) -> LabelMap:
    return _read_description(folder / DESCRIPTION).labels


def _damaged(path: Path, reason: str) -> InputError:
    fix = "copy the whole folder again, or export the model again"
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
        raise _damaged(path, "this file is cut short, edited or not orchestrator's") from error


def _write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with replacing(path) as partial:  # safetensors would store a transposed view's memory as it lies.
        partial.write_bytes(save({name: np.asarray(values, order="C") for name, values in arrays.items()}))


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        return load_file(path)
    except FileNotFoundError:
        raise _damaged(path, "this file is missing") from None
    except SafetensorError as error:
        raise _damaged(path, "this file is cut short or not in safetensors' format") from error
