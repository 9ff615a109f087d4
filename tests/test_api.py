import itertools
import json
import logging
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import hydra
import numpy as np
import pytest
import yaml
from omegaconf import OmegaConf

import orchestrator
from tests.support import command, write_project


@pytest.fixture
def pipeline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_project(tmp_path)


@pytest.mark.slow
def test_run_is_quiet_leaves_the_process_alone_and_gives_a_model_to_load(pipeline, capfd):
    def state():
        root = logging.getLogger()
        return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), root.level, [*root.handlers]

    before = state()
    first = orchestrator.run("job", ["device=cpu", "solver.base_lr=0.05"])
    second = orchestrator.run(pipeline, {"device": "cpu", "solver": {"base_lr": np.float64(0.05)}})
    assert (first.status, second.run_id, second.stages["train"].cached) == ("finished", first.run_id, True)
    assert list(orchestrator.load(first.run_id).predict(["val/1.png", "val/2.png"]).labels) == ["1", "2"]
    assert state() == before and capfd.readouterr() == ("", "")


def test_a_mapping_plans_the_same_run_as_its_file(pipeline):
    content = yaml.safe_load(pipeline.read_bytes())
    content["data"]["train"] = Path("train.txt")
    overrides = {"dry_run": True, "convert.resize": (6, 6)}
    assert orchestrator.run(content, overrides).stages == orchestrator.run(pipeline, overrides).stages


def test_mistakes_are_raised_together(pipeline):
    with pytest.raises(orchestrator.InputError) as caught:
        orchestrator.run(pipeline, ["solver.baselr=1", "seed=1,2"])
    assert {str(problem.place) for problem in caught.value.problems} == {"solver.baselr=1", "seed=1,2"}
    with pytest.raises(orchestrator.InputError, match="cannot hold a function"):
        orchestrator.run({"solver": {"lr_policy": lambda step: 1}})


def test_it_works_inside_a_users_own_hydra_and_runs_none_of_their_resolvers(pipeline, tmp_path):
    called = []
    OmegaConf.register_new_resolver("mine", called.append, replace=True)
    (tmp_path / "mine.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert orchestrator.run(pipeline, ["dry_run=true", "solver=adam"]).status == "planned"
        with pytest.raises(orchestrator.InputError, match="`mine` is not supported"):
            orchestrator.run(pipeline, ["seed=${mine:1}"])
        assert hydra.compose("mine").answer == 42 and not called


CALLER = """
import os, sys
import cv2, tensorflow as tf
import orchestrator
from tensorflow.python.framework.config import is_op_determinism_enabled

def state():
    config = tf.config
    settings = is_op_determinism_enabled(), config.experimental.tensor_float_32_execution_enabled()
    threads = config.threading.get_intra_op_parallelism_threads(), cv2.getNumThreads()
    return dict(os.environ), settings, threads, config.optimizer.get_experimental_options(), tf.get_logger().level

before = state()
summary = orchestrator.run("job.yaml")
assert state() == before
orchestrator.load(summary.run_id).predict("val/1.png")
assert state() == before
tf.random.normal([1])  # Under determinism this raises, without a seed.
"""


@pytest.mark.slow
def test_a_calling_program_keeps_its_settings_and_its_arguments(pipeline, tmp_path):
    (tmp_path / "mine.py").write_text(CALLER)
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "OPENCV_", "KMP_"))}
    done = command(tmp_path, "python", "mine.py", "--login", "hunter2", env=plain)
    assert done.returncode == 0, done.stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


IMAGES = np.random.default_rng(0).integers(0, 100, (45, 6, 6, 3), np.uint8)
IMAGES[np.arange(45), :, :, np.arange(45) % 3] += 150
COLOURS = np.array(["<b>red</b>", "green", "blue"] * 15)
FROM_ARRAYS = {
    "data": {"train": (IMAGES, COLOURS)},
    "network": {"layers": {"fc": {"type": "InnerProduct", "num_output": "classes"}}},
    "solver": {"batch_size": 8, "max_iter": 20, "test_interval": 10, "display": 5, "lr_policy": "fixed"},
}


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    return {"workspace": tmp_path_factory.mktemp("arrays") / "workspace"}


@pytest.fixture(scope="module")
def from_arrays(here):
    return orchestrator.run(FROM_ARRAYS, here)


@pytest.mark.slow
def test_arrays_train_as_their_file_does_and_are_recorded_in_a_line(from_arrays, here, tmp_path):
    np.savez(tmp_path / "saved.npz", data=IMAGES, label=COLOURS)
    of_file = {"data.train": tmp_path / "saved.npz", "data.layout": "nhwc", "force": "train"}
    saved = orchestrator.run(FROM_ARRAYS, here | of_file)
    assert not saved.stages["train"].cached and saved.weights_sha256 == from_arrays.weights_sha256
    assert orchestrator.load(from_arrays.run_id, **here).predict(IMAGES[:3]).labels == list(COLOURS[:3])

    recorded = here["workspace"] / "runs" / from_arrays.run_key / "pipeline.yaml"
    assert yaml.safe_load(recorded.read_bytes())["data"]["train"].startswith("<in memory: inputs 45×6×6×3 uint8")
    with pytest.raises(orchestrator.InputError, match="given from Python"):
        orchestrator.run(recorded, here)
    again = orchestrator.run(recorded, here | {"data.train": [IMAGES.copy(), COLOURS.tolist()]})
    assert all(stage.cached for stage in again.stages.values())


