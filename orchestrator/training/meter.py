"""The running figures behind a `train` event."""

from collections import deque
from statistics import fmean
from typing import Any

from orchestrator.engine.tallies import graph_metrics
from orchestrator.training.job import Job
from orchestrator.workspace.journal import Event


class Meter:
    def __init__(self, job: Job, notes: dict[str, Any]) -> None:
        self._job = job
        self._recent: deque[dict[str, float]] = deque(notes.get("recent", ()), job.schedule.average_loss)
        self._steps, self._seconds, self._waited = 0, 0.0, 0.0

    def notes(self) -> dict[str, Any]:
        """What a snapshot needs for the resumed curve to equal an unbroken one."""
        return {"recent": list(self._recent)}

    def add(self, outputs: dict[str, float]) -> None:
        self._recent.append(outputs)

    def add_time(self, steps: int, seconds: float, waited: float) -> None:
        self._steps += steps
        self._seconds += seconds
        self._waited += waited

    def event(self, iteration: int) -> Event:
        job, last = self._job, self._recent[-1]
        means = {blob: fmean(outputs[blob] for outputs in self._recent) for blob in last}
        metrics = {f"train/{name}": value for name, value in graph_metrics(job.network.train, means).items()}
        metrics["lr"] = job.schedule.learning_rate(iteration)
        if self._steps:
            metrics["samples_per_second"] = self._steps * job.solver.batch_size * job.solver.iter_size / self._seconds
            metrics["input_wait"] = self._waited / self._seconds
        self._steps, self._seconds, self._waited = 0, 0.0, 0.0
        return Event("train", iteration, metrics, last)
