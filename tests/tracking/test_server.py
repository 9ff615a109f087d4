"""Publishing to a real tracking server, behind a gate that asks for a password and can be shut."""

import base64
import http.client
import http.server
import socket
import threading

import pytest

from orchestrator.errors import InputError, Problem, RunError
from orchestrator.pipeline.recording import at_work
from orchestrator.tracking import listing, server, worker
from orchestrator.tracking import publish as publishing
from orchestrator.tracking.client import connect
from orchestrator.tracking.copies import published_id
from orchestrator.tracking.publish import catch_up, following, publish
from orchestrator.tracking.store import Store
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.records import record_lock
from orchestrator.workspace.snapshots import snapshot_path
from tests.inference.making import PETS
from tests.tracking.records import artifacts, eventually, finish, finished, start, steps, sweep, train
from tests.tracking.test_ui import silent_proxy

pytestmark = pytest.mark.slow
NOTE = "mlflow.note.content"
PASSWORD = "s3cr3t/#@word"


class Gate(http.server.ThreadingHTTPServer):
    is_open = True
    refused = 0

    @property
    def uri(self):
        return f"http://ann:{PASSWORD}@127.0.0.1:{self.server_port}"


class Forward(http.server.BaseHTTPRequestHandler):
    def forward(self):
        if not self.server.is_open:
            self.server.refused += 1
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, content = 401, b"Who is there?"
        if self.headers["Authorization"] == "Basic " + base64.b64encode(f"ann:{PASSWORD}".encode()).decode():
            behind = http.client.HTTPConnection(self.server.behind)
            behind.request(self.command, self.path, body, dict(self.headers))
            response = behind.getresponse()
            status, content = response.status, response.read()
            behind.close()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    def log_message(self, *arguments):
        pass


@pytest.fixture
def gate(tracking_server):
    with Gate(("127.0.0.1", 0), Forward) as gate:
        gate.behind = tracking_server.uri.removeprefix("http://")
        threading.Thread(target=gate.serve_forever, args=[0.02], daemon=True).start()
        yield gate
        gate.shutdown()


@pytest.fixture
def store(workspace, gate):
    return Store.resolve(workspace, gate.uri)


def test_a_finished_sweep_is_published_to_a_server_later(workspace, store, listener, untrained_model, monkeypatch):
    parent = sweep(workspace, status="finished", pipeline="later")
    trial = finished(workspace, model=untrained_model, sweep=parent.key, pipeline="later")
    here = publish(Store.resolve(workspace), trial.key, listener)
    store.check()
    there = publish(store, trial.key, listener)
    assert listener.lines == []
    assert (published_id(Store.resolve(workspace), trial), published_id(store, trial)) == (here, there)
    run = connect(store).get_run(there)
    assert (run.info.status, run.data.tags["mlflow.parentRunId"]) == ("FINISHED", published_id(store, parent))
    assert artifacts(store, there) == ["converge.png", "iter_00000030.safetensors", "pipeline.yaml", "report.html"]
    assert len(run.outputs.model_outputs) == 1

    colleague = Store.resolve(Workspace.at(workspace.root / "nothing"), store.uri)
    (ranked,) = listing.rank(listing.entries(colleague), "later")
    assert [(entry.run_id, entry.iterations, entry.status) for entry in ranked.entries] == [(there, 30, "finished")]

    connect(store).delete_run(there)
    assert published_id(store, trial) is None
    assert publish(store, trial.key, listener) == there
    monkeypatch.delattr(worker, "call")
    assert publish(store, trial.key, listener) == there


def test_an_outage_costs_one_warning_and_nothing_else(workspace, store, gate, listener, monkeypatch):
    monkeypatch.setattr(publishing, "_SHORTEST_PAUSE", 0.05)
    monkeypatch.setattr(publishing, "_LARGEST_SHARE", 1)
    record = start(workspace)
    train(workspace, record, 0, 10)
    with record_lock(workspace, record.key):
        run_id = publish(store, record.key, listener)
        with following(store, record.key, listener):
            gate.is_open = False
            eventually(lambda: listener.lines and gate.refused > 5)
            train(workspace, record, 10, 30)
            snapshot_path(workspace.stage("train", record.stages["train"]), 10).unlink()
            gate.is_open = True
            eventually(lambda: len(listener.lines) > 1)
    warning, news = listener.lines
    assert "Training goes on" in warning
    assert "is back" in news
    assert steps(store, run_id) == [0, 10, 20]
    assert artifacts(store, run_id) == ["iter_00000030.safetensors", "pipeline.yaml"]


def test_a_server_still_away_at_the_end_gets_the_rest_from_the_next_command(workspace, store, gate, listener):
    record = start(workspace)
    with record_lock(workspace, record.key):
        run_id = publish(store, record.key, listener)
        train(workspace, record, 0, 30)
        finish(workspace, record)
    gate.is_open = False
    assert publish(store, record.key, listener) is None
    assert "give the same command again" in listener.text
    assert "s3cr3t" not in listener.text
    gate.is_open = True
    catch_up(store, listener)
    assert published_id(store, record) == run_id
    assert steps(store, run_id) == [0, 10, 20]


