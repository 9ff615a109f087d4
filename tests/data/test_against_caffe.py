import subprocess

import numpy as np
import pytest

from orchestrator.data.mean import read_mean, write_mean
from orchestrator.data.options import MeanOptions
from orchestrator.formats.datum import decode_datum
from orchestrator.formats.lmdb_store import reading_lmdb
from orchestrator.formats.mean_file import read_mean_file
from orchestrator.workspace.observer import Observer
from tests.data.making import converted, write_list


def caffe(caffe_home, tool, *arguments):
    done = subprocess.run([caffe_home / "bin" / tool, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def records(path):
    with reading_lmdb(path) as (_, found):
        return {key: value for key, value, _ in found}


@pytest.mark.parametrize("channels", [3, 1])
def test_stores_and_mean_equal_those_of_caffes_tools_on_pngsuite(caffe_home, samples, tmp_path, channels):
    root, listed = samples / "pngsuite", tmp_path / "list.txt"
    listed.write_text("".join(f"{file.name} {n % 3 + 1}\n" for n, file in enumerate(sorted(root.glob("*.png")))))
    flags = ["--resize_height=20", "--resize_width=24", f"--gray={channels == 1}"]
    caffe(caffe_home, "convert_imageset", *flags, f"{root}/", listed, tmp_path / "theirs")
    result = converted(
        tmp_path / "out", listed, {"resize": [20, 24], "channels": channels, "pixels": "caffe"}, root=root
    )
    ours, theirs = records(result.folder / "train_lmdb"), records(tmp_path / "theirs")
    assert list(ours) == list(theirs)
    assert [key for key in ours if ours[key] != theirs[key]] == []
    np.testing.assert_array_equal(result.all(), [decode_datum(value).content for value in theirs.values()])

    caffe(caffe_home, "compute_image_mean", result.folder / "train_lmdb", tmp_path / "theirs.binaryproto")
    write_mean(result.splits["train"], MeanOptions(kind="image"), tmp_path, Observer())
    np.testing.assert_allclose(read_mean(tmp_path)[0], read_mean_file(tmp_path / "theirs.binaryproto"), atol=1e-3)


FORWARD = """
import sys, caffe, numpy
net = caffe.Net(sys.argv[1], caffe.TEST)
numpy.savez(sys.argv[2], **net.forward())
"""


@pytest.mark.slow
def test_caffe_reads_every_kind_of_store_and_the_mean_that_we_write(caffe_home, tmp_path):
    path = write_list(tmp_path, [4, 5, 6])
    kinds = {"raw": {}, "encoded": {"encoded": True}, "floats": {"depth": 32}, "hdf5": {"backend": "hdf5"}}
    made = {name: converted(tmp_path / "out", path, options) for name, options in kinds.items()}
    write_mean(made["raw"].splits["train"], MeanOptions(kind="image"), tmp_path, Observer())
    (tmp_path / "h5.txt").write_text(f"{made.pop('hdf5').folder}/train.h5\n")
    layers = [
        f'layer {{ type: "Data" top: "{name}" top: "{name}_label" '
        f'transform_param {{ mean_file: "{tmp_path}/mean.binaryproto" }} '
        f'data_param {{ source: "{result.folder}/train_lmdb" backend: LMDB batch_size: 3 }} }}'
        for name, result in made.items()
    ]
    source = f'hdf5_data_param {{ source: "{tmp_path}/h5.txt" batch_size: 3 }}'
    layers.append(f'layer {{ type: "HDF5Data" top: "data" top: "label" {source} }}')
    (tmp_path / "net.prototxt").write_text("\n".join(layers))
    caffe(caffe_home, "python", "-c", FORWARD, tmp_path / "net.prototxt", tmp_path / "blobs.npz")
    blobs, images = np.load(tmp_path / "blobs.npz"), made["raw"].all()
    for name in made:
        np.testing.assert_allclose(blobs[name], images - images.mean(axis=0), atol=1e-4)
        assert blobs[f"{name}_label"].tolist() == [4, 5, 6]
    np.testing.assert_array_equal(blobs["data"], images)
    assert blobs["label"].tolist() == [4, 5, 6]
