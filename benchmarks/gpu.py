"""For anyone with a card: our numbers on it against the CPU's, then our speed beside Keras's and PyTorch's."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import training
from benchmarks.rounds import BIN, compare, output_of
from benchmarks.workloads import BACKBONES, WORKLOADS, workload
from orchestrator.config.document import read_document
from orchestrator.inference.devices import open_devices
from orchestrator.pipeline.plan import make_plan
from orchestrator.training.precision import compute_dtype
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import list_snapshots, read_snapshot

STEPS = 3
SETTINGS = {
    "XLA": (("solver.xla=true",), 0.02),
    "no XLA": (("solver.xla=false",), 0.02),
    "mixed": (("solver.xla=true", "solver.precision=mixed"), 0.5),
}
"""Each with the share by which it may differ from the CPU. A device that learns nothing differs by 1."""
# Adam's first updates are the gradients' signs, which would turn the last digit's noise into whole steps.
SHORT = ("solver.type=SGD", "solver.batch_size=8", f"solver.max_iter={STEPS}", "solver.snapshot=1", "data.val=0.05")


class Learned(NamedTuple):
    change: np.ndarray
    """Of the weights and biases, from the first update to the last."""
    val_loss: float


def learned(folder: Path, *overrides: str) -> Learned:
    summary = training.trained_anew(folder, *SHORT, *overrides)
    snapshots = list_snapshots(Path(summary["stages"]["train"]["path"]))
    first, last = (read_snapshot(snapshots[iteration]).weights for iteration in (1, STEPS))
    changes = [(last[name] - first[name]).ravel() for name in sorted(first) if name.endswith(("weight", "bias"))]
    return Learned(np.concatenate(changes), summary["metrics"]["val/loss"])


def difference(exact: Learned, folder: Path, *overrides: str) -> float:
    found = learned(folder, *overrides)
    of_change = np.linalg.norm(found.change - exact.change) / np.linalg.norm(exact.change)
    return float(np.max([of_change, abs(found.val_loss / exact.val_loss - 1)]))


def or_nan(measure: Callable[[], float]) -> float:
    """One failure must not cost the whole table."""
    try:
        return measure()
    except SystemExit as failure:
        print(failure, flush=True)
        return math.nan


def numbers_row(folder: Path, device: str) -> list[str]:
    exact, cells = learned(folder, "device=cpu"), []
    for overrides, within in SETTINGS.values():
        error = or_nan(functools.partial(difference, exact, folder, f"device={device}", *overrides))
        cells.append(f"{error:.0e}" if error <= within else f"{error:.0e} WRONG")
    return cells


def dtypes_on(device: str, folder: Path) -> list[str]:
    """float32, and what `solver.precision=mixed` comes to there if that is another."""
    plan = make_plan(read_document(folder / "bench.yaml"), Workspace.at(folder / "workspace"), Observer(), False)
    devices = open_devices(device)
    return list(dict.fromkeys(["float32", compute_dtype("mixed", plan.network.train, devices, devices.kind)]))


def speed_row(name: str, folder: Path, device: str, dtype: str, rounds: int) -> list[str]:
    known = training.contestants(name, folder, device, dtype)
    contestants = {who: functools.partial(or_nan, measure) for who, measure in known.items() if who != "Caffe"}
    ours, *peers = [*compare(f"{name} in {dtype}", "samples/s", contestants, rounds).values(), math.nan][:3]
    rates = ["-" if math.isnan(rate) else f"{rate:,.0f}" for rate in (ours, *peers)]
    return [f"{name}, {dtype}", *rates, f"{ours / np.fmax(*peers):.2f}×"]


def main(scratch: Path, rounds: int, device: str = "gpu", names: tuple[str, ...] = (*WORKLOADS, *BACKBONES)) -> None:
    print(report := output_of(BIN / "orchestrator", "doctor", folder=scratch))
    if device == "gpu" and "GPU:0" not in report:
        raise SystemExit("There is no GPU to measure. `gpu_rehearsal` takes the same steps on the CPU.")
    numbers = [["difference from the CPU", *SETTINGS]]
    speeds = [["samples a second", "orchestrator", "Keras", "PyTorch", "against the faster"]]
    for name in names:
        training.write_project(workload(name, device), folder := scratch / name, name)
        numbers.append([name, *numbers_row(folder, device)])
        speeds += [speed_row(name, folder, device, dtype, rounds) for dtype in dtypes_on(device, folder)]
    print(f"\nOn the {device.upper()}")
    for table in (numbers, speeds):
        print("", *(f"{row[0]:26}" + "".join(f"{cell:>20}" for cell in row[1:]) for row in table), sep="\n")
    if any("WRONG" in cell for row in numbers for cell in row):
        raise SystemExit("Some numbers differ from the CPU's. Please report the table, with the lines of `doctor`.")


def rehearsal(scratch: Path, rounds: int) -> None:
    """Shows that the command works, and nothing about any GPU."""
    main(scratch, rounds, "cpu", ("mlp",))
