"""After any fault, the same command ends as an uninterrupted run does."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support import BIN, command, run_command, run_here, wait_until, write_project

pytestmark = pytest.mark.slow
SOLVER = {"max_iter": 3000, "snapshot": 500, "test_interval": 500, "display": 100}
ARGUMENTS = ("pipeline=job.yaml", "device=cpu")
AUGMENTED = {"crop_size": 7, "mirror": True}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run_here(write_project(tmp_path_factory.mktemp("unbroken"), solver=SOLVER, transform=AUGMENTED))


@pytest.fixture
def project(tmp_path):
    write_project(tmp_path, solver=SOLVER, transform=AUGMENTED)
    return tmp_path


def started(folder, *arguments):
    return subprocess.Popen([BIN / "run", *ARGUMENTS, *arguments], cwd=folder, stderr=subprocess.PIPE, text=True)


def in_mlflow(folder, query):
    with closing(sqlite3.connect(folder / "workspace" / "mlflow.db")) as store:
        return store.execute(query).fetchall()


def assert_as_unbroken(folder, summary, unbroken):
    assert summary["weights_sha256"] == unbroken.weights_sha256
    assert summary["metrics"] == unbroken.metrics
    assert in_mlflow(folder, "select run_uuid, status from runs") == [(summary["run_id"], "FINISHED")]
    steps = in_mlflow(folder, "select step from metrics where key = 'train/loss' order by step")
    assert steps == [(step,) for step in range(0, 3001, 100)]
    assert not list(folder.rglob("*.partial"))


def test_kills_in_every_stage(project, unbroken):
    for sign in ("convert", "train/*/snapshots/iter_00001000.safetensors", "evaluate"):
        with started(project) as process:
            wait_until(lambda sign=sign: any(project.glob(f"workspace/{sign}")), process)
            process.kill()
    summary = run_command(project, *ARGUMENTS)
    assert 1000 <= summary["resumed_from"] < 3000
    assert_as_unbroken(project, summary, unbroken)


def test_signals_snapshot_first_and_a_resume_keeps_its_thread_count(project, unbroken):
    for number, status, after in ((signal.SIGINT, 130, 500), (signal.SIGTERM, 143, 1500)):
        with started(project) as process:
            wait_until(
                lambda after=after: any(project.glob(f"workspace/train/*/*/iter_{after:08d}.safetensors")), process
            )
            process.send_signal(number)
            said = process.communicate()[1]
        assert (process.returncode, "Traceback" in said) == (status, False)
        assert in_mlflow(project, "select status from runs") == [("KILLED",)]
    done = command(project, "run", *ARGUMENTS, "summary=summary.json", env=os.environ | {"ORCHESTRATOR_THREADS": "7"})
    summary = json.loads((project / "summary.json").read_bytes())
    assert f"Stopped at iteration {summary['resumed_from']}," in said
    assert "not bit for bit" not in done.stderr
    assert_as_unbroken(project, summary, unbroken)


def test_two_equal_commands_at_once_train_once(project, unbroken):
    with started(project, "summary=a.json") as first, started(project, "summary=b.json") as second:
        said = first.communicate()[1] + second.communicate()[1]
    assert (first.returncode, second.returncode) == (0, 0), said
    summaries = [json.loads((project / name).read_bytes()) for name in ("a.json", "b.json")]
    assert sorted(summary["stages"]["train"]["cached"] for summary in summaries) == [False, True]
    for summary in summaries:
        assert_as_unbroken(project, summary, unbroken)


def test_a_full_disk_says_what_to_free_and_loses_nothing(tmp_path):
    wide = {"fc1": {"type": "InnerProduct", "num_output": 8000}, "fc2": {"type": "InnerProduct", "num_output": 3}}
    pipeline = write_project(tmp_path, network={"layers": wide}, solver={"base_lr": 0.0001})
    run_here(pipeline, until="mean")

    def no_room_for_a_snapshot():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 * 10**6, 4 * 10**6))

    done = command(tmp_path, "run", *ARGUMENTS, preexec_fn=no_room_for_a_snapshot)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "the disk is full" in done.stderr
    assert "orchestrator clean" in done.stderr
    assert not list(tmp_path.rglob("*.partial"))
    assert in_mlflow(tmp_path, "select status from runs") == [("FAILED",)]
    summary = run_here(pipeline)
    assert in_mlflow(tmp_path, "select run_uuid, status from runs") == [(summary.run_id, "FINISHED")]
