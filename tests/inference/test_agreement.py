"""For one image, validation, `predict`, Python, the served model and every export give the same scores."""

import base64
import csv
import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests

import orchestrator
from orchestrator.cli.model_commands import export
from orchestrator.tracking import ui
from tests.inference.test_exports import TRACED, follow_the_note
from tests.support import BIN, command, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def photo(trained):
    return trained.folder / "val" / "green" / "1.png"


@pytest.fixture(scope="module")
def expected(trained, photo):
    return orchestrator.load("colours", workspace=trained.workspace).predict(photo)[0]


def agrees(scores, expected):
    np.testing.assert_allclose(scores, expected.scores, rtol=0, atol=1e-4)


def test_validation_agrees(trained, expected):
    assert 0.4 < expected.scores.max() < 0.99  # Saturated scores would agree whatever the preprocessing.
    with (Path(trained.summary.stages["evaluate"].path) / "predictions.csv").open() as file:
        (row,) = (row for row in csv.DictReader(file) if row["input"].endswith("green/1.png"))
    assert (row["predicted"], float(row["confidence"])) == ("green", pytest.approx(expected.scores.max(), abs=1e-4))
    predictor = orchestrator.load("colours", workspace=trained.workspace)
    rows = predictor.predict(trained.folder / "val")
    loss = -np.mean([np.log(row.scores[predictor.classes.index(Path(row.input).parent.name)]) for row in rows])
    assert loss == pytest.approx(trained.summary.metrics["val/loss"], abs=1e-5)


def test_the_command_agrees_and_says_only_which_run_it_took_and_what_it_could_not_read(trained, photo, expected):
    done = command(trained.folder, "orchestrator", "predict", trained.summary.run_id[:8], "gone.png", photo, "--json")
    assert done.returncode == 2
    found = json.loads(done.stdout)
    assert (found["input"], found["label"]) == (str(photo), "green")
    agrees(found["scores"], expected)
    took, unreadable, _fix, _count = done.stderr.splitlines()
    assert took == f"Using run {trained.summary.run_id} of `colours`, after 30 iterations."
    assert unreadable.startswith("gone.png: cannot be read")


@pytest.mark.parametrize("name", TRACED)
def test_an_export_agrees_by_its_own_note_and_as_a_model_once_the_workspace_is_gone(
    trained, photo, expected, name, tmp_path
):
    shutil.copytree(trained.workspace, tmp_path / "workspace")
    export("colours", tmp_path / "out", name, workspace=tmp_path / "workspace")
    shutil.rmtree(tmp_path / "workspace")
    folder = (tmp_path / "out").rename(tmp_path / "moved")
    shutil.copy(photo, folder / "photo.jpg")
    agrees(follow_the_note(folder)[0], expected)
    agrees(orchestrator.load(folder).predict(photo).scores[0], expected)


@pytest.fixture
def registered(trained, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{trained.workspace / 'mlflow.db'}")
    version = mlflow.register_model(f"runs:/{trained.summary.run_id}/model", "colours")
    return f"models:/colours/{version.version}"


def test_the_logged_model_agrees(trained, registered, photo, expected):
    import mlflow

    model = mlflow.pyfunc.load_model(f"runs:/{trained.summary.run_id}/model")
    answer = model.predict(pd.DataFrame({"image": [photo.read_bytes()]}))
    assert answer["label"].tolist() == ["green"]
    agrees(answer["scores"][0], expected)


def test_the_served_model_agrees_and_explains_a_bad_image(registered, photo, expected, tmp_path):
    port = ui.free_port(0)
    serve = [
        BIN / "mlflow",
        "models",
        "serve",
        "-m",
        registered,
        "--env-manager",
        "local",
        "-h",
        ui.HOST,
        "-p",
        str(port),
    ]
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}

    def is_up():
        with suppress(requests.ConnectionError):
            return requests.get(f"http://{ui.HOST}:{port}/ping", timeout=120).ok

    def ask(body):
        return requests.post(f"http://{ui.HOST}:{port}/invocations", json=body, timeout=120)

    with subprocess.Popen(serve, cwd=tmp_path, env=environment, start_new_session=True) as server:
        try:
            wait_until(is_up, server)
            encoded = base64.b64encode(photo.read_bytes()).decode()
            for body in ({"inputs": [encoded] * 2}, {"dataframe_records": [{"image": encoded}] * 2}):
                _, answer = ask(body).json()["predictions"]
                assert answer["label"] == "green"
                agrees(answer["scores"], expected)
            refusal = ask({"inputs": [encoded, "anVuaw=="]})
            assert refusal.status_code == 400 and "inputs[1]: the file is truncated" in refusal.text
        finally:
            os.killpg(server.pid, signal.SIGTERM)
