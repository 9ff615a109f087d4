"""A plugin through the whole product: training, the commands that take a model, exports and MLflow."""

import contextlib
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import orchestrator
from orchestrator.cli.main import build_app
from orchestrator.errors import InputError
from orchestrator.network.layer import LAYERS
from orchestrator.network.plugins import using_plugins
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.system import path_of_uri
from orchestrator.tracking.client import connect
from orchestrator.tracking.publish import publish
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from tests.network.plugins import FOCAL, from_manual, install, one_liner, write_plugin
from tests.support import Listener, run_here, write_project

pytestmark = pytest.mark.slow

NET = {
    "fold": {"type": "SpaceToDepth"},
    "gate": {"type": "Gate"},
    "drop": {"type": "DropPath", "rate": 0.3},
    "half": {"type": "Half"},
    "fc": {"type": "InnerProduct", "num_output": "classes"},
    "loss": {"type": "FocalLoss"},
}
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 1), np.uint8)


def command(*words, status=0):
    done = CliRunner().invoke(build_app(), list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == status, done.stderr
    return done.stdout, done.stderr


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """With two files, and a package whose `Half` has a helper and a library. Each run of a file leaves a mark."""
    folder = tmp_path_factory.mktemp("plugins")
    solver = {"max_iter": 6, "snapshot": 3}
    pipeline = write_project(folder, network={"layers": NET}, transform={"scale": 0.01}, solver=solver)
    layers = from_manual(folder, "my_layers.py")
    layers.write_text(f"open({str(folder / 'ran')!r}, 'w').close()\n{layers.read_text()}")
    write_plugin(folder / "site" / "halves" / "factors.py", "import iniconfig\nFACTOR = 0.5")
    write_plugin(
        folder / "site" / "halves" / "__init__.py", "from . import factors\n" + one_liner("x * factors.FACTOR", "Half")
    )
    install(folder / "site", "halves", "halves")
    with pytest.MonkeyPatch.context() as patch, contextlib.chdir(folder):
        patch.syspath_prepend(folder / "site")
        summary = run_here(pipeline, plugins=[layers, FOCAL])
        scores = orchestrator.load("job", plugins=layers).predict(PIXELS).scores
        yield SimpleNamespace(folder=folder, pipeline=pipeline, layers=layers, summary=summary, scores=scores)


def changed(trained, tmp_path, old, new):
    (tmp_path / "my_layers.py").write_text(trained.layers.read_text().replace(old, new))
    return tmp_path / "my_layers.py"


def test_a_moved_plugin_is_cached_and_an_edited_one_is_not(trained, tmp_path):
    def is_cached(layers):
        return run_here(trained.pipeline, plugins=[FOCAL, layers], dry_run=True).stages["train"].cached

    assert is_cached(shutil.copy(trained.layers, tmp_path / "renamed.py"))
    assert not is_cached(changed(trained, tmp_path, "tf.sigmoid", "tf.tanh"))


def test_a_resumed_run_draws_the_same_random_numbers(trained, tmp_path):
    workspace = shutil.copytree(trained.folder / "workspace", tmp_path / "workspace")
    for stale in (*workspace.glob("train/*/snapshots/*6.safetensors"), *workspace.glob("train/*/endings/*")):
        stale.unlink()
    again = run_here(trained.pipeline, plugins=[trained.layers, FOCAL], workspace=workspace, until="train")
    assert (again.resumed_from, again.weights_sha256) == (3, trained.summary.weights_sha256)


def test_a_loss_that_is_nan_is_named_as_the_first_cause(trained, tmp_path):
    plugin = write_plugin(tmp_path / "a.py", one_liner("tf.math.log(x - x) * 0", base="Loss"))
    pipeline = write_project(tmp_path, network={"layers": {"fc": NET["fc"], "loss": {"type": "Mine"}}})
    with pytest.raises(orchestrator.RunFailed, match=rf"in order:\s+- `Mine` at {plugin}:3 gives NaN"):
        run_here(pipeline, plugins=plugin, workspace=shutil.copytree("workspace", tmp_path / "workspace"))


def test_a_model_names_the_plugin_that_it_lacks_and_runs_no_copy(trained, tmp_path):
    workspace = shutil.copytree(trained.folder / "workspace", tmp_path / "workspace")
    (trained.folder / "ran").unlink(missing_ok=True)
    for model, snapshot in (("job", None), ("job", 3), (trained.summary.stages["export"].path, None)):
        with pytest.raises(InputError, match=r"needs the plugin `my_layers\.py`, for `SpaceToDepth`, `Gate`"):
            orchestrator.load(model, workspace=workspace, snapshot=snapshot)
    with pytest.raises(InputError) as refusal:
        orchestrator.load("job", workspace=workspace)
    assert not (trained.folder / "ran").exists()
    (copy,) = workspace.glob("runs/*/plugins/*/my_layers.py")
    assert f"--plugins {copy}" in str(refusal.value)
    np.testing.assert_array_equal(orchestrator.load("job", plugins=copy).predict(PIXELS).scores, trained.scores)


def test_a_model_names_the_package_that_it_lacks(trained, monkeypatch):
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each != str(trained.folder / "site")])
    with pytest.raises(InputError, match="needs the plugin package `halves`, for `Half`"):
        orchestrator.load("job", plugins=trained.layers)


def test_a_loss_is_needed_to_evaluate_and_not_to_predict(trained):
    np.testing.assert_allclose(trained.scores.sum(1), 1, atol=1e-6)
    assert command("predict", "job", "val/0.png", "--plugins", trained.layers)[0].startswith("input,label,score")
    evaluate = ("evaluate", "job", "val.txt", "--json", "--plugins", trained.layers)
    assert "needs the plugin `focal_loss.py`" in command(*evaluate, status=2)[1]
    metrics = json.loads(command(*evaluate, "--plugins", FOCAL)[0])["metrics"]
    assert metrics["loss"] == pytest.approx(trained.summary.metrics["val/loss"], rel=1e-5)


