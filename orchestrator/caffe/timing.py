"""caffe time: whole forward and backward passes. Layers run fused, so none has a time of its own."""

import time
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

import numpy as np

from orchestrator.caffe.feed import read_feed
from orchestrator.caffe.log import Log
from orchestrator.caffe.paths import Finder, flag_path
from orchestrator.caffe.shared_flags import device_for, gpu_numbers, load_weights
from orchestrator.caffe.solver import state_of
from orchestrator.caffe.tools import Time
from orchestrator.inference.devices import open_devices
from orchestrator.network.executor import run_graph
from orchestrator.network.graph import Graph
from orchestrator.network.layer import Kernels, Phase
from orchestrator.network.layout import to_runtime
from orchestrator.network.prototxt import read_net, select
from orchestrator.randomness import Randomness
from orchestrator.tf import Tensor, tf
from orchestrator.training.failures import explaining_device_errors


def run(flags: Time, log: Log) -> None:
    phase: Phase = "train" if flags.phase == "TRAIN" else "test"
    feed = read_feed(select(read_net(flag_path("--model", flags.model)), phase, state_of(flags)), Finder())
    network = feed.network()
    weights = load_weights(flags.weights, network, log)
    devices = open_devices(device_for(gpu_numbers(flags.gpu)[:1], "--gpu", log))
    log.differs("whole passes are timed, not layers, on made-up samples that are already in memory.")
    with tf.device(devices.local[0]), explaining_device_errors(feed.batch_size, 1):
        forward, both = _passes(getattr(network, phase), weights, devices.kind)
        log.line("caffe.cpp:360", "Performing Forward")
        forward()
        log.line("caffe.cpp:366", "Performing Backward")
        both()
        log.line("caffe.cpp:374", "*** Benchmark begins ***")
        log.line("caffe.cpp:375", f"Testing for {flags.iterations} iterations.")
        forwards, wholes = [], []
        for number in range(1, flags.iterations + 1):
            forwards.append(_milliseconds(forward))
            wholes.append(_milliseconds(both))
            log.line("caffe.cpp:403", f"Iteration: {number} forward-backward time: {wholes[-1]:g} ms.")
    log.line("caffe.cpp:417", f"Average Forward pass: {fmean(forwards):g} ms.")
    log.line("caffe.cpp:419", f"Average Backward pass: {max(0, fmean(wholes) - fmean(forwards)):g} ms.")
    log.line("caffe.cpp:421", f"Average Forward-Backward: {fmean(wholes):g} ms.")
    log.line("caffe.cpp:423", f"Total Time: {sum(wholes):g} ms.")
    log.line("caffe.cpp:424", "*** Benchmark ends ***")


def _passes(graph: Graph, values: Mapping[str, np.ndarray], kernels: Kernels) -> list[Callable[[], Any]]:
    """The forward pass, and the forward and backward passes together. All but `data` is 0, a label that any net has."""
    random = np.random.default_rng(0)
    inputs = {
        name: to_runtime(tf.constant(random.random((graph.batch_size, *shape), np.float32) * (name == "data")))
        for name, shape in graph.inputs.items()
    }
    weights = {name: tf.constant(values[name]) for name in graph.parameters}

    def forward(weights: dict[str, Tensor], inputs: dict[str, Tensor]) -> Tensor:
        done = run_graph(graph, weights, inputs, Randomness(0, tf.constant(0, tf.int64)), kernels=kernels)
        return tf.add_n([tf.reduce_sum(done.blob(name)) for name in {*graph.outputs, *graph.loss_weights}])

    def both(weights: dict[str, Tensor], inputs: dict[str, Tensor]) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            total = forward(weights, inputs)
        return total, tape.gradient(total, weights)

    def bound(function: Callable[..., Any]) -> Callable[[], Any]:
        traced = tf.function(function, autograph=False, jit_compile=kernels == "gpu").get_concrete_function(
            weights, inputs
        )
        return lambda: traced(weights, inputs)

    return [bound(forward), bound(both)]


def _milliseconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    tf.test.experimental.sync_devices()
    return 1000 * (time.perf_counter() - began)
