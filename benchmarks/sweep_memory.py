"""Memory over a search of tiny trials in one process: python benchmarks/sweep_memory.py [TRIALS]"""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil


def resident_at_each_trial(trials: int) -> list[tuple[float, float, float]]:
    """Megabytes of the command, and of its children (MLflow's), and its processor time, as each trial starts."""
    rates = "solver.base_lr=tag(log,interval(1e-5,1e3))"  # Some trials finish, some are pruned and some diverge.
    overrides = [
        "pipeline=mytask",
        rates,
        "solver.batch_size=8,16",
        f"trials={trials}",
        "solver.max_iter=18",
        "device=cpu",
    ]
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("run"), "-m", *overrides]
        with psutil.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as sweep:
            readings = [
                (
                    sweep.memory_info().rss / 1e6,
                    sum(child.memory_info().rss for child in sweep.children()) / 1e6,
                    sum(sweep.cpu_times()[:2]),
                )
                for line in sweep.stderr
                if re.match(r"Trial \d+ of ", line)
            ]
        if sweep.wait():
            sys.exit("The sweep failed.")
    return readings


def main() -> None:
    readings = resident_at_each_trial(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
    print("before trial  command (MB)  MLflow's process (MB)  seconds")
    for number, (own, children, seconds) in list(enumerate(readings, 1))[:: max(1, len(readings) // 20)]:
        print(f"{number:12}  {own:12.0f}  {children:21.0f}  {seconds:7.0f}")
    settled = [own for own, _, _ in readings[len(readings) // 3 :]]
    growth = statistics.linear_regression(range(len(settled)), settled).slope
    print(f"Growth after the first third: {growth:.2f} MB a trial")


if __name__ == "__main__":
    main()
