import socket

import pytest
import typer
from packaging.requirements import Requirement

from orchestrator.cli.main import doctor as command
from orchestrator.doctor import gpus, machine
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
    monkeypatch.setattr(gpus, "PCI_DEVICES", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert cause in gpus.why_no_gpu()[0]


def test_a_build_that_names_no_cuda_version_is_explained_too(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho A100, 550.1\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus, "requirements", lambda *_: [])
    monkeypatch.setattr(gpus.tf.sysconfig, "get_build_info", lambda: {"is_cuda_build": True})
    monkeypatch.setattr(gpus.tf.test, "is_built_with_cuda", lambda: True)
    assert gpus.why_no_gpu()[0] == "the driver sees A100, 550.1, but CUDA does not start"


@pytest.mark.slow
def test_a_device_is_tried_with_a_real_convolution_and_nothing_stands_in_for_it():
    (working,), (absent,) = gpus.check_device("CPU:0", "This one"), gpus.check_device("GPU:99", "That one")
    assert str(working) == "ok    CPU:0: This one convolves as the CPU does, with and without XLA"
    assert absent.state == "FAIL" and "GPU:99" in absent.finding


def test_tensorflows_warnings_about_cards_are_picked_from_its_log_once_each():
    log = (
        "W0000 00:00:1.5   7 gpu_device.cc:2431] No kernels for 12.0.\n" * 2
        + "I0000 00:00:1.6   7 gpu_device.cc:2020] Created device\nW0000 00:00:1.7   7 other.cc:1] Noise\n"
        + "2026-01-01 10:00:00.1: W tensorflow/core/common_runtime/gpu/gpu_device.cc:1938] Too old.\r\n"
    )
    assert gpus.warnings_in(log) == ["No kernels for 12.0.", "Too old."]
