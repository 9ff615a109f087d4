"""Stores and arrays that users bring."""

import gzip
import struct
import sys

import h5py
import numpy as np
import pandas as pd
import pytest

from orchestrator.data.columns import Field
from orchestrator.data.convert import store_bytes
from orchestrator.data.manifest import make_manifest
from orchestrator.data.new_data import DataSpec
from orchestrator.data.options import ConvertOptions, DataOptions
from orchestrator.data.readers.reader import READERS, recognise
from orchestrator.formats.caffe_schema import Datum
from orchestrator.formats.datum import encode_datum
from orchestrator.formats.images import encode_image
from orchestrator.tasks.task import task_named
from orchestrator.workspace.hashes import FileHashes
from orchestrator.workspace.layout import Workspace
from tests.data.making import (
    converted,
    manifest_of,
    pixels,
    refusal,
    save_image,
    scanned,
    write_datums,
    write_list,
    write_records,
)

GREY = np.stack([pixels(number, (1, 6, 8)) for number in range(6)])
COLOUR = np.stack([pixels(number) for number in range(6)])
LABELS = [0, 0, 0, 1, 1, 1]


def write_hdf5(path, options=None, **arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **options or {})
    return path


def write_npz(path, save=np.savez, **arrays):
    save(path, **arrays)
    return path


def write_idx(folder, suffix=""):
    pack = gzip.compress if suffix else bytes
    (folder / f"t-labels-idx1-ubyte{suffix}").write_bytes(pack(struct.pack(">II", 0x801, 6) + bytes(LABELS)))
    (folder / f"t-images-idx3-ubyte{suffix}").write_bytes(pack(struct.pack(">4I", 0x803, 6, 6, 8) + GREY.tobytes()))
    return folder / f"t-images-idx3-ubyte{suffix}"


def write_hdf5_list(folder):
    for name, rows in (("a.h5", slice(2)), ("b.h5", slice(2, 6))):
        write_hdf5(folder / name, data=GREY[rows], label=LABELS[rows])
    (folder / "files.txt").write_text(f"{folder.name}/a.h5\r\nb.h5")
    return folder / "files.txt"


def write_npy(folder):
    np.save(folder / "x.npy", GREY)
    np.save(folder / "y.npy", LABELS)
    return {"data": folder / "x.npy", "label": folder / "y.npy"}


def write_folders(folder):
    for number, label in enumerate(LABELS):
        save_image(folder / str(label) / f"{number}.png", GREY[number])
    return folder


def write_parquet(folder):
    images = [{"bytes": encode_image(planes, "png"), "path": None} for planes in GREY]
    pd.DataFrame({"image": images, "label": LABELS}).to_parquet(folder / "x.parquet", row_group_size=2)
    return folder / "x.parquet"


FORMS = {
    "parquet": ("table", False, write_parquet),
    "list": ("list", False, lambda at: write_list(at, LABELS, shape=(1, 6, 8))),
    "folders": ("folders", False, write_folders),
    "lmdb": ("lmdb", True, lambda at: write_datums(at / "db", GREY, LABELS)),
    "encoded lmdb": ("lmdb", True, lambda at: write_datums(at / "db", [encode_image(x, "png") for x in GREY], LABELS)),
    "leveldb": ("leveldb", False, lambda at: write_datums(at / "db", GREY, LABELS, leveldb=True)),
    "hdf5": ("hdf5", True, lambda at: write_hdf5(at / "x.h5", data=GREY, label=LABELS)),
    "chunked hdf5": ("hdf5", True, lambda at: write_hdf5(at / "x", {"chunks": True}, data=GREY, label=LABELS)),
    "gzip hdf5": ("hdf5", False, lambda at: write_hdf5(at / "x.h5", {"compression": "gzip"}, data=GREY, label=LABELS)),
    "hdf5 list": ("hdf5 list", True, write_hdf5_list),
    "npz": ("npz", True, lambda at: write_npz(at / "x.npz", data=GREY[:, 0], label=LABELS)),
    "fortran npz": ("npz", False, lambda at: write_npz(at / "x.npz", data=np.asfortranarray(GREY), label=LABELS)),
    "zipped npz": ("npz", False, lambda at: write_npz(at / "x.npz", np.savez_compressed, data=GREY, label=LABELS)),
    "npy": ("npy", True, write_npy),
    "idx": ("idx", True, write_idx),
    "gzip idx": ("idx", False, lambda at: write_idx(at, ".gz")),
}


def state_of(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in [folder, *folder.rglob("*")]
    }


def test_every_source_is_among_the_forms():
    assert {source for source, _, _ in FORMS.values()} == set(READERS)


