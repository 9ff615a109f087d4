"""What a workspace can spare."""

import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.workspace.claims import live_claims
from orchestrator.workspace.files import PARTIAL
from orchestrator.workspace.layout import STAGES, Stage, Workspace
from orchestrator.workspace.locks import is_held
from orchestrator.workspace.lookup import all_records, find_run
from orchestrator.workspace.records import RECORD, RunRecord, SweepRecord, record_lock

_TRASH = "removed" + PARTIAL


@dataclass(frozen=True)
class Spare:
    folder: Path
    reason: str


def kept_records(workspace: Workspace, unwanted: Collection[str]) -> list[RunRecord | SweepRecord]:
    """All but those with the `unwanted` keys, and even those while they are at work or a kept run needs them."""
    records = {record.key: record for record in all_records(workspace)}
    training = {claim.get("train") for claim in live_claims(workspace)} - {None}
    waiting = [
        record
        for record in records.values()
        if record.key not in unwanted
        or is_held(record_lock(workspace, record.key))
        or (isinstance(record, RunRecord) and record.stages.get("train") in training)
    ]
    kept: dict[str, RunRecord | SweepRecord] = {}
    while waiting:
        record = waiting.pop()
        if record.key not in kept:
            kept[record.key] = record
            waiting += [records[key] for key in _needs(workspace, record) if key in records]
    return list(kept.values())


def _needs(workspace: Workspace, record: RunRecord | SweepRecord) -> Iterator[str]:
    if isinstance(record, SweepRecord):
        return
    if record.sweep:
        yield record.sweep
    if weights := record.settings.get("network", {}).get("weights"):
        with suppress(InputError):  # It names a file, not a run.
            yield find_run(workspace, weights).key


def spare_folders(workspace: Workspace, kept: list[RunRecord | SweepRecord]) -> list[Spare]:
    """Records come first, so that a kill leaves no run without its stages. The caller holds the lock `CLEANING`."""
    keys = {record.key for record in kept}
    spare = [Spare(trash, "interrupted") for trash in workspace.root.glob(_TRASH)]
    spare += [
        Spare(folder, "deleted in MLflow" if (folder / RECORD).exists() else "interrupted")
        for folder in (*_keyed(workspace.sweeps), *_keyed(workspace.runs))
        if folder.name not in keys and not is_held(record_lock(workspace, folder.name))
    ]
    claims = live_claims(workspace)
    uses = [*claims, *(record.stages for record in kept if isinstance(record, RunRecord))]
    for stage in STAGES:
        # The keys of results are known only after training, so a command at work cannot have claimed them.
        if not (claims and stage in {"evaluate", "export"}):
            spare += _spare_of_stage(workspace, stage, {use[stage] for use in uses if stage in use})
    return spare


def _spare_of_stage(workspace: Workspace, stage: Stage, needed: set[str]) -> list[Spare]:
    folders = {folder: folder.name.removesuffix(PARTIAL) for folder in _keyed(workspace.root / stage)}
    busy = {key for key in folders.values() if is_held(workspace.lock(f"{stage}-{key}"))}
    if busy and stage == "convert":  # A conversion copies what it can from the earlier ones.
        return []
    return [
        Spare(folder, "interrupted" if folder.name.endswith(PARTIAL) else "no run uses it")
        for folder, key in folders.items()
        if key not in needed | busy
    ]


def _keyed(parent: Path) -> list[Path]:
    """Only what has a key for a name, since a workspace may be a folder with the user's own train/ in it."""
    named = (path for path in parent.glob("*") if re.fullmatch(r"[0-9a-f]{20}", path.name.removesuffix(PARTIAL)))
    return sorted(path for path in named if path.is_dir() and not path.is_symlink())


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
        shutil.rmtree(trash)
