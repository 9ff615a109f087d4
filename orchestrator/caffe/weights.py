"""`--weights`: loading the files, and saying what they leave out."""

import numpy as np

from orchestrator.caffe.log import Log
from orchestrator.caffe.paths import flag_paths
from orchestrator.network.build import Network
from orchestrator.network.weights import Pretrained, initial_weights
from orchestrator.pipeline.start import load_in_order
from orchestrator.workspace.observer import Observer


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
