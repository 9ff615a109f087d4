"""Publishing to the workspace's own store."""

import contextlib
import shutil
import subprocess
import sys

import pytest

from orchestrator.errors import RunError
from orchestrator.system import path_of_uri
from orchestrator.tracking import local, worker
from orchestrator.tracking import publish as publishing
from orchestrator.tracking.client import connect
from orchestrator.tracking.copies import published_id
from orchestrator.tracking.publish import catch_up, following, publish
from orchestrator.tracking.store import Store
from orchestrator.workspace.files import partial_beside, write_text
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.published import read_receipt, write_receipt
from orchestrator.workspace.records import read_run, record_lock
from orchestrator.workspace.snapshots import snapshot_path
from tests.conftest import ROOT
from tests.tracking.records import (
    artifacts,
    collect_garbage,
    eventually,
    finish,
    finished,
    start,
    steps,
    stored_runs,
    sweep,
    train,
)

pytestmark = pytest.mark.slow
FILES = ["converge.png", "iter_00000030.safetensors", "pipeline.yaml", "report.html"]


def assert_one_whole_run(store, record, run_id):
    (run,) = stored_runs(store)
    assert (run.info.run_id, run.info.status, run.info.lifecycle_stage) == (run_id, "FINISHED", "active")
    assert steps(store, run_id) == [0, 10, 20]
    assert steps(store, run_id, "val/accuracy") == [10, 20, 30]
    assert artifacts(store, run_id) == FILES
    assert published_id(store, record) == run_id


def models(store, run_id):
    client = connect(store)
    return client.search_logged_models([client.get_run(run_id).info.experiment_id])


