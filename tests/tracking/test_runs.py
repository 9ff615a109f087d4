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


FC = {"type": "InnerProduct", "num_output": 8}
DROP = {"type": "Dropout", "dropout_ratio": 0.3, "phase": "train"}


def block(width):
    return {"blocks": {"wide": {"args": {"width": width}, "layers": {"fc": FC}}}, "layers": {"a": {"type": "wide"}}}


def table(workspace, networks):
    """Of runs that also differ in six keys of the solver: the network's columns, by title."""
    for number, network in enumerate(networks):
        solver = dict.fromkeys(["base_lr", "momentum", "gamma", "power", "batch_size", "weight_decay"], number)
        metrics = {"val/accuracy": 1 - number / 100}
        finished(workspace, f"run={number}", settings={"solver": solver, "network": network}, metrics=metrics)
    (group,) = listing.rank(listing.entries(Store.resolve(workspace)))
    header, rows = listing.as_table(group.metric, group.entries)
    shown = range(header.index("iterations") + 1, header.index("base_lr"))
    return {header[index]: [row[index] for row in rows] for index in shown}


@pytest.mark.parametrize(
    ("networks", "expected"),
    [
        ([{"layers": {"fc": FC}}, {"layers": {"fc": FC | {"num_output": 9}}}], {"fc.num_output": ["8", "9"]}),
        ([{"layers": {"fc": FC}}, {"layers": {"drop": DROP, "fc": FC}}], {"drop": ["-", "Dropout"]}),
        ([block(16), block(32)], {"wide.args.width": ["16", "32"]}),
        ([{"preset": "lenet"}, {"preset": "mlp"}, {"layers": {"fc": FC}}], {"network": ["lenet", "mlp", "layers"]}),
        ([{"preset": "mlp"}, {"preset": "mlp", "layers": {"a": {"remove": True}}}], {"a.remove": ["-", "true"]}),
        ([{"preset": "mlp"}, {"preset": "mlp", "freeze": "fc1"}], {"freeze": ["-", "fc1"]}),
        ([{"layers": {"drop": DROP, "fc": FC}}, {"layers": {"fc": FC, "drop": DROP}}], {"variant": ["1", "2"]}),
        ([block(16), block(16)], {}),
    ],
)
def test_the_solver_does_not_crowd_out_a_difference_in_the_network(workspace, networks, expected):
    assert table(workspace, networks) == expected


def test_networks_that_differ_in_many_keys_never_look_alike(workspace):
    layers = {f"fc{number}": FC for number in range(7)}
    columns = table(workspace, [{"layers": layers | {name: FC | {"num_output": 9}}} for name in layers])
    assert len(columns) == 5 and len(set(zip(*columns.values(), strict=True))) == 7


def test_an_edit_of_a_plugin_shows(workspace):
    for digest in ("d266febcd1d3", "0b1c55e2aa90"):
        finished(workspace, digest, tags={"plugins": f"focal_loss.py {digest}"})
    assert "plugins" in listing.as_table("val/accuracy", listing.entries(Store.resolve(workspace)))[0]


def test_an_edit_of_a_prototxt_shows(workspace):
    for width in (3, 4):
        record = finished(workspace, str(width), settings={"network": {"prototxt": "/net.prototxt"}})
        make_model({"a": FC | {"num_output": width}, **LINEAR}).save(record.folder(workspace), with_weights=False)
    assert "a.num_output" in listing.as_table("val/accuracy", listing.entries(Store.resolve(workspace)))[0]


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        (["<in memory #1: inputs 9×4 uint8>", "<in memory #2: inputs 9×4 uint8>"], ["train data"]),
        (["edited.txt", "edited.txt"], ["train data"]),
        (["a.txt", "b.txt"], ["data.train"]),
    ],
)
def test_data_that_no_setting_tells_apart_gets_a_fingerprint(workspace, sources, expected):
    for source, digit in zip(sources, "12", strict=True):
        tags = {"data.fingerprint.train": digit * 32, "data.fingerprint.val": digit * 32}
        finished(workspace, f"run={digit}", settings={"data": {"train": source}}, tags=tags)
    header, rows = listing.as_table("val/accuracy", listing.entries(Store.resolve(workspace)))
    at = header.index("iterations") + 1
    assert header[at : header.index("started")] == expected and rows[0][at] != rows[1][at]
