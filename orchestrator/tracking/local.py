"""The workspace's own store, where MLflow's client cannot serve.

The client cannot change the paths that a store holds, and takes seconds to load, which a cached run must not wait for.
Those two jobs, and our own tables, use sqlite3. All else goes through `client`.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from orchestrator.errors import Place, Problem, RunError
from orchestrator.system import path_of_uri
from orchestrator.workspace.files import replacing
from orchestrator.workspace.layout import Workspace

ARTIFACTS = "mlartifacts"
FORMAT = 1
_ABSOLUTE_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("orchestrator", "artifacts"),
)


@dataclass(frozen=True)
class StoredRun:
    deleted: bool
    status: str
    artifacts: Path
    models: tuple[Path, ...]


def sqlite_uri(database: Path) -> str:
    # SQLAlchemy gives ? and % a meaning. Slashes are quoted with them, or MLflow would make the quoted folders.
    path = str(database)
    return "sqlite:///" + (quote(path, safe="") if "?" in path or "%" in path else path)


def artifacts_uri(workspace: Workspace) -> str:
    return (workspace.root / ARTIFACTS).as_uri()


def exists(workspace: Workspace) -> bool:
    # Whoever connects to a deleted store, such as a UI left open, leaves an empty file.
    return workspace.mlflow_database.is_file() and workspace.mlflow_database.stat().st_size > 0


@contextmanager
def _opened(workspace: Workspace) -> Iterator[sqlite3.Connection]:
    # Not read-only: the first reader after a kill has to roll the unfinished write back.
    uri = f"file:{quote(bytes(workspace.mlflow_database))}?mode=rw"  # SQLite refuses the host in a share's `as_uri`.
    try:
        with closing(sqlite3.connect(uri, timeout=30, uri=True)) as opened:
            yield opened
    except sqlite3.DatabaseError as error:
        fix = "if it is damaged, delete it: `orchestrator ui` then makes it again from the workspace"
        raise RunError(
            Problem(f"MLflow's store cannot be used: {error}", fix, Place(workspace.mlflow_database))
        ) from None


def _artifacts_named_in(database: sqlite3.Connection) -> str | None:
    """The folder that the store's paths lead into. None if MLflow made the store by itself."""
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'orchestrator'").fetchone():
        return None
    return database.execute("SELECT artifacts FROM orchestrator").fetchone()[0]


def _add_our_tables(database: sqlite3.Connection, workspace: Workspace) -> None:
    artifacts = artifacts_uri(workspace)
    with database:
        database.execute("BEGIN IMMEDIATE")
        database.execute("CREATE TABLE orchestrator (format, artifacts)")
        database.execute("CREATE TABLE orchestrator_runs (run_id PRIMARY KEY)")
        database.execute("INSERT INTO orchestrator VALUES (?, ?)", (FORMAT, artifacts))
        # MLflow points its default experiment at mlruns in the current folder. One that is in use stays there.
        unused = "experiment_id = 0 AND NOT EXISTS (SELECT 1 FROM runs WHERE runs.experiment_id = 0)"
        database.execute(f"UPDATE experiments SET artifact_location = ? WHERE {unused}", (f"{artifacts}/0",))


def check(workspace: Workspace) -> None:
    """Raises if the store is damaged. Every run starts with this, a cached one too."""
    if exists(workspace):
        with _opened(workspace) as database:
            database.execute("SELECT 1 FROM runs LIMIT 1")


def create(workspace: Workspace, fill: Callable[[Path], None]) -> None:
    """Makes the store unless it is there. `fill` writes an empty one, which takes its name only when whole."""
    if exists(workspace):
        return
    with workspace.lock("mlflow"):
        if exists(workspace):
            return
        with replacing(workspace.mlflow_database) as partial:
            # SQLite would play a journal that a kill left back into the new file.
            for stale in (partial, Path(f"{partial}-journal"), Path(f"{workspace.mlflow_database}-journal")):
                stale.unlink(missing_ok=True)
            fill(partial)
            with closing(sqlite3.connect(partial)) as database:
                _add_our_tables(database, workspace)


def is_in_place(workspace: Workspace) -> bool:
    """Whether the store is there, and its paths lead into this workspace."""
    if not exists(workspace):
        return False
    with _opened(workspace) as database:
        return _artifacts_named_in(database) == artifacts_uri(workspace)


def remember(workspace: Workspace, run_id: str) -> None:
    """`mlflow gc` leaves no other trace of a run that it erases."""
    with _opened(workspace) as database, database:
        database.execute("INSERT OR IGNORE INTO orchestrator_runs VALUES (?)", (run_id,))


def has_held(workspace: Workspace, run_id: str) -> bool:
    if not is_in_place(workspace):
        return False
    with _opened(workspace) as database:
        return database.execute("SELECT 1 FROM orchestrator_runs WHERE run_id = ?", (run_id,)).fetchone() is not None


def relocate(workspace: Workspace) -> None:
    """Points the store of a moved or copied workspace at its own artifacts, in one transaction."""
    if not exists(workspace) or is_in_place(workspace):
        return
    with workspace.lock("mlflow"), _opened(workspace) as database:
        if not (old := _artifacts_named_in(database)):
            _add_our_tables(database, workspace)
            return
        with database:
            for table, column in _ABSOLUTE_PATHS:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                    {"old": old, "new": artifacts_uri(workspace)},
                )


def stored_run(workspace: Workspace, run_id: str) -> StoredRun | None:
    """Enough to tell that a cached run has nothing to publish, and so need not load MLflow."""
    if not exists(workspace):
        return None
    with _opened(workspace) as database:
        query = "SELECT lifecycle_stage, status, artifact_uri FROM runs WHERE run_uuid = ?"
        if not (row := database.execute(query, (run_id,)).fetchone()):
            return None
        query = "SELECT artifact_location FROM logged_models WHERE source_run_id = ? AND lifecycle_stage = 'active'"
        models = tuple(path_of_uri(location) for (location,) in database.execute(query, (run_id,)))
    return StoredRun(row[0] == "deleted", row[1], path_of_uri(row[2]), models)
