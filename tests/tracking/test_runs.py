"""`orchestrator runs`"""

import json

import pytest

from orchestrator.cli.workspace_commands import runs
from orchestrator.errors import InputError
from orchestrator.inference.scoring import rising_metrics
from orchestrator.tracking import listing
from orchestrator.tracking.client import connect
from orchestrator.tracking.publish import publish
from orchestrator.tracking.store import Store
from orchestrator.workspace.records import record_lock
from tests.inference.making import LINEAR, make_model
from tests.tracking.records import finished, start, train


@pytest.fixture
def three(workspace):
    def settings(rate):  # The slowest is of release 1.0, which had no `final_weights`.
        return {"solver": {"base_lr": rate, "momentum": 0.9, "final_weights": "last" if rate > 0.01 else None}}

    finished(workspace, "slow", settings=settings(0.001), metrics={"val/accuracy": 0.8, "val/loss": 0.2})
    finished(workspace, "quick", settings=settings(0.1), metrics={"val/accuracy": 0.9, "val/loss": 0.3})
    start(workspace, "wild", settings=settings(9), status="failed", reason="the loss is NaN")


def listed(capsys, workspace, **options):
    runs(workspace=workspace.root, as_json=True, **options)
    return json.loads(capsys.readouterr().out)


def test_runs_are_ranked_beside_the_settings_that_differ(workspace, three, capsys):
    runs(workspace=workspace.root)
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
        runs(workspace=workspace.root, **options)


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


def ranked_names(workspace, by=None):
    (group,) = listing.rank(listing.entries(Store.resolve(workspace)), by=by)
    return group.metric, [entry.name for entry in group.entries]


def test_one_run_without_validation_does_not_change_what_the_others_are_ranked_by(workspace, three):
    blind = finished(workspace, "blind", monitor="train/loss", maximise=False)
    blind.metrics = {"train/loss": 0.001}
    blind.save(workspace)
    assert ranked_names(workspace) == ("val/accuracy", ["quick", "slow", "blind", "wild"])


def test_a_layer_s_own_metric_is_ranked_by_its_type_and_not_its_name(workspace):
    layers = {
        **LINEAR,
        "hits": {"type": "Accuracy", "top_k": 2, "input": ["fc", "label"]},
        "top_heavy": {"type": "HingeLoss", "loss_weight": 0.3, "input": ["fc", "label"]},
        "main": {"type": "SoftmaxWithLoss", "input": ["fc", "label"]},
    }
    model = make_model(layers)
    rising = rising_metrics(model.network, model.task)
    for name, value in {"low": 0.1, "high": 0.9}.items():
        finished(workspace, name, rising=rising, metrics={"val/hits": value, "val/top_heavy": value})
    assert ranked_names(workspace, "val/hits")[1] == ["high", "low"]
    assert ranked_names(workspace, "val/top_heavy")[1] == ["low", "high"]
