"""Measuring contestants in turn, so that a machine's changing load falls on all alike."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

BIN = Path(sys.executable).parent
Contestants = Mapping[str, Callable[[], float]]


def caffe_tool(name: str) -> Path | None:
    home = os.environ.get("CAFFE_HOME")
    return Path(home) / "bin" / name if home else None


def output_of(*command: object, folder: Path | None = None) -> str:
    done = subprocess.run([str(part) for part in command], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    return done.stdout + done.stderr


def seconds_of(*command: object, folder: Path | None = None) -> float:
    began = time.perf_counter()
    output_of(*command, folder=folder)
    return time.perf_counter() - began


def compare(title: str, unit: str, contestants: Contestants, rounds: int) -> dict[str, float]:
    """Prints each one's median and range, and how many times faster the first is. `unit` is `s` or a rate."""
    figures: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, measure in contestants.items():
            figures[name].append(measure())
    medians = {name: statistics.median(values) for name, values in figures.items()}
    first = next(iter(medians))
    print(f"\n{title} ({unit}, {rounds} rounds)")
    for name, values in figures.items():
        ratio = medians[name] / medians[first] if unit == "s" else medians[first] / medians[name]
        against = "" if name == first else f"  {first}: {ratio:.2f}×"
        print(f"  {name:22} {medians[name]:10.5g}  ({min(values):.5g} to {max(values):.5g}){against}", flush=True)
    return medians
