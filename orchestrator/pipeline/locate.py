"""What MODEL means on a command line: an exported folder, or a run of the workspace or of a tracking server."""

import os
import warnings
from pathlib import Path

from orchestrator.errors import InputError, Place, Problem
from orchestrator.inference.model import DESCRIPTION, Model, is_model_folder
from orchestrator.inference.plugins import with_plugins
from orchestrator.tracking.fetch import fetch_model
from orchestrator.tracking.logged_model import MODEL_FOLDER
from orchestrator.tracking.store import Store
from orchestrator.workspace.cache import is_whole
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import UnknownRun, find_run, pipeline_name, run_id
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import RunRecord, read_review, weights_hash
from orchestrator.workspace.snapshots import choose_snapshot, list_snapshots, read_snapshot


def locate_model(
    name: str | Path,
    workspace: Workspace,
    tracking_uri: str | None = None,
    snapshot: str | int | None = None,
    observer: Observer | None = None,
    *,
    labelled: bool = False,
) -> Model:
    """`snapshot` is `best` or an iteration; without it, a run gives its final weights.

    Call it within `using_plugins`. A model that is to score `labelled` data needs the plugin of its loss too.
    """
    model, record = _find(name, workspace, tracking_uri, snapshot, observer or Observer())
    return with_plugins(model, observer.warn if observer else warnings.warn, labelled=labelled, record=record)


def _find(
    name: str | Path, workspace: Workspace, tracking_uri: str | None, snapshot: str | int | None, observer: Observer
) -> tuple[Model, Path | None]:
    """With the folder of its run, if that is in the workspace."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 - pathlib's raises where there is no such user.
    for folder in (path, path / MODEL_FOLDER):  # The second is a logged model, downloaded from MLflow.
        if is_model_folder(folder):
            if snapshot is not None:
                message = "an exported model has one set of weights, and no snapshots"
                raise InputError(Problem(message, "leave out --snapshot, or name a run", Place(path)))
            observer.note(f"Using the model in {path}.")
            return Model.load(folder), None

    name = pipeline_name(str(name))
    store = Store.resolve(workspace, tracking_uri)
    try:
        record = find_run(workspace, name)
    except UnknownRun:
        _refuse_path(name)
        if store.is_local:
            raise
        return fetch_model(store, name, snapshot, observer), None
    if tracking_uri and not store.is_local and record.pipeline == name:  # The latest run may be a colleague's.
        return fetch_model(store, name, snapshot, observer), None
    return _model_of(record, workspace, snapshot, observer), record.folder(workspace)


def _refuse_path(name: str) -> None:
    path = Path(name)
    if path.is_file() and is_model_folder(path.parent):
        problem = Problem("this is one file of an exported model", f"name its folder, {path.parent}", Place(path))
    elif path.suffix in {".prototxt", ".caffemodel"}:
        message = "a Caffe model is a deploy prototxt together with its weights"
        problem = Problem(message, "give `deploy.prototxt --weights FILE.caffemodel`", Place(path))
    elif len(path.parts) > 1 or path.is_file():
        found = f"is not a folder with a {DESCRIPTION}" if path.exists() else "does not exist"
        fix = "name a folder that `orchestrator export` wrote, a run's id, or a pipeline"
        problem = Problem(f"the model `{name}` {found}", fix)
    else:
        return
    raise InputError(problem)


def _model_of(record: RunRecord, workspace: Workspace, snapshot: str | int | None, observer: Observer) -> Model:
    run = f"run {run_id(workspace, record)} of `{record.pipeline}`"
    final = record.final_iteration or record.iterations
    exported = workspace.stage("export", record.stages["export"]) if "export" in record.stages else None
    if snapshot is None and exported and is_whole(exported):
        observer.note(f"Using {run}, after {final} iterations.")
        return Model.load(exported, sha256=weights_hash(workspace, record))

    if snapshot is None and record.iterations is None:
        fix = "give its `run` command again to finish it, or take a snapshot with `--snapshot ITER`"
        raise InputError(Problem(f"{run} has not finished training ({record.reason or record.status})", fix))
    stored = list_snapshots(workspace.stage("train", record.stages["train"])) if "train" in record.stages else {}
    # A longer run may have gone on in the same folder.
    owned = [iteration for iteration in stored if iteration <= (record.iterations or record.max_iter)]
    iteration = choose_snapshot(final if snapshot is None else snapshot, owned, record.best_iteration, run)
    observer.note(f"Using {run}, at iteration {iteration}.")
    model = Model.load(record.folder(workspace), read_snapshot(stored[iteration]).weights)
    return model.with_thresholds(read_review(workspace.stage("evaluate", record.stages.get("evaluate", ""))).thresholds)
