"""Longer runs, early stops, and which snapshots stay."""

from pathlib import Path

import pytest

from orchestrator.workspace.journal import read_events
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.records import read_run
from orchestrator.workspace.snapshots import list_snapshots
from tests.support import Listener, run_here, write_project

pytestmark = pytest.mark.slow


def folder_of(summary):
    return Path(summary.stages["train"].path)


def losses(summary):
    events = read_events(folder_of(summary))
    return [(event.iteration, event.metrics["train/loss"]) for event in events if event.kind == "train"]


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return run_here(write_project(tmp_path_factory.mktemp("straight")), until="train")


def test_a_longer_run_goes_on_to_the_weights_and_curve_of_a_straight_one(straight, tmp_path):
    pipeline = write_project(tmp_path)
    short = run_here(pipeline, solver={"max_iter": 25}, until="train")
    longer = run_here(pipeline, until="train")
    assert (longer.resumed_from, longer.weights_sha256) == (25, straight.weights_sha256)
    assert losses(longer) == losses(straight)
    assert longer.run_id != short.run_id
    assert read_run(Workspace.at(tmp_path / "workspace"), longer.run_key).continued_from == short.run_key


def test_a_shorter_run_starts_from_the_snapshot_before_its_end(straight, tmp_path):
    pipeline = write_project(tmp_path)
    run_here(pipeline, solver={"max_iter": 50, "snapshot": 25, "test_interval": 0}, until="train")
    shorter = run_here(pipeline, until="train")
    assert (shorter.resumed_from, shorter.weights_sha256) == (25, straight.weights_sha256)
    assert 50 in list_snapshots(folder_of(shorter))


def test_runs_that_share_a_folder_each_have_the_best_of_their_own_curve(tmp_path):
    pipeline = write_project(tmp_path, solver={"snapshot": 0, "monitor": "val/loss"})
    assert run_here(pipeline, until="train").best_iteration == 40
    by_accuracy = run_here(pipeline, solver={"monitor": "val/accuracy"}, until="train")
    curve = {e.iteration: e.metrics["val/accuracy"] for e in read_events(folder_of(by_accuracy)) if e.kind == "val"}
    assert by_accuracy.best_iteration == max(curve, key=curve.get) < 40
    longer = run_here(pipeline, solver={"max_iter": 50}, until="train")
    assert list(list_snapshots(folder_of(longer))) == [by_accuracy.best_iteration, 40, 50]


def test_a_damaged_latest_snapshot_gives_way_to_the_one_before(straight, tmp_path):
    pipeline, listener = write_project(tmp_path, solver={"test_interval": 0}), Listener()
    latest = list_snapshots(folder_of(run_here(pipeline, solver={"max_iter": 30}, until="train")))[30]
    content = bytearray(latest.read_bytes())
    content[-100] ^= 1
    latest.write_bytes(content)
    summary = run_here(pipeline, listener, until="train")
    assert (summary.resumed_from, summary.weights_sha256) == (20, straight.weights_sha256)
    assert "iteration 30 is damaged" in listener.text


def test_cosine_starts_over_and_says_so(tmp_path):
    pipeline, listener = write_project(tmp_path, solver={"lr_policy": "cosine"}), Listener()
    run_here(pipeline, solver={"max_iter": 20}, until="train")
    assert run_here(pipeline, listener, until="train").resumed_from == 0
    assert "starts over" in listener.text


def test_early_stop_ends_a_run_that_stopped_improving_and_keeps_its_best(tmp_path):
    pipeline = write_project(tmp_path, solver={"max_iter": 200, "snapshot": 5, "keep_snapshots": 2, "early_stop": 3})
    summary = run_here(pipeline, until="train")
    assert summary.iterations == summary.best_iteration + 30 < 200
    assert "stopped early" in summary.reason
    assert list(list_snapshots(folder_of(summary))) == [
        summary.best_iteration,
        summary.iterations - 5,
        summary.iterations,
    ]

    run_here(pipeline, solver={"early_stop": 6}, until="train")
    raised = run_here(pipeline, solver={"max_iter": 300}, until="train")
    assert (raised.iterations, raised.weights_sha256) == (summary.iterations, summary.weights_sha256)
