"""How many images a second the feed gives with no step behind it, on one core and on all."""

import dataclasses
import functools
import os
import sys
import time
from contextlib import closing
from pathlib import Path

import yaml

from benchmarks import training
from benchmarks.conversion import Pictures, write_pictures
from benchmarks.rounds import compare
from orchestrator.system import all_cores

SECONDS = 3
PHOTOS = 3000
"""At 256×256 they are too many to be kept on the device."""
STORES = {
    "256×256 pixels": {"resize": 256},
    "256×256 as JPEG": {"resize": 256, "encoded": "jpg"},
    "32×32 pixels, kept on the device": {"resize": 32},
}


def rate(file: Path) -> float:
    """With a GPU's readers. The batches arrive on the GPU if there is one, and else in a tensor on the host."""
    import orchestrator
    from orchestrator.config.document import read_document
    from orchestrator.inference.devices import open_devices
    from orchestrator.pipeline.plan import make_plan
    from orchestrator.pipeline.stages.train import job_of
    from orchestrator.training.blocks import Blocks
    from orchestrator.workspace.layout import Workspace
    from orchestrator.workspace.observer import Observer

    workspace = file.parent / "workspace"
    orchestrator.run(file, {"workspace": workspace, "until": "mean"})
    plan = make_plan(read_document(file), Workspace.at(workspace), Observer(), False)
    with job_of(plan) as job:
        blocks = Blocks(job, dataclasses.replace(open_devices("auto"), kind="gpu"))
        blocks.pace(1e-3)
        with closing(blocks.stream(0)) as stream:
            next(stream)
            began, iterations = time.perf_counter(), 0
            while (seconds := time.perf_counter() - began) < SECONDS:
                iterations += len(next(stream).iterations)
    return iterations * job.solver.batch_size / seconds


def main(scratch: Path, rounds: int) -> None:
    write_pictures(Pictures(PHOTOS, (500, 375), None), scratch)
    for number, (name, convert) in enumerate(STORES.items()):
        content = {
            "data": {"train": "train.txt", "val": 0},
            "convert": convert,
            "network": {"layers": {"fc": {"type": "InnerProduct", "num_output": "classes"}}},
            "solver": {"batch_size": 64, "max_iter": 10**7, "snapshot": 0},
        }
        (file := scratch / f"{number}.yaml").write_text(yaml.safe_dump(content))
        measure = functools.partial(training.peer, sys.executable, "feed", file)
        by_cores = {f"on {count} of the cores": functools.partial(measure, count) for count in (all_cores(), 1)}
        compare(f"Feeding {name}", "images/s", by_cores, rounds)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[2])])
    print("rate", rate(Path(sys.argv[1])))
