"""Where in an image the evidence for an answer lies.

A place's heat is how far its features stand out from the image's usual ones, times the gradient of the answer's score
there: Grad-CAM, with each place's own gradient, so that it also holds where a dense layer reads the map.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from orchestrator.data.dataset import Batch
from orchestrator.errors import Problem, RunError
from orchestrator.formats.decoders import opencv
from orchestrator.inference.feed import graph_inputs, input_among
from orchestrator.network.build import Network
from orchestrator.network.costs import receptive_fields
from orchestrator.network.executor import Pass, run_graph
from orchestrator.network.graph import Blob, Graph, Node, needed_for, resized
from orchestrator.network.layout import to_caffe, to_runtime
from orchestrator.network.plugins.faults import explaining_plugins
from orchestrator.tasks.task import Task
from orchestrator.tf import Tensor, tf
from orchestrator.transforms.preprocessing import Preprocessing

_FEWEST_CELLS = 12
"""Along a side. In coarser maps a place knows most of the image, and in earlier ones it knows no objects."""
_SMOOTHING = 0.02
"""Of the image's side."""


def has_heat_maps(network: Network, preprocessing: Preprocessing, task: Task) -> bool:
    """Whether it gives a few numbers for an image."""
    is_image = preprocessing.takes_images and min(preprocessing.shape[1:]) > 1
    output = network.output and network.deploy.shapes[network.output]
    return bool(is_image and output and task.fits_a_row(output) and _maps(network.deploy))


def heat_maps(
    network: Network,
    preprocessing: Preprocessing,
    weights: Mapping[str, Tensor],
    task: Task,
    batch: Batch,
    as_is: bool = False,
) -> np.ndarray:
    """From 0 to 1, at the size of the batch's images. With labels in it, they explain each sample's mistake."""
    graph, data = network.deploy, input_among(batch)
    given = {name: tf.cast(batch[name], tf.float32) for name in {data, *graph.inputs}}
    if as_is:
        graph = resized(graph, {name: batch[name].shape[1:] for name in graph.inputs}, network.parameters)
        inputs = {name: to_runtime(each) for name, each in given.items()}
    else:
        inputs = graph_inputs(given, preprocessing, None)
    assert network.output
    maker = next(node for node in graph.nodes if graph.blobs[network.output] in node.outputs)
    logits = maker.inputs[0] if maker.layer.type in ("Softmax", "Sigmoid") else graph.blobs[network.output]
    height, width = inputs[data].shape[1:3]
    heat = np.zeros((len(batch[data]), height, width), np.float32)
    with explaining_plugins(), _needing_gradients():
        done = run_graph(graph, weights, inputs)
        wanted = task.to_explain(done.blob(network.output).numpy(), batch.get("label"))
        for cut in _cuts(graph, logits):
            if not heat.any():
                heat += _evidence(done, graph, cut, logits, wanted, (height, width))
    heat -= np.median(heat, axis=(1, 2), keepdims=True)
    heat = np.abs(heat) if task.amounts else heat.clip(0)
    heat = np.stack([opencv().GaussianBlur(each, (0, 0), _SMOOTHING * min(height, width)) for each in heat])
    return _centred(heat / np.maximum(heat.max(axis=(1, 2), keepdims=True), 1e-30), batch[data].shape[2:])


@contextmanager
def _needing_gradients() -> Iterator[None]:
    try:
        yield
    except (LookupError, tf.errors.OpError) as error:
        reason = " ".join(str(error).split())[:200]
        raise RunError(Problem(f"TensorFlow cannot give this network's heat maps here: {reason}")) from error


def _maps(graph: Graph) -> dict[Blob, tuple[int, ...]]:
    """The blobs that have a place for each part of the image, with their rows and columns."""
    tokenised = (node.inputs[0].shape[2:] for node in graph.nodes if node.layer.type == "Tokens")
    grids = {1 + math.prod(grid): grid for grid in tokenised}
    sides = {
        blob: blob.shape[2:] if len(blob.shape) == 4 else grids.get(blob.shape[1], ()) if len(blob.shape) == 3 else ()
        for blob in receptive_fields(graph)
    }
    return {blob: grid for blob, grid in sides.items() if math.prod(grid) > 1}


def _cuts(graph: Graph, logits: Blob) -> Iterator[dict[Blob, tuple[int, ...]]]:
    """The last maps that are fine enough. Then, for a head that reads only a class token, those before any of it."""
    nodes, all_maps = needed_for([logits], graph.nodes), _maps(graph)
    attending = [at for at, node in enumerate(nodes) if node.layer.type == "Attention"]
    for end in (len(nodes), *attending[-1:]):
        made = {blob for node in nodes[:end] for blob in (*node.inputs, *node.outputs)}
        maps = {blob: grid for blob, grid in all_maps.items() if blob in made}
        fewest = min(_FEWEST_CELLS**2, max(map(math.prod, maps.values()), default=0))
        fine = {blob: grid for blob, grid in maps.items() if math.prod(grid) >= fewest}
        yield {blob: fine[blob] for node in _after(fine, nodes) for blob in node.inputs if blob in fine}


def _after(blobs: Mapping[Blob, object], nodes: list[Node]) -> list[Node]:
    before = {node.key for node in needed_for(blobs, nodes)}
    return [node for node in nodes if node.key not in before]


def _evidence(
    done: Pass,
    graph: Graph,
    cut: Mapping[Blob, tuple[int, ...]],
    logits: Blob,
    wanted: np.ndarray,
    size: tuple[int, int],
) -> np.ndarray:
    values = {blob: tf.identity(done.value(blob)) for blob in cut}
    with tf.GradientTape() as tape:
        tape.watch(list(values.values()))
        score = tf.reduce_sum(to_caffe(done.with_values(values).value(logits)) * wanted)
    gradients = tape.gradient(score, list(values.values()), unconnected_gradients="zero")
    fields, total = receptive_fields(graph), np.zeros((len(wanted), *size), np.float32)
    for (blob, grid), gradient in zip(cut.items(), gradients, strict=True):
        # A class token comes first, and has no place.
        features, slopes = (
            np.reshape(each, (len(wanted), -1, each.shape[-1]))[:, -math.prod(grid) :]
            for each in (values[blob], gradient)
        )
        cells = ((features - features.mean(axis=1, keepdims=True)) * slopes).sum(axis=2).reshape(-1, *grid)
        # Without padding, a convolution's map covers only the middle of its input.
        strides = window.stride if (window := fields[blob]) else size
        height, width = (min(side, round(count * step)) for side, count, step in zip(size, grid, strides, strict=True))
        spread = np.stack([opencv().resize(each, (width, height)) for each in cells])
        total += _centred(spread, size) * math.prod(grid)
    return np.nan_to_num(total, posinf=0, neginf=0)


def _centred(maps: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    lacking = np.subtract(size, maps.shape[1:])
    return np.pad(maps, [(0, 0), *((each // 2, each - each // 2) for each in lacking)])
