import logging
import os
import signal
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
