"""The runs that were deleted in the workspace's own MLflow store."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import Problem, RunError
from orchestrator.system import path_of_uri
from orchestrator.tracking import local, worker
from orchestrator.tracking.client import connect, pages
from orchestrator.tracking.store import Store


@dataclass(frozen=True)
class DeletedRun:
    artifacts: list[Path]
    """Its own, and its logged models'."""
    registered: bool
    """Whether the model registry refers to it."""


def deleted_runs(store: Store) -> dict[str, DeletedRun]:
    if not (store.is_local and local.exists(store.workspace)):
        return {}
    try:
        return worker.call("deletions.fetch", store)
    except worker.Failure as error:
        message = f"the deleted runs of {store.shown} cannot be listed: {error}"
        raise RunError(Problem(message, "mend the store, and give the command again")) from None


def fetch(store: Store) -> dict[str, DeletedRun]:
    """By id. This runs in the worker."""
    client = connect(store)
    from mlflow.entities import ViewType

    experiments = [each.experiment_id for each in pages(client.search_experiments, ViewType.ALL)]
    registered = {version.run_id for version in pages(client.search_model_versions)}
    deleted = {}
    for run in pages(client.search_runs, experiments, run_view_type=ViewType.DELETED_ONLY):
        run_id = run.info.run_id
        models = pages(client.search_logged_models, [run.info.experiment_id], f"source_run_id = '{run_id}'")
        uris = [run.info.artifact_uri, *(model.artifact_location for model in models)]
        deleted[run_id] = DeletedRun(list(map(path_of_uri, uris)), run_id in registered)
    return deleted
