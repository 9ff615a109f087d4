"""The one door to MLflow's client: quiet, without telemetry, and quick to give up on a server."""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from orchestrator.process import on_leaving
from orchestrator.tracking import local, server
from orchestrator.tracking.store import Store

Client: TypeAlias = Any

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_SETTINGS = QUIET | {
    # MLflow's own retries take four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    # A pooled connection would go on writing to a file that has been deleted or moved.
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",
}
_empty_store = bytearray()


def _client(uri: str) -> Client:
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    os.environ["no_proxy"] = server.no_proxy()
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logger = logging.getLogger(name)
        on_leaving(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
    return MlflowClient(uri, registry_uri=uri)


def _write_empty_store(path: Path) -> None:
    """MLflow's migrations run once in a process; further workspaces get a copy of what they made."""
    if not _empty_store:
        _client(local.sqlite_uri(path))
        _empty_store.extend(path.read_bytes())
    path.write_bytes(_empty_store)


def connect(store: Store) -> Client:
    if store.is_local:
        local.create(store.workspace, _write_empty_store)
        local.relocate(store.workspace)
    return _client(store.uri)


def pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    """All the results of one of the client's searches."""
    yield from (page := search(*arguments, **options))
    while page.token:
        yield from (page := search(*arguments, **options, page_token=page.token))


def probe(store: Store) -> None:
    connect(store).search_experiments(max_results=1)
