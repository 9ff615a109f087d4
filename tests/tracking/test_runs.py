"""`orchestrator runs`"""

import json

import pytest

from orchestrator.cli import runs
from orchestrator.errors import InputError
from orchestrator.tracking.client import connect
from orchestrator.tracking.publish import publish
from orchestrator.workspace.records import record_lock
from tests.tracking.records import finished, start, train


@pytest.fixture
def three(workspace):
    def settings(rate):
        return {"solver": {"base_lr": rate, "momentum": 0.9}}

    finished(workspace, "slow", settings=settings(0.001), metrics={"val/accuracy": 0.8, "val/loss": 0.2})
    finished(workspace, "quick", settings=settings(0.1), metrics={"val/accuracy": 0.9, "val/loss": 0.3})
    start(workspace, "wild", settings=settings(9), status="failed", reason="the loss is NaN")


def listed(capsys, workspace, **options):
    runs.command(workspace=workspace.root, as_json=True, **options)
    return json.loads(capsys.readouterr().out)


def test_runs_are_ranked_beside_the_settings_that_differ(workspace, three, capsys):
    runs.command(workspace=workspace.root)
    title, header, *rows, failure = capsys.readouterr().out.splitlines()
    assert title == "job, by val/accuracy"
    assert header.split() == ["run", "status", "val/accuracy", "val/loss", "iterations", "base_lr", "started", "name"]
    assert [row.split()[1:6] for row in rows] == [
        ["finished", "0.9000", "0.3000", "30", "0.1"],
        ["finished", "0.8000", "0.2000", "30", "0.001"],
        ["failed", "-", "-", "0", "9"],
    ]
    assert failure.endswith("failed: the loss is NaN")


def test_another_metric_ranks_in_its_own_direction(workspace, three, capsys):
    assert [run["name"] for run in listed(capsys, workspace, by="val/loss", top=2)] == ["slow", "quick"]


@pytest.mark.parametrize(("options", "fix"), [({"by": "val/acuracy"}, "val/accuracy"), ({"pipeline": "jobs"}, "job")])
def test_a_mistyped_name_gets_the_nearest(workspace, three, options, fix):
    with pytest.raises(InputError, match=f"did you mean `{fix}`"):
        runs.command(workspace=workspace.root, **options)


@pytest.mark.slow
def test_a_killed_run_is_marked_and_a_deleted_one_left_out(workspace, store, listener, capsys):
    connect(store).delete_run(publish(store, finished(workspace, "deleted").key, listener))
    record = start(workspace)
    train(workspace, record, 0, 20)
    with record_lock(workspace, record.key):
        run_id = publish(store, record.key, listener)
    (run,) = listed(capsys, workspace)
    assert (run["run_id"], run["status"], run["iterations"]) == (run_id, "killed", 20)
    assert connect(store).get_run(run_id).info.status == "KILLED"