@pytest.mark.parametrize("backend", ["lmdb", "hdf5"])
@pytest.mark.parametrize("form", FORMS)
def test_every_source_gives_the_same_samples_and_is_left_untouched(tmp_path, form, backend):
    source, in_place, write = FORMS[form]
    (tmp_path / "data").mkdir()
    location = write(tmp_path / "data")
    before = state_of(tmp_path / "data")
    result = converted(tmp_path / "out", location, {"backend": backend}, val=location)
    order = np.array([5, 0, 0, 3, 4])
    for split in result.splits.values():
        batch = split.take(order)
        assert split.fields == {"data": Field((1, 6, 8), "uint8"), "label": Field((), "int32")}
        np.testing.assert_array_equal(batch["data"], GREY[order], strict=True)
        assert batch["label"].tolist() == [1, 0, 0, 1, 1]
    assert recognise(location["data"] if form == "npy" else location) == source
    assert (result.folder / {"lmdb": "train_lmdb", "hdf5": "train.h5"}[backend]).exists() != in_place
    assert (store_bytes(result.scan, ConvertOptions(backend=backend)) == 0) == in_place
    assert state_of(tmp_path / "data") == before


@pytest.mark.parametrize("form", ["lmdb", "hdf5", "npz", "zipped npz", "idx", "gzip idx"])
@pytest.mark.parametrize("kept", [0, 0.3, 0.9])
def test_a_truncated_store_is_an_error_and_not_a_crash(tmp_path, form, kept):
    path = FORMS[form][2](tmp_path)
    file = path / "data.mdb" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * kept)])
    assert "truncated or damaged" in refusal(scanned, path)


@pytest.mark.parametrize("leveldb", [False, True])
def test_float_datums_of_any_channels_stay_floats(tmp_path, leveldb):
    values = np.random.default_rng(0).normal(size=(6, 5, 4, 4)).astype(np.float32)
    result = converted(tmp_path / "out", write_datums(tmp_path / "db", values, LABELS, leveldb), {"channels": 1})
    np.testing.assert_array_equal(result.all(), values, strict=True)
    assert DataSpec.of(result.scan.manifest).reading is None


def test_records_written_in_other_ways_read_the_same(tmp_path):
    values = np.float32([[1.5, -2]] * 3).reshape(3, 2, 1, 1)
    shape = Datum(channels=2, height=1, width=1).SerializeToString()
    packed = b"\x32\x08" + values[0].tobytes() + shape
    scattered = Datum(float_data=[1.5]).SerializeToString() + shape + Datum(float_data=[-2]).SerializeToString()
    path = write_records(tmp_path / "db", [encode_datum(values[0]), packed, scattered])
    np.testing.assert_array_equal(converted(tmp_path / "out", path, task="custom").all(), values)


def test_damaged_records_are_named_or_skipped(tmp_path):
    sound = [encode_datum(image, label + 1) for image, label in zip(GREY, LABELS, strict=True)]
    path = write_records(tmp_path / "db", [b"\xff\xff", *sound, b""])
    assert "00000000: the record is not a Datum" in refusal(manifest_of, path)
    result = converted(tmp_path / "out", path, on_error="skip")
    assert (result.conversion.skipped, result.scan.manifest.labels.names) == (2, ("1", "2"))
    np.testing.assert_array_equal(result.all(), GREY)


def test_an_encoded_store_is_checked_before_training(tmp_path):
    files = [encode_image(image, "png") for image in GREY]
    path = write_datums(tmp_path / "db", [*files, files[0][:40]], [*LABELS, 0])
    assert "00000006: the file is truncated" in refusal(converted, tmp_path / "out", path)
    np.testing.assert_array_equal(converted(tmp_path / "out", path, on_error="skip").all(), GREY)


def test_stores_in_step_give_a_field_each(tmp_path):
    images, maps = (
        write_datums(tmp_path / "images", COLOUR, LABELS),
        write_datums(tmp_path / "maps", GREY, leveldb=True),
    )
    result = converted(tmp_path / "out", {"data": images, "label": maps}, task="custom", val=0.4)
    for split, part in result.scan.splits.items():
        np.testing.assert_array_equal(result.all("data", split), COLOUR[part.rows])
        np.testing.assert_array_equal(result.all("label", split), GREY[part.rows])
    short = write_datums(tmp_path / "short", GREY[:5])
    assert "has 5 samples" in refusal(manifest_of, {"data": images, "label": short}, task="custom")


def test_caffe_projects_may_have_a_size_for_each_phase(tmp_path):
    train, val = (
        write_datums(tmp_path / "a", COLOUR, LABELS),
        write_datums(tmp_path / "b", COLOUR[..., :4], LABELS, True),
    )
    result = converted(tmp_path / "out", train, val=val, task="custom")
    np.testing.assert_array_equal(result.all(split="val"), COLOUR[..., :4])
    assert result.scan.manifest.val_fields["data"].shape == (3, 6, 4)
    assert "convert.resize" in refusal(manifest_of, train, val=val)


