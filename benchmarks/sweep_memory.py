"""Memory over a sweep of tiny trials in one process: python benchmarks/sweep_memory.py [TRIALS]"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil


def resident_at_each_trial(trials: int) -> list[tuple[float, float]]:
    """Megabytes of the command, and of its children (MLflow's), as each trial starts."""
    overrides = ["pipeline=mytask", f"seed=range({trials})", "solver.max_iter=10", "device=cpu"]
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("run"), "-m", *overrides]
        with psutil.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as sweep:
            readings = [
                (sweep.memory_info().rss / 1e6, sum(child.memory_info().rss for child in sweep.children()) / 1e6)
                for line in sweep.stderr
                if line.startswith("Trial ")
            ]
        if sweep.wait():
            sys.exit("The sweep failed.")
    return readings


def main() -> None:
    readings = resident_at_each_trial(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
    print("before trial  command (MB)  MLflow's process (MB)")
    for number, (own, children) in enumerate(readings, 1):
        print(f"{number:12}  {own:12.0f}  {children:21.0f}")
    settled = [own for own, _ in readings[len(readings) // 3 :]]
    growth = statistics.linear_regression(range(len(settled)), settled).slope
    print(f"Growth after the first third: {growth:.1f} MB a trial")


if __name__ == "__main__":
    main()