def test_a_run_arrives_whole_and_in_silence(workspace, store, listener, untrained_model, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    record = finished(workspace, model=untrained_model, tags={"who": "me"}, best_iteration=20)
    assert published_id(store, record) is None
    run_id = publish(store, record.key, listener)
    assert capfd.readouterr() == ("", "")
    assert listener.lines == []
    assert [path.name for path in tmp_path.iterdir()] == ["workspace"]
    assert_one_whole_run(store, record, run_id)
    run = connect(store).get_run(run_id)
    assert run.data.params == {"solver.base_lr": "0.1", "solver.display": "10", "convert.resize": "[8, 8]"}
    assert {"who": "me", "best_iteration": "20", "mlflow.runName": "job"}.items() <= run.data.tags.items()
    assert steps(store, run_id, "test/accuracy") == [30]
    assert [model.status for model in models(store, run_id)] == ["READY"]
    assert {"model/MLmodel", "model/data"} <= {entry.path for entry in connect(store).list_artifacts(run_id, "model")}


def test_snapshots_take_no_second_place_on_the_disk(workspace, store, listener):
    record = finished(workspace)
    copy = local.stored_run(workspace, publish(store, record.key, listener)).artifacts / "snapshots" / FILES[1]
    assert copy.samefile(snapshot_path(workspace.stage("train", record.stages["train"]), 30))


def test_publishing_again_needs_no_mlflow(workspace, store, listener, monkeypatch):
    record = finished(workspace)
    run_id = publish(store, record.key, listener)
    monkeypatch.delattr(worker, "call")
    assert publish(store, record.key, listener) == run_id


def test_names_that_mlflow_would_refuse_are_mended_and_stay_apart(workspace, store, listener):
    layers = {name: {"num_output": number} for number, name in enumerate(["a(1)", "a[1]", "../b", "卷积", "x" * 300])}
    record = finished(workspace, settings={"layers": layers, "long": "y" * 7000}, tags={"a=b": "c"})
    parameters = connect(store).get_run(publish(store, record.key, listener)).data.params
    assert sorted(parameters.values()) == ["0", "1", "2", "3", "4", "y" * 6000]
    assert parameters["layers.卷积.num_output"] == "3"


def test_a_changed_setting_becomes_a_tag_since_parameters_are_fixed(workspace, store, listener):
    record = finished(workspace)
    run_id = publish(store, record.key, listener)
    record.settings["solver"]["display"] = 5
    record.save(workspace)
    assert publish(store, record.key, listener) == run_id
    data = connect(store).get_run(run_id).data
    assert (data.params["solver.display"], data.tags["changed.solver.display"]) == ("10", "5")


def test_a_run_that_may_stop_early_shows_nothing_of_a_longer_one_beyond_its_end(workspace, store, listener):
    finished(workspace, "long", training="shared")
    record = start(workspace, "patient", training="shared", settings={"solver": {"early_stop": 1}})
    with record_lock(workspace, record.key):
        publish(store, record.key, listener)
        record.status, record.iterations = "finished", 20
        record.save(workspace)
    assert steps(store, publish(store, record.key, listener), "val/accuracy") == [10, 20]


def delete_run(store, run):
    connect(store).delete_run(run.info.run_id)


def delete_experiment(store, run):
    connect(store).delete_experiment(run.info.experiment_id)


def erase_experiment(store, run):
    delete_experiment(store, run)
    collect_garbage(store)
    assert stored_runs(store) == []


def delete_database(store, run):
    store.workspace.mlflow_database.unlink()


def empty_database(store, run):
    store.workspace.mlflow_database.write_bytes(b"")


def delete_artifacts(store, run):
    shutil.rmtree(store.workspace.root / local.ARTIFACTS)


def lose_the_id(store, run):
    (receipt,) = store.workspace.runs.glob("*/published-*")
    receipt.unlink()


@pytest.mark.parametrize(
    "fault",
    [delete_run, delete_experiment, erase_experiment, delete_database, empty_database, delete_artifacts, lose_the_id],
)
def test_a_loss_is_noticed_and_made_good(workspace, store, listener, untrained_model, fault):
    record = finished(workspace, model=untrained_model)
    publish(store, record.key, listener)
    fault(store, stored_runs(store)[0])
    assert published_id(store, record) is None
    run_id = publish(store, record.key, listener)
    assert listener.lines == []
    assert_one_whole_run(store, record, run_id)
    (model,) = models(store, run_id)
    assert (path_of_uri(model.artifact_location) / "MLmodel").exists()


def test_reviving_an_experiment_leaves_its_other_runs_deleted(workspace, store, listener):
    old = publish(store, finished(workspace, "old").key, listener)
    delete_experiment(store, stored_runs(store)[0])
    new = publish(store, finished(workspace, "new").key, listener)
    catch_up(store, listener, everything=True)
    assert {run.info.run_id: run.info.lifecycle_stage for run in stored_runs(store)} == {old: "deleted", new: "active"}


def test_a_model_that_cannot_be_logged_holds_up_neither_its_run_nor_the_others(workspace, store, listener, tmp_path):
    (tmp_path / "empty").mkdir()
    broken, sound = finished(workspace, "broken", tmp_path / "empty"), finished(workspace, "sound")
    catch_up(store, listener, everything=True)
    (warning,) = listener.lines
    assert "has not received all of `broken`" in warning
    assert [run.info.status for run in stored_runs(store)] == ["FINISHED", "FINISHED"]
    assert (published_id(store, broken), bool(published_id(store, sound))) == (None, True)


def test_a_damaged_store_is_explained(workspace, store):
    finished(workspace)
    workspace.mlflow_database.write_text("not a database, though long enough to be read as one" * 9)
    with pytest.raises(RunError, match=r"(?s)mlflow.db: .*not a database.*delete it"):
        store.check()


def test_what_a_kill_left_of_a_new_store_is_not_used(workspace, store, listener):
    record = finished(workspace)
    partial_beside(workspace.mlflow_database).write_text("half")
    assert_one_whole_run(store, record, publish(store, record.key, listener))
    assert [path.name for path in workspace.root.glob("mlflow*")] == ["mlflow.db"]


def test_retraining_a_deleted_train_folder_repeats_no_step(workspace, store, listener):
    record = finished(workspace)
    run_id = publish(store, record.key, listener)
    shutil.rmtree(workspace.root / "train")
    assert publish(store, record.key, listener) == run_id
    assert artifacts(store, run_id) == FILES
    train(workspace, record, 0, 30)
    assert publish(store, finish(workspace, record).key, listener) == run_id
    assert_one_whole_run(store, record, run_id)


def test_training_afresh_is_another_run_and_ends_the_one_before(workspace, store, listener):
    record = start(workspace)
    with record_lock(workspace, record.key):
        first = publish(store, record.key, listener)
    shutil.rmtree(record.folder(workspace))
    second = publish(store, finished(workspace).key, listener)
    assert {run.info.run_id: run.info.status for run in stored_runs(store)} == {first: "KILLED", second: "FINISHED"}


@pytest.mark.parametrize("place", ["other", "an odd 名 #1? 50%20 it's"])
def test_a_copied_workspace_keeps_to_itself(workspace, store, listener, untrained_model, tmp_path, place):
    record = finished(workspace, model=untrained_model)
    run_id = publish(store, record.key, listener)
    copy = Store.resolve(Workspace.at(shutil.copytree(workspace.root, tmp_path / place / "workspace")))
    before = {path: path.stat().st_mtime_ns for path in workspace.root.rglob("*")}
    assert published_id(copy, record) is None
    assert publish(copy, record.key, listener) == run_id
    later = publish(copy, finished(copy.workspace, "later", untrained_model).key, listener)
    assert before == {path: path.stat().st_mtime_ns for path in workspace.root.rglob("*")}
    assert {path.name for path in tmp_path.iterdir()} == {"workspace", place}

    shutil.rmtree(workspace.root)
    assert artifacts(copy, run_id) == artifacts(copy, later) == FILES
    assert [(path_of_uri(each.artifact_location) / "MLmodel").exists() for each in models(copy, run_id)] == [1, 1]


def test_a_killed_run_says_so_and_runs_again_on_resume(workspace, store, listener):
    record = start(workspace)
    train(workspace, record, 0, 10)
    with record_lock(workspace, record.key):
        run_id = publish(store, record.key, listener)
        catch_up(store, listener)
        assert connect(store).get_run(run_id).info.status == "RUNNING"
    publish(store, finished(workspace, "another", experiment="another").key, listener)
    assert read_run(workspace, record.key).status == "killed"
    run = connect(store).get_run(run_id)
    assert (run.info.status, "killed" in run.data.tags["reason"]) == ("KILLED", True)

    with record_lock(workspace, record.key):
        record.save(workspace)
        assert publish(store, record.key, listener) == run_id
    run = connect(store).get_run(run_id)
    assert (run.info.status, run.data.tags.get("reason")) == ("RUNNING", None)


def test_curves_and_snapshots_appear_while_training(workspace, store, listener, monkeypatch):
    monkeypatch.setattr(publishing, "_SHORTEST_PAUSE", 0.05)
    monkeypatch.setattr(publishing, "_LARGEST_SHARE", 1)
    record = start(workspace)
    train(workspace, record, 0, 10)
    with record_lock(workspace, record.key), following(store, record.key, listener):
        run_id = eventually(lambda: stored_runs(store))[0].info.run_id
        train(workspace, record, 10, 20)
        snapshot_path(workspace.stage("train", record.stages["train"]), 10).unlink()
        eventually(lambda: artifacts(store, run_id) == ["iter_00000020.safetensors", "pipeline.yaml"])
        assert steps(store, run_id) == [0, 10]
    assert listener.lines == []


def test_a_longer_run_has_the_whole_curve_and_prunes_the_shorter_ones_copies(workspace, store, listener):
    short = finished(workspace, "short", training="shared", max_iter=20)
    train(workspace, short, 0, 10)
    short_id = publish(store, short.key, listener)
    longer = finished(workspace, "long", training="shared", max_iter=40, continued_from=short.key)
    snapshot_path(workspace.stage("train", short.stages["train"]), 10).unlink()
    long_id = publish(store, longer.key, listener)
    assert connect(store).get_run(long_id).data.tags["continued_from"] == short_id
    assert [steps(store, each, "val/accuracy") for each in (short_id, long_id)] == [[10, 20], [10, 20, 30, 40]]
    assert [name for name in artifacts(store, short_id) if "iter" in name] == ["iter_00000020.safetensors"]


def test_a_sweep_is_a_parent_with_the_ranking_and_the_best_values(workspace, store, listener):
    parent = sweep(workspace, overrides=["solver.base_lr=0.1,9"])
    with record_lock(workspace, parent.key):
        good = finished(workspace, "good", sweep=parent.key)
        bad = start(workspace, "bad", sweep=parent.key, status="failed", reason="the loss is NaN")
        good_id, bad_id = publish(store, good.key, listener), publish(store, bad.key, listener)
        parent.table = [{"rank": "1", "solver.base_lr": "0.1", "val/accuracy": 0.03}, {"solver.base_lr": "=9|<b>"}]
        parent.runs, parent.remarks = [{good.key: ""}, {bad.key: ""}], ["It may be luck."]
        write_text(parent.results(workspace) / "report.html", "<p>")
        parent.status, parent.winner, parent.metrics = "failed", good.key, good.metrics
        parent.save(workspace)
    parent_id = publish(store, parent.key, listener)
    runs = {run.info.run_id: run for run in stored_runs(store)}
    assert runs.keys() == {parent_id, good_id, bad_id}
    assert [runs[child].data.tags["mlflow.parentRunId"] for child in (good_id, bad_id)] == [parent_id] * 2
    assert (runs[bad_id].info.status, runs[bad_id].data.tags["reason"]) == ("FAILED", "the loss is NaN")
    assert len({run.data.tags["mlflow.runColor"] for run in runs.values()}) == 3
    data = runs[parent_id].data
    assert (data.params, data.metrics) == ({"solver.base_lr": "0.1,9"}, good.metrics)
    assert (data.tags["winner"], data.tags["best.solver.base_lr"]) == (good_id, "0.1")
    assert data.tags["mlflow.note.content"].splitlines() == [
        f"Ranked first: [solver.base_lr 0.1](#/runs/{good_id})",
        "It may be luck.",
        "",
        f"1. [solver.base_lr 0.1](#/runs/{good_id}), val/accuracy 0.03",
        f"- [solver.base_lr =9&#124;&#60;b&#62;](#/runs/{bad_id})",
    ]
    ranking = (local.stored_run(workspace, parent_id).artifacts / "ranking.csv").read_text()
    assert ranking == "rank,solver.base_lr,val/accuracy\n1,0.1,0.03\n,'=9|<b>,\n"
    assert artifacts(store, parent_id) == ["ranking.csv", "report.html"]
    assert published_id(store, parent) == parent_id


def test_a_pruned_trial_is_finished_and_marked_and_its_curves_end_where_it_stopped(workspace, store, listener):
    record = start(workspace, "3: 0.1 (base_lr)")
    with record_lock(workspace, record.key):
        train(workspace, record, 0, 10)
        run_id = publish(store, record.key, listener)
        record.status, record.reason, record.iterations = "pruned", "pruned: it was behind", 10
        record.save(workspace)
    assert publish(store, record.key, listener) == run_id == published_id(store, record)
    run = connect(store).get_run(run_id)
    assert (run.info.status, run.info.run_name) == ("FINISHED", "✂ 3: 0.1 (base_lr)")
    assert run.data.tags["status"] == "pruned" and "no model" in run.data.tags["mlflow.note.content"]
    assert steps(store, run_id, "val/accuracy") == [10]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:mlflow")
def test_a_publisher_that_is_killed_at_any_step_leaves_one_whole_run(workspace, store, listener, untrained_model):
    """Cuts the replay off after each kind of write to MLflow in turn, each time from where the last cut left it."""
    from orchestrator.tracking import replay

    class Killed(BaseException):
        pass

    class Mortal:
        def __init__(self, client, calls):
            self._client, self._calls = client, calls

        def __getattr__(self, name):
            def call(*arguments, **options):
                result = getattr(self._client, name)(*arguments, **options)
                if name not in self._calls and not name.startswith(("get", "search")):
                    self._calls.add(name)
                    raise Killed
                return result

            return call

    record, calls = finished(workspace, model=untrained_model), set()
    run_id = None
    while run_id is None:
        with contextlib.suppress(Killed):
            run_id = replay._replay(Mortal(connect(store), calls), store, record)
    assert {"create_experiment", "create_run", "log_batch", "log_outputs", "set_terminated"} <= calls
    assert_one_whole_run(store, record, run_id)
    (model,) = models(store, run_id)
    assert [output.model_id for output in connect(store).get_run(run_id).outputs.model_outputs] == [model.model_id]
    assert model.status == "READY"
    assert len(list(workspace.root.glob("mlartifacts/*/models/*"))) == 1


PUBLISHER = """
import sys
from orchestrator.tracking.publish import publish
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from tests.support import Listener

listener = Listener()
print(*(publish(Store.resolve(Workspace.at(sys.argv[1])), key, listener) for key in sys.argv[2:]), *listener.lines)
assert "mlflow" not in sys.modules
"""


def test_two_commands_at_once_make_one_store_and_one_run_each(workspace, store):
    keys = [finished(workspace, name).key for name in ("a", "b")]
    processes = [
        subprocess.Popen([sys.executable, "-c", PUBLISHER, workspace.root, *order], cwd=ROOT, stdout=subprocess.PIPE)
        for order in (keys, keys[::-1])
    ]
    first, second = (process.communicate()[0].decode().split() for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert first == second[::-1]
    assert sorted(first) == sorted(run.info.run_id for run in stored_runs(store))
    assert [steps(store, run_id) for run_id in first] == [[0, 10, 20]] * 2


@pytest.mark.parametrize("receipt", ["of today", "of release 1.0"])
def test_what_was_edited_in_mlflow_survives_republishing(workspace, store, listener, receipt):
    table = [{"rank": "1", "val/accuracy": 0.5}]
    record = sweep(workspace, status="finished", table=table, tags={"owner": "ann", "batch": "1"})
    run_id, client = publish(store, record.key, listener), connect(store)
    client.update_run(run_id, name="my favourite")
    edited = {"mlflow.note.content": "My notes.", "monitor": "by eye", "owner": "bob", "best": "yes", "best.for": "me"}
    for name, value in edited.items():
        client.set_tag(run_id, name, value)
    if receipt == "of release 1.0":
        write_receipt(
            workspace, record, store.key, read_receipt(workspace, record, store.key).model_copy(update={"tags": None})
        )
    else:
        client.delete_tag(run_id, "mlflow.source.name")
        record.tags["batch"] = "2"
    record.table, record.reason = [{"rank": "1", "val/accuracy": 0.9}], "1 of 2 trials failed"
    record.save(workspace)
    assert publish(store, record.key, listener) == run_id
    run = client.get_run(run_id)
    assert run.info.run_name == "my favourite" and edited.items() <= run.data.tags.items()
    assert (run.data.tags["reason"], run.data.tags["batch"]) == (record.reason, record.tags["batch"])
    assert ("mlflow.source.name" in run.data.tags) == (receipt == "of release 1.0")


def test_the_arguments_that_release_1_0_took_from_a_calling_program_are_not_published(workspace, store, listener):
    commands = {"mine.py --login hunter2": "orchestrator.run()", "run pipeline=job": "run pipeline=job"}
    for recorded, shown in commands.items():
        run_id = publish(store, finished(workspace, shown, tags={"command": recorded}).key, listener)
        assert connect(store).get_run(run_id).data.tags["command"] == shown


def test_the_user_s_uv_project_is_in_no_logged_model(
    workspace, store, listener, untrained_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_UV_AUTO_DETECT", "true")
    for name in ("pyproject.toml", "uv.lock"):
        (tmp_path / name).write_text('index = "https://ann:hunter2@host/simple"')

    def holding_it():
        return [path for path in workspace.root.rglob("*") if path.is_file() and b"ann:hunter2" in path.read_bytes()]

    record = finished(workspace, model=untrained_model)
    publish(store, record.key, listener)
    assert (holding_it(), listener.lines) == ([], [])

    for described in workspace.root.rglob("MLmodel"):  # As release 1.0 left them.
        shutil.copy("uv.lock", described.parent)
    earlier = read_receipt(workspace, record, store.key).model_copy(update={"model": None, "digest": "of 1.0"})
    write_receipt(workspace, record, store.key, earlier)
    assert len(holding_it()) == 2
    catch_up(store, listener, everything=True)
    assert holding_it() == []
