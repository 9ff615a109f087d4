"""A model as prediction and exports see it: its input, and its deploy graph's outputs."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator.data.kinds.kind import FieldKind
from orchestrator.data.tables.column import FEATURES
from orchestrator.data.tables.titles import quoted
from orchestrator.errors import InputError, Problem, did_you_mean
from orchestrator.inference.heat_maps import has_heat_maps, heat_maps
from orchestrator.inference.model import Model
from orchestrator.inference.scoring import Scorer
from orchestrator.options import Shape
from orchestrator.tf import Tensor, tf

_MOST_ROWS = 256
_VALUES_IN_A_BATCH = 2**26
"""Over all blobs: 256 MB if none were freed."""


class Deployed:
    """Only `run` loads TensorFlow."""

    def __init__(self, model: Model) -> None:
        if model.network.output is None:
            raise InputError(Problem("this network has no output to predict", "give it a layer that is not a loss"))
        self.model = model
        self.graph = model.network.deploy
        self.output = model.network.output
        self.outputs = [*(name for name in self.graph.outputs if name != self.output), self.output]
        """The main one last."""
        self.task = model.task.for_prediction(model.network)
        self._scorer = Scorer(model.network, model.preprocessing)

    def only_input(self) -> str:
        if len(self.graph.inputs) > 1 and (table := self.model.data.table):
            message = f"this model reads the columns {quoted(table.titles)} beside each image"
            raise InputError(Problem(message, "give a table or a data frame that has them, and the images' paths"))
        if len(self.graph.inputs) > 1:
            message = f"this network reads {', '.join(self.graph.inputs)}, and one image or array gives only one"
            raise InputError(Problem(message, "`orchestrator predict` takes an .npz with an array for each of them"))
        return next(iter(self.graph.inputs))

    def data_input(self) -> str:
        """The one that is preprocessed."""
        return "data" if "data" in self.graph.inputs else self.only_input()

    def shape_of(self, blob: str) -> Shape:
        """For one sample, by a blob's or a layer's name."""
        return self.graph.blobs[self.blob_of(blob)].shape[1:]

    def blob_of(self, name: str) -> str:
        """By a blob's or a layer's name."""
        in_files = {node.name: node.key for node in self.graph.nodes}
        known = [key for key, blob in self.graph.blobs.items() if blob.shape]
        key = name if name in self.graph.blobs else in_files.get(name)
        if key is None or key not in known:
            message = f"`{name}` is not a layer or blob that has values for each input in prediction"
            raise InputError(Problem(message, did_you_mean(name, known)))
        return key

    def rows_at_once(self, values_in_a_sample: int) -> int:
        made_for = sum(map(math.prod, self.graph.inputs.values()))
        in_blobs = sum(math.prod(blob.shape[1:]) for blob in set(self.graph.blobs.values()))
        return max(1, min(_MOST_ROWS, _VALUES_IN_A_BATCH * made_for // (in_blobs * values_in_a_sample)))

    def run(
        self, inputs: np.ndarray | Mapping[str, np.ndarray], blobs: Sequence[str], as_is: bool = False
    ) -> list[np.ndarray]:
        """Decoded samples, treated as in validation unless they go in `as_is`. The blobs are in Caffe's order."""
        given = inputs if isinstance(inputs, Mapping) else {self.only_input(): inputs}
        keys = list(map(self.blob_of, blobs))
        found = self._scorer.forward(self._weights, self._transformed(given, as_is), keys, as_is=as_is).blobs
        return [found[key] for key in keys]

    def require_heat_maps(self) -> None:
        if not has_heat_maps(self.model.network, self.model.preprocessing, self.task):
            message = (
                "heat maps are for a model that gives classes or a few numbers for an image, and this one does not"
            )
            fix = "leave out --explain" + "; the report ranks the table's columns" * bool(self.model.data.table)
            raise InputError(Problem(message, fix))

    def heat(self, inputs: Mapping[str, np.ndarray], as_is: bool = False) -> np.ndarray:
        """For the answers to the same samples as `run` takes."""
        model, batch = self.model, self._transformed(inputs, as_is)
        return heat_maps(model.network, model.preprocessing, self._weights, self.task, batch, as_is)

    def _transformed(self, given: Mapping[str, np.ndarray], as_is: bool) -> dict[str, np.ndarray]:
        batch = {name: np.asarray(values, np.float32) for name, values in given.items()}
        kinds = {} if as_is else self.model.data.by_input(self.data_input())
        return batch | {name: kind.transform(batch[name]) for name, kind in kinds.items() if name in batch}

    @functools.cached_property
    def _weights(self) -> dict[str, Tensor]:
        return {name: tf.constant(self.model.weights[name]) for name in self.graph.parameters}


@dataclass(frozen=True)
class PlainInput:
    """What exports and the served model take: float32, channels last, RGB, neither cropped nor scaled."""

    model: Model
    field: str = "data"

    @classmethod
    def all_of(cls, model: Model) -> dict[str, "PlainInput"]:
        """By the network's input."""
        deployed = Deployed(model)
        if model.data.table and deployed.graph.inputs.keys() == {"data", FEATURES}:
            return {field: cls(model, field) for field in ("data", FEATURES)}
        return {deployed.only_input(): cls(model)}

    @property
    def kind(self) -> FieldKind:
        return self.model.data.kinds[self.field]

    @property
    def is_image(self) -> bool:
        return self.kind.is_image

    @property
    def name(self) -> str:
        return "pixels" if self.is_image else "values"

    @property
    def shape(self) -> Shape:
        shape = self.kind.shape
        if self.is_image:
            return (*shape[1:], shape[0])
        return (math.prod(shape),) if len(shape) == 3 else shape

    def from_samples(self, samples: np.ndarray) -> np.ndarray:
        """From a batch of decoded samples."""
        if self.is_image:
            samples = swap_red_and_blue(samples.transpose(0, 2, 3, 1))
        return np.ascontiguousarray(samples, np.float32).reshape(-1, *self.shape)

    def preprocessed(self, batch: Tensor) -> Tensor:
        """The network's input."""
        kind, preprocessing = self.kind, self.model.preprocessing
        if self.field != "data":
            return kind.transform(batch)
        if not self.is_image:
            return preprocessing.apply(kind.transform(tf.reshape(batch, (-1, *kind.shape))))
        images = tf.gather(batch, [2, 1, 0], axis=3) if self.shape[2] == 3 else batch
        planes = tf.transpose(images, (0, 3, 1, 2))
        transformed = kind.transform(planes)  # Where it does nothing, the export is spared two transpositions.
        return preprocessing.apply_to_nhwc(images) if transformed is planes else preprocessing.apply(transformed)


def swap_red_and_blue(channels_last: np.ndarray) -> np.ndarray:
    return channels_last[..., ::-1] if channels_last.shape[-1] == 3 else channels_last
