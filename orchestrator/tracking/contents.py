"""What MLflow should hold of a record, worked out from the workspace alone."""

import functools
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from orchestrator.passwords import hide_passwords
from orchestrator.tracking import notes
from orchestrator.tracking.store import Store
from orchestrator.workspace.cache import MANIFEST, is_whole
from orchestrator.workspace.files import content_key
from orchestrator.workspace.journal import Event, read_events
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import read_record
from orchestrator.workspace.published import read_receipt
from orchestrator.workspace.records import API_COMMAND, Record, RunRecord, SweepRecord
from orchestrator.workspace.snapshots import list_snapshots

KEY_TAG = "orchestrator.key"
IDENTITY_TAG = "orchestrator.identity"
REPORTED_TAG = "orchestrator.reported"
RISING_TAG = "orchestrator.rising"
STATUS_TAG = "status"
"""It is `pruned` on a trial that a search has ended, and absent otherwise."""
TRIAL_TAG = "orchestrator.trial"
PARENT_TAG = "mlflow.parentRunId"
_NOTE_TAG = "mlflow.note.content"
SNAPSHOTS = "snapshots"
# MLflow's limits, in characters.
_LONGEST_NAME = 240
_LONGEST_VALUE = 6000
_OUR_COMMAND = re.compile(r"(run|orchestrator|-m orchestrator\S+)(\.exe)?( |$)")


@dataclass(frozen=True)
class SourceFile:
    path: Path
    stamp: tuple[int, int]
    """Its size and modification time."""


def identity(record: Record) -> str:
    return f"{record.key}-{record.started!r}"


def status(record: Record) -> str:
    """MLflow has no status for a pruned trial, and draws KILLED as it does FAILED."""
    return "FINISHED" if record.status == "pruned" else record.status.upper()


def last_iteration(record: RunRecord) -> int:
    return record.max_iter if record.iterations is None else record.iterations


def stage_folder(workspace: Workspace, record: Record, stage: str) -> Path | None:
    """None unless the run has come that far and the folder is there."""
    if not isinstance(record, RunRecord) or stage not in record.stages:
        return None
    folder = workspace.stage(stage, record.stages[stage])
    return folder if (folder.is_dir() if stage == "train" else is_whole(folder)) else None


def events(workspace: Workspace, record: RunRecord) -> list[Event]:
    """The run's part of a journal that it may share with longer runs."""
    train = stage_folder(workspace, record, "train")
    found = read_events(train, last_iteration(record)) if train else []
    if record.iterations is None and record.settings.get("solver", {}).get("early_stop"):
        # It may yet stop short of what an earlier run wrote, and MLflow cannot take a point back.
        reached = max((event.iteration for event in found if event.time >= record.started), default=-1)
        return [event for event in found if event.iteration <= reached]
    return found


def allowed_name(name: str) -> str:
    """MLflow takes few signs in a name, and none that would read as a relative path."""
    allowed = re.sub(r"[^\w.\-/ ]|^[./]|/(?=[./]|$)", "_", name)[:_LONGEST_NAME].rstrip("/")
    # The suffix keeps apart two names that differ only in what was replaced.
    return name if allowed == name and name else f"{allowed}_{content_key(name)[:4]}"


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    def text(value: Any) -> str:
        written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return hide_passwords(written)[:_LONGEST_VALUE]

    return {allowed_name(name): text(value) for name, value in values.items()}