def test_a_server_on_this_machine_is_reached_past_a_proxy(workspace, store, listener, monkeypatch):
    with silent_proxy() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        store.check()
        assert publish(store, finished(workspace).key, listener) and listener.lines == []


def test_the_description_follows_the_run_until_a_person_writes_their_own(workspace, store, listener):
    def published():
        record.save(workspace)
        run_id = publish(store, record.key, listener)
        return run_id, connect(store).get_run(run_id).data

    record = start(workspace)
    with pytest.raises(RunError), at_work(record, workspace, trains=True):
        raise RunError(Problem("it <b>diverged</b>", "try solver.base_lr=0.01"))
    assert published()[1].tags[NOTE] == "**Failed:** it &#60;b&#62;diverged&#60;/b&#62;\n\nfix: try solver.base_lr=0.01"

    record.verdicts, record.warnings = ["Overfitting. So it is."], {"near_leak": 1200}
    finish(workspace, record)
    run_id, data = published()
    assert data.tags[NOTE].split("\n\n") == [
        "Overfitting. So it is.",
        "val/accuracy **0.03** · test/accuracy **0.5**",
        "The audit found: near_leak (1,200). See report.html under Artifacts.",
    ]

    client = connect(store)
    client.set_tag(run_id, NOTE, "For the paper.")
    client.update_run(run_id, name="mine")
    client.delete_tag(run_id, "monitor")
    record.verdicts, record.reason = ["Still improving."], "stopped early"
    tags = published()[1].tags
    assert (tags[NOTE], tags["mlflow.runName"], tags["reason"]) == ("For the paper.", "mine", "stopped early")
    assert "monitor" not in tags


def test_models_have_metrics_data_and_tags_and_can_be_registered(workspace, store, listener, untrained_model, tmp_path):
    import mlflow

    client, run_ids = connect(store), []
    for name, length in (("short", 20), ("long", 30)):
        tags = {"data.fingerprint.val": "0123456789", "data.samples.val": "13"}
        record = finished(workspace, name, untrained_model, max_iter=length, experiment="models", tags=tags)
        run_ids.append(publish(store, record.key, listener))
    run = client.get_run(run_ids[1])
    (data,) = run.inputs.dataset_inputs
    assert (data.dataset.name, data.dataset.digest, data.tags[0].value) == ("job-val", "01234567", "val")
    assert steps(store, run_ids[1], "val/accuracy") == [10, 20, 30]
    (best,) = client.search_logged_models([run.info.experiment_id], "metrics.`val/accuracy` > 0.025")
    assert (best.name, best.tags["run"], best.tags["pipeline"], best.tags["iteration"]) == (
        "trained_model",
        "long",
        "job",
        "30",
    )
    assert {each.key: each.dataset_name for each in best.metrics}["val/accuracy"] == "job-val"

    client.set_logged_model_tags(best.model_id, {"run": "the one"})
    client.delete_logged_model_tag(best.model_id, "iteration")
    mlflow.set_tracking_uri(store.uri)
    try:
        version = mlflow.register_model(f"runs:/{run_ids[1]}/model", "pets")
        record.reported = 1.0
        record.save(workspace)
        assert publish(store, record.key, listener) == version.run_id
        loaded = mlflow.pyfunc.load_model(f"models:/pets/{version.version}", dst_path=str(tmp_path))
    finally:
        mlflow.set_tracking_uri(None)
    assert loaded.predict(loaded.input_example)["label"][0] in PETS.names
    tags = client.get_logged_model(best.model_id).tags
    assert tags["run"] == "the one" and "iteration" not in tags and listener.lines == []


def test_the_password_is_stored_nowhere(workspace, store, gate, listener, tracking_server, untrained_model):
    assert publish(store, finished(workspace, model=untrained_model).key, listener)
    files = [
        path for folder in (workspace.root, tracking_server.folder) for path in folder.rglob("*") if path.is_file()
    ]
    assert not [path for path in files if b"s3cr3t" in path.read_bytes() or "s3cr3t" in path.name]
    assert "s3cr3t" not in repr(store) + store.shown + store.address


def test_a_wrong_password_is_explained_and_not_shown(workspace, gate):
    with pytest.raises(InputError, match="401") as raised:
        Store.resolve(workspace, gate.uri.replace(PASSWORD, "s3cr3t")).check()
    assert "s3cr3t" not in str(raised.value)


@pytest.mark.parametrize(("listens", "why"), [(False, "no connection"), (True, "no reply")])
def test_a_server_that_is_down_or_silent_at_the_start_is_an_error(workspace, monkeypatch, listens, why):
    monkeypatch.setattr(server, "_SECONDS", 0.2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        with pytest.raises(RunError, match=rf"ann:\*\*\*@127.0.0.1:\d+ does not answer \({why}"):
            Store.resolve(workspace, f"http://ann:{PASSWORD}@127.0.0.1:{port.getsockname()[1]}").check()
