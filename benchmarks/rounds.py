"""Measuring contestants in turn, so that a machine's changing load falls on all alike."""

import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

BIN = Path(sys.executable).parent
Contestants = Mapping[str, Callable[[], float]]


def caffe_tool(name: str) -> Path | None:
    home = os.environ.get("CAFFE_HOME")
    return Path(home) / "bin" / name if home else None


def older_checkout() -> Path | None:
    """OLDER_CHECKOUT is the folder of another version's source, which runs with this one's libraries."""
    if "OLDER_CHECKOUT" not in os.environ:
        return None
    if not ((older := Path(os.environ["OLDER_CHECKOUT"]).absolute()) / "orchestrator/cli").is_dir():
        raise SystemExit(f"OLDER_CHECKOUT is {older}, which is no checkout.")
    return older


def from_empty(folder: Path, pipeline: str, checkout: Path | None = None) -> float:
    """The seconds of a bundled pipeline's whole run. It prints the accuracy."""
    shutil.rmtree(folder / "workspace", ignore_errors=True)
    source = ["env", f"PYTHONPATH={checkout}"] if checkout else []
    seconds = seconds_of(*source, BIN / "run", f"pipeline={pipeline}", "summary=summary.json", folder=folder)
    accuracy = json.loads((folder / "summary.json").read_bytes())["metrics"]["val/accuracy"]
    print(f"  {'the older' if checkout else 'this version'}: {accuracy:.4f} in {seconds:.1f} s", flush=True)
    return seconds


def beside_older(folder: Path, pipeline: str, rounds: int) -> None:
    contestants = {"this version": functools.partial(from_empty, folder, pipeline)}
    if older := older_checkout():
        contestants["the older"] = functools.partial(from_empty, folder, pipeline, older)
    compare(f"run pipeline={pipeline}, from an empty workspace", "s", contestants, rounds)


def output_of(*command: object, folder: Path | None = None) -> str:
    done = subprocess.run([str(part) for part in command], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout + done.stderr


def summary_of(*words: object, folder: Path) -> dict[str, Any]:
    """Of `run` with these words."""
    output_of(BIN / "run", *words, "summary=summary.json", folder=folder)
    return json.loads((folder / "summary.json").read_bytes())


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
