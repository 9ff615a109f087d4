"""`caffe train` beyond its numbers: the log, the files, going on, and where it is better than Caffe."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import orchestrator
from orchestrator.caffe.solving import Solving
from orchestrator.errors import Interrupted
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.records import all_runs
from tests.caffe.projects import (
    ACCURACY,
    BODY,
    assert_same_weights,
    curves,
    data_layer,
    edit,
    pictures,
    write_project,
    write_solver,
    write_store,
    write_weights,
)
from tests.data.making import write_list
from tests.support import BIN

pytestmark = pytest.mark.slow


def snapshots():
    return sorted(path.name for path in Path().glob("ours_*"))


def last_run():
    return all_runs(Workspace.at("workspace"))[-1]


def write_sorted_project():
    """Each class is one long stretch of the LevelDB, so in stored order the net only ever knows the latest."""
    write_store("train_db", np.repeat([0, 1, 2], 200).tolist(), leveldb=True)
    write_store("test_db", np.repeat([0, 1, 2], 40).tolist(), seed=1, leveldb=True)
    for name, rest in (("train", BODY), ("test", BODY + ACCURACY)):
        source = data_layer(f"{name}_db", transform="scale: 0.02", more="")
        Path(f"{name}.prototxt").write_text(source + rest)
    nets = {"net": None, "train_net": '"train.prototxt"', "test_net": '"test.prototxt"', "test_iter": 30}
    lengths = {"max_iter": 150, "test_interval": 150, "display": 50, "snapshot": 0}
    write_solver(**nets, **lengths, base_lr=0.02, momentum=0.9, random_seed=1, solver_mode="GPU")


def test_a_project_sorted_by_class_learns_unchanged_and_is_tracked():
    write_sorted_project()
    command = [BIN / "orchestrator", "caffe", "train", "-solver", "solver.prototxt", "--log_dir=logs"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})

    assert done.returncode == 0, done.stderr
    assert curves(done.stderr)["Test0", 150, "#0: accuracy"] >= 0.99
    assert Path("logs/caffe.INFO").read_text() == done.stderr
    for difference in ("training shuffles", "each sample exactly once", "`solver_mode: GPU` asks for a GPU"):
        assert done.stderr.count(difference) == 1
    assert done.stderr.endswith("] Optimization Done.\n")
    assert snapshots() == ["ours_iter_150.caffemodel", "ours_iter_150.solverstate"]
    assert "MLflow: run " in done.stderr
    assert orchestrator.load("solver").predict(pictures([2, 0], seed=9)).labels == ["2", "0"]


def test_real_caffe_does_not_learn_that_project(real):
    write_sorted_project()
    edit("solver.prototxt", "GPU", "CPU")
    assert curves(real("caffe train -solver solver.prototxt"))["Test0", 150, "#0: accuracy"] < 0.7


def test_the_lines_are_those_of_a_published_log(ours, samples):
    (published,) = (samples / "resnet-cifar10" / "resnet-20" / "logs").iterdir()
    write_project(BODY + ACCURACY.replace('top: "accuracy" include { phase: TEST }', 'top: "Accuracy"'))

    def kinds(log):
        return [(key[0], *key[2:]) for key in curves(log) if key[1] == 0]

    assert kinds(ours("train -solver solver.prototxt")) == kinds(published.read_text())


def test_a_repeated_command_prints_the_same_curves_and_writes_the_files_again(ours):
    write_project()
    first = ours("train -solver solver.prototxt")
    files = {name: Path(name).read_bytes() for name in snapshots()}
    for name in files:
        Path(name).unlink()

    again = ours("train -solver solver.prototxt")

    assert "train: cached" in again
    assert curves(again) == curves(first)
    assert {name: Path(name).read_bytes() for name in snapshots()} == files
    assert len(files) == 4

    edit("solver.prototxt", "snapshot: 10", "snapshot: 8\nsnapshot_after_train: false")
    for name in files:
        Path(name).unlink()
    assert curves(ours("train -solver solver.prototxt")) == curves(first)
    assert {name.split(".")[0] for name in snapshots()} == {"ours_iter_8", "ours_iter_16"}
    assert "train: cached" in ours("train -solver solver.prototxt")
    write_solver()
    assert "train: cached" in ours("train -solver solver.prototxt"), "the first training is still there"


def signal_at(monkeypatch, signals):
    """The weights are only sure to be shown where there is a test, so the solver needs `test_interval: 1`."""
    show = Solving.weights

    def weights(self, iteration, variables):
        show(self, iteration, variables)
        if iteration in signals:
            signal.raise_signal(signals.pop(iteration))

    monkeypatch.setattr(Solving, "weights", weights)


def test_signals_snapshot_and_stop_and_the_same_command_goes_on(ours, monkeypatch, capsys):
    write_project(test_interval=1)
    unbroken = ours("train -solver solver.prototxt --workspace other")
    Path("ours_iter_20.caffemodel").rename("unbroken")
    signal_at(monkeypatch, {3: signal.SIGHUP, 13: signal.SIGINT})

    with pytest.raises(Interrupted):
        ours("train -solver solver.prototxt")

    assert "Optimization stopped early." in capsys.readouterr().err
    assert {"ours_iter_3.solverstate", "ours_iter_13.solverstate"} <= set(snapshots())
    assert curves(ours("train -solver solver.prototxt")) == curves(unbroken)
    assert_same_weights("ours_iter_20.caffemodel", "unbroken", within=0)
    ours("train -solver solver.prototxt -snapshot ours_iter_13.solverstate")
    assert_same_weights("ours_iter_20.caffemodel", "unbroken", within=0)


def test_the_effects_of_signals_can_be_swapped(ours, monkeypatch):
    write_project(snapshot=0, test_interval=1)
    signal_at(monkeypatch, {2: signal.SIGINT, 4: signal.SIGHUP})
    with pytest.raises(Interrupted):
        ours("train -solver solver.prototxt -sigint_effect none -sighup_effect stop")
    assert snapshots() == ["ours_iter_4.caffemodel", "ours_iter_4.solverstate"]


def test_accuracy_is_tracked_without_an_accuracy_layer_and_unfilled_layers_are_listed(ours):
    write_project(BODY)
    write_weights(conv=[(4, 3, 3, 3), (4,)], old_head=[(9, 64), (9,)])
    log = ours("train --solver=solver.prototxt --weights=start.caffemodel")
    assert last_run().metrics["val/accuracy"] == 1
    assert "net output #1" not in log
    assert "Ignoring source layer old_head" in log
    assert "keep their fillers' values: fc\n" in log


def test_each_gpu_takes_a_whole_batch(ours, monkeypatch):
    monkeypatch.setattr("orchestrator.caffe.training.device_for", lambda *_: "cpu")
    write_project(max_iter=1)
    ours("train -solver solver.prototxt -gpu 0,1")
    assert last_run().settings["solver"]["batch_size"] == 8


def test_paths_start_from_the_file_where_the_current_folder_lacks_them(ours, monkeypatch):
    Path("project/out").mkdir(parents=True)
    monkeypatch.chdir("project")
    write_project(max_iter=1, snapshot_prefix='"out/"')
    monkeypatch.chdir("..")
    ours("train -solver project/solver.prototxt")
    assert Path("project/out/_iter_1.caffemodel").exists()


def test_train_may_be_stored_padded_and_the_model_takes_the_tests_size(ours):
    write_project(max_iter=2)
    write_store("padded_db", [0, 1, 2] * 4, shape=(3, 8, 8))
    sources = data_layer("padded_db", "TRAIN", transform="crop_size: 6 mean_value: 50 scale: 0.01 mirror: true")
    sources += data_layer("test_db", "TEST", transform="mean_value: 40 scale: 0.01 mirror: true")
    Path("net.prototxt").write_text(sources + BODY)

    log = ours("train -solver solver.prototxt", whole=True)

    assert "val/accuracy" in last_run().metrics
    assert "(3, 6, 6)" in repr(orchestrator.load("solver"))
    assert "tests do not mirror" in log
    assert "not those at net.prototxt:5" in log


def test_rand_skip_moves_the_start_of_an_image_list(ours):
    write_list(Path(), [0, 1, 2] * 3, shape=(3, 6, 6))
    layer = 'layer { name: "d" type: "ImageData" top: "data" top: "label" image_data_param { source: "train.txt" } }'
    Path("net.prototxt").write_text(layer + BODY)
    write_solver(base_lr=0, display=1, max_iter=18, test_iter=None)

    def losses():
        found = curves(ours("train -solver solver.prototxt -shuffle=false"))
        return [found["loss", iteration] for iteration in range(18)]

    plain = losses()
    edit("net.prototxt", '"train.txt"', '"train.txt" rand_skip: 8')
    assert losses()[:9] in [plain[skipped : skipped + 9] for skipped in range(1, 8)]
