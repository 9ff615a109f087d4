import os

import pytest

from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.layout import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace.at(tmp_path / "workspace")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file").write_bytes(b"one")
    return tmp_path / "file"


@pytest.fixture
def later(monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 2**62)


def remembered(workspace, file, writable=True):
    hashes = FileHashes(workspace, writable)
    (digest,) = hashes.of([file])
    hashes.save()
    return digest


def test_an_unchanged_file_is_not_read_again(workspace, file, later, monkeypatch):
    first = remembered(workspace, file)
    monkeypatch.delattr(os, "read")
    assert remembered(workspace, file) == first


def test_a_change_that_keeps_size_and_mtime_is_noticed(workspace, file, later):
    first, before = remembered(workspace, file), file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_bytes(b"two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert remembered(workspace, file) != first


def test_a_file_written_this_instant_is_not_remembered(workspace, file, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: file.stat().st_ctime_ns + 1000)
    remembered(workspace, file)
    assert not workspace.root.exists()


def test_a_dry_run_writes_nothing_and_a_damaged_memory_is_a_miss(workspace, file, later):
    first = remembered(workspace, file, writable=False)
    assert not workspace.root.exists()
    remembered(workspace, file)
    (memory,) = workspace.root.glob("hashes/*")
    memory.write_bytes(memory.read_bytes()[:50])
    assert remembered(workspace, file) == first
