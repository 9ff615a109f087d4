import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import h5py
import numpy as np
import psutil
import pytest

from orchestrator.data.convert import convert, store_bytes
from orchestrator.data.options import ConvertOptions
from orchestrator.errors import RunError
from orchestrator.formats.datum import decode_datum
from orchestrator.formats.lmdb_store import reading_lmdb
from orchestrator.workspace.observer import Observer
from tests.conftest import ROOT
from tests.data.making import converted, findings, manifest_of, pixels, refusal, save_image, scanned, write_list

backends = pytest.mark.parametrize("backend", ["lmdb", "hdf5"])


def images(numbers, shape=(3, 6, 8)):
    return np.stack([pixels(number, shape) for number in numbers])


@pytest.fixture
def small_commits(monkeypatch):
    monkeypatch.setattr("orchestrator.data.copying._TASK_SAMPLES", 7)


class StopAfter(Observer):
    def __init__(self, count):
        self.left = count

    @contextmanager
    def progress(self, title, total):
        def advance(done):
            self.left -= done
            if self.left <= 0:
                raise KeyboardInterrupt

        yield advance


@pytest.mark.parametrize("shape", [(1, 1, 2), (3, 6, 8), (1, 44, 45), (1, 45, 45), (3, 40, 40), (3, 90, 80)])
def test_the_index_agrees_with_lmdb_over_many_transactions(tmp_path, small_commits, shape):
    result = converted(tmp_path / "out", write_list(tmp_path, [0, 1] * 200, shape=shape))
    with reading_lmdb(result.folder / "train_lmdb") as (_, records):
        keys, values, _ = zip(*records, strict=True)
    assert keys == tuple(b"%08d_%d.png" % (number, number) for number in range(400))
    np.testing.assert_array_equal([decode_datum(value).content for value in values], images(range(400), shape))
    np.testing.assert_array_equal(result.all(), images(range(400), shape))


@pytest.mark.parametrize("options", [{}, {"backend": "hdf5"}, {"encoded": True}, {"depth": 16}])
def test_only_new_and_changed_images_are_decoded(tmp_path, options):
    assert converted(tmp_path / "out", write_list(tmp_path, [0, 1] * 20), options, val=0.2).conversion.decoded == 40
    path = write_list(tmp_path, [1, 0] * 25)
    save_image(tmp_path / "0.png", pixels(99))
    result = converted(tmp_path / "out", path, options)
    assert result.conversion.decoded == 11
    np.testing.assert_array_equal(result.all() / (257 if "depth" in options else 1), images([99, *range(1, 50)]))


def test_records_of_another_recipe_or_a_damaged_store_are_not_copied(tmp_path):
    path = write_list(tmp_path, [0, 1])
    first = converted(tmp_path / "out", path, {"resize": [6, 8]})
    assert converted(tmp_path / "out", path, {"resize": [8, 6]}).conversion.decoded == 2
    file = first.folder / "train_lmdb/data.mdb"
    file.write_bytes(file.read_bytes().replace(pixels(1).tobytes(), bytes(144)))
    result = converted(tmp_path / "out", write_list(tmp_path, [1, 0]), {"resize": [6, 8]})
    assert result.conversion.decoded == 1
    np.testing.assert_array_equal(result.all(), images([0, 1]))


@backends
def test_an_interrupted_conversion_goes_on_from_where_it_was(tmp_path, small_commits, backend):
    path, options = write_list(tmp_path, [0, 1] * 70), {"backend": backend}
    for stop in (70, 14, 21):
        with pytest.raises(KeyboardInterrupt):
            converted(tmp_path / "out", path, options, StopAfter(stop))
    result = converted(tmp_path / "out", path, options)
    assert result.conversion.decoded == 70
    np.testing.assert_array_equal(result.all(), images(range(140)))
    assert not (result.folder / "leftovers").exists()


