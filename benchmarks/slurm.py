"""Stops runs in each of the ways that a real Slurm does, and compares their ends with an unbroken run's.

As root, after `apt-get install slurmctld slurmd slurm-client munge`: python -m benchmarks.slurm [CASE ...]
It starts a cluster of one node in a network namespace of its own. A case takes about a minute.
"""

import argparse
import json
import os
import shlex
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.rounds import BIN, output_of
from benchmarks.slurm_node import PROGRAMS, one_node, slurm, wait_for

RUN = [str(BIN / "run"), "pipeline=mytask", "solver.max_iter=200", "solver.display=10", "summary=summary.json"]
LAUNCHER = ["-m", "hydra/launcher=submitit_slurm", "hydra.launcher.cpus_per_task=1", "hydra.launcher.mem_gb=4"]
ONE_MINUTE = ("hydra.launcher.timeout_min=1", "hydra.launcher.signal_delay_s=10")
Act = Callable[[str, psutil.Process], object]
"""What is done to a job, whose process is held still so that it cannot finish first."""


def wait_for_warning(job: str, process: psutil.Process) -> None:
    """Slurm sends SIGCONT before each of its signals."""
    wait_for(lambda: process.status() != psutil.STATUS_STOPPED)


def wait_for_limit(job: str, process: psutil.Process) -> None:
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=1")


def preempt(job: str, process: psutil.Process) -> None:
    slurm("sbatch", "--partition=urgent", "--cpus-per-task=8", "--output=/dev/null", "--wrap=true")


def requeue(job: str, process: psutil.Process) -> None:
    slurm("scontrol", "requeue", job)


def requeue_and_kill(job: str, process: psutil.Process) -> None:
    """As when a job does not end within KillWait."""
    requeue(job, process)
    process.kill()


def cancel(job: str, process: psutil.Process) -> None:
    slurm("scancel", job)


def kill(job: str, process: psutil.Process) -> None:
    process.kill()


@dataclass(frozen=True)
class Case:
    act: Act
    options: tuple[str, ...] = ()
    """Of the launcher, or of sbatch for a script."""
    script: str = ""
    """What stands before `run` in a batch script."""
    ends: tuple[str, ...] = ("finished",)
    """For each trial, its status or a part of its reason."""


TWO_TRIALS = ("seed=0,1", "hydra.launcher.array_parallelism=1")
CASES = {
    "time_limit": Case(wait_for_warning, ONE_MINUTE),
    "time_limit_unwarned": Case(wait_for_limit, ("+hydra.launcher.additional_parameters.signal='B:CONT@1'",)),
    "time_limit_too_often": Case(wait_for_warning, (*ONE_MINUTE, "hydra.launcher.max_num_timeout=0"), ends=("often",)),
    **{
        f"preempted_{partition}": Case(preempt, (f"hydra.launcher.partition={partition}",))
        for partition in ("requeue", "requeue_grace", "cancel", "cancel_grace")
    },
    "requeued_and_killed": Case(requeue_and_kill),
    "cancelled": Case(cancel, TWO_TRIALS, ends=("cancelled", "finished")),
    "killed": Case(kill, TWO_TRIALS, ends=("died", "finished")),
    "script_time_limit": Case(wait_for_warning, ("--time=1", "--signal=USR2@10"), "srun"),
    "script_exec_time_limit": Case(wait_for_warning, ("--time=1", "--signal=B:USR2@10"), "exec"),
    "script_preempted": Case(preempt, ("--partition=requeue_grace",), "srun"),
    "script_requeued": Case(requeue, (), "srun"),
    "script_cancelled": Case(cancel, ("--signal=USR2@10",), "srun", ends=()),
}


def summaries(folder: Path) -> list[dict]:
    content = json.loads(path.read_bytes()) if (path := folder / "summary.json").exists() else []
    return content if isinstance(content, list) else [content]


def curves(folder: Path, summary: dict) -> list[tuple]:
    with closing(sqlite3.connect(folder / "workspace/mlflow.db")) as store:
        query = "select key, step, value from metrics where run_uuid = ? and key like '%/%' order by key, step"
        return store.execute(query, [summary["run_id"]]).fetchall()


def training_process(folder: Path) -> psutil.Process:
    wait_for(lambda: any(path.read_bytes().count(b"\n") > 3 for path in folder.glob("workspace/train/*/journal.jsonl")))
    return next(
        process
        for process in psutil.process_iter(["cwd", "cmdline", "environ"])
        if process.info["cwd"] == str(folder)
        and "SLURM_JOB_ID" in (process.info["environ"] or {})
        and {"submitit.core._submit", RUN[0]} & set(process.info["cmdline"])
        and process.name() != "srun"
    )


def faults(case: Case, folder: Path, unbroken: Path) -> list[str]:
    # With `force`, a job that did not know of its earlier start would begin again.
    script = ["sbatch", *case.options, "--open-mode=append", f"--wrap={case.script} {shlex.join(RUN)} force=train"]
    command = script if case.script else [*RUN, *LAUNCHER, *case.options]
    folder.mkdir()
    with (folder / "log").open("wb") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log):
        process = training_process(folder)
        process.suspend()
        case.act(slurm("squeue", "--noheader", "--states=running", "--format=%i"), process)
        wait_for(lambda: not slurm("squeue", "--noheader"))

    found, (expected,) = summaries(folder), summaries(unbroken)
    ends = [each["reason"] or each["status"] for each in found]
    checks = {"its end": len(ends) == len(case.ends) and all(map(str.__contains__, ends, case.ends))}
    if case.act not in (kill, requeue_and_kill):
        checks["a snapshot"] = any(folder.glob("workspace/train/*/snapshots/*"))
    if case.ends == ("finished",) and checks["its end"]:
        with closing(sqlite3.connect(folder / "workspace/mlflow.db")) as store:
            statuses = store.execute("select status from runs").fetchall()
        checks["going on"] = found[0]["resumed_from"] > 0 or case.act is requeue_and_kill
        checks["the weights"] = found[0]["weights_sha256"] == expected["weights_sha256"]
        checks["the curves"] = curves(folder, found[0]) == curves(unbroken, expected)
        checks["one run in MLflow"] = statuses == [("FINISHED",)] * (1 if case.script else 2)
    return [name for name, holds in checks.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.slurm", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}. Default: all")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in here, and leave the logs")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    if os.geteuid() or not all(map(shutil.which, PROGRAMS)):
        parser.error(f"this needs root, and these programs: {', '.join(PROGRAMS)}")
    if len(socket.if_nameindex()) > 1:
        os.execvp("unshare", ["unshare", "--net", *sys.orig_argv])

    failed = False
    with tempfile.TemporaryDirectory() as scratch, one_node(Path(scratch) / "node"):
        work = (arguments.keep or Path(scratch)).resolve()
        if not summaries(unbroken := work / "unbroken"):
            unbroken.mkdir(parents=True, exist_ok=True)
            output_of(*RUN, folder=unbroken)
        print(slurm("sbatch", "--version"))
        for name in arguments.cases or CASES:
            shutil.rmtree(work / name, ignore_errors=True)
            wrong = faults(CASES[name], work / name, unbroken)
            print(f"{name}: {'WRONG in ' + ', '.join(wrong) if wrong else 'as expected'}", flush=True)
            failed |= bool(wrong)
    sys.exit(failed)


if __name__ == "__main__":
    main()
