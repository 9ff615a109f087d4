"""Training speed: the whole product, with its store, transform and tracking, beside the peers."""

import functools
import os
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks import caffe_project
from benchmarks.rounds import Contestants, caffe_tool, compare, output_of, summary_of
from benchmarks.stores import write_store
from benchmarks.workloads import BACKBONES, CLASSES, FINE_TUNING, SOLVER, WORKLOADS, Workload, workload
from orchestrator.inference.devices import processor_has_bfloat16
from orchestrator.workspace.journal import read_events

ROOT = Path(__file__).parent.parent


def write_project(work: Workload, folder: Path, preset: str | None = None) -> None:
    """One LMDB of noise, and the same net over it for us and for Caffe."""
    random = np.random.default_rng(0)
    samples = ((random.integers(0, 256, work.shape, np.uint8), index % CLASSES) for index in range(work.samples))
    write_store(folder / "train_lmdb", samples)
    crop = {"crop_size": work.crop, "mirror": True} if work.crop else {}
    layers = {f"l{number}": dict(layer) for number, layer in enumerate(work.layers)}
    pipeline = {
        "data": {"train": "train_lmdb", "val": 0},
        "mean": {"values": 128},
        "transform": {"scale": 1 / 256, **crop},
        "network": {"layers": layers} if layers else {"preset": preset, "weights": "none"},
        "solver": {
            **(SOLVER if layers else FINE_TUNING),
            "batch_size": work.batch,
            "snapshot": 0,
            "display": work.untimed,
        },
    }
    # The timed stretch ends before the last iteration, whose event waits for the final snapshot's copy.
    pipeline["solver"]["max_iter"] = work.untimed + work.timed + 1
    (folder / "bench.yaml").write_text(yaml.safe_dump(pipeline, sort_keys=False))
    if not layers:
        return

    transform = caffe_project.fields({"scale": 1 / 256, "mean_value": 128, **crop}).lower()
    data = caffe_project.data_layer(folder / "train_lmdb", work.batch, transform)
    (folder / "net.prototxt").write_text(data + caffe_project.computing_layers(work.layers))
    steps = work.timed // 2
    solver = {**SOLVER, "net": '"net.prototxt"', "lr_policy": '"fixed"', "max_iter": steps + 2, "display": 1}
    (folder / "solver.prototxt").write_text(
        caffe_project.fields(solver) + " solver_mode: CPU snapshot_after_train: false"
    )


def trained_anew(folder: Path, *overrides: str) -> dict[str, Any]:
    """The summary, of a project that is written."""
    return summary_of("pipeline=bench.yaml", "force=train", "until=train", *overrides, folder=folder)


def ours(work: Workload, folder: Path, *overrides: str) -> float:
    trained = Path(trained_anew(folder, *overrides)["stages"]["train"]["path"])
    times = {event.iteration: event.time for event in read_events(trained) if event.kind == "train"}
    return work.timed * work.batch / (times[work.untimed + work.timed] - times[work.untimed])


def caffe(work: Workload, folder: Path) -> float:
    log, steps = output_of(caffe_tool("caffe"), "train", "-solver", "solver.prototxt", folder=folder), work.timed // 2
    first, last = (caffe_project.time_of(log, rf"Iteration {iteration} \(") for iteration in (1, steps + 1))
    return steps * work.batch / (last - first)


def peer(python: str, module: str, *arguments: object) -> float:
    output = output_of(python, "-m", f"benchmarks.{module}", *arguments, folder=ROOT)
    return float(re.findall(r"^rate (\S+)", output, re.MULTILINE)[0])


def contestants(name: str, folder: Path, device: str, dtype: str) -> Contestants:
    """Over a project that is written."""
    work, precision = workload(name, device), "float32" if dtype == "float32" else "mixed"
    found = {
        "orchestrator": functools.partial(ours, work, folder, f"device={device}", f"solver.precision={precision}"),
        "Keras fit": functools.partial(peer, sys.executable, "peers.keras_fit", name, device, dtype),
    }
    if torch_python := os.environ.get("TORCH_PYTHON"):
        found["PyTorch eager"] = functools.partial(peer, torch_python, "peers.torch_eager", name, device, dtype)
    if caffe_tool("caffe") and work.layers and (device, dtype) == ("cpu", "float32"):
        found["Caffe"] = functools.partial(caffe, work, folder)
    return found


def main(scratch: Path, rounds: int, names: tuple[str, ...] = tuple(WORKLOADS)) -> None:
    for name in names:
        work, folder = workload(name, "cpu"), scratch / name
        write_project(work, folder, name)
        for dtype in ("float32", "bfloat16")[: 2 if name in BACKBONES else 1]:
            title = f"Training {name} in {dtype}, batch {work.batch}"
            if dtype == "float32" or processor_has_bfloat16():
                compare(title, "samples/s", contestants(name, folder, "cpu", dtype), rounds)
            else:
                print(f"\n{title}: left out, since this processor lacks it, and `mixed` is float32 here")


def fine_tuning(scratch: Path, rounds: int) -> None:
    main(scratch, rounds, tuple(BACKBONES))