@pytest.fixture
def damaged_list(tmp_path):
    path = write_list(tmp_path, [0, 1] * 4)
    (tmp_path / "1.png").unlink()
    (tmp_path / "2.png").write_bytes(b"")
    (tmp_path / "4.png").write_bytes((tmp_path / "4.png").read_bytes()[:60])
    (tmp_path / "7.png").write_text("<html>404</html>")
    return path


@pytest.mark.parametrize("in_a_task", [1, 4096], ids=["by workers", "alone"])
def test_all_unreadable_files_are_reported_together_with_their_lines(damaged_list, monkeypatch, in_a_task):
    monkeypatch.setattr("orchestrator.data.columns._LOOKS_IN_A_TASK", in_a_task)
    message = refusal(manifest_of, damaged_list)
    for line in ("2: 1.png: the file is missing", "3: 2.png: the file is empty", "5: 4.png: the file is trunc", "8: 7"):
        assert f"train.txt:{line}" in message


@backends
def test_skipped_files_are_left_out_and_listed(tmp_path, damaged_list, backend):
    result = converted(tmp_path / "out", damaged_list, {"backend": backend}, on_error="skip")
    assert (result.conversion.counts, findings(result.conversion)["unreadable"].count) == ({"train": 4}, 4)
    assert list(result.splits["train"].names) == ["0.png", "3.png", "5.png", "6.png"]
    assert result.all("label").tolist() == [0, 1, 1, 0]
    np.testing.assert_array_equal(result.all(), images([0, 3, 5, 6]))
    assert (result.folder / "skipped.csv").read_text().count(".png,train.txt,") == 4
    if backend == "hdf5":
        with h5py.File(result.folder / "train.h5") as file:
            np.testing.assert_array_equal(file["data"], images([0, 3, 5, 6]))
            assert file["label"][:].tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("odd_one", [0, 1])
def test_mixed_sizes_without_resize_suggest_one_even_where_the_probe_missed_them(tmp_path, odd_one):
    path = write_list(tmp_path, [0, 1] * 100)
    save_image(tmp_path / f"{odd_one}.png", pixels(0, (3, 9, 9)))
    assert "convert.resize" in refusal(converted, tmp_path / "out", path, on_error="skip")


def test_colour_among_grey_is_never_greyed_unasked(tmp_path):
    path = write_list(tmp_path, [0, 1] * 100, shape=(1, 6, 8))
    assert manifest_of(path).kinds["data"].reading.channels == 1
    save_image(tmp_path / "1.png", pixels(1))
    assert "train.txt:2: 1.png: this image is in colour" in refusal(converted, tmp_path / "out", path)
    assert converted(tmp_path / "out", path, {"channels": 1}).all().shape == (200, 1, 6, 8)
    save_image(tmp_path / "199.png", pixels(199))
    np.testing.assert_array_equal(converted(tmp_path / "out", path).all()[0], pixels(0, (1, 6, 8)).repeat(3, axis=0))


def test_16_bits_are_kept_and_named_where_8_would_leave_them_flat(tmp_path):
    path = write_list(tmp_path, [0, 1])
    deep = images([0, 1], (1, 6, 8)).astype(np.uint16) * 16
    for number, image in enumerate(deep):
        save_image(tmp_path / f"{number}.png", image)
    assert "convert.depth: 16" in findings(scanned(path, {"depth": 8}))["dark"].message
    result = converted(tmp_path / "out", path)
    np.testing.assert_array_equal(result.all(), deep)
    assert not result.scan.findings


def test_float_images_stay_floats(tmp_path):
    values = np.random.default_rng(0).random((2, 1, 6, 8), np.float32)
    for label, image in enumerate(values):
        save_image(tmp_path / f"data/{label}/x.tiff", image)
    np.testing.assert_array_equal(converted(tmp_path / "out", tmp_path / "data").all(), values)


