"""Runs of one workspace: none harms another, and a name or an id means the run that a person expects."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import orchestrator
from orchestrator.cli.run_command import run_command
from orchestrator.cli.workspace_commands import clean
from orchestrator.errors import InputError
from orchestrator.tracking.client import connect
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import find_run
from orchestrator.workspace.records import all_runs
from orchestrator.workspace.snapshots import list_snapshots
from tests.support import run_here, write_project

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    pipeline = write_project(tmp_path_factory.mktemp("finished"))
    return pipeline.parent, run_here(pipeline)


@pytest.fixture
def first(finished, tmp_path, monkeypatch):
    """The summary of a run, from inside a copy of its project."""
    monkeypatch.chdir(shutil.copytree(finished[0], tmp_path / "copy"))
    return run()


def run(*overrides, pipeline="job.yaml"):
    return orchestrator.run(pipeline, ["device=cpu", *overrides])


def stored(summary):
    """Its train folder's files, and MLflow's copies of its snapshots."""
    folders = [
        Path(summary.stages["train"].path),
        *Path().glob(f"workspace/mlartifacts/*/{summary.run_id}/*/snapshots"),
    ]
    assert len(folders) == 2
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def scores(name, **options):
    return orchestrator.load(name, **options).predict("val.txt").scores


def test_force_trains_beside_the_earlier_runs_whose_ids_go_on_working(first):
    before, halfway = stored(first), scores(first.run_id, snapshot=20)
    shorter, again = run("solver.max_iter=15", "force=train"), run("force=train")
    assert stored(first) == before and again.stages["evaluate"].path != first.stages["evaluate"].path
    assert len({summary.run_id for summary in (first, shorter, again)}) == 3
    assert (again.stages["train"].cached, again.resumed_from, again.weights_sha256) == (False, 0, first.weights_sha256)
    np.testing.assert_array_equal(scores(first.run_id, snapshot=20), halfway)

    repeated, longer = run(), run("solver.max_iter=45", "until=train")
    assert (repeated.run_id, repeated.stages["train"].cached) == (again.run_id, True)
    assert (longer.resumed_from, longer.stages["train"].path) == (40, again.stages["train"].path)


def test_a_forced_sweep_trains_every_trial_again_and_a_shared_folder_once(first):
    sweep = ["-m", "pipeline=job.yaml", "device=cpu", "until=train", "solver.max_iter=10,20"]
    run_command(sweep)
    run_command([*sweep, "force=train"])
    folders = [record.stages["train"] for record in all_runs(Workspace.at("workspace"))]
    assert folders == [folders[0]] * 3 + [folders[3]] * 2 and folders[3] != folders[0]


def test_keep_snapshots_prunes_only_the_run_that_asks(first):
    before = stored(first)
    longer = run("solver.max_iter=100", "solver.keep_snapshots=1", "until=train")
    assert {path: content for path, content in before.items() if path.suffix == ".safetensors"}.items() <= stored(
        first
    ).items()
    assert set(list_snapshots(Path(longer.stages["train"].path))) - {first.best_iteration} == {20, 40, 100}
    run("solver.keep_snapshots=1")
    assert set(list_snapshots(Path(longer.stages["train"].path))) - {first.best_iteration} == {40, 100}


def test_a_name_means_the_run_that_was_shown_last_though_it_was_cached(first):
    idle = run("solver.base_lr=0")
    assert find_run(Workspace.at("workspace"), "job").key == idle.run_key
    run()
    assert find_run(Workspace.at("workspace"), "job").key == first.run_key


def test_a_folder_with_a_pipeline_s_name_does_not_hide_its_weights(first):
    Path("job").mkdir()
    keys = {
        run("dry_run=true", f"network.weights={name}").stages["train"].path
        for name in ("job", "job.yaml", first.run_id)
    }
    assert len(keys) == 1


def test_a_pipeline_that_starts_from_its_own_name_is_one_run_and_its_record_says_from_which(first):
    tuned, again = run("network.weights=job"), run("network.weights=job")
    assert (again.run_id, again.stages["train"].cached) == (tuned.run_id, True)
    recorded = run("dry_run=true", pipeline=f"workspace/runs/{tuned.run_key}/pipeline.yaml")
    assert recorded.stages["train"].path == tuned.stages["train"].path


def test_every_trial_starts_from_what_the_name_meant_when_the_sweep_began(first):
    for _ in range(2):
        run_command(["-m", "pipeline=job.yaml", "device=cpu", "network.weights=job", "solver.max_iter=5", "seed=1,2"])
    assert [record.started_from for record in all_runs(Workspace.at("workspace"))] == [
        {},
        *[{"job": first.run_key}] * 2,
    ]


def test_damaged_weights_are_refused_until_the_run_has_mended_them_and_mlflow_s_copies(first):
    good = scores("job")
    copies = [Path(first.stages["export"].path, "weights.safetensors"), *Path().glob("workspace/mlart*/**/weights.*")]
    sound = copies[0].read_bytes()
    for path in copies:
        path.write_bytes(sound[:-8] + bytes(8))
    for use in (lambda: scores("job"), lambda: scores(copies[0].parent), lambda: run("network.weights=job")):
        with pytest.raises(InputError, match="damaged"):
            use()
    mended = run()
    assert (mended.run_id, mended.stages["train"].cached, mended.stages["export"].cached) == (first.run_id, True, False)
    assert [path.read_bytes() for path in copies] == [sound] * 3
    np.testing.assert_array_equal(scores("job"), good)


def test_a_damaged_mean_is_made_again(first):
    path = Path(first.stages["mean"].path, "std.npy")
    sound = path.read_bytes()
    path.write_bytes(sound[:-2] + bytes(2))
    assert not run("until=mean").stages["mean"].cached and path.read_bytes() == sound


def test_a_report_is_made_again_from_the_export_where_the_snapshots_are_gone(first):
    shutil.rmtree(Path(first.stages["train"].path, "snapshots"))
    shutil.rmtree(first.stages["evaluate"].path)
    again = run()
    assert (again.run_id, again.stages["train"].cached, again.metrics) == (first.run_id, True, first.metrics)


def test_clean_keeps_the_folders_that_a_kept_run_reads_even_after_a_move(first):
    resized = run("convert.resize=8", "convert.fit=pad", "until=convert").stages["convert"].path
    Path("linked").symlink_to(f"{resized}/train_lmdb")
    reading = ["data.train=linked", "data.val=0", f"network.weights=[{first.stages['export'].path}]", "until=train"]
    run(*reading)
    connect(Store.resolve(Workspace.at("workspace"))).delete_run(first.run_id)
    clean(yes=True, workspace=shutil.copytree("workspace", "moved"))
    for folder in (resized, first.stages["export"].path):
        assert Path("moved", Path(folder).relative_to(Path.cwd() / "workspace")).is_dir()
    clean(yes=True, workspace=Path("workspace"))
    assert run(*reading).stages["train"].cached


def test_clean_keeps_what_a_list_of_release_1_0_names(first):
    stores = Path(run("convert.backend=hdf5", "until=convert").stages["convert"].path)
    Path("stores.txt").write_text(f"{stores / 'train.h5'}\n")
    workspace = Workspace.at("workspace")
    reading = run("data.train=stores.txt", "data.val=0", "until=train")
    find_run(workspace, reading.run_key).model_copy(update={"uses": []}).save(workspace)
    clean(yes=True, workspace=workspace.root)
    assert (stores / "train.h5").is_file()
