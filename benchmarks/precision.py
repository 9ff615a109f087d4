"""What bfloat16 does to accuracy."""

from pathlib import Path

import numpy as np

from benchmarks.regularisers import fashion
from benchmarks.rounds import BIN, output_of, summary_of
from orchestrator.inference.devices import processor_has_bfloat16


def score(folder: Path, seed: int, precision: str, metric: str, *words: str) -> float:
    return summary_of(f"seed={seed}", f"solver.precision={precision}", *words, folder=folder)["metrics"][metric]


def main(scratch: Path, rounds: int) -> None:
    if not processor_has_bfloat16():
        print("This processor has no bfloat16, so there is nothing to compare.")
        return
    fashion(scratch, np.random.default_rng(0))
    output_of(BIN / "orchestrator", "init", "data", folder=scratch)
    jobs = {
        "Fashion-MNIST, 600 images": ("test/accuracy", "pipeline=pipeline.yaml", "solver.epochs=20"),
        "shapes, a U-Net": ("val/miou", "pipeline=shapes"),
    }
    print(f"Means of {rounds} seeds in float32, and bfloat16's change with its standard error")
    for name, job in jobs.items():
        exact, short = ([score(scratch, seed, each, *job) for seed in range(rounds)] for each in ("float32", "mixed"))
        changes = np.subtract(short, exact)
        error = np.std(changes, ddof=1) / rounds**0.5
        print(f"{name:28}{job[0]:16}{np.mean(exact):.4f}   {changes.mean():+.4f} ± {error:.4f}", flush=True)
