"""What is read is what was hashed: files that change, files behind other files, and folders that we write into."""

import os
import time

import h5py
import numpy as np
import pytest

from orchestrator.data.manifest import make_manifest
from orchestrator.data.options import ConvertOptions, DataOptions
from orchestrator.data.scan import scan
from orchestrator.formats.hdf5 import open_dataset
from orchestrator.tasks.task import task_named
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.data.making import converted, manifest_of, pixels, refusal, save_image, scanned, write_datums
from tests.support import SMALL_NET, run_here, write_pipeline

VALUES, LABELS = np.stack([pixels(seed) for seed in range(300)]), np.arange(300) % 2


def write_store(kind, folder):
    """The source, and the file that holds its values."""
    if kind == "lmdb":
        return write_datums(folder / "lmdb", list(VALUES), LABELS.tolist()), folder / "lmdb/data.mdb"
    if kind == "npz":
        np.savez(folder / "a.npz", data=VALUES, label=LABELS)
        return folder / "a.npz", folder / "a.npz"
    with h5py.File(folder / "values.h5", "w") as file:
        file.create_dataset("data", data=VALUES, chunks=(1, 3, 6, 8) if kind == "chunked" else None)
        file["label"] = LABELS
    if kind in ("hdf5", "chunked"):
        return folder / "values.h5", folder / "values.h5"
    with h5py.File(folder / "outer.h5", "w") as file:
        file["label"] = LABELS
        if kind == "link":
            file["data"] = h5py.ExternalLink("values.h5", "data")
        else:
            layout = h5py.VirtualLayout(VALUES.shape, VALUES.dtype)
            layout[:] = h5py.VirtualSource("values.h5", "data", VALUES.shape)
            file.create_virtual_dataset("data", layout)
    return folder / "outer.h5", folder / "values.h5"


def overwrite(file):
    time.sleep(0.03)  # Past a tick of the file system's clock.
    file.write_bytes(file.read_bytes().replace(VALUES[7].tobytes(), VALUES[8].tobytes()))
    time.sleep(0.03)


@pytest.mark.parametrize("change", [overwrite, lambda file: os.truncate(file, 100)], ids=["rewritten", "cut short"])
@pytest.mark.parametrize("kind", ["lmdb", "npz", "hdf5", "chunked"])
def test_a_store_that_changes_under_a_run_gives_no_more_samples(tmp_path, kind, change):
    source, file = write_store(kind, tmp_path)
    split, rows = converted(tmp_path / "out", source, colour="bgr").splits["train"], np.array([299, 7, 150])
    np.testing.assert_array_equal(split.take(rows)["data"], VALUES[rows])
    change(file)
    assert f"{file}: the file changed during this run" in refusal(split.take, rows)


@pytest.mark.parametrize("kind", ["link", "virtual"])
def test_a_change_behind_an_hdf5_file_is_seen(tmp_path, kind):
    source, file = write_store(kind, tmp_path)
    time.sleep(0.03)

    def fingerprints():
        hashes = FileHashes(Workspace.at(tmp_path / "workspace"), writable=True)
        found = scan(
            make_manifest(DataOptions(train=source), ConvertOptions(), task_named("classify"), hashes),
            hashes,
            Observer(),
        )
        hashes.save()
        return found.fingerprints

    before = fingerprints()
    overwrite(file)
    assert before != fingerprints() == scanned(source, val=0.2).fingerprints


def test_a_virtual_dataset_whose_source_is_gone_is_not_read_as_zeros(tmp_path):
    source, file = write_store("virtual", tmp_path)
    file.unlink()
    assert "values.h5, which is missing" in refusal(manifest_of, source)


def test_a_shape_that_the_file_cannot_hold_is_refused_from_the_header(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("data", (10**11, 4), "f", chunks=(100, 4))
    assert "huge.h5: `data` has the shape (100000000000, 4)" in refusal(open_dataset, tmp_path / "huge.h5", "data")
    np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.uint8, (10**8 + 1,))
    assert "the limit is 100,000,000 samples" in refusal(manifest_of, tmp_path / "sparse.npy")


def test_force_scan_trusts_no_remembered_hash(tmp_path):
    source, _ = write_store("npz", tmp_path)
    time.sleep(0.03)
    pipeline = write_pipeline(tmp_path / "job.yaml", {"data": {"train": source.name}, "network": {"layers": SMALL_NET}})
    right = run_here(pipeline, until="scan").stages["scan"].path
    (memory,) = tmp_path.glob("workspace/hashes/*.npz")
    with np.load(memory) as known:
        wrong = dict(known) | {"digests": known["digests"][::-1]}
    np.savez(memory, **wrong)
    assert run_here(pipeline, until="scan").stages["scan"].path != right
    assert run_here(pipeline, until="scan", force="scan").stages["scan"].path == right


@pytest.fixture
def photos(tmp_path):
    for number in range(8):
        save_image(tmp_path / "train" / "ab"[number % 2] / f"{number}.png", pixels(number))
    return write_pipeline(tmp_path / "job.yaml", {"data": {"train": "train"}, "network": {"layers": SMALL_NET}})


@pytest.mark.parametrize("workspace", ["train", "train/a"])
def test_a_folder_of_samples_is_no_workspace(photos, tmp_path, workspace):
    before = set(tmp_path.rglob("*"))
    assert "a folder of its own" in refusal(run_here, photos, workspace=tmp_path / workspace)
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
@pytest.mark.parametrize("workspace", [".", "train/workspace"])
def test_what_a_run_writes_beside_the_classes_is_no_data(photos, tmp_path, workspace):
    first, second = (run_here(photos, solver={"max_iter": 2}, workspace=tmp_path / workspace) for _ in range(2))
    assert (second.classes, second.findings) == (["a", "b"], first.findings)
    assert all(stage.cached for stage in second.stages.values())


def test_rows_that_were_never_written_are_not_taken_for_black_images(tmp_path):
    with h5py.File(tmp_path / "half.h5", "w") as file:
        file["label"] = np.arange(10) % 2
        file.create_dataset("data", (10, 1, 4, 4), "f4", chunks=(1, 1, 4, 4))[:3] = 1
    assert "none after the first 3" in refusal(scanned, tmp_path / "half.h5")