@pytest.mark.slow
def test_history_has_the_runs_own_curves_whenever_they_were_trained(from_arrays, here, capfd):
    history = from_arrays.history
    assert (history.index.name, list(history.index)) == ("iteration", [0, 5, 10, 15, 20])
    assert list(history["val/loss"].dropna().index) == [10, 20]
    assert history.loc[20, list(from_arrays.metrics)].to_dict() == pytest.approx(from_arrays.metrics)

    longer = orchestrator.run(FROM_ARRAYS, here | {"solver.max_iter": 30}, progress=True)
    printed = capfd.readouterr()
    assert "Iteration 30: val/loss" in printed.err and not printed.out
    assert longer.resumed_from == 20 and longer.history.index[-1] == 30 and longer.history.loc[:20].equals(history)
    cached = orchestrator.run(FROM_ARRAYS, here | {"summary": here["workspace"].parent / "summary.json"})
    assert cached.stages["train"].cached and cached.history.equals(history)
    written = (here["workspace"].parent / "summary.json").read_text()
    assert json.loads(written).keys() == orchestrator.Summary.model_fields.keys()
    assert orchestrator.Summary.model_validate_json(written) == cached
    assert orchestrator.run(FROM_ARRAYS, here | {"dry_run": True}).history.empty


@pytest.mark.slow
def test_a_summary_shows_its_figures_and_keeps_names_as_text(from_arrays):
    page, accuracy = from_arrays._repr_html_(), f"{from_arrays.metrics['val/accuracy']:.4f}"
    assert "&lt;b&gt;red" in page and "<b>" not in page and accuracy in page
    assert repr(from_arrays).startswith("pipeline: finished after 20 iterations") and accuracy in repr(from_arrays)


@pytest.mark.slow
def test_a_sweep_ranks_its_trials_and_records_them_under_one_parent(from_arrays, here, capfd):
    values = {"solver": {"base_lr": np.array([1e30, 1e-9, 0.01])}, "tracking.tags.by": "<i>"}
    trials = orchestrator.sweep(FROM_ARRAYS, values, here)
    assert capfd.readouterr() == ("", "")
    assert [(each.rank, each.settings["solver.base_lr"], each.status) for each in trials] == [
        (1, 0.01, "finished"),
        (2, 1e-9, "finished"),
        (None, 1e30, "failed"),
    ]
    assert trials[0].weights_sha256 == from_arrays.weights_sha256 and len(trials[0].history) == 5
    assert "diverged" in trials[-1].reason and list(trials[-1].history.index) == [0]
    assert list(trials.table["val/accuracy"][:2]) == [each.metrics["val/accuracy"] for each in trials[:2]]
    assert "&lt;i&gt;" in trials._repr_html_() and "<i>" not in trials._repr_html_() + trials[0]._repr_html_()
    with closing(sqlite3.connect(here["workspace"] / "mlflow.db")) as store:
        parents = dict(store.execute("select run_uuid, value from tags where key = 'mlflow.parentRunId'"))
        (parent,) = {parents[each.run_id] for each in trials}
        params = dict(store.execute("select key, value from params where run_uuid = ?", [parent]))
    assert params["solver.base_lr"] == "1e+30,1e-09,0.01"


def test_a_sweeps_values_may_be_typed_or_be_samples(here):
    def settings(values):
        return [each.settings for each in orchestrator.sweep(FROM_ARRAYS, values, here | {"dry_run": True})]

    assert settings("seed=1,2") == settings({"seed": range(1, 3), **here}) == [{"seed": 1}, {"seed": 2}]
    assert len(settings({"data.train": (IMAGES, COLOURS), "data.val": (0.2, 0.3)})) == 2
    assert len(settings({"data.train": [(IMAGES, COLOURS), (IMAGES // 2, COLOURS)]})) == 2
    for values, said in [
        ({"seed": []}, "no values"),
        ({"seed": itertools.count()}, "too many values"),
        ({"seed": range(40), "solver.max_iter": range(1, 40)}, "1,560 trials"),
        ({"device": ["cpu", "gpu"]}, "share this key"),
        ({"solver.base_lr": [0.1, -1]}, "base_lr=-1"),
    ]:
        with pytest.raises(orchestrator.InputError, match=said):
            settings(values)


@pytest.mark.parametrize("nested", [False, True])
def test_a_trials_settings_hold_its_samples_and_run_it_again(tmp_path, nested):
    sets, dry = [(IMAGES, COLOURS), (IMAGES // 2, COLOURS)], {"workspace": tmp_path, "dry_run": True}
    values = {"data": [{"train": each} for each in sets]} if nested else {"data.train": sets}
    trials = orchestrator.sweep(FROM_ARRAYS, values, dry)
    assert len({each.stages["train"].path for each in trials}) == 2 and "<in memory #2" in repr(trials)
    for trial in trials:
        assert orchestrator.run(FROM_ARRAYS, trial.settings | dry).stages == trial.stages


@pytest.mark.parametrize(
    ("call", "arguments", "said"),
    [
        ("sweep", (FROM_ARRAYS, [{"seed": [1, 2]}]), "`values` cannot take .* dict"),
        ("sweep", (FROM_ARRAYS, None), "`values` cannot take"),
        ("run", (FROM_ARRAYS, (IMAGES, COLOURS)), "(?s)`overrides` cannot take.*data.train"),
        ("run", (FROM_ARRAYS, IMAGES), "(?s)`overrides` cannot take.*data.train"),
        ("run", ((IMAGES, COLOURS),), "(?s)`pipeline` cannot take.*data.train"),
        ("run", (FROM_ARRAYS, {"plugins": [orchestrator.Layer]}), "(?s)the class Layer.*%%writefile"),
        ("load", (None,), "run_id"),
    ],
)
def test_an_argument_of_the_wrong_type_is_told_what_to_give(call, arguments, said):
    with pytest.raises(orchestrator.InputError, match=said):
        getattr(orchestrator, call)(*arguments)
