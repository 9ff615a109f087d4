"""What a workspace can spare: the runs that were deleted in MLflow, and the stage folders that no run uses."""

import functools
import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError, Problems
from orchestrator.options import found_in
from orchestrator.pipeline.stages.stage import Stage, result_stages, stage_table
from orchestrator.system import patiently
from orchestrator.tracking import contents, local
from orchestrator.tracking.copies import was_deleted
from orchestrator.tracking.deletions import DeletedRun, deleted_runs
from orchestrator.tracking.store import Store
from orchestrator.workspace.cache import MANIFEST
from orchestrator.workspace.files import PARTIAL
from orchestrator.workspace.journal import JOURNAL
from orchestrator.workspace.layout import KEY, Workspace
from orchestrator.workspace.locks import CLEANING, holding, is_held, live_claims
from orchestrator.workspace.lookup import RunIndex, all_records, damaged_records
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import RECORD, RunRecord, SweepRecord, record_lock

_TRASH = "removed" + PARTIAL
_KEY_OR_ID = re.compile(r"(?<![0-9a-f])(?:[0-9a-f]{20}|[0-9a-f]{32})(?![0-9a-f])")
_WRITTEN_FIRST = {"pipeline.yaml", "model.json", "statistics.safetensors", "environment.json"}
"""All that a kill can leave in a folder before its record or journal."""


@dataclass(frozen=True)
class Spare:
    folder: Path
    reason: str


@contextmanager
def spare_now(store: Store, observer: Observer) -> Iterator[list[Spare]]:
    """The folders that can go. Until the block ends, no run can start and come to need one."""
    workspace = store.workspace
    with holding(workspace.lock(CLEANING), "cleaning the workspace", observer):
        Problems(damaged_records(workspace)).raise_any()  # Their stage folders would look unused.
        local.relocate(workspace)
        # Before the registry is asked, so that a run which is deleted meanwhile is kept.
        unwanted = [record.key for record in all_records(workspace) if was_deleted(store, record)]
        deleted = deleted_runs(store)
        registered = {run_id for run_id, run in deleted.items() if run.registered}
        kept = kept_records(workspace, {key for key in unwanted if contents.id_of(store, key) not in registered})
        spare = spare_folders(workspace, kept)
        if store.is_local:
            used = used_keys(kept) | live_claims(workspace)
            artifacts = _deleted_artifacts(workspace, deleted, {contents.id_of(store, record.key) for record in kept})
            spare += [each for each in artifacts if each.folder.name.removeprefix("m-") not in used]
        yield spare


def _deleted_artifacts(workspace: Workspace, runs: dict[str, DeletedRun], kept_ids: set[str | None]) -> Iterator[Spare]:
    for run_id, run in runs.items():
        # Other programs may log to this store too.
        if run_id in kept_ids or run.registered or not local.has_held(workspace, run_id):
            continue
        for artifacts in run.artifacts:
            if artifacts.exists() and artifacts.parent.parent.is_relative_to(workspace.root / local.ARTIFACTS):
                yield Spare(artifacts.parent, f"artifacts of the deleted run {run_id[:8]}")


def keys_in(paths: Iterable[Path | str]) -> set[str]:
    """The keys and ids on the way to these files. Going by them, and not by place, survives moving the workspace."""
    ways = (way for path in paths for way in (str(path), os.path.realpath(path)))
    return {key for way in ways for key in _KEY_OR_ID.findall(way)}


def used_keys(kept: Iterable[RunRecord | SweepRecord]) -> set[str]:
    """The names of all folders that these runs have made or read."""
    runs = [record for record in kept if isinstance(record, RunRecord)]
    named = keys_in({text for run in runs for text in found_in(run.settings, str) if Path(text).is_absolute()})
    sources = (text for run in runs if not run.uses for text in found_in(run.settings.get("data"), str))
    for path in filter(Path.is_absolute, map(Path, sources)):
        with suppress(OSError, ValueError):  # Release 1.0 did not record the files that a list names.
            named |= _keys_listed_in(path, path.stat().st_mtime_ns)
    return named | {key for run in runs for key in (*run.stages.values(), *run.uses)}


@functools.lru_cache
def _keys_listed_in(path: Path, _modified: int) -> set[str]:
    with path.open("rb") as file:
        return set(_KEY_OR_ID.findall(file.read(1 << 20).decode("ascii", "ignore")))


