"""A search of 16 trials against a grid of 16 over the same rates and batch sizes: best accuracy, and iterations.

python -m benchmarks search; each round is a seed, of the weights and of the search.
"""

import gzip
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import orchestrator
from benchmarks.fashion import DATA
from benchmarks.tables import TABLES
from orchestrator.api import PipelineLike

RATES, BATCHES, TRIALS = (1e-5, 1), [16, 64], 16
MARGIN, SHARE = 0.01, 0.5


def digits(folder: Path) -> PipelineLike:
    """A small convolutional net; SGD with steps; 600 iterations."""
    return "mytask"


def adult(folder: Path) -> PipelineLike:
    """A table with categories; AdamW at a fixed rate; 400 iterations."""
    return {
        "data": {"train": TABLES / "adult.csv", "columns": {"label": "income"}, "val": 0.3},
        "network": {"preset": "tabular"},
        "solver": {"type": "AdamW", "max_iter": 400, "monitor": "val/accuracy"},
    }


def fashion(folder: Path) -> PipelineLike:
    """2,000 images; Nesterov with a cosine; 5 epochs, so that the small batch takes four times the iterations."""

    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((DATA / name).read_bytes()), np.uint8, offset=header)

    images, labels = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28), read("train-labels-idx1-ubyte.gz", 8)
    for name, rows in (("train", slice(2000)), ("val", slice(2000, 4000))):
        np.savez(folder / f"{name}.npz", data=images[rows], label=labels[rows])
    layers = {
        "conv1": {"type": "Convolution", "num_output": 16, "kernel_size": 5, "stride": 2},
        "relu1": {"type": "ReLU"},
        "conv2": {"type": "Convolution", "num_output": 32, "kernel_size": 3, "stride": 2},
        "relu2": {"type": "ReLU"},
        "fc": {"type": "InnerProduct", "num_output": "classes"},
    }
    return {
        "data": {"train": folder / "train.npz", "val": folder / "val.npz"},
        "network": {"layers": layers},
        "solver": {"type": "Nesterov", "lr_policy": "cosine", "epochs": 5},
    }


PIPELINES: list[Callable[[Path], PipelineLike]] = [digits, adult, fashion]


def best_and_iterations(pipeline: PipelineLike, rates: Any, overrides: dict[str, Any]) -> tuple[float, int]:
    """A trial that diverged counts as far as it came, in the grid too."""
    trials = orchestrator.sweep(pipeline, {"solver.base_lr": rates, "solver.batch_size": BATCHES}, overrides)
    return trials[0].metrics["val/accuracy"], sum(trial.iterations or 0 for trial in trials)


def main(scratch: Path, rounds: int, pipelines: list[Callable[[Path], PipelineLike]] = PIPELINES) -> None:
    listed = [float(f"{rate:.3g}") for rate in np.geomspace(*RATES, TRIALS // len(BATCHES))]
    print("pipeline  seed    grid  search  difference  share of the iterations")
    for write in pipelines:
        pipeline, found = write(scratch), []
        for seed in range(rounds):
            shared = {"seed": seed, "until": "train", "workspace": scratch / f"{write.__name__}-{seed}"}
            searched, spent = best_and_iterations(pipeline, f"tag(log,interval{RATES})", shared | {"trials": TRIALS})
            best, whole = best_and_iterations(pipeline, listed, shared)
            found.append((difference := searched - best, share := spent / whole))
            print(f"{write.__name__:8}{seed:6}{best:8.4f}{searched:8.4f}{difference:+12.4f}{share:8.2f}", flush=True)
        met = sum(difference >= -MARGIN and share <= SHARE for difference, share in found)
        difference, share = map(statistics.fmean, zip(*found, strict=True))
        print(f"{write.__name__:8}{'mean':>6}{difference:+28.4f}{share:8.2f}   both targets met in {met} of {rounds}")
