"""Stage folders, which appear whole or not at all."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from orchestrator.workspace.files import PARTIAL, flush_to_disk
from orchestrator.workspace.layout import Stage, Workspace
from orchestrator.workspace.locks import holding
from orchestrator.workspace.observer import Observer

MANIFEST = "manifest.json"


def is_whole(folder: Path) -> bool:
    """Whether every file that the stage wrote is still there at its size."""
    try:
        sizes = json.loads((folder / MANIFEST).read_bytes())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def ensure(
    workspace: Workspace,
    stage: Stage,
    key: str,
    build: Callable[[Path], None],
    observer: Observer,
    *,
    force: bool = False,
    resumable: bool = False,
) -> bool:
    """Builds a stage's folder unless it is there, and returns whether it was.

    `build` fills a folder named KEY.partial. A `resumable` build finds there what an interrupted one left.
    """
    folder = workspace.stage(stage, key)
    if not force and is_whole(folder):
        return True
    with holding(workspace.lock(f"{stage}-{key}"), f"the same {stage} stage", observer):
        if not force and is_whole(folder):
            return True
        if folder.exists() and not force:
            observer.warn(f"{folder} is incomplete, so {stage} runs again.")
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
        (folder / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    return False


def _seal(folder: Path) -> None:
    # LMDB's lock file is rewritten by whoever reads the store, Caffe included.
    files = [path for path in folder.rglob("*") if path.is_file() and path.name not in {MANIFEST, "lock.mdb"}]
    for path in files:
        flush_to_disk(path)
    sizes = {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}
    (folder / MANIFEST).write_text(json.dumps(sizes, sort_keys=True), encoding="utf-8")
