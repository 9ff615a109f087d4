import socket

import pytest
import typer
from packaging.requirements import Requirement

from orchestrator.cli.main import doctor as command
from orchestrator.doctor import machine
from orchestrator.doctor.packages import requirements, unmet
from orchestrator.workspace.layout import Workspace


def test_a_sound_machine_passes_and_nothing_is_written(tmp_path, capsys):
    command(tmp_path / "workspace")
    said = capsys.readouterr().out
    assert all(subject in said for subject in ("tensorflow 2.", "mlflow 3.", "GPU", "disk", "MLflow store"))
    assert "FAIL" not in said
    assert not list(tmp_path.iterdir())


def test_a_server_that_is_down_fails_with_its_fix_and_without_its_password(tmp_path, capsys):
    with socket.socket() as closed, pytest.raises(typer.Exit) as raised:
        closed.bind(("127.0.0.1", 0))
        command(tmp_path, f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}")
    said = capsys.readouterr().out
    assert raised.value.exit_code == 1
    assert "FAIL  MLflow store" in said and "fix: start it" in said and "secret" not in said


def test_a_damaged_store_a_full_disk_and_a_file_in_the_workspaces_place_are_named(tmp_path, monkeypatch):
    (tmp_path / "mlflow.db").write_text("not a database, though long enough to look at")
    monkeypatch.setattr(machine, "LITTLE_DISK", 10**18)
    states = {check.subject: check.state for check in machine.check_storage(Workspace.at(tmp_path), None)}
    assert states == {"CPU": "ok", "disk": "note", "MLflow store": "FAIL"}
    _, disk, _ = machine.check_storage(Workspace.at(tmp_path / "mlflow.db" / "workspace"), None)
    assert (disk.state, disk.finding) == ("FAIL", f"{tmp_path / 'mlflow.db'} is not a folder")


def test_packages_are_held_to_their_declared_versions():
    assert unmet(Requirement("numpy>=2")) is None
    assert unmet(Requirement("numpy<1")).endswith("not <1")
    assert unmet(Requirement("not-installed-here")) == "not-installed-here is not installed"
    assert [need.name for need in requirements("orchestrator", "leveldb")] == ["plyvel"]


@pytest.mark.parametrize(
    ("vendor", "driver", "visible", "cause"),
    [
        ("0x8086", None, None, "no NVIDIA card"),
        ("0x10de", None, None, "no driver"),
        ("0x10de", "echo version mismatch; exit 18", None, "nvidia-smi: version mismatch"),
        ("0x10de", "echo A100, 550.1", None, "the driver sees A100, 550.1, but"),
        ("0x10de", "echo A100, 550.1", "-1", "hides every GPU"),
    ],
)
def test_the_first_missing_link_to_a_gpu_is_named(tmp_path, monkeypatch, vendor, driver, visible, cause):
    (tmp_path / "card").mkdir()
    (tmp_path / "card" / "vendor").write_text(vendor + "\n")
    if driver:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{driver}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setattr(machine, "PCI_DEVICES", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert cause in machine.why_no_gpu()[0]
