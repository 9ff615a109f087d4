"""Runs a graph on tensors. It holds no state and assigns nothing, so it traces into any function."""

import copy
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from orchestrator.network.graph import Blob, Graph, Node, needed_for
from orchestrator.network.layer import Call, Kernels, Result, Tally
from orchestrator.network.layers.batch_norm import BatchNorm
from orchestrator.network.layers.convolution import Convolution
from orchestrator.network.layers.scale import Scale
from orchestrator.network.layout import to_caffe
from orchestrator.randomness import Randomness
from orchestrator.tf import Tensor, tf


class Fusion(NamedTuple):
    """A run of layers around a BatchNorm that is faster as one operation."""

    convolution: Node | None
    """Only before stored statistics, which then fold into its weights."""
    norm: Node
    scale: Node | None

    @property
    def nodes(self) -> list[Node]:
        return [node for node in (self.convolution, self.norm, self.scale) if node]


def fusions(graph: Graph) -> list[Fusion]:
    readers = Counter(blob for node in graph.nodes for blob in node.inputs)
    readers.update(graph.blobs[name] for name in graph.loss_weights)
    makers = {node.outputs: node for node in graph.nodes}
    # By the blob that each alone reads, with nothing else beside it.
    followers: dict[tuple[Blob, ...], Node] = {
        node.inputs: node
        for node in graph.nodes
        if len(node.inputs) == 1 and readers[node.inputs[0]] == 1 and all(node.layer.propagate_down)
    }
    found = []
    for norm in graph.nodes:
        if not isinstance(norm.layer, BatchNorm):
            continue
        before = makers.get(norm.inputs) if norm.inputs in followers else None
        if not (before and isinstance(before.layer, Convolution) and norm.layer.uses_stored(graph.phase == "train")):
            before = None
        after = followers.get(norm.outputs)
        if not (after and isinstance(after.layer, Scale) and after.layer.axis == after.layer.num_axes == 1):
            after = None
        if before or after:
            found.append(Fusion(before, norm, after))
    return found


def run_graph(
    graph: Graph,
    weights: Mapping[str, Tensor],
    inputs: Mapping[str, Tensor],
    randomness: Randomness | None = None,
    dtype: str = "float32",
    kernels: Kernels = "portable",
) -> "Pass":
    """`inputs` are float32, and NHWC if they have four axes. Without `randomness`, nothing is dropped out.

    A `dtype` of float16 or bfloat16 is mixed precision: weights, statistics, softmax and losses stay float32.
    A CPU's `kernels` compile parts of large layers, at a cost for each new batch size.
    """
    return Pass(graph, weights, inputs, randomness, dtype, kernels)


