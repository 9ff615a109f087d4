import pytest

from orchestrator.errors import InputError
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import UnknownRun, all_records, damaged_records, find_run, run_id
from orchestrator.workspace.published import Receipt, write_receipt
from tests.tracking.records import finished, start, sweep


@pytest.fixture
def workspace(tmp_path):
    return Workspace.at(tmp_path)


def with_id(workspace, record, id_, store="local"):
    write_receipt(workspace, record, store, Receipt(started=record.started, run_id=id_))
    return record


def test_a_pipelines_name_is_its_latest_finished_run(workspace):
    finished(workspace, "old")
    finished(workspace, "new")
    start(workspace, "diverged", status="failed")
    finished(workspace, "elsewhere", pipeline="other")
    assert find_run(workspace, "job").name == "new"


def test_a_sweep_stands_for_its_winner_though_a_trial_failed(workspace):
    winner, last = finished(workspace, "winner"), finished(workspace, "last")
    with_id(workspace, sweep(workspace, status="failed", winner=winner.key, ended=last.ended + 1), "ffff01")
    assert find_run(workspace, "job").name == find_run(workspace, "ffff").name == "winner"


def test_an_id_from_any_store_or_its_beginning_is_enough(workspace):
    with_id(workspace, with_id(workspace, finished(workspace, "a"), "abc111"), "ddd333", "server")
    with_id(workspace, finished(workspace, "b"), "abc222")
    assert [find_run(workspace, name).name for name in ("abc1", "ddd333", "abc222")] == ["a", "a", "b"]
    with pytest.raises(InputError, match="2 runs have an id that begins with `abc`"):
        find_run(workspace, "abc")


def test_a_run_that_no_store_has_yet_goes_by_its_key(workspace):
    assert find_run(workspace, run_id(workspace, finished(workspace, "a"))[:8]).name == "a"


def test_what_cannot_be_found_is_explained(workspace):
    with pytest.raises(UnknownRun, match="has no runs"):
        find_run(workspace, "job")
    start(workspace)
    with pytest.raises(UnknownRun, match="did you mean `job`"):
        find_run(workspace, "jbo")
    with pytest.raises(InputError, match="has no finished run"):
        find_run(workspace, "job")


def test_a_damaged_record_is_left_out_and_named_and_a_newer_one_refused(workspace):
    path = finished(workspace).folder(workspace) / "record.json"
    sound = path.read_text()
    path.write_text(sound[:50])
    assert all_records(workspace) == []
    assert [problem.place.file for problem in damaged_records(workspace)] == [path]
    path.write_text(sound.replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="a newer orchestrator"):
        all_records(workspace)


def test_a_pipeline_that_did_not_win_its_sweep_stands_for_its_best_trial(workspace):
    for name, accuracy in {"good": 0.8, "last": 0.3}.items():
        finished(workspace, name, sweep="both", pipeline="loser", metrics={"val/accuracy": accuracy})
    assert find_run(workspace, "loser").name == "good"