def _dotted(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", value


def parameters(record: RunRecord | SweepRecord) -> dict[str, str]:
    if isinstance(record, SweepRecord):
        pairs = (override.partition("=") for override in record.overrides)
        return _texts({name.lstrip("+"): value for name, _, value in pairs})
    return _texts(dict(_dotted(record.settings)))


def id_of(store: Store, key: str | None) -> str | None:
    """The id that another record has been given in this store."""
    record = read_record(store.workspace, key) if key else None
    receipt = read_receipt(store.workspace, record, store.key) if record else None
    return receipt.run_id if receipt else None


def tags(store: Store, record: RunRecord | SweepRecord) -> dict[str, str]:
    own: dict[str, Any] = {
        KEY_TAG: record.key,
        IDENTITY_TAG: identity(record),
        "orchestrator.pipeline": record.pipeline,
        "orchestrator.kind": "run" if isinstance(record, RunRecord) else "sweep",
        "mlflow.runName": record.name,
        "mlflow.source.name": record.pipeline,
        "monitor": record.monitor,
        "reason": record.reason,
        REPORTED_TAG: record.reported,
    }
    if isinstance(record, RunRecord):
        own[PARENT_TAG] = id_of(store, record.sweep)
        own["continued_from"] = id_of(store, record.continued_from)
        own["best_iteration"] = record.best_iteration
        own["final_iteration"] = record.final_iteration
        own[RISING_TAG] = record.rising
        own[TRIAL_TAG] = record.trial
        if record.status == "pruned":
            own[STATUS_TAG], own["mlflow.runName"] = "pruned", f"✂ {record.name}"
        # Release 1.0 recorded the arguments of any program that called it.
        is_users = "command" in record.settings.get("tracking", {}).get("tags", {})
        if not is_users and not _OUR_COMMAND.match(record.tags.get("command", "run")):
            own["command"] = API_COMMAND
    elif record.table:
        own["winner"] = id_of(store, record.winner)
        if record.winner:
            own |= {f"best.{name}": value for name, value in record.table[0].items()}
    found = _texts(record.tags | {name: value for name, value in own.items() if value is not None})
    if isinstance(record, SweepRecord) and record.table:
        found[_NOTE_TAG] = notes.sweep_note(record, functools.partial(id_of, store))
    elif isinstance(record, RunRecord) and _NOTE_TAG not in record.tags and (note := notes.run_note(record)):
        found[_NOTE_TAG] = note
    return found


def model_tags(record: RunRecord) -> dict[str, str]:
    """All logged models have one name, so these tell them apart."""
    network = record.settings.get("network", {})
    layers = network.get("preset") or PurePath(network.get("prototxt", "")).name
    iteration = last_iteration(record) if record.final_iteration is None else record.final_iteration
    own = {"pipeline": record.pipeline, "run": record.name, "iteration": iteration, "trial": record.trial}
    own |= {"task": record.settings.get("data", {}).get("task"), "network": layers or None}
    return _texts(
        record.settings.get("tracking", {}).get("tags", {})
        | {name: value for name, value in own.items() if value is not None}
    )


def datasets(record: RunRecord) -> dict[str, dict[str, str]]:
    """For each split, the fields of MLflow's Dataset."""
    data, found = record.settings.get("data", {}), {}
    for split in ("train", "val", "test"):
        if fingerprint := record.tags.get(f"data.fingerprint.{split}"):
            is_own = isinstance(data.get(split), str) and not (split == "val" and "fold" in data)
            source = hide_passwords(str(data.get(split if is_own else "train")))[:_LONGEST_VALUE]
            found[split] = {
                "name": f"{record.pipeline[:_LONGEST_NAME]}-{split}",
                "digest": fingerprint[:8],
                "source_type": "local",
                "source": json.dumps({"uri": source}),
                "profile": json.dumps({"num_rows": int(record.tags.get(f"data.samples.{split}", 0))}),
            }
    return found


def files(workspace: Workspace, record: RunRecord | SweepRecord) -> dict[str, SourceFile]:
    """By their paths among the run's artifacts."""
    paths = {"pipeline.yaml": record.folder(workspace) / "pipeline.yaml"}
    if evaluate := stage_folder(workspace, record, "evaluate"):
        paths |= {path.name: path for path in sorted(evaluate.iterdir()) if path.is_file() and path.name != MANIFEST}
    if isinstance(record, SweepRecord):  # A name with a dot before it is a file that is still being written.
        paths |= {path.name: path for path in sorted(record.results(workspace).glob("[!.]*"))}
    if isinstance(record, RunRecord) and (train := stage_folder(workspace, record, "train")):
        owned = (path for iteration, path in list_snapshots(train).items() if iteration <= last_iteration(record))
        paths |= {f"{SNAPSHOTS}/{path.name}": path for path in owned}
    found = {}
    for name, path in paths.items():
        with suppress(FileNotFoundError):  # Training prunes snapshots meanwhile.
            status = path.stat()
            found[name] = SourceFile(path, (status.st_size, status.st_mtime_ns))
    return found


def model_stamp(workspace: Workspace, record: Record) -> tuple[int, int] | None:
    """It changes when damaged weights are exported again. None without a model."""
    if not (folder := stage_folder(workspace, record, "export")):
        return None
    status = (folder / MANIFEST).stat()
    return status.st_size, status.st_mtime_ns


def digest(
    record: Record,
    wanted_tags: Mapping[str, str],
    wanted_files: Mapping[str, SourceFile],
    model: tuple[int, int] | None,
) -> str:
    stamps = {name: source.stamp for name, source in wanted_files.items()}
    return content_key(record.model_dump(mode="json"), wanted_tags, stamps, model)
