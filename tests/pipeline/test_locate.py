import numpy as np
import pytest

from orchestrator.errors import InputError
from orchestrator.pipeline.locate import locate_model
from orchestrator.workspace.layout import Workspace
from tests.inference.making import make_model
from tests.inference.runs import finished_run, run_with_snapshots, taken_at
from tests.support import Listener


@pytest.fixture
def workspace(tmp_path):
    return Workspace.at(tmp_path / "workspace")


def test_a_run_gives_its_final_weights_or_a_snapshot_and_says_which(workspace):
    record, listener = finished_run(workspace), Listener()
    for name in ("job", "pipelines/job.yaml", record.key[:6]):
        assert taken_at(locate_model(name, workspace)) == 30
    assert taken_at(locate_model("job", workspace, snapshot=10)) == 10
    assert taken_at(locate_model("job", workspace, snapshot="best", observer=listener)) == 20
    assert listener.lines == [f"Using run {record.key} of `job`, at iteration 20."]


def test_a_run_owns_no_snapshot_of_a_longer_run_in_the_same_folder(workspace):
    finished_run(workspace, max_iter=20)
    with pytest.raises(InputError, match=r"no snapshot of iteration 30\n.*has kept: 10, 20$"):
        locate_model("job", workspace, snapshot="30")
    with pytest.raises(InputError, match="`best` or an iteration, not `last`"):
        locate_model("job", workspace, snapshot="last")


def test_a_run_that_was_cut_off_has_snapshots_but_no_final_weights(workspace):
    record = run_with_snapshots(workspace, max_iter=100, status="killed", best_iteration=None)
    assert taken_at(locate_model(record.key, workspace, snapshot=30)) == 30
    with pytest.raises(InputError, match=r"has not finished training \(killed\)"):
        locate_model(record.key, workspace)
    with pytest.raises(InputError, match="never validated"):
        locate_model(record.key, workspace, snapshot="best")


def test_the_last_snapshot_stands_in_for_a_deleted_export(workspace):
    record = finished_run(workspace)
    (workspace.stage("export", record.stages["export"]) / "weights.safetensors").unlink()
    assert taken_at(locate_model("job", workspace)) == 30


def test_a_folder_that_only_shares_a_pipelines_name_is_not_taken_for_a_model(workspace, tmp_path, monkeypatch):
    finished_run(workspace)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job").mkdir()
    assert taken_at(locate_model("job", workspace)) == 30


def test_a_folder_needs_no_workspace_and_a_wrong_path_is_explained(workspace, tmp_path):
    model = make_model()
    model.save(tmp_path / "out")
    np.testing.assert_equal(locate_model(tmp_path / "out", workspace).weights, model.weights)
    for name, message in [
        (tmp_path / "out" / "model.json", "name its folder"),
        (tmp_path / "gone", "does not exist"),
        (tmp_path, "is not a folder with a model.json"),
        ("deploy.prototxt", "--weights"),
        ("job", "no run or pipeline"),
    ]:
        with pytest.raises(InputError, match=message):
            locate_model(name, workspace)
    assert not workspace.root.exists()
