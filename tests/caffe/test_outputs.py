"""Caffe's tools spare their inputs, and the files beside their outputs."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.caffe.projects import write_project


def test_a_snapshot_may_not_replace_the_starting_weights(ours, refusal):
    write_project()
    Path("ours_trial").write_text("mine")
    ours("train -solver solver.prototxt")
    before = {path: path.read_bytes() for path in Path().glob("ours_*")}
    for iteration in (10, 20):
        assert "snapshot_prefix" in refusal(f"train -solver solver.prototxt -weights ours_iter_{iteration}.caffemodel")
    assert {path: path.read_bytes() for path in Path().glob("ours_*")} == before and before[
        Path("ours_trial")
    ] == b"mine"


def test_a_mean_or_an_import_may_not_replace_what_it_is_made_from(refusal):
    write_project()
    assert "inputs" in refusal("compute_image_mean train_db train_db/data.mdb")
    assert "inputs" in refusal("import solver.prototxt --force --out net.prototxt")
    Path("list.txt").write_text("a.png 0\n")
    layer = 'layer { name: "d" type: "ImageData" top: "data" top: "label" image_data_param { source: "list.txt" } }'
    Path("listed.prototxt").write_text(layer + 'layer { name: "r" type: "ReLU" bottom: "data" top: "r" }')
    assert "inputs" in refusal("import listed.prototxt --force --out list.txt")


def test_convert_imageset_leaves_a_folder_beside_its_own_and_says_what_caffe_drops(ours):
    Image.fromarray(np.uint8([[[0, 0, 0, 0], [0, 0, 0, 255]]])).save("a.png")
    Path("list.txt").write_text("a.png 0\n")
    Path("db.partial").mkdir()
    Path("db.partial/notes").write_text("mine")
    assert "lose their transparency" in ours("convert_imageset ./ list.txt db")
    assert Path("db.partial/notes").read_text() == "mine" and Path("db/data.mdb").exists()
