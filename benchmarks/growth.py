"""Processor time and peak memory of a job, and of one ten times its size."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.rounds import BIN, output_of

_PIPELINE = "data: {train: table.csv}\nnetwork: {layers: {fc: {type: InnerProduct, num_output: classes}}}\n"
_RUN = [BIN / "run", "pipeline=job.yaml"]
Command = list[Path | str]


def _write_table(folder: Path, rows: int, label: Callable[[int], str]) -> None:
    values = np.random.default_rng(0).normal(size=(rows, 4)).round(3)
    lines = (f"{','.join(map(str, numbers))},{label(row)}\n" for row, numbers in enumerate(values))
    (folder / "table.csv").write_text("a,b,c,d,label\n" + "".join(lines))
    (folder / "job.yaml").write_text(_PIPELINE)


def snapshots(folder: Path, count: int) -> Command:
    _write_table(folder, 200, lambda row: str(row % 2))
    return [*_RUN, f"solver.max_iter={count}", "solver.snapshot=1", "solver.test_interval=1", "solver.batch_size=4"]


def runs_to_clean(folder: Path, count: int) -> Command:
    """Copies of one run, each as if it had started from the pipeline's name."""
    _write_table(folder, 200, lambda row: str(row % 2))
    output_of(*_RUN, "solver.max_iter=5", folder=folder)
    (first,) = folder.glob("workspace/runs/*")
    record = json.loads((first / "record.json").read_bytes())
    record["settings"]["network"]["weights"] = "job"
    for key in (f"{number:020x}" for number in range(count)):
        copy = shutil.copytree(first, first.with_name(key))
        (copy / "record.json").write_text(json.dumps(record | {"key": key}))
    return [BIN / "orchestrator", "clean"]


def classes(folder: Path, count: int) -> Command:
    _write_table(folder, 3 * count, lambda row: f"c{row % count}")
    return [*_RUN, "solver.max_iter=5"]


def tags(folder: Path, count: int) -> Command:
    _write_table(folder, 2 * count, lambda row: f"t{row % count};t{7 * row % count}")
    return [*_RUN, "data.task=multilabel", "until=mean"]


def main(scratch: Path) -> None:
    for job, size in ((snapshots, 200), (runs_to_clean, 100), (classes, 2000), (tags, 1000)):
        for count in (size, 10 * size):
            (folder := scratch / f"{job.__name__}{count}").mkdir()
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            _, status, usage = os.wait4(subprocess.Popen(job(folder, count), cwd=folder, **quiet).pid, 0)
            seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
            print(f"{count:,} {job.__name__}: {seconds:.1f} s, {megabytes:,.0f} MB, status {status}", flush=True)
