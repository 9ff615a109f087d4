"""A run's model from a tracking server, for someone without its workspace. Only data is fetched, never code."""

import re
import tempfile
from pathlib import Path, PurePosixPath

from orchestrator.errors import InputError, Problem, RunError
from orchestrator.inference.model import DESCRIPTION, STATISTICS, WEIGHTS, Model
from orchestrator.passwords import hide_passwords
from orchestrator.tracking.client import Client, connect, pages
from orchestrator.tracking.contents import PARENT_TAG, REPORTED_TAG, SNAPSHOTS
from orchestrator.tracking.experiments import Run
from orchestrator.tracking.listing import merit_of, of_mlflow_run, status_of
from orchestrator.tracking.logged_model import MODEL_FOLDER
from orchestrator.tracking.store import Store
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.snapshots import choose_snapshot, read_snapshot
from orchestrator.workspace.standings import TrialScores, chosen

_PIPELINE = "orchestrator.pipeline"


def fetch_model(store: Store, name: str, snapshot: str | int | None, observer: Observer) -> Model:
    store.check()
    client = connect(store)
    from mlflow.exceptions import MlflowException

    try:
        with tempfile.TemporaryDirectory() as folder:
            return _download(client, store, _find_run(client, store, name), snapshot, folder, observer)
    except MlflowException as error:
        message = f"fetching `{name}` from {store.shown} failed: {hide_passwords(error.message)}"
        raise RunError(Problem(message, "check that the server and its artifacts can be reached")) from None


def _is_sweep(run: Run) -> bool:
    return bool(run.data.tags.get("orchestrator.kind") == "sweep")


def _last_shown(run: Run) -> tuple[float, bool]:
    """A sweep may end in the same millisecond as its last trial."""
    return max((run.info.end_time or 0) / 1000, float(run.data.tags.get(REPORTED_TAG, 0))), _is_sweep(run)


def _find_run(client: Client, store: Store, name: str) -> Run:
    """As in a workspace: a pipeline's latest finished run or sweep's winner, else by the beginning of an id."""
    experiments = [experiment.experiment_id for experiment in pages(client.search_experiments)]
    # MLflow's filters have no escapes, so any doubtful sign becomes LIKE's wildcard, and is compared here.
    pattern = re.sub(r"[^\w-]", "_", name)
    alike = pages(client.search_runs, experiments, f"tags.`{_PIPELINE}` LIKE '{pattern}'")
    named = sorted((run for run in alike if run.data.tags[_PIPELINE] == name), key=_last_shown, reverse=True)
    finished = [run for run in named if not _is_sweep(run) and status_of(run) == "finished"]
    for run in named:
        if _is_sweep(run) and "winner" in run.data.tags:
            return _or_its_winner(client, run)
        if status_of(run) == "finished":
            if not (sweep := run.info.run_id if _is_sweep(run) else run.data.tags.get(PARENT_TAG)):
                return run
            if trials := [each for each in finished if each.data.tags.get(PARENT_TAG) == sweep]:
                return _best_trial(trials)

    candidates = pages(client.search_runs, experiments, f"attributes.run_id LIKE '{pattern}%'") if name else ()
    found = [run for run in candidates if run.info.run_id.startswith(name) and _PIPELINE in run.data.tags]
    if len(found) > 1:
        fix = "use one of: " + ", ".join(run.info.run_id[:12] for run in found[:10])
        raise InputError(Problem(f"{len(found)} runs on {store.shown} have an id that begins with `{name}`", fix))
    if not found:
        message = f"no run or finished pipeline on {store.shown} is called `{name}`"
        raise InputError(Problem(message, "copy a run's id from that server's page"))
    return _or_its_winner(client, found[0])


def _best_trial(trials: list[Run]) -> Run:
    """Of a sweep that was cut off, left unranked, or won by another pipeline. The latest is the first given."""
    listed = [(run, of_mlflow_run(run)) for run in sorted(trials, key=lambda run: run.info.start_time)]
    merit = merit_of([entry for _, entry in listed])
    contestants = (TrialScores(run, each.trial or each.name, each.validation, each.metrics) for run, each in listed)
    return chosen(contestants, merit) or trials[0]


def _or_its_winner(client: Client, run: Run) -> Run:
    return client.get_run(run.data.tags["winner"]) if _is_sweep(run) and "winner" in run.data.tags else run


def _download(
    client: Client, store: Store, run: Run, snapshot: str | int | None, folder: str, observer: Observer
) -> Model:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    shown = f"run {run.info.run_id} of `{run.data.tags[_PIPELINE]}` on {store.shown}"
    models = client.search_logged_models([run.info.experiment_id], f"source_run_id = '{run.info.run_id}'")
    logged = next((model for model in models if model.status == "READY"), None)
    if logged is None:
        fix = "a run sends its model when it finishes: give its `run` command again, or name another"
        if status_of(run) == "pruned":
            fix = "a search ended it early: name a finished trial, or the pipeline"
        raise InputError(Problem(f"{shown} has no model; its status is {status_of(run).upper()}", fix))

    weights = None
    if snapshot is None:
        observer.note(f"Using {shown}.")
    else:
        artifacts = get_artifact_repository(run.info.artifact_uri, tracking_uri=store.uri)
        paths = (PurePosixPath(entry.path) for entry in artifacts.list_artifacts(SNAPSHOTS))
        kept = {int(path.stem.removeprefix("iter_")): path for path in paths if path.match("iter_*.safetensors")}
        best = run.data.tags.get("best_iteration")
        iteration = choose_snapshot(snapshot, kept, int(best) if best else None, shown)
        observer.note(f"Using {shown}, at iteration {iteration}.")
        weights = read_snapshot(Path(artifacts.download_artifacts(str(kept[iteration]), folder))).weights
    files = get_artifact_repository(logged.artifact_location, tracking_uri=store.uri)
    for name in (DESCRIPTION, STATISTICS, *([WEIGHTS] if weights is None else [])):
        files.download_artifacts(f"{MODEL_FOLDER}/{name}", folder)
    return Model.load(Path(folder, MODEL_FOLDER), weights)
