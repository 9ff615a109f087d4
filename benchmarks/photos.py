"""`init` and `run` on sets of photos, with nothing edited, beside logistic regression on a frozen DINOv2-small.

PHOTO_SETS may name another folder of sets, each laid out as {train,val}/CLASS/*.jpg.
"""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import yaml
from sklearn.linear_model import LogisticRegression

from benchmarks.rounds import BIN, compare, older_checkout, summary_of
from orchestrator.formats.feature_file import map_records, record_type

SETS = Path(os.environ.get("PHOTO_SETS") or Path(__file__).parents[2] / "shared/samples/photos").absolute()
EVERYDAY, UNUSUAL = "fruit", "solar-cells"
STRENGTHS = (0.01, 0.1, 1, 10)
PROBE = {"convert": {"resize": 224}, "network": {"preset": "dinov2_small", "freeze": "pool"}}
POOLED, OF_LAST_BLOCK = 8 * 384, 2 * 384
"""`pool` ends with the last block's class token and mean patch token, which are the probe's."""
HEADS = ["solver.base_lr=0.0003,0.001,0.003,0.01", "solver.batch_size=32,64,128"]


class Job(NamedTuple):
    seconds: float
    gigabytes: float
    expected: str
    accuracy: float
    """Of a sweep, the best."""

    def __str__(self) -> str:
        return f"{self.accuracy:.3f} in {self.seconds:.0f} s and {self.gigabytes:.2f} GB"


def watched(command: list[Path | str], folder: Path, checkout: str | None) -> tuple[str, float]:
    """Its output, and the most gigabytes that it and its children held together, with their mapped files."""
    log, peak = folder / "output.txt", 0
    environment = os.environ | ({"PYTHONPATH": checkout} if checkout else {})
    with log.open("w") as output:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{log.read_text()[-3000:]}")
    return log.read_text(), peak / 1e9


def whole_job(photos: Path, folder: Path, *words: str, checkout: str | None = None) -> Job:
    """From an empty workspace. `words` are given to `run`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    began = time.perf_counter()
    said, _ = watched([BIN / "orchestrator", "init", photos], folder, checkout)
    _, peak = watched([BIN / "run", *words, "pipeline=pipeline.yaml", "summary=summary.json"], folder, checkout)
    seconds, summary = time.perf_counter() - began, json.loads((folder / "summary.json").read_bytes())
    accuracy = max(each["metrics"]["val/accuracy"] for each in (summary if isinstance(summary, list) else [summary]))
    expected = re.search(r"should take about (\S+ \w+)", said)
    return Job(seconds, peak, expected[1] if expected else "", accuracy)


def probe(folder: Path) -> list[float]:
    """In the job's own workspace, so that features which it has kept are not computed again."""
    data = yaml.safe_load((folder / "pipeline.yaml").read_bytes())["data"]
    (folder / "probe.yaml").write_text(yaml.safe_dump({"data": data} | PROBE))
    stages = summary_of("pipeline=probe.yaml", "until=features", folder=folder)["stages"]
    with Path(stages["scan"]["path"], "samples.csv").open(encoding="utf-8") as listed:
        rows = list(csv.DictReader(listed))

    def kept(split: str) -> tuple[np.ndarray, list[str]]:
        (path,) = Path(stages["features"]["path"]).glob(f"{split}.*")
        features = map_records(path, record_type(1, POOLED))["values"][:, 0, -OF_LAST_BLOCK:]
        return np.array(features), [row["label"] for row in rows if row["split"] == split]

    train, val = kept("train"), kept("val")
    return [LogisticRegression(C=strength, max_iter=5000).fit(*train).score(*val) for strength in STRENGTHS]


def main(scratch: Path, rounds: int) -> None:
    print(f"\nValidation accuracy. The probe has C = {', '.join(map(str, STRENGTHS))}")
    ours, best = [], []
    for photos in sorted(path for path in SETS.iterdir() if path.is_dir()):
        job = whole_job(photos, scratch / photos.name)
        scores = probe(scratch / photos.name)
        probed = ", ".join(f"{score:.3f}" for score in scores)
        print(f"  {photos.name:14}{job}; `init` expected {job.expected}; the probe: {probed}", flush=True)
        ours.append(job.accuracy)
        best.append(max(scores))
    print(f"  {'mean':14}{np.mean(ours):.3f}; the probe at its best: {np.mean(best):.3f}")


def _timed(name: str, folder: Path, *words: str, checkout: str | None = None) -> float:
    job = whole_job(SETS / EVERYDAY, folder, *words, checkout=checkout)
    print(f"  {name}: {job}", flush=True)
    return job.seconds


def against_older(scratch: Path, rounds: int) -> None:
    if not (older := older_checkout()):
        raise SystemExit("Set OLDER_CHECKOUT to a checkout of the version to compare with.")
    contestants = {
        "this version": lambda: _timed("this version", scratch / "job"),
        "the older": lambda: _timed("the older", scratch / "job", checkout=str(older)),
    }
    compare(f"`init` and `run` on {EVERYDAY}", "s", contestants, rounds)


def sweep(scratch: Path, rounds: int) -> None:
    contestants = {
        "one run": lambda: _timed("one run", scratch / "job"),
        "12 heads": lambda: _timed("12 heads", scratch / "job", "-m", *HEADS),
    }
    compare(f"From an empty workspace, on {EVERYDAY}", "s", contestants, rounds)


def longer(scratch: Path, rounds: int) -> None:
    """The longer recipe is the first that the written file suggests."""
    print(f"\n{UNUSUAL}\n  frozen: {whole_job(SETS / UNUSUAL, scratch / 'frozen')}", flush=True)
    suggested = re.findall(r"^#   run pipeline=\S+ (.*)", (scratch / "frozen/pipeline.yaml").read_text(), re.MULTILINE)
    overrides = shlex.split(suggested[0])
    print(f"  {shlex.join(overrides)}: {whole_job(SETS / UNUSUAL, scratch / 'longer', *overrides)}")
