import base64
import http.client
import os
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
import requests

import orchestrator
from orchestrator.errors import InputError
from orchestrator.inference.model import Model
from orchestrator.inference.predictor import Predictor
from orchestrator.model import server
from tests.inference.making import make_model, picture, write_picture
from tests.support import BIN


@pytest.mark.slow
def test_it_answers_as_predict_does_refuses_bad_requests_and_stops_at_ctrl_c(tmp_path):
    (model := make_model()).save(tmp_path / "model")
    photo = write_picture(tmp_path / "photo.png", picture(seed=1)).rename(tmp_path / "photo.jpg")
    (expected,) = Predictor(model).predict(photo)
    command = [BIN / "orchestrator", "serve", "model", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            plain = requests.post(f"{address}/predict", photo.read_bytes()).json()
            encoded = {"inputs": [base64.b64encode(photo.read_bytes()).decode()]}
            assert requests.post(f"{address}/invocations", json=encoded).json() == {"predictions": [plain]}
            assert plain["label"] == expected.label
            np.testing.assert_allclose(plain["scores"], expected.scores, atol=1e-6)

            for junk in (b"", b"junk!", str(photo).encode()):  # A path is never opened.
                refusal = requests.post(f"{address}/predict", junk)
                assert refusal.status_code == 400 and "the file itself" in refusal.text
            assert requests.post(f"{address}/predict", iter([b"in", b"parts"])).status_code == 411
            assert requests.post(f"{address}/invocations", b"{}").status_code == 415
            huge = http.client.HTTPConnection(address.removeprefix("http://"))
            huge.request("POST", "/predict", headers={"Content-Length": str(server.MOST_BYTES + 1)})
            assert huge.getresponse().status == 413
            huge.close()
        finally:
            process.send_signal(signal.SIGINT)
        said = process.stderr.read().splitlines()
    assert process.returncode == 130
    assert shlex.split(said[-2]) == ["curl", f"{address}/predict", "--data-binary", "@photo.jpg"]
    assert said[:1] + said[-1:] == ["Using the model in model.", "The server has stopped."] and len(said) == 4


def trained_on(folder, **fields):
    layers = {name: {"type": "Flatten", "input": field} for name, field in zip("ab", fields, strict=False)}
    layers |= {"all": {"type": "Concat", "input": list(layers)}, "fc": {"type": "InnerProduct", "num_output": 2}}
    data = {"train": fields | {"label": np.arange(8) % 2}, "val": 0}
    pipeline = {"data": data, "network": {"layers": layers}, "solver": {"max_iter": 1}}
    return Model.load(Path(orchestrator.run(pipeline, {"workspace": folder}).stages["export"].path))


@pytest.mark.slow
def test_a_model_of_zeros_and_ones_starts_and_one_with_two_inputs_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # MLflow marks the process as a server's.
    ones = np.random.default_rng(0).integers(0, 2, (8, 1, 6, 6), np.uint8)
    assert "/invocations" in [route.path for route in server.build_app(trained_on(tmp_path, data=ones)).routes]
    with pytest.raises(InputError, match="cannot be served: this network reads data, more"):
        server.build_app(trained_on(tmp_path, data=ones, more=np.eye(8)))


def test_a_port_that_is_taken_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(InputError, match="already in use"):
        server.listen("127.0.0.1", other.getsockname()[1])