def kept_records(workspace: Workspace, unwanted: Collection[str]) -> list[RunRecord | SweepRecord]:
    """All but those with the `unwanted` keys, and even those while they are at work or a kept run needs them."""
    records = {record.key: record for record in all_records(workspace)}
    index, claimed = RunIndex(workspace, records.values()), live_claims(workspace)
    waiting = [
        record
        for record in records.values()
        if record.key not in unwanted
        or record.key in claimed
        or is_held(record_lock(workspace, record.key))
        or (isinstance(record, RunRecord) and record.stages.get("train") in claimed)
    ]
    kept: dict[str, RunRecord | SweepRecord] = {}
    while waiting:
        record = waiting.pop()
        if record.key not in kept:
            kept[record.key] = record
            needed = _needs(index, record) if isinstance(record, RunRecord) else ()
            waiting += [records[key] for key in needed if key in records]
    return list(kept.values())


def _needs(index: RunIndex, run: RunRecord) -> Iterator[str]:
    yield from filter(None, [run.sweep, *(each.key for each in index.started_from(run).values()), *used_keys([run])])
    for name in found_in(run.settings.get("network", {}).get("weights"), str):
        with suppress(InputError):
            yield index.find(name).key  # What its command would start from now.


def spare_folders(workspace: Workspace, kept: list[RunRecord | SweepRecord]) -> list[Spare]:
    """Records come first, so that a kill leaves no run without its stages. The caller holds the lock `CLEANING`."""
    claimed = live_claims(workspace)
    needed = {record.key for record in kept} | claimed
    spare = [Spare(trash, "interrupted") for trash in workspace.root.glob(_TRASH)]
    spare += [
        Spare(folder, "deleted in MLflow" if (folder / RECORD).exists() else "interrupted")
        for folder in (*_ours(workspace.sweeps), *_ours(workspace.runs))
        if folder.name not in needed and not is_held(record_lock(workspace, folder.name))
    ]
    used = used_keys(kept) | claimed
    for stage in stage_table().values():
        # The keys of results are known only after training, so a command at work cannot have claimed them.
        if not (claimed and stage in result_stages()):
            spare += _spare_of_stage(workspace, stage, used)
    return spare


def _spare_of_stage(workspace: Workspace, stage: Stage, needed: set[str]) -> list[Spare]:
    folders = {folder: folder.name.removesuffix(PARTIAL) for folder in _ours(workspace.root / stage.name)}
    busy = {key for key in folders.values() if is_held(workspace.lock(f"{stage.name}-{key}"))}
    if busy and stage.resumable:  # It copies what it can from the earlier ones.
        return []
    return [
        Spare(folder, "interrupted" if folder.name.endswith(PARTIAL) else "no run uses it")
        for folder, key in folders.items()
        if key not in needed and key not in busy
    ]


def _ours(parent: Path) -> list[Path]:
    """A workspace may be a folder with the user's own train/ or runs/ in it, where a time stamp looks like a key."""
    named = (path for path in parent.glob("*") if KEY.fullmatch(path.name.removesuffix(PARTIAL)))
    folders = sorted(path for path in named if path.is_dir() and not path.is_symlink())
    return [folder for folder in folders if folder.name.endswith(PARTIAL) or _holds_our_files(folder)]


def _holds_our_files(folder: Path) -> bool:
    names = {entry.name for entry in folder.iterdir() if not entry.name.endswith(PARTIAL)}
    return bool(names & {MANIFEST, RECORD, JOURNAL}) or names <= _WRITTEN_FIRST


def sizes(spare: Iterable[Spare]) -> list[int]:
    """The bytes that each frees, in turn. A file with several names is freed with its last."""
    removed: Counter[tuple[int, int]] = Counter()

    def freed(path: Path) -> int:
        status = path.lstat()
        removed[status.st_dev, status.st_ino] += 1
        return status.st_size if removed[status.st_dev, status.st_ino] == status.st_nlink else 0

    return [sum(freed(path) for path in each.folder.rglob("*") if not path.is_dir()) for each in spare]


def remove(workspace: Workspace, spare: Iterable[Spare]) -> None:
    """Each folder leaves its place at once, so that what a kill leaves is never taken for a whole one."""
    trash = workspace.root / _TRASH
    for each in spare:
        if each.folder != trash:
            shutil.move(each.folder, trash)
        patiently(shutil.rmtree, trash)
