"""A model's deploy graph with its preprocessing, as compiled functions of NumPy batches."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orchestrator.engine.executor import run_graph
from orchestrator.errors import InputError, Problem, did_you_mean
from orchestrator.model.folder import Model
from orchestrator.network.graph import Graph
from orchestrator.network.layout import to_runtime
from orchestrator.network.resizing import resized
from orchestrator.options import Shape
from orchestrator.tf import Tensor, tf
from orchestrator.transform.pictures import cropped_shape

_MOST_ROWS = 256
_VALUES_IN_A_BATCH = 2**26
"""Over all blobs: 256 MB if none were freed."""
_SIZES_KEPT = 8


class Deployed:
    """Only `compute`, `run` and `run_as_is` load TensorFlow."""

    def __init__(self, model: Model) -> None:
        if model.network.output is None:
            raise InputError(Problem("this network has no output to predict", "give it a layer that is not a loss"))
        self.model = model
        self.graph = model.network.deploy
        self.output = model.network.output
        self.outputs = [*(name for name in self.graph.outputs if name != self.output), self.output]
        """The main one last."""
        self.task = model.task.for_prediction(model.network)
        self._compiled = functools.lru_cache(_SIZES_KEPT)(self._compile)

    def only_input(self) -> str:
        if len(self.graph.inputs) > 1:
            message = f"this network reads {', '.join(self.graph.inputs)}, and one image or array gives only one"
            raise InputError(Problem(message, "`orchestrator predict` takes an .npz with an array for each of them"))
        return next(iter(self.graph.inputs))

    def shape_of(self, blob: str) -> Shape:
        """For one sample, by a blob's or a layer's name."""
        return self.graph.blobs[self._key(blob)].shape[1:]

    def _key(self, name: str) -> str:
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

    def compute(
        self,
        weights: Mapping[str, Tensor],
        inputs: Mapping[str, Tensor],
        blobs: Sequence[str],
        graph: Graph | None = None,
    ) -> list[Tensor]:
        done = run_graph(graph or self.graph, weights, inputs)
        return [done.blob(self._key(name)) for name in blobs]

    def run(self, inputs: np.ndarray | Mapping[str, np.ndarray], blobs: Sequence[str]) -> list[np.ndarray]:
        """A batch as a dataset gives it, preprocessed as in validation. The blobs are in Caffe's order."""
        return self._run(inputs if isinstance(inputs, Mapping) else {self.only_input(): inputs}, blobs, as_is=False)

    def run_as_is(self, inputs: Mapping[str, np.ndarray], blobs: Sequence[str]) -> list[np.ndarray]:
        """The values go into the network untouched, like those that one assigns to Caffe's input blobs."""
        return self._run(inputs, blobs, as_is=True)

    def _run(self, inputs: Mapping[str, np.ndarray], blobs: Sequence[str], as_is: bool) -> list[np.ndarray]:
        shapes = tuple((name, values.shape[1:]) for name, values in inputs.items())
        floats = {name: np.asarray(values, np.float32) for name, values in inputs.items()}
        return [values.numpy() for values in self._compiled(shapes, tuple(blobs), as_is)(floats)]

    @functools.cached_property
    def _weights(self) -> dict[str, Tensor]:
        return {name: tf.constant(self.model.weights[name]) for name in self.graph.parameters}

    def _compile(self, shapes: tuple[tuple[str, Shape], ...], blobs: tuple[str, ...], as_is: bool) -> Any:
        given, weights = dict(shapes), self._weights
        data = None if as_is else "data" if "data" in given else self.only_input()
        preprocessing = self.model.preprocessing.at_size(given[data]) if data else self.model.preprocessing
        pictures = given.keys() & preprocessing.pictures if data else set()
        fed = given | {name: cropped_shape(given[name], preprocessing.options) for name in pictures}
        fed |= {data: preprocessing.output_shape} if data else {}
        graph = self.graph if fed == self.graph.inputs else resized(self.graph, fed, self.model.network.parameters)

        def forward(batch: dict[str, Tensor]) -> list[Tensor]:
            batch = batch | {name: preprocessing.follow(name, batch[name]) for name in pictures}
            inputs = {name: (preprocessing.apply if name == data else to_runtime)(batch[name]) for name in batch}
            return self.compute(weights, inputs, blobs, graph)

        signature = {name: tf.TensorSpec((None, *shape)) for name, shape in shapes}
        return tf.function(forward, input_signature=[signature], autograph=False)
