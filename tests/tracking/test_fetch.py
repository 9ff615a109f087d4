import pytest

from orchestrator.errors import InputError
from orchestrator.pipeline.locate import locate_model
from orchestrator.tracking.client import connect
from orchestrator.tracking.fetch import _find_run
from orchestrator.tracking.publish import publish
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from tests.inference.runs import finished_run, taken_at
from tests.tracking import records

pytestmark = pytest.mark.slow
PIPELINE = "Zoë's 100% job"


def test_a_colleague_without_the_workspace_gets_a_run_its_snapshots_and_a_sweeps_winner(
    workspace, tracking_server, listener, tmp_path
):
    store, elsewhere = Store.resolve(workspace, tracking_server.uri), Workspace.at(tmp_path / "elsewhere")
    with_password = tracking_server.uri.replace("//", "//me:secret@")

    def fetched(name, snapshot=None):
        return taken_at(locate_model(name, elsewhere, with_password, snapshot, listener))

    run_id = publish(store, finished_run(workspace, pipeline=PIPELINE).key, listener)
    assert (fetched(run_id), fetched(run_id[:8], "best"), fetched(PIPELINE, 10)) == (30, 20, 10)
    assert run_id in listener.text and "secret" not in listener.text

    sweep = records.sweep(workspace, pipeline=PIPELINE)
    winner, loser = (finished_run(workspace, str(n), pipeline=PIPELINE, sweep=sweep.key, max_iter=n) for n in (20, 10))
    sweep.status, sweep.winner, sweep.table, sweep.ended = "finished", winner.key, [{"rank": 1.0}], loser.ended
    sweep.save(workspace)
    *_, sweep_id = (publish(store, record.key, listener) for record in (winner, loser, sweep))
    assert (fetched(PIPELINE), fetched(sweep_id)) == (20, 20)

    with pytest.raises(InputError, match="no run or finished pipeline on"):
        fetched("Zoë's 100! job")
    assert not elsewhere.root.exists()


def test_a_name_on_a_server_is_never_a_pruned_trial_or_a_lucky_fold(workspace, tracking_server, listener):
    store, own = Store.resolve(workspace, tracking_server.uri), {"pipeline": "cut off", "max_iter": 10}
    sweep = records.sweep(workspace, status="killed", pipeline="cut off")
    folds = [
        records.finished(workspace, name, sweep=sweep.key, trial=name, metrics={"val/accuracy": value}, **own)
        for name, value in {"data.fold=1/2": 0.5, "data.fold=2/2": 0.9}.items()
    ]
    pruned = records.start(workspace, "pruned", status="pruned", ended=folds[-1].ended + 1, **own)
    _, first, *_ = [publish(store, record.key, listener) for record in (sweep, *folds, pruned)]
    assert _find_run(connect(store), store, "cut off").info.run_id == first
