"""train: a folder that grows by whole snapshots, shared by all runs that differ only in where they end."""

import bisect
import dataclasses
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from rich.filesize import decimal

from orchestrator.data.options import SplitName
from orchestrator.errors import InputError, Problem
from orchestrator.inference.devices import Cluster, open_devices
from orchestrator.network.key import network_in_key
from orchestrator.options import keyed
from orchestrator.pipeline.estimates import require_memory, snapshot_bytes, training_bytes
from orchestrator.pipeline.final_weights import read_final_weights, snapshot_weights
from orchestrator.pipeline.plan import Plan
from orchestrator.pipeline.stages.convert import datasets_of
from orchestrator.pipeline.stages.features import feeds_of
from orchestrator.pipeline.stages.stage import STAGES, TRAIN, Context, Stage
from orchestrator.pipeline.summary import Summary
from orchestrator.training.checkpoints import Checkpoints
from orchestrator.training.environment import first_environment
from orchestrator.training.failures import Pruned
from orchestrator.training.job import TrainingJob
from orchestrator.training.loop import train
from orchestrator.workspace.files import WHAT_TO_FREE, free_bytes, require_space, write_text
from orchestrator.workspace.journal import JOURNAL, damaged_lines, latest_metrics, read_events
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import TrainingResult, all_runs, result_path
from orchestrator.workspace.snapshots import weights_sha256

_MANNER = ("display", "snapshot", "test_interval", "test_initialization", "average_loss", "xla", "deterministic")


@STAGES.register(TRAIN)
class TrainStage(Stage):
    doing = "Preparing the network"
    inputs = ("convert", "mean")
    by_content = trains = True

    def settings(self, plan: Plan) -> list[Any]:
        """All that changes the weights and their curves, but for the run's length."""
        return learning_settings(plan, ("train", "val"), plan.schedule.weight_settings())

    def key(self, plan: Plan) -> str:
        return plan.other_training or plan.train_key

    def result(self, plan: Plan) -> Any:
        return [self.key(plan), plan.final.sha256]  # Runs with other ends share the folder.

    def run(self, plan: Plan, context: Context) -> bool:
        """The caller holds the folder's lock."""
        prunes = not plan.trained or plan.pipeline.solver.keep_snapshots
        spared = _snapshots_of_others(plan, context.run_key) if prunes else set()
        if plan.trained:
            context.handed_on.pop(TRAIN, None)
            _reuse(plan, plan.trained.result, context.device, spared, context.observer)
        else:
            _train(plan, context, spared)
        return self.is_done(plan)

    def is_done(self, plan: Plan) -> bool:
        return plan.trained is not None

    def disk_bytes(self, plan: Plan) -> int:
        return training_bytes(plan)

    def adopt(self, plan: Plan) -> Plan:
        return plan if plan.trained else plan.with_final_weights(read_final_weights(plan))

    def summarise(self, plan: Plan, summary: Summary, observer: Observer) -> None:
        trained, folder = plan.final, plan.train_folder
        for name, value in trained.result.model_dump(include=set(Summary.model_fields)).items():
            setattr(summary, name, value)
        summary.weights_sha256, summary.final_iteration = trained.sha256, trained.iteration
        if trained.result.iterations < plan.schedule.max_iter:
            summary.reason = f"stopped early: no better {plan.monitor} in {plan.pipeline.solver.early_stop} validations"
        if damaged := damaged_lines(folder):
            observer.warn(f"The curves lack {damaged} damaged lines of {folder / JOURNAL}.")
        summary.metrics |= latest_metrics(read_events(folder, trained.iteration))


def learning_settings(plan: Plan, learnt_from: Collection[SplitName], solver: dict[str, Any]) -> list[Any]:
    return [
        str(plan.pipeline.seed),
        [plan.scan.fingerprints.get(split) for split in learnt_from],
        [plan.manifest.kinds_in_key(split) for split in learnt_from],
        plan.key("mean"),
        [plan.labels.task, plan.labels.shape],
        keyed(plan.pipeline.transform),
        network_in_key(plan.network),
        plan.start.identity,
        solver,
        *sorted(plan.pictures),
        *filter(None, [plan.depths]),  # Blocks decide them, and are not in the network's key.
    ]