def test_a_changed_plugin_is_used_with_a_warning(trained, tmp_path):
    layers = changed(trained, tmp_path, "tf.sigmoid", "tf.tanh")
    with pytest.warns(UserWarning, match=r"source of the plugin `my_layers\.py` differs"):
        assert not np.allclose(orchestrator.load("job", plugins=layers).predict(PIXELS).scores, trained.scores)
    assert "differs" in command("predict", "job", "val/0.png", "--plugins", layers)[1]


@pytest.mark.parametrize(("old", "new"), [("hidden", "width"), ('"squeeze"', '"first"'), ("size**2", "size")])
def test_a_plugin_whose_keys_or_shapes_have_changed_is_refused(trained, tmp_path, old, new):
    with pytest.raises(InputError, match=r"differs .* does not fit the model"):
        orchestrator.load("job", plugins=changed(trained, tmp_path, old, new))


def test_its_weights_start_another_network_with_or_without_the_plugin(trained):
    def loaded(layers, **options):
        pipeline = write_project(trained.folder / str(len(layers)), network={"layers": layers, "weights": "job"})
        run_here(pipeline, told := Listener(), workspace=trained.folder / "workspace", dry_run=True, **options)
        return next(line for line in told.lines if line.startswith("Weights"))

    assert "loaded gate, fc;" in loaded({key: NET[key] for key in ("fold", "gate", "fc")}, plugins=trained.layers)
    assert "loaded fc;" in loaded({"fc": NET["fc"]})


def test_a_file_cannot_name_a_plugin(trained, tmp_path):
    marker = write_plugin(tmp_path / "marker.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    pipeline = tmp_path / "job.yaml"
    for line, overrides in (("plugins", []), ("x-code", ["plugins=${x-code}"])):
        pipeline.write_text(f"{trained.pipeline.read_text()}{line}: {marker}\n")
        with pytest.raises(InputError, match="command line"):
            orchestrator.run(pipeline, overrides)
    assert not (tmp_path / "ran").exists()


def test_a_plugin_that_is_not_used_is_pointed_out_and_never_written_over(tmp_path):
    plugin = shutil.copy(FOCAL, tmp_path)
    run_here(pipeline := write_project(tmp_path), told := Listener(), plugins=plugin, dry_run=True)
    assert "uses no layer of focal_loss.py (FocalLoss)" in told.text
    with pytest.raises(InputError, match="summary="):
        run_here(pipeline, plugins=plugin, summary=plugin, dry_run=True)


def test_a_sweeps_workers_get_the_source_as_it_was_at_the_start(tmp_path):
    sent = pickle.dumps(RunOptions(plugins=f"{shutil.copy(FOCAL, tmp_path)},{from_manual(tmp_path, 'my_layers.py')}"))
    shutil.rmtree(tmp_path)
    with using_plugins(pickle.loads(sent).plugins):
        assert {"FocalLoss", "Mish"} <= set(LAYERS)


def test_planning_does_not_load_tensorflow(trained):
    script = f"""import orchestrator, sys
sys.path.append("site")
orchestrator.run("job.yaml", {{"dry_run": True, "plugins": ["my_layers.py", {str(FOCAL)!r}]}})
assert "tensorflow" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_exports_need_no_code_and_a_replayed_mlflow_model_brings_its_own(trained, tmp_path):
    for name in ("savedmodel", "onnx"):
        command("export", "job", "--format", name, "--out", tmp_path / name, "--plugins", trained.layers)
    assert not list(tmp_path.rglob("*.py"))
    # A run that was deleted in MLflow is sent again, from the workspace alone.
    folder = shutil.copytree(
        "workspace", tmp_path / "workspace", ignore=shutil.ignore_patterns("published-*", "mlartifacts")
    )
    store = Store.resolve(Workspace.at(folder))
    client = connect(store)
    client.delete_run(trained.summary.run_id)
    (trained.folder / "ran").unlink(missing_ok=True)
    run_id = publish(store, trained.summary.run_key, told := Listener())
    assert run_id and not (trained.folder / "ran").exists(), told.text
    logged = path_of_uri(client.get_run(run_id).info.artifact_uri) / "model"
    assert logged.is_relative_to(tmp_path) and "iniconfig==" in (logged / "requirements.txt").read_text()
    with pytest.raises(InputError, match="needs the plugin"):
        orchestrator.load(logged)

    np.save(tmp_path / "pixels.npy", PIXELS)
    script = f"""import sys, cv2, json, mlflow, numpy as np, onnxruntime, pandas as pd, tensorflow as tf
pixels = np.load("pixels.npy").astype("f")
saved = tf.saved_model.load("savedmodel").signatures["serving_default"](pixels=pixels)["scores"].numpy().tolist()
onnx = onnxruntime.InferenceSession("onnx/model.onnx").run(None, {{"pixels": pixels}})[0].tolist()
assert "orchestrator" not in sys.modules
images = pd.DataFrame({{"image": [cv2.imencode(".png", each.astype("B"))[1].tobytes() for each in pixels]}})
print(json.dumps([saved, onnx, mlflow.pyfunc.load_model({str(logged)!r}).predict(images)["scores"].tolist()]))"""
    hidden = trained.layers.rename(Path("hidden"))
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    hidden.rename(trained.layers)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(json.loads(done.stdout), [trained.scores] * 3, atol=1e-5)
