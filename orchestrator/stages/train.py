"""train: a folder that grows by whole snapshots, shared by all runs that differ only in where they end."""

import dataclasses
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from orchestrator.engine.devices import Cluster, open_devices
from orchestrator.errors import InputError, Problem
from orchestrator.pipeline.description import snapshot_bytes, training_bytes
from orchestrator.pipeline.plan import Plan
from orchestrator.stages.convert import splits_of
from orchestrator.stages.mean import preprocessing_of
from orchestrator.training.environment import first_environment, settle_environment
from orchestrator.training.job import Job
from orchestrator.training.ledger import Ledger
from orchestrator.training.loop import train
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.disk import WHAT_TO_FREE, free_bytes, require_space
from orchestrator.workspace.files import write_text
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import Snapshot, read_snapshot, snapshot_path, weights_sha256


@dataclass(frozen=True)
class Ending:
    """Where and how one run ended. It is written last, so it marks the training as done."""

    iterations: int
    resumed_from: int
    device: str
    weights_sha256: str
    best_iteration: int | None
    best_value: float | None


def folder_of(plan: Plan) -> Path:
    return plan.workspace.stage("train", plan.train_key)


def _ending_path(plan: Plan) -> Path:
    return folder_of(plan) / "endings" / f"{plan.ending_key}.json"


def finished(plan: Plan) -> Ending | None:
    """The ending, if the later stages can be had from it without training."""
    if not (path := _ending_path(plan)).exists():
        return None
    ending = Ending(**json.loads(path.read_bytes()))
    results = (
        plan.workspace.stage(stage, plan.result_key(stage, ending.weights_sha256)) for stage in ("evaluate", "export")
    )
    return ending if all(map(is_whole, results)) or has_final_snapshot(plan, ending) else None


def has_final_snapshot(plan: Plan, ending: Ending) -> bool:
    try:
        final_snapshot(plan, ending)
    except (InputError, FileNotFoundError):
        return False
    return True


def final_snapshot(plan: Plan, ending: Ending) -> Snapshot:
    return read_snapshot(snapshot_path(folder_of(plan), ending.iterations))


def discard(plan: Plan) -> None:
    """The endings go first, so that a kill meanwhile cannot leave a folder that looks done."""
    shutil.rmtree(_ending_path(plan).parent, ignore_errors=True)
    shutil.rmtree(folder_of(plan), ignore_errors=True)


def run(plan: Plan, device: str, observer: Observer) -> Ending:
    """The caller holds the folder's lock."""
    folder = folder_of(plan)
    _check_disk(plan, observer)
    folder.mkdir(parents=True, exist_ok=True)
    ledger = Ledger(folder, plan.schedule, plan.monitor, observer)
    resumed = ledger.latest_snapshot()
    threads = int(first_environment(folder).get("threads", 0)) if resumed else None
    devices = open_devices(device, threads)
    observer.note(f"Device: {devices.explanation}")
    settle_environment(folder, devices, resumed is not None, observer)
    if resumed:
        observer.note(f"Going on from the snapshot at iteration {resumed.iteration:,}.")
    start = resumed or plan.start.snapshot(plan.network, plan.pipeline.seed)

    devices.from_chief({"key": plan.train_key + plan.ending_key, "iteration": start.iteration, "notes": start.notes})
    with job_of(plan) as job:
        final = train(job, devices, start, ledger, observer)
    assert final is not None
    best = ledger.best_kept(final.iteration)
    ending = Ending(
        final.iteration,
        start.iteration,
        devices.kind,
        weights_sha256(final.weights),
        best.iteration if best else None,
        best.value if best else None,
    )
    write_text(_ending_path(plan), json.dumps(dataclasses.asdict(ending)))
    return ending


def dismiss_workers(device: str) -> None:
    """Tells the other workers, who wait for the chief's word, that the training is already done."""
    if Cluster.from_environment().workers > 1:
        open_devices(device).from_chief(None)


def assist(plan: Plan, device: str, observer: Observer) -> None:
    """The part of a worker that is not the chief: it gets the chief's state, and writes nothing."""
    devices = open_devices(device)
    observer.note(f"Device: {devices.explanation}")
    if word := devices.from_chief({}):
        if word["key"] != plan.train_key + plan.ending_key:
            message = "this worker's pipeline or data differs from the chief's"
            raise InputError(Problem(message, "give every worker the same command and the same files"))
        placeholder = plan.start.snapshot(plan.network, plan.pipeline.seed)
        start = dataclasses.replace(placeholder, iteration=word["iteration"], notes=word["notes"])
        with job_of(plan) as job:
            train(job, devices, start, None, observer)


@contextmanager
def job_of(plan: Plan) -> Iterator[Job]:
    with splits_of(plan) as splits:
        yield Job(
            plan.pipeline.seed,
            plan.schedule,
            plan.network,
            preprocessing_of(plan, training=True),
            plan.labels,
            splits["train"],
            splits.get("val"),
            splits["train"].labels,
            preprocessing_of(plan),
        )


def _check_disk(plan: Plan, observer: Observer) -> None:
    root = plan.workspace.root
    require_space(root, snapshot_bytes(plan), "one snapshot")
    if (free := free_bytes(root)) < (needed := training_bytes(plan)):
        observer.warn(
            f"The disk may fill: snapshots can take {decimal(needed)}, and {root} has {decimal(free)} free. "
            f"If it does, {WHAT_TO_FREE}."
        )
