"""Sweeps that train, through the command."""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import chdir, closing

import psutil
import pytest

from orchestrator.cli.hydra_app import HydraApp
from orchestrator.cli.launching import HydraLauncher
from orchestrator.cli.run_command import run_command
from orchestrator.config.document import read_document
from orchestrator.errors import InputError, RunError
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.pipeline.summary import Trial
from orchestrator.sweeps.job import TrialJob
from orchestrator.workspace.journal import read_events
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.lookup import find_run, run_id
from orchestrator.workspace.observer import Observer
from orchestrator.workspace.records import all_runs, all_sweeps
from tests.support import BIN, Listener, command, wait_until, write_project

pytestmark = pytest.mark.slow
SWEEP = ["-m", "pipeline=job", "device=cpu", "summary=summary.json"]


def summaries(folder):
    return json.loads((folder / "summary.json").read_bytes())


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """One trial that diverges, one that learns nothing and one that learns."""
    folder = tmp_path_factory.mktemp("sweep")
    write_project(folder)
    with chdir(folder), pytest.raises(RunError) as caught:
        run_command([*SWEEP, "solver.base_lr=1e30,0,0.05"])
    return folder, Workspace.at(folder / "workspace"), caught.value, summaries(folder)


@pytest.fixture
def project(swept, tmp_path):
    """A copy, whose MLflow store is already made."""
    return shutil.copytree(swept[0], tmp_path / "project")


def test_a_trial_that_diverges_fails_with_its_reason_and_the_others_go_on(swept):
    _, _, error, trials = swept
    assert [trial["status"] for trial in trials] == ["failed", "finished", "finished"]
    assert error.exit_status == 1 and "solver.base_lr=1e+30 failed: training diverged" in str(error)


def test_the_data_is_converted_once_and_nothing_is_written_outside_the_workspace(swept):
    folder, _, _, trials = swept
    assert [trial["stages"]["convert"]["cached"] for trial in trials] == [False, True, True]
    ours = {path.name for path in folder.iterdir()} - {"job.yaml", "train", "train.txt", "val", "val.txt"}
    assert ours == {"workspace", "summary.json"}


def test_the_pipelines_name_stands_for_the_winner(swept):
    _, workspace, _, trials = swept
    (sweep,) = all_sweeps(workspace)
    assert [row["solver.base_lr"] for row in sweep.table] == ["0.05", "0", "1e+30"]
    assert [row["verdict"] for row in sweep.table] == ["best", "as good", None]  # It gains 4 of 13 samples.
    assert find_run(workspace, "job").key == trials[2]["run_key"]


def test_mlflow_has_a_parent_with_the_best_values_and_a_child_named_by_what_varies(swept):
    from mlflow import MlflowClient

    _, workspace, _, trials = swept
    client = MlflowClient(f"sqlite:///{workspace.mlflow_database}")
    children = [client.get_run(trial["run_id"]) for trial in trials]
    assert [(child.info.run_name, child.info.status) for child in children] == [
        ("1e+30 (base_lr)", "FAILED"),
        ("0 (base_lr)", "FINISHED"),
        ("0.05 (base_lr)", "FINISHED"),
    ]
    (parent,) = map(client.get_run, {child.data.tags["mlflow.parentRunId"] for child in children})
    assert parent.info.status == "FINISHED"
    assert parent.data.metrics["val/accuracy"] == trials[2]["metrics"]["val/accuracy"]


def test_a_finished_sweep_given_again_in_any_order_does_no_work_and_loads_no_heavy_library(project):
    with chdir(project):
        run_command([*SWEEP, "solver.base_lr=0,0.05"])
    first, records = summaries(project), all_sweeps(Workspace.at(project / "workspace"))
    again = [*SWEEP, "solver.base_lr=0.05,0", "hydra/launcher=joblib"]
    done = command(project, "run", *again, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, check=True)
    imported = set(re.findall(r"\| +(\w+)\n", done.stderr))
    assert "hydra" in imported and imported.isdisjoint({"tensorflow", "mlflow", "matplotlib"})
    assert "run pipeline=job device=cpu solver.base_lr=0.05\n" in done.stderr
    assert f"The winner's run: {first[1]['verdicts'][0]}\n" in done.stderr
    assert [trial["run_id"] for trial in summaries(project)] == [trial["run_id"] for trial in first[::-1]]
    assert all(stage["cached"] for trial in summaries(project) for stage in trial["stages"].values())
    assert all_sweeps(Workspace.at(project / "workspace")) == records


