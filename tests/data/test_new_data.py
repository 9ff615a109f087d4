"""Data for a model that is already trained."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from orchestrator.data.kinds.image import Image
from orchestrator.data.new_data import DataSpec, open_labelled
from orchestrator.formats.images import ImageReading
from orchestrator.inference.sources import file_source
from orchestrator.labels import LabelMap
from orchestrator.tasks.task import task_of
from orchestrator.workspace.observer import Observer
from tests.data.making import converted, pixels, refusal, save_image, write_datums, write_list

ANIMALS = task_of(LabelMap(task="classify", labels=("1", "2", "3"), names=("cat", "dog", "owl")))
SPEC = DataSpec({"data": Image.of(ImageReading(size=(4, 4)))})


def items_at(path, spec, settings):
    samples = file_source(path, spec, settings)
    return list(zip(samples.names, samples.columns["data"].items(np.arange(len(samples))), strict=True))


def opened(path, spec=SPEC):
    return open_labelled(path, ANIMALS, spec, {}, Observer())


def test_classes_are_matched_by_name_or_label(tmp_path):
    for name in ("owl", "dog"):
        save_image(tmp_path / f"photos/{name}/x.png", pixels(0))
    assert opened(tmp_path / "photos").labels.tolist() == [1, 2]
    assert opened(write_list(tmp_path, [3])).labels.tolist() == [2]
    assert "did you mean `owl`" in refusal(opened, write_list(tmp_path, ["owls"]))


def test_files_and_stores_are_read_as_conversion_would(tmp_path):
    path = write_list(tmp_path, [1, 2, 3])
    trained = converted(tmp_path / "out", path, {"resize": 4, "fit": "crop"})
    for source in (path, write_datums(tmp_path / "db", [pixels(number) for number in range(3)], [1, 2, 3])):
        split = opened(source, DataSpec.of(trained.scan.manifest))
        np.testing.assert_array_equal(split.take(np.arange(3))["data"], trained.all())


def test_inputs_come_from_files_folders_lists_and_stores(tmp_path):
    folder = write_list(tmp_path / "photos", [0, 0]).parent
    (folder / "train.txt").write_text("0.png\ngone.png junk\n")
    store = write_datums(tmp_path / "db", [pixels(5), b"an image file"])
    found = [each for path in (folder, folder / "train.txt", store) for each in items_at(path, SPEC, {})]
    assert [Path(path).name for _, path in found[:4]] == ["0.png", "1.png", "0.png", "gone.png"]
    assert [name for name, _ in found[2:]] == ["0.png", "gone.png", "00000000", "00000001"]
    assert (found[4][1] == pixels(5)).all()
    assert found[5][1] == b"an image file"


def test_a_table_gives_the_columns_that_the_model_was_trained_on(tmp_path):
    (tmp_path / "new.csv").write_text("b,price,a\n2,9,1\n")
    ((_, row),) = items_at(tmp_path / "new.csv", replace(SPEC, naming={"columns": {"features": ["a", "b"]}}), {})
    assert row.tolist() == [1, 2]


@pytest.mark.parametrize("size", [4, 6])
def test_samples_that_the_model_refuses_are_all_named_or_left_out(tmp_path, size):
    values = np.float32([pixels(number, (3, size, size)) for number in range(40)])
    values[3, 0, 0, 0], values[37] = 255.4, values[37] / 255
    np.savez(tmp_path / "new.npz", data=values, label=np.ones(40, int))
    refused = refusal(opened, tmp_path / "new.npz")
    assert "row 3: these values go from" in refused and "row 37: " in refused
    assert len(open_labelled(tmp_path / "new.npz", ANIMALS, SPEC, {"on_error": "skip"}, Observer())) == 38
