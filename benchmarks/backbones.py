"""Each backbone's forward pass in float32 at 224 pixels, beside PyTorch's eager one at two batch sizes.

PyTorch takes part if TORCH_PYTHON names a Python with `timm` and `transformers`.
"""

import functools
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.rounds import compare, output_of
from orchestrator.inference.features import BATCHES_AT_ONCE
from orchestrator.inference.feed import prefetched
from orchestrator.labels import LabelMap
from orchestrator.network.build import build_network
from orchestrator.network.executor import run_graph
from orchestrator.network.options import NetworkOptions
from orchestrator.network.presets import PRESETS
from orchestrator.network.weights import initial_weights, load_pretrained, weights_file
from orchestrator.tasks.task import task_of
from orchestrator.tf import tf

IMAGES, BATCH_SIZE, THEIR_BATCH_SIZES = 64, 4, (8, 32)
PEER = Path(__file__).parent / "peers" / "backbones_torch.py"


def ours(preset: str, address: str) -> Callable[[], float]:
    """As the `features` stage runs it."""
    task = task_of(LabelMap(task="classify", labels=("a", "b")))
    network = build_network(NetworkOptions(preset=preset), {"data": (3, 224, 224)}, task, BATCH_SIZE)
    loaded = load_pretrained(weights_file(address, download=True), network).weights
    weights = {name: tf.constant(values) for name, values in initial_weights(network, 0, loaded).items()}
    batch = tf.constant(np.random.default_rng(0).standard_normal((BATCH_SIZE, 224, 224, 3), np.float32))

    @tf.function(autograph=False)
    def forward(images):
        return run_graph(network.deploy, weights, {"data": images}, kernels="cpu").blob("pool")

    def rate() -> float:
        forward(batch).numpy()
        began = time.perf_counter()
        list(prefetched(lambda _: forward(batch).numpy(), range(IMAGES // BATCH_SIZE), BATCHES_AT_ONCE))
        return IMAGES / (time.perf_counter() - began)

    return rate


def theirs(python: str, address: str, batch_size: int) -> float:
    said = output_of(python, PEER, "speed", address.removeprefix("hf://"), batch_size, IMAGES // batch_size)
    return float(said.splitlines()[0])


def main(scratch: Path, rounds: int) -> None:
    for preset in PRESETS:
        if address := PRESETS[preset]().weights:
            contestants = {"orchestrator": ours(preset, address)}
            if python := os.environ.get("TORCH_PYTHON"):
                for size in THEIR_BATCH_SIZES:
                    contestants[f"PyTorch, batch of {size}"] = functools.partial(theirs, python, address, size)
            compare(f"{preset}, forward", "images/s", contestants, rounds)