def test_a_store_is_resized_only_where_its_shape_differs(tmp_path):
    path = write_datums(tmp_path / "db", np.full((6, 3, 6, 8), 9, np.uint8), LABELS)
    assert not (converted(tmp_path / "out", path, {"resize": [6, 8], "channels": 3}).folder / "train_lmdb").exists()
    resized = converted(tmp_path / "out", path, {"resize": 4, "channels": 1}).all()
    np.testing.assert_array_equal(resized, np.full((6, 1, 4, 4), 9))


def test_datums_of_mixed_sizes_need_a_resize(tmp_path):
    path = write_datums(tmp_path / "db", [pixels(0), pixels(1, (3, 5, 5))], [0, 1])
    assert "convert.resize" in refusal(manifest_of, path)
    assert converted(tmp_path / "out", path, {"resize": 5}).all()[1].tolist() == pixels(1, (3, 5, 5)).tolist()


def test_arrays_are_rgb_and_channels_last_needs_its_key(tmp_path):
    path = write_npz(tmp_path / "x.npz", data=COLOUR.transpose(0, 2, 3, 1), label=LABELS)
    assert "data.layout: nhwc" in refusal(manifest_of, path)
    np.testing.assert_array_equal(converted(tmp_path / "out", path, layout="nhwc").all(), COLOUR[:, ::-1])
    np.testing.assert_array_equal(converted(tmp_path / "out", path, layout="nhwc", colour="bgr").all(), COLOUR)


def test_our_own_hdf5_store_reads_back_unchanged(tmp_path):
    first = converted(tmp_path / "out", write_list(tmp_path, LABELS), {"backend": "hdf5"})
    np.testing.assert_array_equal(converted(tmp_path / "out", first.folder / "train.h5").all(), COLOUR)


def test_keys_name_the_arrays_and_add_fields(tmp_path):
    path = write_hdf5(tmp_path / "x.h5", **{"set/X": np.arange(12.5, 24.5).reshape(6, 2), "y": LABELS, "w": range(6)})
    assert "it has set/X, w, y" in refusal(manifest_of, path)
    result = converted(tmp_path / "out", path, keys={"data": "set/X", "label": "y", "weight": "w"})
    assert result.all()[0].tolist() == [12.5, 13.5]
    assert result.all("weight").tolist() == [0, 1, 2, 3, 4, 5]


def test_nan_in_the_input_is_named(tmp_path):
    path = write_npz(tmp_path / "x.npz", data=[[0.5], [np.nan], [1]], label=[0, 1, 1])
    assert "x.npz: row 1: the sample holds NaN" in refusal(scanned, path)


def test_pickled_arrays_are_never_loaded(tmp_path):
    assert "never loaded" in refusal(manifest_of, write_npz(tmp_path / "x.npz", data=np.array([{}, {}]), label=[0, 1]))


def test_leveldb_without_its_extra_gives_the_install_command(tmp_path, monkeypatch):
    path = write_datums(tmp_path / "db", GREY, LABELS, leveldb=True)
    monkeypatch.setitem(sys.modules, "plyvel", None)
    assert "pip install '.[leveldb]'" in refusal(manifest_of, path)


def test_an_unchanged_store_is_not_read_again(tmp_path, monkeypatch):
    options = DataOptions(train=write_datums(tmp_path / "db", GREY, LABELS, leveldb=True))
    monkeypatch.setattr("time.time_ns", lambda: 2**62)  # Long after the store was written.
    hashes = FileHashes(Workspace.at(tmp_path / "workspace"), writable=True)
    first = make_manifest(options, ConvertOptions(), task_named("classify"), hashes)
    hashes.save()
    monkeypatch.setitem(sys.modules, "plyvel", None)
    again = make_manifest(
        options,
        ConvertOptions(),
        task_named("classify"),
        FileHashes(Workspace.at(tmp_path / "workspace"), writable=False),
    )
    assert again.labels == first.labels


def test_caffes_own_hdf5_list(samples, tmp_path):
    path = samples / "bvlc-caffe/src/caffe/test/test_data/sample_data_list.txt"
    result = converted(tmp_path, path, task="custom", keys={"label": "label", "label2": "label2"})
    np.testing.assert_array_equal(result.all()[:10].ravel(), np.arange(2400))
    assert result.all("label").ravel().tolist() == [*range(1, 11)] * 2
    assert result.all("label2").ravel().tolist() == [*range(2, 12)] * 2


def test_fashion_mnist(fashion_mnist):
    found = manifest_of(fashion_mnist / "t10k-images-idx3-ubyte.gz")
    assert found.fields["data"] == Field((1, 28, 28), "uint8")
    assert np.bincount(found.labelling.targets["train"].values).tolist() == [1000] * 10