class Pass:
    """One forward pass."""

    def __init__(
        self,
        graph: Graph,
        weights: Mapping[str, Tensor],
        inputs: Mapping[str, Tensor],
        randomness: Randomness | None,
        dtype: str,
        kernels: Kernels,
    ) -> None:
        self._graph, self._weights, self._randomness, self._dtype = graph, weights, randomness, dtype
        self._kernels = kernels
        self._values: dict[Blob, Tensor] = {}
        self._tallies: dict[Blob, Tally] = {}
        self.updates: dict[str, Tensor] = {}
        """New values for BatchNorm's statistics."""
        for name, shape in graph.inputs.items():
            tensor = tf.convert_to_tensor(inputs[name])
            runtime_shape = (*shape[1:], shape[0]) if len(shape) == 3 else shape
            if tensor.shape[1:] != runtime_shape:
                tensor = tf.ensure_shape(tensor, (None, *runtime_shape))
            self._values[Blob(name, None, (graph.batch_size, *shape))] = tensor
        self._samples = tf.shape(next(iter(self._values.values())))[0]
        fused = {node.key: fusion for fusion in fusions(graph) for node in fusion.nodes}
        for node in graph.nodes:
            if node.key not in fused and node.outputs:
                call = self._call(node)
                self._keep(node, node.layer.forward(call))
                self.updates.update(zip(node.parameters, call.updates, strict=False))
            elif node.key in fused and node is fused[node.key].nodes[-1]:
                self._keep(node, self._run_fused(fused[node.key]))

    def with_inputs(self, inputs: Mapping[str, Tensor]) -> "Pass":
        """With other values for some of the inputs. Only the layers that depend on those are computed again."""
        given = (blob for blob in self._values if blob.maker is None and blob.name in inputs)
        return self.with_values({blob: inputs[blob.name] for blob in given})

    def with_values(self, values: Mapping[Blob, Tensor]) -> "Pass":
        """The same for any blobs. The layers that lead to one of them stay as they are."""
        changed, other = set(values), copy.copy(self)
        before = {node.key for node in needed_for(values, self._graph.nodes)}
        vars(other).pop("tallies", None)
        other._values, other._tallies = self._values | dict(values), dict(self._tallies)
        for node in self._graph.nodes:
            if node.outputs and node.key not in before and changed.intersection(node.inputs):
                changed.update(node.outputs)
                other._keep(node, node.layer.forward(other._call(node)))
        return other

    def blob(self, name: str) -> Tensor:
        """float32, in Caffe's order."""
        return to_caffe(tf.cast(self.value(self._graph.blobs[name]), tf.float32))

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        """For every loss, metric and otherwise weighted blob."""
        return {name: self._tally(self._graph.blobs[name]) for name in self._graph.tallied}

    def _tally(self, blob: Blob) -> Tally:
        if blob in self._tallies:
            return self._tallies[blob]
        total, samples = tf.reduce_sum(tf.cast(self._values[blob], tf.float32)), tf.cast(self._samples, tf.float32)
        if blob.shape == ():  # Made from other means, so it is one itself.
            return Tally(total * samples, samples)
        return Tally(total, samples / self._graph.batch_size)

    def value(self, blob: Blob) -> Tensor:
        """As it runs."""
        if blob not in self._values:  # It lies inside a fusion, and is only computed for whoever asks.
            node = next(node for node in self._graph.nodes if blob in node.outputs)
            self._keep(node, node.layer.forward(self._call(node)))
        return self._values[blob]

    def _call(self, node: Node, weights: list[Tensor] | None = None) -> Call:
        layer, shapes = node.layer, [blob.shape for blob in node.inputs]
        inputs = [self.value(blob) for blob in node.inputs]
        flows = layer.propagate_down * len(inputs) if len(layer.propagate_down) == 1 else layer.propagate_down
        inputs = [tensor if flow else tf.stop_gradient(tensor) for tensor, flow in zip(inputs, flows, strict=True)]
        weights = weights or self._read(node)
        if self._dtype != "float32":
            mixed = any(tensor.dtype != tf.float32 for tensor in inputs)
            reduced = layer.precision == "reduced" or (layer.precision == "input" and mixed)
            is_slow = self._kernels == "cpu" and layer.is_slow_in_bfloat16(shapes)
            dtype = self._dtype if reduced and not is_slow else "float32"
            inputs = [tf.cast(tensor, dtype) for tensor in inputs]
            weights = weights if isinstance(layer, BatchNorm) else [tf.cast(tensor, dtype) for tensor in weights]
        return Call(
            name=node.key,
            inputs=inputs,
            weights=weights,
            shapes=shapes,
            output_shapes=[blob.shape for blob in node.outputs],
            training=self._graph.phase == "train",
            randomness=self._randomness,
            samples=self._samples,
            batch_size=self._graph.batch_size,
            kernels=self._kernels,
        )

    def _read(self, node: Node) -> list[Tensor]:
        return [tf.convert_to_tensor(self.updates.get(name, self._weights[name])) for name in node.parameters]

    def _keep(self, node: Node, result: Result) -> None:
        for blob, value in zip(node.outputs, result if isinstance(result, list) else [result], strict=True):
            if isinstance(value, Tally):
                self._tallies[blob] = value
            self._values[blob] = value.value if isinstance(value, Tally) else value

    def _run_fused(self, fusion: Fusion) -> Tensor:
        convolution, norm, scale = fusion
        assert isinstance(norm.layer, BatchNorm)
        statistics = self._read(norm)
        gain, *shifts = self._read(scale) if scale else [tf.ones_like(statistics[0])]
        shift = shifts[0] if shifts else tf.zeros_like(gain)
        if convolution is None:
            call = self._call(norm)
            result = norm.layer.normalise(call, gain, shift)
            self.updates.update(zip(norm.parameters, call.updates, strict=False))
            return result
        slope, offset = norm.layer.stored_line(statistics, gain, shift)
        filters, *biases = self._read(convolution)
        folded = [filters * slope[:, None, None, None], offset + slope * biases[0] if biases else offset]
        return convolution.layer.forward(self._call(convolution, folded))
