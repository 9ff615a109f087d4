"""`solver.base_lr: auto` against the best of a grid of rates, and the time that it adds to a command.

The test's constants were set on other networks and seeds than these.
"""

import json
import math
import shutil
import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from sklearn import datasets

from benchmarks.regularisers import fashion
from benchmarks.rounds import BIN, seconds_of
from benchmarks.tables import TABLES
from orchestrator.config.document import read_document
from orchestrator.inference.devices import open_devices
from orchestrator.inference.scoring import Scorer
from orchestrator.pipeline.plan import Plan, make_plan
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.runner import run_pipeline
from orchestrator.pipeline.stages.train import job_of
from orchestrator.training.failures import Diverged
from orchestrator.training.loop import train
from orchestrator.training.rules import RULES
from orchestrator.training.schedule import Schedule
from orchestrator.training.step import Step
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer

TARGET = 0.02
_HOPELESS = 0.05
"""The grid goes outwards from the update rule's default, by factors of 3, until a rate is this far behind its best."""


def chain(*layers: dict[str, Any]) -> dict[str, Any]:
    last = {"type": "InnerProduct", "num_output": "classes"}
    return {"layers": {f"layer{number}": layer for number, layer in enumerate([*layers, last])}}


def dense(width: int, *after: str) -> list[dict[str, Any]]:
    return [{"type": "InnerProduct", "num_output": width}, *({"type": kind} for kind in after)]


def convolution(width: int) -> list[dict[str, Any]]:
    return [{"type": "Convolution", "num_output": width, "kernel_size": 5, "stride": 2}, {"type": "ReLU"}]


FASHION = {"train": "data/test.npz", "val": "data/train.npz"}  # 5,000 and 600 images.
PROBLEMS: dict[str, dict[str, Any]] = {
    "Fashion-MNIST, CNN": {
        "data": FASHION,
        "network": chain(*convolution(8), *convolution(16)),
        "solver": {"batch_size": 32, "max_iter": 500, "lr_policy": "cosine"},
    },
    "Fashion-MNIST, BatchNorm MLP": {
        "data": FASHION,
        "network": chain(*dense(48, "BatchNorm", "Scale", "ReLU"), *dense(48, "BatchNorm", "Scale", "ReLU")),
        "solver": {"batch_size": 32, "max_iter": 600, "lr_policy": "step", "gamma": 0.1, "stepsize": 450},
    },
    "digits, unscaled, TanH": {
        "data": {"train": "digits.npz", "val": 0.3},
        "mean": {"kind": "none"},
        "transform": {"scale": 1},
        "network": chain(*dense(48, "TanH"), *dense(48, "ReLU")),
        "solver": {"batch_size": 16, "max_iter": 600},
    },
    "adult, MLP": {
        "data": {"train": str(TABLES / "adult.csv"), "val": 0.3, "columns": {"label": "income"}},
        "network": chain(*dense(32, "ReLU", "Dropout"), *dense(32, "ReLU")),
        "solver": {"batch_size": 128, "max_iter": 300},
    },
}
TIMED = {
    "mytask": ["pipeline=mytask"],
    "mytask, Adam, 300 iterations": ["pipeline=mytask", "solver.type=Adam", "solver.max_iter=300"],
}


def tested(folder: Path, content: dict[str, Any]) -> Plan:
    (path := folder / "pipeline.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    run_pipeline(read_document(path), RunOptions(workspace=folder / "workspace", until="rate"), Observer())
    return make_plan(read_document(path), Workspace.at(folder / "workspace"), Observer(), writable=False)


def against_a_grid(plan: Plan, centre: float) -> tuple[float, dict[float, float]]:
    """The validation accuracy at the chosen rate, and at each of the grid's. These runs share one compiled step."""
    devices, start = open_devices("auto"), plan.start.snapshot(plan.network, plan.pipeline.seed)
    with job_of(plan) as job:
        step, scorer = Step(job, devices, start), Scorer(job.network, job.val_preprocessing or job.preprocessing)

        def accuracy(rate: float) -> float:
            schedule = Schedule.of(job.solver.model_copy(update={"base_lr": rate, "display": 0}), len(job.train))
            try:
                train(replace(job, schedule=schedule, val=None), devices, start, None, Observer(), step)
            except Diverged:
                return 0
            assert job.val is not None
            return scorer.score(step.replicas[0].model_weights, job.task, job.val, 500).metrics["accuracy"]

        grid = {centre: accuracy(centre)}
        for direction in (1, -1):
            for distance in range(1, 7):
                rate = float(f"{centre * math.sqrt(10) ** (direction * distance):.1g}")
                grid[rate] = accuracy(rate)
                if grid[rate] < max(grid.values()) - _HOPELESS:
                    break
        return accuracy(job.solver.rate), grid


def quality(scratch: Path, rounds: int) -> None:
    fashion(scratch, np.random.default_rng(1))
    digits = datasets.load_digits()
    np.savez(scratch / "digits.npz", data=digits.data.astype(np.float32), label=digits.target)
    print(f"{'':30}{'rule':10}{'seed':>4}{'chosen':>9}{'accuracy':>10}{'best rate':>11}{'accuracy':>10}")
    gaps = []
    for name, content in PROBLEMS.items():
        for rule, seed in ((rule, seed) for rule in RULES for seed in range(1, rounds + 1)):
            solver = content["solver"] | {"type": rule, "base_lr": "auto"}
            plan = tested(scratch, content | {"seed": seed, "solver": solver})
            score, grid = against_a_grid(plan, RULES[rule].defaults["base_lr"])
            best = max(grid, key=grid.__getitem__)
            gaps.append(grid[best] - score)
            row = f"{name:30}{rule:10}{seed:4}{plan.schedule.solver.rate:9g}{score:10.3f}{best:11g}{grid[best]:10.3f}"
            print(row, flush=True)
    within = sum(gap <= TARGET + 1e-9 for gap in gaps)
    print(f"{within} of {len(gaps)} are within {TARGET}. Mean gap {np.mean(gaps):.3f}, largest {max(gaps):.3f}")


def timing(scratch: Path, rounds: int) -> None:
    """Whole commands, in turn. Conversion and MLflow's store are there already, which makes the test's share larger."""
    seconds_of(BIN / "run", "pipeline=mytask", "solver.max_iter=1", folder=scratch)
    shutil.copytree(workspace := scratch / "workspace", prepared := scratch / "prepared")

    def run(rate: object, arguments: list[str]) -> tuple[float, dict[str, Any]]:
        shutil.rmtree(workspace)
        shutil.copytree(prepared, workspace)
        seconds = seconds_of(BIN / "run", *arguments, f"solver.base_lr={rate}", "summary=summary.json", folder=scratch)
        return seconds, json.loads((scratch / "summary.json").read_bytes())

    for name, arguments in TIMED.items():
        pairs = []
        for _ in range(rounds):
            automatic, chosen = run("auto", arguments)
            named, same = run(chosen["base_lr"], arguments)
            assert same["weights_sha256"] == chosen["weights_sha256"]
            pairs.append((automatic, named))
        automatic, named = (statistics.median(each) for each in zip(*pairs, strict=True))
        print(
            f"{name:30} rate {chosen['base_lr']:g}, accuracy {chosen['metrics']['val/accuracy']:.3f}: "
            f"{automatic:.1f} s, and {named:.1f} s with the rate named. Ratio {automatic / named:.2f}",
            flush=True,
        )


def main(scratch: Path, rounds: int) -> None:
    for part in (quality, timing):
        (folder := scratch / part.__name__).mkdir()
        part(folder, rounds)
