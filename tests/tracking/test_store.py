import pickle

import pytest

from orchestrator.errors import InputError
from orchestrator.passwords import hide_passwords
from orchestrator.tracking.publish import publish
from orchestrator.tracking.store import Store
from tests.tracking.records import artifacts, finished


def test_the_address_given_wins_over_the_environment_and_that_over_the_workspace(workspace, monkeypatch):
    assert Store.resolve(workspace).is_local
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    assert Store.resolve(workspace).uri == "http://127.0.0.1:1"
    assert pickle.loads(pickle.dumps(Store.resolve(workspace, "http://127.0.0.1:2"))).uri == "http://127.0.0.1:2"


def test_the_workspaces_own_file_is_recognised_under_a_relative_name(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Store.resolve(workspace, "sqlite:///workspace/mlflow.db").is_local


@pytest.mark.parametrize(
    "uri", ["http://127.0.0.1:1/", " http://127.0.0.1:1/#/experiments/3", "http://a:b@127.0.0.1:1"]
)
def test_one_server_is_one_store_however_it_is_written(workspace, uri):
    assert Store.resolve(workspace, uri).key == Store.resolve(workspace, "http://127.0.0.1:1").key


@pytest.mark.parametrize(
    "uri", ["localhost:5000", "./mlruns", "file:///mlruns", "http://", "http://127.0.0.1:x", "ann:secret@localhost:1"]
)
def test_what_is_no_address_is_refused(workspace, uri):
    with pytest.raises(InputError, match="http://HOST:PORT") as raised:
        Store.resolve(workspace, uri)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("run uri=http://ann:p@s/s@host:5000 seed=1", "run uri=http://ann:***@host:5000 seed=1"),
        ("postgresql://ann@lab.org:pw@host/db", "postgresql://ann@lab.org:***@host/db"),
        ("at https://host/x?t=0123456789&page=2&key=a.", "at https://host/x?t=***&page=2&key=***."),
        ("Max retries with url: /?access=0123456789/api (no)", "Max retries with url: /?access=*** (no)"),
        ("https://host/d?0123456789 or lab.org?sig=a", "https://host/d?*** or lab.org?sig=***"),
        ("exp/tokens=512, which a/b?", "exp/tokens=512, which a/b?"),
        ("https://ghp0123@host/repo", "https://***@host/repo"),
        ("run hydra.job.env_set.HF_TOKEN=abc data.keys.data=X", "run hydra.job.env_set.HF_TOKEN=*** data.keys.data=X"),
        ("http://host:5000 tags.mail=ann@lab.org", "http://host:5000 tags.mail=ann@lab.org"),
    ],
)
def test_passwords_are_blanked(text, shown):
    assert hide_passwords(text) == shown


@pytest.mark.slow
def test_another_database_keeps_its_artifacts_beside_it(workspace, store, listener, tmp_path):
    publish(store, finished(workspace, "first").key, listener)
    (tmp_path / "team").mkdir()
    (tmp_path / "team" / "runs.db").write_bytes(workspace.mlflow_database.read_bytes())
    shared = Store.resolve(workspace, f"sqlite:///{tmp_path}/team/runs.db")
    shared.check()
    record = finished(workspace, experiment="shared")
    run_id = publish(shared, record.key, listener)
    assert publish(shared, record.key, listener) == run_id
    assert "report.html" in artifacts(shared, run_id)
    assert len(list(tmp_path.glob("team/mlartifacts/*/*/artifacts/report.html"))) == 1
