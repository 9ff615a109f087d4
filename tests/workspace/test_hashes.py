import os
from pathlib import Path

import numpy as np
import pytest
import xxhash

from orchestrator.data.workers import Workers
from orchestrator.workspace.hashes import FileHashes, look_at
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


def test_files_of_any_size_get_their_own_digests_beside_unreadable_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.workspace.hashes._TASK_BYTES", 50_000)
    contents = [bytes([size % 251]) * size for size in (0, 1, *range(999, 1020), 2**20 - 1, 2**20, 2**20 + 1)]
    paths = [str(tmp_path / str(number)) for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        Path(path).write_bytes(content)
    paths.insert(3, str(tmp_path / "gone"))
    with Workers(2) as workers:
        entries, errors = FileHashes(None, writable=False).entries(paths, look_at(paths), map_over=workers.map)
    digests = entries["digest"]
    assert list(errors) == [3] and isinstance(errors[3], FileNotFoundError)
    assert np.delete(digests, 3).tolist() == list(map(xxhash.xxh3_128_digest, contents))
