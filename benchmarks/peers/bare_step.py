"""Our own step on batches that are already in memory: no store, loop, journal or MLflow."""

import sys
import time
from pathlib import Path

from benchmarks.workloads import WORKLOADS
from orchestrator.config.document import read_document
from orchestrator.inference.devices import open_devices
from orchestrator.pipeline.plan import make_plan
from orchestrator.pipeline.stages.train import job_of
from orchestrator.training.blocks import Blocks
from orchestrator.training.step import Step
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer


def main(name: str, folder: Path) -> None:
    work = WORKLOADS[name]
    plan = make_plan(read_document(folder / "bench.yaml"), Workspace.at(folder / "workspace"), Observer(), False)
    with job_of(plan) as job:
        step, blocks = (
            Step(job, open_devices("auto"), plan.start.snapshot(plan.network, 0)),
            Blocks(job, open_devices("auto")),
        )
        block = blocks.load(range(work.untimed))
    step.run(block)
    began = time.perf_counter()
    for _ in range(work.timed // work.untimed):
        step.run(block)
    seconds = time.perf_counter() - began
    print("rate", work.timed * work.batch / seconds)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
