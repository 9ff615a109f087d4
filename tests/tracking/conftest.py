import os
import subprocess
from types import SimpleNamespace

import pytest

from orchestrator.tracking import ui
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from tests.inference.making import make_model
from tests.support import BIN, Listener, wait_until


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
    make_model().save(folder)
    return folder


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
