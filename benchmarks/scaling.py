"""How the data stages grow from 50,000 to 500,000 files, and what a rerun costs: python -m benchmarks.scaling"""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from benchmarks.rounds import BIN, seconds_of

PIPELINE = """
data: {train: train.txt}
network: {layers: {fc: {type: InnerProduct, num_output: classes}}}
solver: {max_iter: 20}
"""


def add_images(folder: Path, numbers: range) -> None:
    random = np.random.default_rng(numbers.start)
    with (folder / "train.txt").open("a") as listed:
        for number in numbers:
            name = f"{number // 1000}/{number}.png"
            (folder / name).parent.mkdir(exist_ok=True)
            cv2.imwrite(str(folder / name), random.integers(0, 256, (16, 16, 3), np.uint8))
            listed.write(f"{name} {number % 10}\n")


def private_bytes(process: psutil.Process) -> int:
    """Of the process and its workers, without mapped files, and counting pages that they share once. Linux only."""
    kilobytes = 0
    with contextlib.suppress(psutil.Error, OSError):
        for member in (process, *process.children(recursive=True)):
            usage = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
            kilobytes += sum(map(int, re.findall(r"^Pss_(?:Anon|Shmem): +(\d+)", usage, re.MULTILINE)))
    return kilobytes * 1024


def until_mean(folder: Path) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    began, peak = time.perf_counter(), 0
    with (folder / "log").open("w") as log:
        command = [BIN / "run", "pipeline=job.yaml", "until=mean", "summary=summary.json"]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            peak = max(peak, private_bytes(psutil.Process(process.pid)))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.25)  # Looking more often would take a good part of a core.
    if process.returncode:
        raise SystemExit((folder / "log").read_text())
    return time.perf_counter() - began, peak / 1e6


def listed_files(folder: Path) -> list[str]:
    return [f"{folder}/{line.split()[0]}" for line in (folder / "train.txt").read_text().splitlines()]


def evict(files: list[str]) -> None:
    """From the page cache. Their names and inodes may stay."""
    os.sync()
    for file in files:
        descriptor = os.open(file, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)


def bare_read(files: list[str]) -> float:
    """Seconds to read each file once, one after another, and do nothing with it."""
    began = time.perf_counter()
    for file in files:
        descriptor = os.open(file, os.O_RDONLY)
        os.read(descriptor, 1 << 16)
        os.close(descriptor)
    return time.perf_counter() - began


def measure(folder: Path, count: int) -> dict[str, float]:
    """A page cache that holds the smaller set and not the larger favours the smaller, so both are also evicted."""
    folder.mkdir()
    add_images(folder, range(count))
    (folder / "job.yaml").write_text(PIPELINE)
    files, seconds = listed_files(folder), {}
    seconds["as just written"], megabytes = until_mean(folder)
    shutil.rmtree(folder / "workspace")
    evict(files)
    seconds["a bare read, evicted"] = bare_read(files)
    evict(files)
    seconds["evicted"], _ = until_mean(folder)
    print(f"{count:,} files: scan, convert and mean, in at most {megabytes:.0f} MB")
    for state, taken in seconds.items():
        print(f"  {state}: {taken:.1f} s", flush=True)
    return seconds


def reruns(folder: Path, count: int) -> None:
    seconds_of(BIN / "run", "pipeline=job.yaml", folder=folder)
    print(f"  a cached rerun of all stages: {seconds_of(BIN / 'run', 'pipeline=job.yaml', folder=folder):.2f} s")
    add_images(folder, range(count, count + 10))
    again, _ = until_mean(folder)
    stage = folder / json.loads((folder / "summary.json").read_bytes())["stages"]["convert"]["path"]
    decoded = json.loads((stage / "conversion.json").read_bytes())["decoded"]
    print(f"  after adding 10 files: {again:.1f} s, {decoded} decoded", flush=True)


def main(scratch: Path, count: int = 50_000) -> None:
    small = measure(scratch / "small", count)
    reruns(scratch / "small", count)
    large = measure(scratch / "large", 10 * count)
    print("Ten times the files take this many times as long:")
    for state in small:
        print(f"  {state}: {large[state] / small[state]:.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50_000, help="The smaller number of files.")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), parser.parse_args().count)