def test_after_a_kill_finished_trials_are_skipped_and_the_one_cut_off_goes_on_under_the_same_parent(project):
    workspace = Workspace.at(project / "workspace")
    sweep = [*SWEEP, "solver.max_iter=20,3000", "seed=7", "solver.snapshot=100", "solver.test_interval=0"]
    with subprocess.Popen([BIN / "run", *sweep, "until=train"], cwd=project) as process:
        wait_until(lambda: any(workspace.root.glob("train/*/snapshots/iter_00000200.safetensors")), process)
        process.kill()
    parent = all_sweeps(workspace)[-1]
    with chdir(project):
        run_command([*sweep, "until=train"])
    done, cut_off = summaries(project)
    assert done["stages"]["train"]["cached"] and 200 <= cut_off["resumed_from"] < 3000
    with closing(sqlite3.connect(workspace.mlflow_database)) as store:
        family = "select status from runs natural join tags where key = 'mlflow.parentRunId' and value = ?"
        assert store.execute(family, [run_id(workspace, parent)]).fetchall() == [("FINISHED",)] * 2
        assert not store.execute("select name from runs where status in ('RUNNING', 'KILLED')").fetchall()


def test_a_sweep_on_several_machines_is_refused(project, monkeypatch):
    cluster = {"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"type": "worker", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(cluster))
    with pytest.raises(InputError, match="several machines"), chdir(project):
        run_command([*SWEEP, "seed=1,2"])


def test_parallel_trials_snapshot_on_sigterm_and_go_on_under_the_same_parent(project):
    workspace = Workspace.at(project / "workspace")
    sweep = [*SWEEP, "seed=1,2", "solver={max_iter:3000,snapshot:0,test_interval:0,display:10}"]

    def trials():
        return [run for run in all_runs(workspace) if run.max_iter == 3000]

    with subprocess.Popen([BIN / "run", *sweep, "hydra/launcher=joblib"], cwd=project) as process:
        wait_until(lambda: any(read_events(workspace.stage("train", run.stages["train"])) for run in trials()), process)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 143 and not psutil.wait_procs(family, timeout=30)[1]
    parent = all_sweeps(workspace)[-1]
    assert parent.status == "killed"

    with chdir(project):
        run_command(sweep)
    assert any(trial["resumed_from"] > 0 for trial in summaries(project))
    assert [(run.sweep, run.status) for run in trials()] == [(parent.key, "finished")] * 2


def test_submitit_hands_a_trial_its_stores_password_without_writing_it_down(tmp_path):
    document, folder = read_document(write_project(tmp_path)), tmp_path / "launcher"
    folder.mkdir()
    with socket.socket() as deaf:  # Bound, and not listening: the trial fails before it would load TensorFlow.
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        document.content["tracking"] = {"uri": f"http://ann:s3cret@{address}"}
        job = TrialJob(
            1, 1, Trial("sweep", "trial"), document, RunOptions(workspace=tmp_path), tmp_path / "outcome.json"
        )
        HydraLauncher(HydraApp(["hydra/launcher=submitit_local"], None))([job], folder, Observer(), 1)
    assert f"http://ann:***@{address} does not answer" in job.summary().reason
    assert any(folder.rglob("*.pkl"))
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


class Deadly:
    """Ends the process that unpickles it."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_worker_that_dies_does_not_cost_the_later_batches(tmp_path):
    document, options, listener = read_document(write_project(tmp_path)), RunOptions(workspace=tmp_path), Listener()
    jobs = [TrialJob(1, 2, Trial("sweep", "trial", pruner=Deadly()), document, options, tmp_path / "outcome.json")] * 2
    launcher = HydraLauncher(
        HydraApp(["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.sweeper.max_batch_size=1"], None)
    )
    launcher(jobs, tmp_path, listener, 2)
    assert listener.text.count("The launcher lost a trial") == 2
