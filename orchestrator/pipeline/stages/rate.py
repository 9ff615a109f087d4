"""rate: the range test behind `solver.base_lr: auto`. Training then goes as if the file had named its choice."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.inference.devices import Cluster, Devices, open_devices
from orchestrator.pipeline.estimates import require_memory
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.features import FEATURES
from orchestrator.pipeline.stages.stage import STAGES, TRAIN, Context, Stage
from orchestrator.pipeline.stages.train import job_of, learning_settings
from orchestrator.pipeline.summary import Summary
from orchestrator.training.failures import explaining_device_errors
from orchestrator.training.options import AUTO
from orchestrator.training.range_test import RangeTest, range_test, steady
from orchestrator.workspace.cache import ensure
from orchestrator.workspace.files import read_stored
from orchestrator.workspace.observer import Observer

FILE = "range_test.json"


@STAGES.register("rate")
class RateStage(Stage):
    doing = "Preparing the range test"
    inputs = ("convert", "mean", FEATURES)
    before = (TRAIN,)
    by_content = uses_device = trains = True

    def applies(self, plan: Plan) -> bool:
        return plan.pipeline.solver.base_lr == AUTO

    def settings(self, plan: Plan) -> list[Any]:
        """Training's, but for validation, the run's length, and how its rate moves."""
        solver = steady(plan.schedule, 0).weight_settings()
        solver.pop("ema", None)
        return [*learning_settings(plan, ["train"], solver), plan.schedule.spans_run]

    def result(self, plan: Plan) -> None:
        """The rate is among training's own settings, so a run that names it has the same folder."""

    def build(self, plan: Plan, folder: Path, context: Context) -> None:
        devices = open_devices(context.device)
        require_memory(plan, on_cpu=devices.kind == "cpu")
        _write(_measure(plan, devices, context), folder)

    def run(self, plan: Plan, context: Context) -> bool:
        if Cluster.from_environment().workers == 1:
            return super().run(plan, context)
        # Workers test together, so none may hold the lock. They may share a workspace, or each have their own.
        devices, stored = open_devices(context.device), None if context.force else self._stored(plan)
        known = devices.from_chief(stored and stored.model_dump_json())
        test = RangeTest.model_validate_json(known) if known else _measure(plan, devices, context)
        ensure(
            plan.workspace,
            self.name,
            plan.key(self.name),
            lambda folder: _write(test, folder),
            Observer(),
            is_sound=lambda _: self._stored(plan) == test,
        )
        return known is not None

    def is_done(self, plan: Plan) -> bool:
        return self.is_sound(plan)

    def adopt(self, plan: Plan) -> Plan:
        return replace(plan, range_test=self._stored(plan))

    def summarise(self, plan: Plan, summary: Summary, observer: Observer) -> None:
        test = plan.range_test
        assert test is not None
        tell = observer.note if test.has_fallen and test.fastest else observer.warn
        tell(f"The range test chose solver.base_lr={test.rate:g}. {test.evidence}")

    def _stored(self, plan: Plan) -> RangeTest | None:
        return read_stored(plan.folder(self.name) / FILE, RangeTest) if self.is_sound(plan) else None


def _measure(plan: Plan, devices: Devices, context: Context) -> RangeTest:
    solver, workers, pretrained = plan.pipeline.solver, devices.cluster.workers, plan.start.pretrained
    fine_tunes = pretrained is not None and any(plan.network.parameters[name].trained for name in pretrained.weights)
    start = plan.start.snapshot(plan.network, plan.pipeline.seed)
    with job_of(plan) as job, explaining_device_errors(solver.batch_size, solver.iter_size, workers):
        test, step = range_test(job, devices, start, context.observer, fine_tunes=fine_tunes)
    if workers == 1:  # Workers get the chief's state as their variables are made.
        context.handed_on[TRAIN] = step
    return test


def _write(test: RangeTest, folder: Path) -> None:
    (folder / FILE).write_text(test.model_dump_json(indent=1), encoding="utf-8")
