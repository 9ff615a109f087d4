"""For anyone with a card: our numbers on it against the CPU's, then our speed beside Keras's and PyTorch's."""

import json
from pathlib import Path

import numpy as np

from benchmarks import training
from benchmarks.rounds import BIN, compare, output_of
from benchmarks.workloads import BACKBONES, WORKLOADS, workload
from orchestrator.workspace.journal import read_events

STEPS = 4
SETTINGS = {
    "XLA": (("solver.xla=true",), 2e-3),
    "no XLA": (("solver.xla=false",), 2e-3),
    "mixed": (("solver.xla=true", "solver.precision=mixed"), 5e-2),
}
"""Each with the share by which a loss may differ from the CPU's."""
# Adam's first updates are the gradients' signs, which would turn the last digit's noise into whole steps.
SHORT = (
    "solver.type=SGD",
    "solver.base_lr=0.001",
    "solver.batch_size=4",
    f"solver.max_iter={STEPS}",
    "solver.display=1",
)


def losses(folder: Path, *overrides: str) -> np.ndarray:
    """Of a short run. Each but the first depends on all the gradients before it."""
    command = [BIN / "run", "pipeline=bench.yaml", "force=train", "until=train", "summary=summary.json"]
    output_of(*command, *SHORT, *overrides, folder=folder)
    trained = Path(json.loads((folder / "summary.json").read_bytes())["stages"]["train"]["path"])
    return np.array([event.metrics["train/loss"] for event in read_events(trained) if event.kind == "train"])


def agreement(folder: Path, device: str) -> tuple[list[str], bool]:
    """A cell for each of the settings, and whether all are near enough."""
    exact, cells, agrees = losses(folder, "device=cpu"), [], True
    for overrides, within in SETTINGS.values():
        error = np.abs(losses(folder, f"device={device}", *overrides) / exact - 1).max()
        cells.append(f"{error:.0e}" if error <= within else f"{error:.0e} WRONG")
        agrees &= bool(error <= within)
    return cells, agrees


def main(scratch: Path, rounds: int, device: str = "gpu", names: tuple[str, ...] = (*WORKLOADS, *BACKBONES)) -> None:
    report = output_of(BIN / "orchestrator", "doctor", folder=scratch)
    print(report)
    if device == "gpu" and "GPU:0" not in report:
        raise SystemExit("There is no GPU to measure. `gpu_rehearsal` runs the same steps on the CPU.")
    numbers, speeds, agrees = [["loss against the CPU's", *SETTINGS]], [], True
    for name in names:
        folder = scratch / name
        training.write_project(workload(name, device), folder, name)
        cells, is_near = agreement(folder, device)
        numbers.append([name, *cells])
        agrees &= is_near
        for dtype in ("float32", "bfloat16"):
            contestants = training.contestants(name, folder, device, dtype)
            ours, *others = compare(f"{name} in {dtype}", "samples/s", contestants, rounds).values()
            speeds = speeds or [["samples a second", *contestants][:4]]
            rates = [ours, *others][:3]
            speeds.append([f"{name}, {dtype}", *(f"{rate:,.0f}" for rate in rates), f"{ours / max(rates[1:]):.2f}×"])
    speeds[0].append("against the faster")
    print(f"\nOn the {device.upper()}")
    for table in (numbers, speeds):
        print("", *("".join(cell.ljust(26) for cell in row).rstrip() for row in table), sep="\n")
    if not agrees:
        raise SystemExit("Some losses differ from the CPU's. Please report this table, with the lines of `doctor`.")


def rehearsal(scratch: Path, rounds: int) -> None:
    """Shows that the command works, and nothing about any GPU."""
    main(scratch, rounds, "cpu", ("mlp",))
