"""Networks whose axis 0 is time, as Caffe's recurrent ones are.

All else here may shuffle samples, share them between devices and batch them anew, which would tear such a sequence
apart. So one sample is one whole batch of Caffe's: a field has all the axes of its blob. The layers are bound for one
sample, and see Caffe's shapes. When several run together, they lie one after another along axis 0.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from orchestrator.network.binding import Binder, Parameters
from orchestrator.network.graph import Blob, Graph, Node
from orchestrator.network.layer import Layer, Phase
from orchestrator.network.layers.concat import Concat
from orchestrator.network.layers.reshape import Flatten, Reshape
from orchestrator.network.layers.slice import Slice
from orchestrator.network.layers.tile import Tile
from orchestrator.network.source import LayerSource
from orchestrator.options import Shape

WHOLE_BATCHES = (
    "Axis 0 is time in a recurrent layer with `cont`, so each sample here is one whole batch of steps and streams, "
    "which takes no state over from another."
)
_AS_ROWS = Flatten(type="Flatten", axis=0, end_axis=1)
_AS_SAMPLE = Reshape(type="Reshape", shape=(1,), num_axes=0)


class WholeBatchBinder(Binder):
    def __init__(self, source: LayerSource, phase: Phase, inputs: Mapping[str, Shape], parameters: Parameters) -> None:
        super().__init__(source, phase, inputs, 1, parameters)

    def _node(self, key: str, layer: Layer, inputs: list[Blob], names: Sequence[str]) -> Node:
        inputs = list(map(self._as_rows, inputs))
        shape = inputs[0].shape if inputs else ()
        if isinstance(layer, Reshape) and layer.axis == 0 and -1 in layer.shape[1:]:
            # Beside a fixed first size, a -1 is otherwise refused, since it would depend on the batch.
            whole = layer.model_copy(update={"axis": 1}).output_shapes([(1, *shape)])[0][1:]
            layer = layer.model_copy(update={"shape": whole, "num_axes": -1})
        if not (isinstance(layer, Slice | Concat | Tile) and shape and layer.axis in (0, -len(shape))):
            return super()._node(key, layer, inputs, names)
        # Along time, each sample must be cut or joined by itself.
        samples = [self._reshaped(blob, _AS_SAMPLE, "sample") for blob in inputs]
        return super()._node(key, layer.model_copy(update={"axis": 1}), samples, names)

    def _as_rows(self, blob: Blob) -> Blob:
        return self._reshaped(blob, _AS_ROWS, "rows") if _is_by_sample(blob, self.nodes) else blob

    def _reshaped(self, blob: Blob, layer: Layer, suffix: str) -> Blob:
        """Once, however many layers read it. The spaces keep its key apart from those of later layers."""
        node = next((node for node in self.nodes.values() if node.layer is layer and node.inputs == (blob,)), None)
        node = node or _reshaping(self.free_name(f"{blob.name} as {suffix}"), layer, blob)
        self.nodes[node.key] = node
        return node.outputs[0]

    def graph(self, outputs: Sequence[str], accuracy: str | None = None) -> Graph:
        return replace(super().graph(outputs, accuracy), whole_batches=True)


def _is_by_sample(blob: Blob, nodes: Mapping[str, Node]) -> bool:
    """Whether it has an axis for the samples before Caffe's own: a field, or what was cut or joined along time."""
    if blob.maker is None:
        return len(blob.shape) > 1
    read = nodes[blob.maker].inputs[0]
    return read.maker is not None and nodes[read.maker].layer is _AS_SAMPLE


def _reshaping(key: str, layer: Layer, blob: Blob) -> Node:
    return Node(key, layer, (blob,), (Blob(blob.name, key, layer.output_shapes([blob.shape])[0]),), ())


def by_sample(graph: Graph, names: Iterable[str]) -> Graph:
    """With a row for each sample in these blobs, as all that reads a graph's results expects."""
    nodes, blobs = {node.key: node for node in graph.nodes}, dict(graph.blobs)
    for name in names:
        blob = blobs[name]
        if blob.maker and blob.shape and nodes[blob.maker].layer is not _AS_SAMPLE and not _is_by_sample(blob, nodes):
            key = f"{blob.maker} {blob.name} sample"
            blobs[name] = nodes.setdefault(key, _reshaping(key, _AS_SAMPLE, blob)).outputs[0]
    return replace(graph, nodes=tuple(nodes.values()), blobs=blobs)
