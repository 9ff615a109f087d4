"""Which weights a run's model, metrics, logged model and rank have."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import orchestrator
from orchestrator.tracking.client import connect
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.snapshots import snapshot_path
from tests.data.making import refusal
from tests.support import write_pipeline

pytestmark = pytest.mark.slow


def run(*overrides):
    return orchestrator.run("job.yaml", ["device=cpu", *overrides])


def scores(name, **options):
    return orchestrator.load(name, **options).predict("noisy.npz").scores


@pytest.fixture(scope="module")
def overfitted(tmp_path_factory):
    random = np.random.default_rng(0)
    values = random.normal(size=(200, 40)).astype("float32")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("overfitted"))
        np.savez("noisy.npz", data=values, label=(values[:, 0] + random.normal(size=200) > 0).astype(int))
        solver = {"max_iter": 100, "early_stop": 5, "test_interval": 5, "monitor": "val/loss"}
        write_pipeline(
            Path("job.yaml"), {"data": {"train": "noisy.npz"}, "network": {"preset": "mlp"}, "solver": solver}
        )
        run()
    return folder


@pytest.fixture
def best(overfitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(overfitted, tmp_path / "copy"))
    return run()


def test_an_early_stop_ends_with_its_best_everywhere(best):
    import mlflow

    assert best.final_iteration == best.best_iteration == best.iterations - 25
    assert best.metrics["val/loss"] == pytest.approx(best.best_value)
    expected = scores("job", snapshot="best")
    np.testing.assert_array_equal(scores("job"), expected)
    assert np.abs(scores("job", snapshot=best.iterations) - expected).max() > 0.1

    stored = connect(Store.resolve(Workspace.at("workspace"))).get_run(best.run_id)
    assert stored.data.metrics["val/loss"] == pytest.approx(best.best_value)
    logged = mlflow.pyfunc.load_model(f"{stored.info.artifact_uri}/model").predict(np.load("noisy.npz")["data"])
    np.testing.assert_allclose(logged["scores"].tolist(), expected, atol=1e-5)
    assert "whose weights are scored here" in Path(best.stages["evaluate"].path, "report.html").read_text()


def test_the_last_weights_are_another_run_of_the_same_training(best):
    last = run("solver.final_weights=last")
    assert last.stages["train"].cached and last.run_id != best.run_id
    assert last.final_iteration == last.iterations and last.metrics["val/loss"] > best.metrics["val/loss"]
    np.testing.assert_array_equal(scores(last.run_id), scores(best.run_id, snapshot=best.iterations))


def test_the_best_without_a_stop_is_among_the_run_s_own_validations(best):
    choosing = ["solver.early_stop=null", "solver.final_weights=best", "solver.test_interval=7", "until=train"]
    shared, alone = run(*choosing), run(*choosing, "workspace=other")
    assert (shared.iterations, shared.final_iteration % 7) == (100, 0)
    assert (shared.final_iteration, shared.weights_sha256) == (alone.final_iteration, alone.weights_sha256)
    assert "no best weights" in refusal(run, *choosing, "data.val=0", "solver.monitor=train/loss")


def test_a_best_snapshot_that_is_damaged_is_trained_again(best):
    shutil.rmtree(best.stages["export"].path)
    snapshot_path(Path(best.stages["train"].path), best.best_iteration).write_bytes(b"junk")
    assert run().weights_sha256 == best.weights_sha256
