"""Finding, restoring or making the one MLflow run of a record."""

import os
from collections.abc import Iterator
from typing import Any, TypeAlias

from orchestrator.tracking import contents
from orchestrator.tracking.client import Client, pages
from orchestrator.tracking.store import Store
from orchestrator.workspace.files import content_key
from orchestrator.workspace.published import Receipt
from orchestrator.workspace.records import Record, RunRecord, all_runs

Run: TypeAlias = Any

# Without it, the UI opens an experiment on traces of language models instead of on its runs.
_KIND = {"mlflow.experimentKind": "custom_model_development"}
_COLOURS = ("#2f6fde", "#e8710a", "#1e9e5a", "#d63c35", "#8e5bd0", "#12a5b8", "#e061b0", "#8a5a34", "#b3a912")
_SWEEP_COLOUR = "#9aa1ad"


def open_run(client: Client, store: Store, record: Record, receipt: Receipt | None, tags: dict[str, str]) -> Run:
    """A run that can be written to. One that was deleted in the UI comes back under its old id."""
    run = _by_id(client, receipt.run_id) if receipt else None
    if run is None:
        experiment_id = _experiment(client, store, record.experiment)
        run = _by_tag(client, store, experiment_id, record) or client.create_run(
            experiment_id, start_time=int(record.started * 1000), tags=_first_tags(store, record) | tags
        )
    if run.info.lifecycle_stage == "deleted":
        with store.workspace.lock("mlflow"):
            _revive(client, client.get_experiment(run.info.experiment_id))
        client.restore_run(run.info.run_id)
    return run


def _first_tags(store: Store, record: Record) -> dict[str, str]:
    """Set only once, since people change a run's colour in the UI. MLflow's own colours are often alike."""
    earlier = sum(
        run.experiment == record.experiment and run.started < record.started for run in all_runs(store.workspace)
    )
    colour = _COLOURS[earlier % len(_COLOURS)] if isinstance(record, RunRecord) else _SWEEP_COLOUR
    user = os.environ.get("USER") or os.environ.get("USERNAME")
    return {"mlflow.runColor": colour} | ({"mlflow.user": user} if user else {})


def _by_id(client: Client, run_id: str) -> Run | None:
    from mlflow.exceptions import MlflowException

    try:
        return client.get_run(run_id)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _by_tag(client: Client, store: Store, experiment_id: str, record: Record) -> Run | None:
    """The run whose id a kill kept from being saved."""
    found = None
    for run in _search(client, experiment_id, f"tags.`{contents.KEY_TAG}` = '{record.key}'"):
        if run.data.tags.get(contents.IDENTITY_TAG) == contents.identity(record):
            found = run
        elif run.info.status == "RUNNING" and run.info.lifecycle_stage == "active" and store.is_local:
            client.set_terminated(run.info.run_id, "KILLED")  # `force=train` has replaced its record.
    return found


def _search(client: Client, experiment_id: str, condition: str = "") -> Iterator[Run]:
    from mlflow.entities import ViewType

    return pages(client.search_runs, [experiment_id], condition, ViewType.ALL)


def _experiment(client: Client, store: Store, name: str) -> str:
    from mlflow.exceptions import MlflowException

    with store.workspace.lock("mlflow"):
        if (experiment := client.get_experiment_by_name(name)) is None:
            location = store.artifacts and (store.artifacts / content_key(name)[:8]).as_uri()
            try:
                return client.create_experiment(name, location, _KIND)
            except MlflowException:  # Another workspace may have been quicker.
                if (experiment := client.get_experiment_by_name(name)) is None:
                    raise
        _revive(client, experiment)
        return experiment.experiment_id


def _revive(client: Client, experiment: Any) -> None:
    """A deleted experiment keeps its name, so it has to be restored. Its runs stay deleted."""
    if experiment.lifecycle_stage == "deleted":
        run_ids = [run.info.run_id for run in _search(client, experiment.experiment_id)]
        client.restore_experiment(experiment.experiment_id)
        for run_id in run_ids:
            client.delete_run(run_id)
