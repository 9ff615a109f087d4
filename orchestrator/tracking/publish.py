"""Keeping MLflow in step with the workspace. The workspace is the truth, so no failure here stops a run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import Timeout

from orchestrator.errors import Problem, RunError, printable
from orchestrator.passwords import hide_passwords
from orchestrator.tracking import contents, local, server, worker
from orchestrator.tracking.copies import published_id, was_deleted
from orchestrator.tracking.store import Store
from orchestrator.workspace.journal import JOURNAL
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import all_records, read_record
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.published import read_receipt
from orchestrator.workspace.records import RECORD, Record, RunRecord, SweepRecord, record_lock

_FAILURES = (server.Unreachable, worker.Failure, RunError, OSError)
_SHORTEST_PAUSE = 3.0
_LARGEST_SHARE = 0.015
"""Of one core, for publishing while a run trains."""


def publish(store: Store, record_key: str, observer: Observer) -> str | None:
    """Brings the store up to date with a run or sweep, and returns its id there. None, with a warning, if it fails."""
    try:
        with observer.working("Sending it to MLflow"):
            _prepare(store)
            run_id, _ = _publish(store, record_key)
    except _FAILURES as error:
        observer.warn(
            f"MLflow at {store.shown} has not received all of this run ({_why(error)}). The workspace has it: "
            "give the same command again to publish it, and nothing that has finished is done again."
        )
        return None
    catch_up(store, observer, beside=record_key)
    return run_id


def catch_up(store: Store, observer: Observer, *, beside: str | None = None, everything: bool = False) -> None:
    """Publishes what kills and outages have left behind, or else `everything`. What was deleted stays deleted.

    Runs that share a train folder with the run `beside` lose the snapshots that it has pruned.
    """
    try:
        _prepare(store)
        records = all_records(store.workspace)
        shared = next((_train_key(record) for record in records if record.key == beside), None)
        ended = (record for record in records if record.status != "running" and record.key != beside)
        wanted = [record for record in ended if everything or _is_behind(store, record, shared)]
        wanted = [record for record in wanted if not was_deleted(store, record) and not published_id(store, record)]
        if wanted:
            _publish_each(store, wanted, observer)
    except _FAILURES as error:
        observer.warn(f"MLflow at {store.shown} could not be brought up to date ({_why(error)}).")


def _is_behind(store: Store, record: Record, pruned_train_key: str | None) -> bool:
    if (receipt := read_receipt(store.workspace, record, store.key)) is None:
        return False
    return receipt.status != record.status or (pruned_train_key is not None and _train_key(record) == pruned_train_key)


def _publish_each(store: Store, records: list[RunRecord | SweepRecord], observer: Observer) -> None:
    with observer.progress("Publishing earlier runs", len(records)) as advance:
        for record in records:
            try:
                _publish(store, record.key, restore_parent=False)
            except worker.Failure as error:
                observer.warn(f"MLflow at {store.shown} has not received all of `{record.name}` ({_why(error)}).")
            advance(1)


@contextmanager
def starting(store: Store) -> Iterator[None]:
    """Loads MLflow, and makes a local store, while the block works on a run that has no record yet."""

    def start() -> None:
        with suppress(*_FAILURES):  # Publishing will say so.
            worker.call("client.probe", store)

    thread = threading.Thread(target=start, name="publisher", daemon=True)
    thread.start()
    try:
        yield
    finally:
        thread.join()


@contextmanager
def following(store: Store, record_key: str, observer: Observer) -> Iterator[None]:
    """Publishes every few seconds while the block runs. Call `publish` after it, for what came last."""
    done = threading.Event()

    def follow() -> None:
        away, last_cost = False, 0.0
        while not done.is_set():
            cost = 0.0
            try:
                _, cost = _publish(store, record_key)
                if away:
                    observer.note(f"MLflow at {store.shown} is back, and has caught up.")
                away = False
            except _FAILURES as error:
                if not away:
                    observer.warn(
                        f"MLflow at {store.shown} cannot be written to ({_why(error)}). "
                        "Training goes on, and it gets everything once it is back."
                    )
                away = True
            # One dear round, such as the first, is no reason to slow down.
            done.wait(max(_SHORTEST_PAUSE, min(cost, last_cost) / _LARGEST_SHARE))
            last_cost = cost

    thread = threading.Thread(target=follow, name="publisher", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _prepare(store: Store) -> None:
    mark_killed(store.workspace)
    if store.is_local:
        local.relocate(store.workspace)


def _train_key(record: Record) -> str | None:
    return record.stages.get("train") if isinstance(record, RunRecord) else None


def _publish(store: Store, key: str, restore_parent: bool = True) -> tuple[str | None, float]:
    """The id, and the processor time that it took."""
    if (record := read_record(store.workspace, key)) is None:
        return None, 0.0
    if printable(store.uri) != store.uri:
        raise RunError(Problem("it cannot use a path that is not UTF-8: move the workspace, or give tracking.uri"))
    if store.is_server:
        server.accepts(store.uri)  # Gives up on a silent server in seconds, where the client waits for minutes.
    for other in _named_in_tags(store, record):
        deleted = was_deleted(store, other)
        is_parent = isinstance(other, SweepRecord)
        if (deleted and is_parent and restore_parent) or (not deleted and not _is_there(store, other)):
            _publish(store, other.key, restore_parent)
    if run_id := published_id(store, record):
        return run_id, 0.0
    return worker.call("replay.replay", store, key)


def _named_in_tags(store: Store, record: RunRecord | SweepRecord) -> list[RunRecord | SweepRecord]:
    keys = (record.sweep, record.continued_from) if isinstance(record, RunRecord) else ()
    return [other for key in keys if key and key != record.key and (other := read_record(store.workspace, key))]


def _is_there(store: Store, record: Record) -> bool:
    if (run_id := contents.id_of(store, record.key)) is None:
        return False
    if store.is_local:
        return local.stored_run(store.workspace, run_id) is not None
    return not store.is_server or server.run_info(store.uri, run_id) is not None


def _why(error: Exception) -> str:
    return hide_passwords(" ".join(str(error).split()))


def mark_killed(workspace: Workspace) -> None:
    """Corrects each record that says `running` though no process holds its lock."""
    for key in [record.key for record in all_records(workspace) if record.status == "running"]:
        with suppress(Timeout), record_lock(workspace, key).acquire(blocking=False):
            record = read_record(workspace, key)  # It may have ended since it was listed.
            if record and record.status == "running":
                record.status, record.ended = "killed", _last_sign_of_life(workspace, record)
                record.reason = "its process was killed; the same command goes on from where it was"
                record.save(workspace)


def _last_sign_of_life(workspace: Workspace, record: Record) -> float:
    paths = [record.folder(workspace) / RECORD]
    if isinstance(record, RunRecord) and "train" in record.stages:
        paths.append(workspace.stage("train", record.stages["train"]) / JOURNAL)
    return max(path.stat().st_mtime for path in paths if path.exists())
