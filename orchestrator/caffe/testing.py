"""caffe test: a net's outputs on the data of its TEST phase."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from orchestrator.caffe.bench import Bench, overall
from orchestrator.caffe.feed import read_feed
from orchestrator.caffe.log import Log, output_text
from orchestrator.caffe.paths import Finder, flag_path
from orchestrator.caffe.shared_flags import device_for, gpu_numbers, load_weights
from orchestrator.caffe.solver import state_of
from orchestrator.caffe.tools import Test
from orchestrator.errors import InputError
from orchestrator.inference.devices import open_devices
from orchestrator.inference.scoring import Outputs
from orchestrator.network.graph import Graph
from orchestrator.network.prototxt import read_net, select
from orchestrator.tf import tf
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.layout import Workspace


def run(flags: Test, log: Log) -> None:
    finder = Finder()
    feed = read_feed(select(read_net(flag_path("--model", flags.model)), "test", state_of(flags)), finder)
    for origin in feed.from_a_program:
        fix = "give the net that has data layers; to run this one on images: orchestrator predict NET --weights W IMAGE"
        if flags.iterations is None:
            raise InputError(origin.problem("has no data to test on", fix))
        log.warn(f"The layer `{origin.name}` has no data, so it gives zeros, as in Caffe.")
    with tempfile.TemporaryDirectory() as scratch:
        hashes = FileHashes(Workspace.at(flags.workspace), writable=False)
        bench = Bench(feed, Path(scratch), hashes, log, once=flags.iterations == 1)
        for note in (*feed.notes, *bench.network.notes, *finder.notes):
            log.warn(note)
        weights = load_weights(flags.weights, bench.network, log)
        with tf.device(open_devices(device_for(gpu_numbers(flags.gpu)[:1], "--gpu", log)).local[0]):
            results = (
                _as_caffe(bench, weights, flags.iterations, log) if flags.iterations else _once(bench, weights, log)
            )
    graph = bench.network.test
    loss = sum(weight * float(results[name]) for name, weight in graph.loss_weights.items())
    log.line("caffe.cpp:318", f"Loss: {loss:g}")
    for name, value in _printed(graph, results):
        log.line("caffe.cpp:330", output_text(name, value, graph.loss_weights))
    if graph.accuracy and graph.accuracy not in graph.outputs:
        log.note(f"The net has no Accuracy layer. Its top-1 accuracy is {float(results[graph.accuracy]):g}.")


def _once(bench: Bench, weights: Mapping[str, np.ndarray], log: Log) -> Mapping[str, float | np.ndarray]:
    log.differs(f"each of the {len(bench):,} samples is scored once, unmirrored; --iterations N does what Caffe does.")
    batches = list(bench.once())
    return overall(_logged(bench.score(weights, batches), len(batches), bench.network.test, log))


def _as_caffe(
    bench: Bench, weights: Mapping[str, np.ndarray], count: int, log: Log
) -> Mapping[str, float | np.ndarray]:
    if count * bench.batch_size != len(bench):
        log.note(f"{count:,} batches hold {count * bench.batch_size:,} samples, and the data has {len(bench):,}.")
    means: dict[str, np.ndarray] = {}
    for batch in _logged(bench.score(weights, bench.wrapping(count), as_caffe=True), count, bench.network.test, log):
        means = {name: means.get(name, 0) + values / count for name, values in batch.values.items()}
    return means


def _logged(batches: Iterator[Outputs], count: int, graph: Graph, log: Log) -> Iterator[Outputs]:
    log.line("caffe.cpp:290", f"Running for {count} iterations.")
    for number, batch in enumerate(batches):
        for name, value in _printed(graph, batch.values):
            log.line("caffe.cpp:313", f"Batch {number}, {name} = {value:g}")
        yield batch


def _printed(graph: Graph, results: Mapping[str, float | np.ndarray]) -> Iterator[tuple[str, float]]:
    """An array gets a line for each of its values, as in Caffe."""
    return ((name, value) for name in graph.outputs if name in results for value in np.ravel(results[name]).tolist())