def _train(plan: Plan, context: Context, spared: Collection[int]) -> None:
    """`spared` are the snapshots of other runs there."""
    folder, device, observer, pruner = plan.train_folder, context.device, context.observer, context.pruner
    _check_disk(plan, observer)
    folder.mkdir(parents=True, exist_ok=True)
    checkpoints = Checkpoints(folder, plan.schedule, plan.monitor, plan.maximise, observer, spared, pruner)
    resumed = checkpoints.resume()
    threads = int(first_environment(folder).get("threads", 0)) if resumed else None
    devices = open_devices(device, threads)
    observer.note_once(f"Device: {devices.explanation}")
    if devices.cluster.workers == 1:  # Workers share the batch.
        require_memory(plan, on_cpu=devices.kind == "cpu")
    if resumed:
        observer.note(f"Going on from the snapshot at iteration {resumed.iteration:,}.")
    start = resumed or plan.start.snapshot(plan.network, plan.pipeline.seed)
    devices.from_chief({"key": plan.train_key + plan.stop_key, "iteration": start.iteration, "notes": start.notes})
    with job_of(plan) as job:
        step = context.handed_on.pop(TRAIN, None)
        checks = pruner.checks(plan.schedule.max_iter) if pruner else ()
        final = train(dataclasses.replace(job, checks=checks), devices, start, checkpoints, observer, step)
    assert final is not None
    if checkpoints.is_behind:
        raise Pruned(final.iteration)
    best = checkpoints.best
    result = TrainingResult(
        iterations=final.iteration,
        resumed_from=start.iteration,
        device=devices.kind,
        weights_sha256=weights_sha256(final.weights),
        best_iteration=best.iteration if best else None,
        best_value=best.value if best else None,
        best_sha256=weights_sha256(snapshot_weights(plan, best.iteration)) if best else None,
        manner=_manner_of(plan),
    )
    write_text(result_path(folder, plan.stop_key), result.model_dump_json(indent=1))


def _manner_of(plan: Plan) -> dict[str, bool | int | str | None]:
    """The solver's settings that matter only while it trains, and so are in no key."""
    solver = plan.settings()["solver"]
    return {name: solver.get(name) for name in _MANNER}


def _reuse(plan: Plan, result: TrainingResult, device: str, spared: Collection[int], observer: Observer) -> None:
    """All that a command does about a training that is already done."""
    if Cluster.from_environment().workers > 1:
        open_devices(device).from_chief(None)  # The other workers are waiting for the chief's word.
    if changed := [f"solver.{name}" for name, now in _manner_of(plan).items() if result.manner.get(name, now) != now]:
        observer.note(
            f"This training was done with another {', '.join(changed)}. That is no reason to do it again, "
            "but force=train does."
        )
    if plan.pipeline.solver.keep_snapshots:
        kept = {*spared, result.best_iteration or result.iterations}
        Checkpoints(plan.train_folder, plan.schedule, plan.monitor, plan.maximise, observer, kept).prune(
            result.iterations
        )


def _snapshots_of_others(plan: Plan, key: str) -> set[int]:
    """Those of the runs in this plan's train folder but the one with `key`, each under its own `keep_snapshots`."""
    others = (run for run in all_runs(plan.workspace) if run.key != key)
    sharing = [run for run in others if run.stages.get("train") == plan.train_folder.name]
    events = read_events(plan.train_folder) if sharing else []
    lasting, kept = [event.iteration for event in events if event.kind == "snapshot"], set()
    for run in sharing:
        own = lasting[: bisect.bisect_right(lasting, run.iterations or run.max_iter)]
        kept |= {*own[-run.settings["solver"].get("keep_snapshots", 0) :], *filter(None, [run.best_iteration])}
    return kept


def assist(plan: Plan, device: str, observer: Observer) -> None:
    """The part of a worker that is not the chief: it gets the chief's state, and writes nothing."""
    devices = open_devices(device)
    observer.note(f"Device: {devices.explanation}")
    word: dict[str, Any] = devices.from_chief({})
    if word:
        if word["key"] != plan.train_key + plan.stop_key:
            message = "this worker's pipeline or data differs from the chief's"
            raise InputError(Problem(message, "give every worker the same command and the same files"))
        placeholder = plan.start.snapshot(plan.network, plan.pipeline.seed)
        start = dataclasses.replace(placeholder, iteration=word["iteration"], notes=word["notes"])
        with job_of(plan) as job:
            train(job, devices, start, None, observer)


@contextmanager
def job_of(plan: Plan) -> Iterator[TrainingJob]:
    with datasets_of(plan) as datasets:
        feeds = feeds_of(plan, datasets)
        train, val = feeds["train"], feeds.get("val")
        yield TrainingJob(
            plan.pipeline.seed,
            plan.schedule,
            train.network,
            train.preprocessing,
            plan.task,
            train.dataset,
            val.dataset if val else None,
            train.dataset.labels,
            val.preprocessing if val else None,
            plan.depths,
        )


def _check_disk(plan: Plan, observer: Observer) -> None:
    root = plan.workspace.root
    require_space(root, snapshot_bytes(plan), "one snapshot")
    if (free := free_bytes(root)) < (needed := training_bytes(plan)):
        observer.warn(
            f"The disk may fill: snapshots can take {decimal(needed)}, and {root} has {decimal(free)} free. "
            f"If it does, {WHAT_TO_FREE}."
        )
