import subprocess
import sys

import numpy as np
import pytest

from orchestrator.inference.predictor import Predictor
from orchestrator.labels import LabelMap
from orchestrator.system import path_of_uri
from orchestrator.tracking.client import connect
from orchestrator.tracking.logged_model import log_model
from tests.inference.making import LINEAR, make_model

pytestmark = pytest.mark.slow


@pytest.fixture
def logged(store, tmp_path):
    """Logs a model, and gives the folder that MLflow keeps it in."""

    def log(model):
        model.save(tmp_path / "model")
        client = connect(store)
        run_id = client.create_run("0").info.run_id
        log_model(client, store, run_id, tmp_path / "model", tmp_path, None, False)
        (output,) = client.get_run(run_id).outputs.model_outputs
        assert client.get_logged_model(output.model_id).status == "READY"
        return path_of_uri(client.get_logged_model(output.model_id).artifact_location)

    return log


@pytest.mark.parametrize(
    ("shape", "labels"),
    [
        ((4,), LabelMap(task="regress", shape=(2,))),
        ((5, 2, 3), LabelMap(task="classify", names=("a", "b"), shape=(3,))),
    ],
)
def test_a_model_of_arrays_takes_its_own_example_and_gives_the_predictors_scores(logged, shape, labels):
    import mlflow

    model = make_model(LINEAR, shape, labels, dtype="float32")
    loaded = mlflow.pyfunc.load_model(logged(model))
    assert list(loaded.predict(loaded.input_example)) == loaded.metadata.get_output_schema().input_names()
    batch = np.random.default_rng(0).normal(0, 99, (3, *shape)).astype(np.float32)
    scores = loaded.predict(np.moveaxis(batch, 1, -1))["scores"].tolist()
    np.testing.assert_allclose(scores, Predictor(model).predict(batch).scores, atol=1e-6)


def test_it_brings_its_own_code_asks_no_index_for_it_and_holds_no_pickle(logged, tmp_path):
    folder = logged(make_model())
    needs = (folder / "requirements.txt").read_text()
    assert "tensorflow==" in needs and "orchestrator" not in needs + (folder / "conda.yaml").read_text()
    assert not list(folder.rglob("*.pkl"))
    script = f"""import mlflow, sys
model = mlflow.pyfunc.load_model({str(folder)!r})
print(len(model.predict(model.input_example)), sys.modules["orchestrator"].__file__)"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == f"1 {folder}/code.zip/orchestrator/__init__.py\n", done.stderr
