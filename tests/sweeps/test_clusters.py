"""Time limits, preemption and login nodes. `python -m benchmarks.slurm` does the like on a real Slurm."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import chdir, closing
from dataclasses import replace

import psutil
import pytest
import submitit
from submitit.core.utils import UncompletedJobError

from orchestrator.cli.override_grammar import parse_overrides
from orchestrator.cli.submitted import waiting_for_every_job
from orchestrator.errors import Interrupted
from orchestrator.signals import handling, interrupt
from orchestrator.slurm import cause_of_stop, requeuing_script
from orchestrator.sweeps.launch import Launch
from orchestrator.sweeps.requeuing import go_back_to_queue
from orchestrator.sweeps.sweep import run_sweep
from orchestrator.sweeps.trials import Space
from orchestrator.sweeps.workers import holding_leash
from orchestrator.workspace.observer import Observer
from tests.support import BIN, run_here, wait_until, write_project

EARLIER, LATER = "2026-03-01T10:15:02", "2026-03-01T10:15:09"
# As Slurm 22.05 shows a job while it ends.
STATES = {
    "signal": "JobState=RUNNING Reason=None Restarts=0 PreemptTime=None",
    "preempted with grace": f"JobState=RUNNING Reason=None Restarts=0 EndTime={LATER} PreemptTime={EARLIER}",
    "preempted": f"JobState=COMPLETING Reason=None Restarts=0 EndTime={EARLIER} PreemptTime={EARLIER}",
    "requeued": "JobState=COMPLETING Reason=None Restarts=1",
    "time limit": "JobState=COMPLETING Reason=TimeLimit Restarts=0",
    "cancelled": "JobState=COMPLETING Reason=None Restarts=0 Comment=not JobState=RUNNING",
    "cancelled in its grace": f"JobState=COMPLETING Reason=None Restarts=0 EndTime={LATER} PreemptTime={EARLIER}",
    "cancelled for all we know": "",
}


@pytest.fixture
def job_in(tmp_path, monkeypatch):
    """Makes this process task 3 of an array. The result lists the jobs that `scontrol` was told to requeue."""

    def enter(state):
        scontrol, requeued = tmp_path / "scontrol", tmp_path / "requeued"
        scontrol.write_text(f'#!/bin/sh\n[ $1 = show ] && echo {STATES[state]} || echo $2 >> "{requeued}"\n')
        scontrol.chmod(0o755)
        requeued.touch()
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        for name, value in {"JOB_ID": "7", "ARRAY_JOB_ID": "7", "ARRAY_TASK_ID": "3", "RESTART_COUNT": "0"}.items():
            monkeypatch.setenv(f"SLURM_{name}", value)
        return lambda: requeued.read_text().split()

    return enter


@pytest.mark.parametrize("state", STATES)
def test_a_trial_is_requeued_once_unless_its_job_was_cancelled(job_in, state):
    job_in(state)
    asked = []
    assert state.startswith(cause_of_stop(signal.SIGTERM))
    if state.startswith("cancelled"):
        assert go_back_to_queue(lambda *_: asked.append(state), signal.SIGTERM, True) == "its job was cancelled"
    else:
        with pytest.raises(SystemExit):
            go_back_to_queue(lambda *_: asked.append(state), signal.SIGTERM, True)
    assert len(asked) == (not state.startswith(("cancelled", "requeued")))


@pytest.mark.parametrize(
    ("state", "number", "variables", "expected"),
    [
        ("signal", signal.SIGUSR2, {}, ["7_3"]),
        ("time limit", signal.SIGUSR1, {}, ["7_3"]),
        ("preempted with grace", signal.SIGTERM, {}, ["7_3"]),
        ("signal", signal.SIGTERM, {}, []),
        ("time limit", signal.SIGTERM, {}, []),
        ("cancelled", signal.SIGUSR2, {}, []),
        ("requeued", signal.SIGUSR2, {}, []),
        ("signal", signal.SIGUSR2, {"SLURM_PROCID": "1"}, []),
        ("signal", signal.SIGUSR2, {"SLURM_RESTART_COUNT": "20"}, []),
    ],
)
def test_a_script_is_requeued_for_its_own_signal_or_a_preemption(
    job_in, monkeypatch, state, number, variables, expected
):
    requeued = job_in(state)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Interrupted), handling([number], interrupt), requeuing_script():
        signal.raise_signal(number)
    assert requeued() == expected


def test_sigterm_does_not_cut_short_the_ending_that_a_warning_began():
    ended = []
    with pytest.raises(Interrupted) as stop, handling([signal.SIGUSR2, signal.SIGTERM], interrupt):
        try:
            signal.raise_signal(signal.SIGUSR2)
        finally:
            signal.raise_signal(signal.SIGTERM)
            ended.append(True)
    assert ended and stop.value.signal_number == signal.SIGUSR2


@pytest.mark.slow
def test_a_requeued_job_forces_only_the_runs_that_it_has_not_begun(tmp_path, monkeypatch):
    pipeline = write_project(tmp_path)
    earlier = run_here(pipeline, until="train")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    forced, again = (run_here(pipeline, until="train", force="train") for _ in range(2))
    assert (forced.stages["train"].cached, again.stages["train"].cached) == (False, True)
    assert earlier.run_id != forced.run_id == again.run_id


def test_a_warning_requeues_even_if_slurm_does_not_say_why_it_came(job_in):
    job_in("cancelled for all we know")
    assert (cause_of_stop(signal.SIGUSR2), cause_of_stop(signal.SIGTERM)) == ("signal", "cancelled")


def test_slurms_second_signal_leaves_a_sweeps_trials_their_snapshots(tmp_path):
    waited = []
    with pytest.raises(Interrupted), holding_leash(tmp_path):
        signal.raise_signal(signal.SIGUSR2)
        signal.raise_signal(signal.SIGTERM)
        waited.append(True)
    assert waited


def test_a_job_that_dies_does_not_end_the_wait_for_the_others(tmp_path):
    def work(dies):
        if dies:
            os._exit(1)
        time.sleep(2)  # Long enough to be left behind, were it not waited for.
        (tmp_path / "done").touch()

    with pytest.raises(UncompletedJobError, match="no result came"), waiting_for_every_job(on_slurm=False):
        submitit.AutoExecutor(tmp_path, cluster="local").map_array(work, [True, False])
    assert (tmp_path / "done").exists()


@pytest.mark.slow
def test_under_submitit_either_signal_takes_a_snapshot_and_the_trial_comes_back_to_the_same_end(tmp_path):
    pipeline = write_project(tmp_path, solver={"max_iter": 1000, "snapshot": 0, "test_interval": 0, "display": 10})
    sweep = ["-m", "pipeline=job", "device=cpu", "until=train", "summary=summary.json", "hydra/launcher=submitit_local"]

    def journal_size():
        return sum(path.stat().st_size for path in tmp_path.glob("workspace/train/*/journal.jsonl"))

    with subprocess.Popen([BIN / "run", *sweep], cwd=tmp_path) as process:
        size = 0
        for number in (signal.SIGUSR2, signal.SIGTERM):
            wait_until(lambda size=size: journal_size() > size, process)
            (trial,) = (task for child in psutil.Process(process.pid).children() for task in child.children())
            for each in (trial, *trial.children()):  # As Slurm does.
                each.send_signal(number)
            wait_until(lambda trial=trial: not trial.is_running(), process)
            size = journal_size()
    assert process.returncode == 0

    (summary,) = json.loads((tmp_path / "summary.json").read_bytes())
    (log,) = tmp_path.glob("workspace/sweeps/*/launcher/.submitit/*/*.out")
    assert log.read_text().count("Going on from the snapshot") == 2
    assert summary["weights_sha256"] == run_here(pipeline, workspace=tmp_path / "other", until="train").weights_sha256
    with closing(sqlite3.connect(tmp_path / "workspace/mlflow.db")) as store:
        assert store.execute("select status from runs").fetchall() == [("FINISHED",)] * 2


class OnAnotherMachine(Launch):
    """Its CPU stands for the GPU that this one lacks."""

    is_elsewhere, launched = True, 0

    def __call__(self, jobs, folder, observer, trials):
        for job in jobs:
            self.launched += 1
            replace(job, options=job.options.model_copy(update={"device": "cpu"})).run(observer)


@pytest.mark.slow
def test_a_login_node_without_a_gpu_shows_a_finished_sweep_again_and_submits_what_needs_one(tmp_path):
    def sweep():
        typed, launch = ["pipeline=job", "device=gpu", "seed=1,2"], OnAnotherMachine()
        with chdir(tmp_path):
            outcome = run_sweep(Space(*parse_overrides(typed, multirun=True), None), typed, launch, Observer())
        assert outcome.failures == []
        return launch.launched

    write_project(tmp_path)
    assert [sweep(), sweep()] == [2, 0]
    shutil.rmtree(next(tmp_path.glob("workspace/evaluate/*")))
    assert sweep() == 1
