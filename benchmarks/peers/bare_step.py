"""Our own step on batches that are already in memory: no store, loop, journal or MLflow."""

import sys
import time
from pathlib import Path

from benchmarks.workloads import WORKLOADS
from orchestrator.engine.devices import open_devices
from orchestrator.pipeline.document import read_document
from orchestrator.pipeline.plan import make_plan
from orchestrator.stages.train import job_of
from orchestrator.training.step import Step
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer


def main(name: str, folder: Path) -> None:
    work = WORKLOADS[name]
    plan = make_plan(read_document(folder / "bench.yaml"), Workspace.at(folder / "workspace"), Observer(), False)
    with job_of(plan) as job:
        step = Step(job, open_devices("auto"), plan.start.snapshot(plan.network, 0))
        batches = [step.load(iteration) for iteration in range(8)]

    def seconds(steps: int) -> float:
        began = time.perf_counter()
        for iteration in range(steps):
            step.run(iteration, batches[iteration % 8])
        return time.perf_counter() - began

    seconds(max(1, work.untimed // 2))
    print("rate", work.timed * work.batch / seconds(work.timed))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
