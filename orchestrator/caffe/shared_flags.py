"""`--gpu` and `--weights`, which several tools take."""

import numpy as np

from orchestrator.caffe.log import Log
from orchestrator.caffe.paths import flag_paths
from orchestrator.network.build import Network
from orchestrator.network.weights import Pretrained, initial_weights
from orchestrator.pipeline.start import load_in_order
from orchestrator.tf import tf
from orchestrator.workspace.observer import Observer


def gpu_numbers(request: str) -> list[int]:
    """`request` is --gpu's text. `all` counts as one where there is none."""
    if request == "all":
        return list(range(max(1, len(tf.config.list_physical_devices("GPU")))))
    return sorted({int(number) for number in request.split(",") if number})


def device_for(numbers: list[int], asked_by: str, log: Log) -> str:
    if numbers and tf.config.list_physical_devices("GPU"):
        log.line("caffe.cpp:218", "Using GPUs " + ", ".join(map(str, numbers)))
        return "gpu:" + "+".join(map(str, numbers))
    if numbers:
        log.differs(f"{asked_by} asks for a GPU and there is none, so the CPU is used; `orchestrator doctor` says why.")
    log.line("caffe.cpp:211", "Use CPU.")
    return "cpu"


def load_weights(flag: str, network: Network, log: Log) -> dict[str, np.ndarray]:
    weights = initial_weights(network, seed=0)
    if paths := flag_paths("--weights", flag):
        pretrained = load_in_order(paths, network)
        tell_unfilled(pretrained, log)
        weights |= pretrained.weights
    return weights


def tell_unfilled(pretrained: Pretrained, log: Log) -> None:
    for name in pretrained.unused:
        log.line("net.cpp:744", f"Ignoring source layer {name}")
    warn_of_unfilled(pretrained, log)


def warn_of_unfilled(pretrained: Pretrained, observer: Observer) -> None:
    if pretrained.fresh:
        observer.warn(
            "These layers are not in the weights, and keep their fillers' values: " + ", ".join(pretrained.fresh)
        )
