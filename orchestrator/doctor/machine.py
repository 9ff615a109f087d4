"""TensorFlow and a GPU, the cores and memory, the workspace's disk and the MLflow store. Nothing is written."""

import os
from collections.abc import Iterator

import psutil
from rich.filesize import decimal

from orchestrator.doctor.gpus import check_gpus
from orchestrator.doctor.packages import Check
from orchestrator.errors import OrchestratorError
from orchestrator.resources import cores
from orchestrator.tf import tf
from orchestrator.tracking import local
from orchestrator.tracking.store import Store
from orchestrator.workspace.files import free_bytes
from orchestrator.workspace.layout import Workspace

LITTLE_DISK = 2 * 10**9
_ELSEWHERE = "name another folder with `workspace=DIR`"


def check_tensorflow() -> Iterator[Check]:
    try:
        tf.config.list_physical_devices()
    except ImportError as error:
        fix = "install orchestrator again, in a new virtual environment"
        yield Check("FAIL", "TensorFlow", f"does not load: {str(error).strip().splitlines()[0]}", fix)
        return
    if os.environ["TF_ENABLE_ONEDNN_OPTS"] == "0":
        yield Check("note", "TensorFlow", "oneDNN is off, which slows training", "unset TF_ENABLE_ONEDNN_OPTS")
    else:
        yield Check("ok", "TensorFlow", f"{tf.__version__} loads, with oneDNN on")
    yield from check_gpus()


def check_storage(workspace: Workspace, tracking_uri: str | None) -> Iterator[Check]:
    memory = psutil.virtual_memory()
    yield Check("ok", "CPU", f"{cores()} cores; {decimal(memory.available)} of {decimal(memory.total)} memory is free")
    yield _disk(workspace)
    yield _store(workspace, tracking_uri)


def _disk(workspace: Workspace) -> Check:
    root = workspace.root
    nearest = next(folder for folder in (root, *root.parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        return Check("FAIL", "disk", f"{nearest} is not a folder", _ELSEWHERE)
    if not os.access(nearest, os.W_OK | os.X_OK):
        return Check("FAIL", "disk", f"{nearest} cannot be written to", f"change its permissions, or {_ELSEWHERE}")
    free = free_bytes(root)
    if free < LITTLE_DISK:
        fix = f"`orchestrator clean` shows what the workspace can spare; or {_ELSEWHERE}"
        return Check("note", "disk", f"only {decimal(free)} is free for {root}", fix)
    return Check("ok", "disk", f"{decimal(free)} is free for {root}")


def _store(workspace: Workspace, tracking_uri: str | None) -> Check:
    try:
        store = Store.resolve(workspace, tracking_uri)
        store.check()
    except OrchestratorError as error:
        return Check("FAIL", "MLflow store", error.problems[0].message, error.problems[0].fix)
    is_new = store.is_local and not local.exists(workspace)
    return Check("ok", "MLflow store", f"{store.shown} {'will be made by the first run' if is_new else 'answers'}")
