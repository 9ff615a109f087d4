"""Kills a run at seeded random moments of each stage, gives the same command again, and compares the results."""

import json
import random
import shutil
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.rounds import BIN, output_of

COMMAND = [BIN / "run", "pipeline=mytask", "solver.max_iter=200", "solver.snapshot=50", "summary=summary.json"]
STRETCHES = ("start", "scan", "convert", "mean", "train", "evaluate", "export", "publishing")
"""Each begins when the folder of its name appears; the last, when export's is whole."""


def has_begun(stretch: str, folder: Path) -> bool:
    if stretch == "publishing":
        return any(path.suffix != ".partial" for path in folder.glob("workspace/export/*"))
    return stretch == "start" or (folder / "workspace" / stretch).exists()


def follow(process: subprocess.Popen[bytes], folder: Path, stretch: str) -> float:
    while not has_begun(stretch, folder) and process.poll() is None:
        time.sleep(0.001)
    return time.monotonic()


def result(folder: Path) -> tuple[object, ...]:
    summary = json.loads((folder / "summary.json").read_bytes())
    with closing(sqlite3.connect(folder / "workspace/mlflow.db")) as store:
        runs = store.execute("select status, run_uuid = ? from runs", [summary["run_id"]]).fetchall()
        curves = "select key, step, value from metrics where key like '%/%' order by key, step"
        points = store.execute(curves).fetchall()
        models = store.execute("select count(*) from logged_models").fetchall()
    artifacts = sorted(path.name for path in folder.glob("workspace/mlartifacts/**/*") if path.is_file())
    return summary["weights_sha256"], runs, points, models, artifacts, list(folder.rglob("*.partial*"))


def main(scratch: Path, kills: int) -> None:
    folder = scratch / "kills"
    folder.mkdir()
    output_of(*COMMAND, folder=folder)  # Warms the caches, so that the timed run is like those to come.
    expected = result(folder)
    shutil.rmtree(folder / "workspace")
    with subprocess.Popen(COMMAND, cwd=folder, stderr=subprocess.DEVNULL) as process:
        moments = [follow(process, folder, stretch) for stretch in STRETCHES]
    moments.append(time.monotonic())

    chance, same, landed = random.Random(0), 0, Counter[str]()
    while landed.total() < kills:
        shutil.rmtree(folder / "workspace")
        index = landed.total() % len(STRETCHES)
        with subprocess.Popen(COMMAND, cwd=folder, stderr=subprocess.DEVNULL) as process:
            follow(process, folder, STRETCHES[index])
            time.sleep(chance.uniform(0, moments[index + 1] - moments[index]))
            process.kill()
        if process.returncode == 0:
            continue
        stretch = next(stretch for stretch in reversed(STRETCHES) if has_begun(stretch, folder))
        landed[stretch] += 1
        output_of(*COMMAND, folder=folder)
        found = result(folder)
        same += found == expected
        if found != expected:
            print(
                f"  after a kill in {stretch}:",
                [ours for ours, wanted in zip(found, expected, strict=True) if ours != wanted],
            )
    print(f"\n{same} of {kills} killed runs ended identically. Kills by stage: {dict(landed)}")
