"""What a larger store, and one that is not in the page cache, cost training."""

import dataclasses
import functools
import os
import subprocess
import time
from pathlib import Path

import psutil

from benchmarks import training
from benchmarks.rounds import BIN, compare
from benchmarks.workloads import WORKLOADS, Workload


def peak_megabytes(folder: Path) -> float:
    """Of the training process, mapped files aside."""
    command, peak = [BIN / "run", "pipeline=bench.yaml", "until=train"], 0
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = psutil.Process(process.pid).memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.05)
    return peak / 1e6


def from_store(work: Workload, folder: Path, *, cached: bool) -> float:
    with (folder / "train_lmdb/data.mdb").open("rb") as store:
        if cached:
            while store.read(1 << 24):
                pass
        else:
            os.fsync(store.fileno())
            os.posix_fadvise(store.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return training.ours(work, folder)


def main(scratch: Path, rounds: int) -> None:
    print("\nPeak memory over one epoch of a one-layer net on 3×32×32 images, mapped files aside")
    for samples in (50_000, 500_000):
        work = dataclasses.replace(WORKLOADS["cifar10_quick"], samples=samples, timed=samples // 100)
        folder = scratch / str(samples)
        training.write_project(dataclasses.replace(work, layers=work.layers[-1:]), folder)
        print(f"  {samples:7,} samples: {peak_megabytes(folder):.0f} MB", flush=True)

    folder = scratch / "cold"
    work = dataclasses.replace(WORKLOADS["cifar10_quick"], samples=500_000, untimed=10, timed=100)
    training.write_project(work, folder)
    contestants = {
        "in the page cache": functools.partial(from_store, work, folder, cached=True),
        "from the disk": functools.partial(from_store, work, folder, cached=False),
    }
    compare("cifar10_quick on a store of 2 GB, its first 110 batches", "samples/s", contestants, rounds)
