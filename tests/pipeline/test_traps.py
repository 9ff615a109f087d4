"""Each of Caffe's silent traps is impossible, or explained."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pytest

import orchestrator
from orchestrator.pipeline.summary import RunFailed
from orchestrator.workspace.snapshots import list_snapshots, read_snapshot
from tests.support import SMALL_NET, Listener, run_command, run_here, write_pipeline, write_project

pytestmark = pytest.mark.slow


def predictions(summary):
    with (Path(summary.stages["evaluate"].path) / "predictions.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_demo_learns_the_digits(tmp_path):
    summary = run_command(tmp_path, "pipeline=mytask")
    assert summary["metrics"]["val/accuracy"] >= 0.97
    assert summary["classes"] == list("0123456789")


@pytest.fixture(scope="module")
def sorted_by_class(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sorted")
    for label in range(8):
        cv2.imwrite(str(folder / f"{label}.png"), np.full((16, 16), 8 * label, np.uint8))
    for name, copies in {"train": 1000, "val": 10}.items():
        (folder / f"{name}.txt").write_text("".join(f"{label}.png {label}\n" * copies for label in range(8)))
    dense = {"type": "InnerProduct", "num_output": 500}
    layers = {"a": dense, "ra": {"type": "ReLU"}, "b": dense, "rb": {"type": "ReLU"}, "c": dense | {"num_output": 8}}
    content = {"data": {"train": "train.txt", "val": "val.txt"}, "network": {"layers": layers}}
    return write_pipeline(folder / "job.yaml", content | {"solver": {"max_iter": 1000}})


def test_data_sorted_by_class_is_learnt(sorted_by_class):
    assert run_here(sorted_by_class, until="train").metrics["val/accuracy"] >= 0.99


def test_sorted_data_without_shuffling_gets_a_warning(sorted_by_class):
    listener = Listener()
    run_here(sorted_by_class, listener, solver={"shuffle": False}, dry_run=True)
    assert "sorted by class and solver.shuffle is false" in listener.text


def test_labels_from_one_are_numbered_and_predicted_as_written(tmp_path):
    layers = SMALL_NET | {"fc2": {"type": "InnerProduct", "num_output": 3}}
    listener = Listener()
    summary = run_here(write_project(tmp_path, (1, 2, 3), network={"layers": layers}), listener)
    assert summary.metrics["val/accuracy"] == 1
    assert "renumbered" in listener.text
    model = orchestrator.load(summary.stages["export"].path)
    assert [found.label for found in model.predict([tmp_path / f"val/{n}.png" for n in range(3)])] == ["1", "2", "3"]


def test_labels_one_and_two_take_the_two_lines_of_the_class_file(tmp_path):
    (tmp_path / "names.txt").write_text("cat\ndog\n")
    summary = run_here(write_project(tmp_path, (1, 2), data={"classes": "names.txt"}))
    model = orchestrator.load(summary.stages["export"].path)
    assert [found.label for found in model.predict([tmp_path / "val/0.png", tmp_path / "val/1.png"])] == ["cat", "dog"]


def test_validation_scores_each_of_13_samples_once_at_any_batch_size(tmp_path):
    pipeline = write_project(tmp_path, noise=240)
    small, large = (run_here(pipeline, solver={"test_batch_size": size}, force="train") for size in (5, 100))
    right = small.metrics["val/accuracy"] * 13
    assert 0 < right < 13
    assert right == pytest.approx(round(right))
    assert small.metrics == pytest.approx(large.metrics)
    assert len(predictions(small)) == 13


def test_divergence_stops_the_run_and_is_never_saved(tmp_path):
    pipeline = write_project(tmp_path, solver={"base_lr": 1e6, "snapshot": 1})
    with pytest.raises(RunFailed, match=r"(?s)diverged at iteration (\d+).*learning rate") as failure:
        run_here(pipeline)
    assert (failure.value.exit_status, failure.value.summary.status) == (1, "failed")
    iteration = int(failure.value.summary.reason.split()[4].rstrip(":"))
    saved = list_snapshots(next((tmp_path / "workspace" / "train").iterdir()))
    assert list(saved) == list(range(1, iteration))
    assert all(np.isfinite(values).all() for path in saved.values() for values in read_snapshot(path).weights.values())


def test_caffenet_learns_two_folders_of_mixed_sizes_with_nothing_set(tmp_path):
    random = np.random.default_rng(0)
    for number in range(62):
        pixels = random.integers(0, 120, (*random.integers(60, 400, 2), 3), np.uint8)
        pixels[..., 2 * (number % 2)] += 100
        (folder := tmp_path / "pictures" / ("sea", "fire")[number % 2]).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{number}.jpg"), pixels)
    content = {"data": {"train": "pictures"}, "network": {"preset": "caffenet"}}
    pipeline = write_pipeline(tmp_path / "job.yaml", content | {"solver": {"batch_size": 8, "max_iter": 20}})
    summary = run_here(pipeline, solver={"snapshot": 0, "test_interval": 0}, until="train")
    assert (summary.classes, summary.metrics["val/accuracy"]) == (["fire", "sea"], 1)


def test_the_fashion_recipe_learns_within_a_fifth_of_an_epoch(fashion_mnist, tmp_path):
    summary = run_command(tmp_path, "pipeline=fashion_mnist", "solver.max_iter=100", "solver.warmup=10", "until=train")
    assert summary["samples"] == {"train": 60000, "val": 10000, "skipped": 0}
    assert summary["metrics"]["val/accuracy"] > 0.75