def test_encoded_keeps_a_files_bytes_unless_it_is_resized(tmp_path):
    for label, size in enumerate([16, 24]):
        save_image(tmp_path / f"data/{label}/x.jpg", np.full((3, size, size), 100, np.uint8))
    result = converted(tmp_path / "out", tmp_path / "data", {"encoded": True, "resize": 16})
    with reading_lmdb(result.folder / "train_lmdb") as (_, records):
        kept, resized = (decode_datum(value).content for _, value, _ in records)
    assert kept == (tmp_path / "data/0/x.jpg").read_bytes()
    assert resized.startswith(b"\xff\xd8")
    np.testing.assert_array_equal(result.all(), np.full((2, 3, 16, 16), 100))


def test_a_file_that_changes_after_the_scan_is_not_stored_under_its_old_hash(tmp_path):
    result = scanned(write_list(tmp_path, [0, 1]))
    save_image(tmp_path / "1.png", pixels(9))
    (tmp_path / "out").mkdir()
    assert "changed during this run" in refusal(convert, result, ConvertOptions(), tmp_path / "out", [], Observer())


@backends
@pytest.mark.parametrize("size", [8, 32])
def test_space_is_estimated_and_checked_before_writing(tmp_path, monkeypatch, backend, size):
    path, options = write_list(tmp_path, [0, 1] * 150), {"backend": backend, "resize": size}
    result = converted(tmp_path / "out", path, options)
    assert 0.6 < store_bytes(result.scan, ConvertOptions(**options)) / size_on_disk(result.folder) < 1.2
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=1000))
    with pytest.raises(RunError, match="not enough disk space"):
        converted(tmp_path / "full", path, options)


@backends
@pytest.mark.parametrize("room", [1000, 100_000])
def test_running_out_of_room_is_an_oserror_and_the_next_attempt_succeeds(tmp_path, monkeypatch, backend, room):
    path, options = write_list(tmp_path, [0, 1] * 50, shape=(3, 32, 32)), {"backend": backend}
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python 3.11 would keep a .pyc that the limit cut short.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            converted(tmp_path / "out", path, options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno in (errno.ENOSPC, errno.EFBIG)
    np.testing.assert_array_equal(converted(tmp_path / "out", path, options).all(), images(range(100), (3, 32, 32)))


@backends
def test_a_write_that_fails_on_its_way_to_the_disk_fails_the_conversion(tmp_path, monkeypatch, backend):
    def failing(path):
        raise OSError(errno.ENOSPC, "no room")

    monkeypatch.setattr("orchestrator.workspace.disk._FLUSH_BYTES", 1)
    path, options = write_list(tmp_path, [0, 1] * 5), {"backend": backend}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no room"):
        patch.setattr("orchestrator.workspace.disk.flush_to_disk", failing)
        converted(tmp_path / "out", path, options)
    np.testing.assert_array_equal(converted(tmp_path / "out", path, options).all(), images(range(10)))


BUSY_WORKERS = """
import time
from orchestrator.cli.exits import explained_exit
from orchestrator.data.workers import Workers
with explained_exit(), Workers(2) as workers:
    list(workers.map(int, [0]))
    print(flush=True)
    while True:
        list(workers.map(time.sleep, [0.05]))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="workers are threads elsewhere")
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGUSR2])
def test_workers_end_with_their_parent_and_print_nothing(stop):
    command = [sys.executable, "-c", BUSY_WORKERS]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT, start_new_session=True
    ) as parent:
        parent.stdout.readline()
        workers = psutil.Process(parent.pid).children()
        for worker in workers if stop == signal.SIGUSR2 else ():  # Slurm signals every process of a job.
            worker.send_signal(stop)
        os.killpg(parent.pid, stop)
        assert b"Traceback" not in parent.communicate(timeout=60)[1]  # It ends when the workers have closed its pipes.
    assert workers
    assert parent.returncode == (-stop if stop == signal.SIGKILL else 128 + stop)


def size_on_disk(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
