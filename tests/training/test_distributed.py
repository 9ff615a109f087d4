"""Several devices and several workers give the weights of one device."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from orchestrator.workspace.snapshots import list_snapshots, read_snapshot
from tests.support import BIN, SMALL_NET, run_command, run_here, wait_until, write_project

pytestmark = pytest.mark.slow
SECTIONS = {
    "transform": {"crop_size": 7, "mirror": True, "mixup": 0.4},
    "network": {"layers": {"conv": {"type": "Convolution", "num_output": 4, "kernel_size": 3}, **SMALL_NET}},
    # 7 does not divide by 2, so the shares differ.
    "solver": {"batch_size": 7, "iter_size": 2, "base_lr": 0.001, "max_iter": 300, "snapshot": 50, "test_interval": 50}
    | {"ema": 0.9, "head_first": 7, "layer_decay": 0.8},
}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return run_here(write_project(tmp_path_factory.mktemp("alone"), **SECTIONS), until="train").model_dump()


def final_weights(summary):
    return read_snapshot(list_snapshots(Path(summary["stages"]["train"]["path"]))[summary["iterations"]]).weights


def assert_as_alone(summary, alone):
    expected = final_weights(alone)
    for name, values in final_weights(summary).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-4)
    assert summary["metrics"] == pytest.approx(alone["metrics"], abs=1e-4)


@pytest.mark.parametrize("xla", ["false", "true"])
def test_two_logical_devices(alone, tmp_path, xla):
    write_project(tmp_path, **SECTIONS)
    assert_as_alone(run_command(tmp_path, "pipeline=job.yaml", "device=cpu:2", f"solver.xla={xla}"), alone)


@pytest.fixture
def only_loopback():
    """The start of a command that runs in a network of its own: workers listen on every interface."""
    if (
        not all(map(shutil.which, ("unshare", "nsenter", "ip")))
        or subprocess.run(["unshare", "-rn", "true"]).returncode
    ):
        (pytest.fail if os.environ.get("REQUIRE_ALL") else pytest.skip)("a network namespace cannot be made here")
    script = "ip link set lo up && echo ready && read _"
    with subprocess.Popen(
        ["unshare", "-rn", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield ["nsenter", "--preserve-credentials", "-U", "-n", "-t", str(holder.pid)]


def test_two_workers_resume_after_one_is_killed(alone, tmp_path, only_loopback):
    write_project(tmp_path, **SECTIONS)
    everyone = []

    def worker(index):
        cluster = {
            "cluster": {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]},
            "task": {"type": "worker", "index": index},
        }
        arguments = [*only_loopback, BIN / "run", "pipeline=job.yaml", "device=cpu", "summary=summary.json"]
        environment = os.environ | {"TF_CONFIG": json.dumps(cluster)}
        everyone.append(subprocess.Popen(arguments, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True))
        return everyone[-1]

    try:
        chief, other = worker(0), worker(1)
        wait_until(lambda: any(tmp_path.glob("workspace/train/*/snapshots/iter_00000050.safetensors")), chief)
        other.kill()
        said = chief.communicate(timeout=180)[1]
        assert chief.returncode == 1, said
        assert "another worker has gone away" in said

        for process in (worker(0), worker(1)):
            said = process.communicate(timeout=300)[1]
            assert process.returncode == 0, said
    finally:
        for process in everyone:
            process.kill()
            process.communicate()
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    assert 50 <= summary["resumed_from"] < 300
    assert len(list(tmp_path.glob("workspace/runs/*"))) == 1
    assert_as_alone(summary, alone)
