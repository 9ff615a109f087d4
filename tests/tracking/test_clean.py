"""`orchestrator clean`"""

import shutil

import pytest

from orchestrator.cli.workspace_commands import clean
from orchestrator.errors import InputError
from orchestrator.tracking.client import connect
from orchestrator.tracking.copies import published_id
from orchestrator.tracking.publish import publish
from orchestrator.workspace.files import content_key
from orchestrator.workspace.locks import claiming
from orchestrator.workspace.records import all_runs, record_lock
from tests.tracking.records import collect_garbage, finished, stage, stored_runs

pytestmark = pytest.mark.slow


def files(workspace):
    return {path for path in workspace.root.rglob("*") if path.is_file() and path.parent.name != "locks"}


def disk(workspace):
    return sum({path.stat().st_ino: path.stat().st_size for path in files(workspace)}.values())


def deleted_in_mlflow(store, record, listener):
    run_id = publish(store, record.key, listener)
    connect(store).delete_run(run_id)
    return run_id


def test_it_shows_first_and_then_frees_what_it_said(workspace, store, listener, untrained_model, capsys):
    from rich.filesize import decimal

    kept = finished(workspace, "kept", untrained_model)
    kept_id = publish(store, kept.key, listener)
    needed = files(workspace)
    deleted_in_mlflow(store, finished(workspace, "gone", untrained_model), listener)
    stage(workspace, "convert", content_key("older data"), {"train.h5": "x" * 9000})
    (workspace.root / "mean" / f"{content_key('cut off')}.partial").mkdir(parents=True)
    everything, before = files(workspace), disk(workspace)

    clean(workspace=workspace.root)
    shown = capsys.readouterr().out
    assert files(workspace) == everything
    assert all(reason in shown for reason in ("deleted in MLflow", "no run uses it", "interrupted", "--yes"))

    clean(yes=True, workspace=workspace.root)
    assert files(workspace) == needed
    assert f"would free {decimal(before - disk(workspace))}." in shown
    assert published_id(store, kept) == kept_id


def test_a_deleted_run_leaves_what_it_shares_with_a_kept_one(workspace, store, listener):
    short = finished(workspace, "short", training="shared", max_iter=10)
    finished(workspace, "long", training="shared")
    deleted_in_mlflow(store, short, listener)
    clean(yes=True, workspace=workspace.root)
    assert [run.name for run in all_runs(workspace)] == ["long"]
    assert len(list(workspace.root.glob("train/*/snapshots/*"))) == 2


def test_a_deleted_run_stays_if_another_starts_from_it_or_it_is_registered(workspace, store, listener, untrained_model):
    base_id = deleted_in_mlflow(store, finished(workspace, "base", untrained_model), listener)
    finished(workspace, "tuned", settings={"network": {"weights": base_id[:8]}})
    served_id = deleted_in_mlflow(store, finished(workspace, "served", untrained_model), listener)
    connect(store).create_registered_model("served")
    connect(store).create_model_version("served", "models", served_id)
    before = files(workspace)
    clean(yes=True, workspace=workspace.root)
    assert files(workspace) == before


def test_a_deleted_experiment_frees_its_runs(workspace, store, listener):
    run_id = publish(store, finished(workspace).key, listener)
    connect(store).delete_experiment(connect(store).get_run(run_id).info.experiment_id)
    clean(yes=True, workspace=workspace.root)
    assert files(workspace) == {workspace.mlflow_database}


def test_losing_the_whole_store_deletes_no_run(workspace, store, listener):
    publish(store, finished(workspace, "first").key, listener)
    workspace.mlflow_database.unlink()
    clean(yes=True, workspace=workspace.root)
    publish(store, finished(workspace, "second").key, listener)
    clean(yes=True, workspace=workspace.root)
    assert len(all_runs(workspace)) == 2


def test_a_run_that_was_erased_goes_but_not_one_that_a_backup_lacks(workspace, store, listener):
    erased = deleted_in_mlflow(store, finished(workspace, "erased"), listener)
    collect_garbage(store)
    assert erased not in [run.info.run_id for run in stored_runs(store)]
    backup = workspace.mlflow_database.read_bytes()
    publish(store, finished(workspace, "newer").key, listener)
    workspace.mlflow_database.write_bytes(backup)
    clean(yes=True, workspace=workspace.root)
    assert [run.name for run in all_runs(workspace)] == ["newer"]


def test_what_a_command_is_using_stays_until_it_ends(workspace, store, listener):
    resumed = finished(workspace)
    deleted_in_mlflow(store, resumed, listener)
    claimed = stage(workspace, "mean", content_key("claimed"), {"mean.npy": "0"})
    building = stage(workspace, "scan", content_key("building"), {"samples": "0"})
    before = files(workspace)
    with (
        record_lock(workspace, resumed.key),
        claiming(workspace, [claimed], listener),
        workspace.lock(f"scan-{building}"),
    ):
        clean(yes=True, workspace=workspace.root)
    assert files(workspace) == before
    clean(yes=True, workspace=workspace.root)
    assert files(workspace) == {workspace.mlflow_database}


def test_cleaning_a_copy_leaves_the_original_and_the_users_own_folders(workspace, store, listener, tmp_path):
    deleted_in_mlflow(store, finished(workspace), listener)
    before, copy = files(workspace), shutil.copytree(workspace.root, tmp_path / "copy")
    (copy / "train" / "cats").mkdir()
    clean(yes=True, workspace=copy)
    assert files(workspace) == before
    assert [path.name for path in copy.glob("train/*")] == ["cats"]
    assert not list(copy.glob("mlartifacts/*/*"))


def test_a_mistyped_workspace_is_not_made(workspace):
    with pytest.raises(InputError, match="there is no workspace"):
        clean(workspace=workspace.root)
    assert not workspace.root.exists()


def test_a_folder_of_the_user_s_own_runs_is_no_workspace_and_stays_inside_one(workspace):
    mine = [workspace.root / kind / "20240101120000123456" / "notes.txt" for kind in ("runs", "train")]
    for path in mine:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    with pytest.raises(InputError, match="there is no workspace"):
        clean(yes=True, workspace=workspace.root)
    assert files(workspace) == set(mine) and not (workspace.root / "locks").exists()
    finished(workspace)
    clean(yes=True, workspace=workspace.root)
    assert files(workspace) >= set(mine)


def test_a_name_in_a_list_of_weights_keeps_the_run_that_it_meant_then(workspace, store, listener):
    deleted_in_mlflow(store, finished(workspace, "then", pipeline="base"), listener)
    finished(workspace, "tuned", settings={"network": {"weights": ["hf://timm/resnet18.a1_in1k", "base"]}})
    deleted_in_mlflow(store, finished(workspace, "between", pipeline="base"), listener)
    finished(workspace, "now", pipeline="base")
    clean(yes=True, workspace=workspace.root)
    assert [run.name for run in all_runs(workspace)] == ["then", "tuned", "now"]
