import os
import subprocess
from types import SimpleNamespace

import pytest

from orchestrator.model.folder import Model
from orchestrator.network.weights import initial_weights
from orchestrator.pipeline.document import read_document
from orchestrator.pipeline.plan import make_plan
from orchestrator.stages.mean import preprocessing_of
from orchestrator.tracking import ui
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.support import BIN, Listener, run_here, wait_until, write_project


@pytest.fixture
def workspace(tmp_path):
    return Workspace.at(tmp_path / "workspace")


@pytest.fixture
def store(workspace):
    return Store.resolve(workspace)


@pytest.fixture
def listener():
    return Listener()


@pytest.fixture(scope="session")
def untrained_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("untrained")
    pipeline = write_project(folder)
    run_here(pipeline, until="mean")
    plan = make_plan(read_document(pipeline), Workspace.at(folder / "workspace"), Observer(), writable=True)
    (folder / "model").mkdir()
    Model(plan.network, preprocessing_of(plan), plan.labels, initial_weights(plan.network, 0)).save(folder / "model")
    return folder / "model"


@pytest.fixture(scope="session")
def tracking_server(tmp_path_factory):
    """`mlflow server` on loopback, keeping its own artifacts."""
    folder, port = tmp_path_factory.mktemp("server"), ui.free_port(0)
    command = [BIN / "mlflow", "server", "--host", ui.HOST, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", folder / "artifacts"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            uri = f"http://{ui.HOST}:{port}"
            wait_until(lambda: ui.answers(uri), process)
            yield SimpleNamespace(uri=uri, folder=folder)
        finally:
            process.terminate()
