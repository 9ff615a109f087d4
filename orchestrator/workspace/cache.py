"""Stage folders, which appear whole or not at all."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import xxhash

from orchestrator.system import flush_to_disk, patiently
from orchestrator.workspace.files import PARTIAL
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.locks import holding
from orchestrator.workspace.observer import Observer

MANIFEST = "manifest.json"


_LARGEST_CHECKED = 16 << 20
"""A larger file is known by its size alone, since every command reads those that have a checksum."""


def _listed(folder: Path) -> Iterator[tuple[Path, int, str | None]]:
    """Each file with its size and checksum."""
    for name, entry in json.loads((folder / MANIFEST).read_bytes()).items():
        size, checksum = entry if isinstance(entry, list) else (entry, None)
        yield folder / name, size, checksum


def is_whole(folder: Path) -> bool:
    """Whether every file that the stage wrote is still there at its size."""
    try:
        return all(path.stat().st_size == size for path, size, _ in _listed(folder))
    except (OSError, ValueError):
        return False


def has_its_content(folder: Path) -> bool:
    """Whether it is whole, and its files match their checksums."""
    return is_whole(folder) and all(checksum == _checksum(path) for path, _, checksum in _listed(folder) if checksum)


def _checksum(path: Path) -> str | None:
    return xxhash.xxh3_64_hexdigest(path.read_bytes()) if path.stat().st_size <= _LARGEST_CHECKED else None


def ensure(
    workspace: Workspace,
    stage: str,
    key: str,
    build: Callable[[Path], None],
    observer: Observer,
    *,
    force: bool = False,
    resumable: bool = False,
    is_sound: Callable[[Path], bool] = has_its_content,
) -> bool:
    """Builds a stage's folder unless it is there, and returns whether it was.

    `build` fills a folder named KEY.partial. A `resumable` build finds there what an interrupted one left.
    """
    folder = workspace.stage(stage, key)
    if not force and is_sound(folder):
        return True
    with holding(workspace.lock(f"{stage}-{key}"), f"the same {stage} stage", observer):
        if not force and is_sound(folder):
            return True
        if folder.exists() and not force:
            observer.warn(f"{folder} is incomplete or damaged, so {stage} runs again.")
        partial = folder.with_name(key + PARTIAL)
        if force or not resumable:
            shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True, exist_ok=True)
        try:
            build(partial)
            _seal(partial)
        except BaseException:
            if not resumable:
                shutil.rmtree(partial, ignore_errors=True)
            raise
        patiently(_put_in_place, partial, folder)
    return False


def _put_in_place(partial: Path, folder: Path) -> None:
    (folder / MANIFEST).unlink(missing_ok=True)
    if folder.exists():
        shutil.rmtree(folder)
    partial.rename(folder)


def _seal(folder: Path) -> None:
    # LMDB's lock file is rewritten by whoever reads the store, Caffe included.
    files = [path for path in folder.rglob("*") if path.is_file() and path.name not in {MANIFEST, "lock.mdb"}]
    for path in files:
        flush_to_disk(path)
    listed = {path.relative_to(folder).as_posix(): [path.stat().st_size, _checksum(path)] for path in files}
    (folder / MANIFEST).write_text(json.dumps(listed, sort_keys=True), encoding="utf-8")
