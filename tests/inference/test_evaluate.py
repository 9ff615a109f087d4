import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import orchestrator
from orchestrator.cli.flags import data_settings
from orchestrator.cli.model_commands import evaluate as command
from orchestrator.errors import InputError
from orchestrator.inference.predictor import Predictor
from orchestrator.labels import LabelMap
from tests.data.making import save_image
from tests.inference.making import LINEAR, make_model
from tests.support import run_here, write_pipeline

pytestmark = pytest.mark.slow


@pytest.fixture
def evaluate(trained, capsys):
    def run(data, model="colours", **options):
        capsys.readouterr()
        command(str(model), data, as_json=True, workspace=trained.workspace, **options)
        return json.loads(capsys.readouterr().out)

    return run


def test_the_validation_data_gets_validations_figures_and_a_report(trained, evaluate):
    result = evaluate(trained.folder / "val")
    assert result["samples"] == 9
    assert {f"val/{name}": value for name, value in result["metrics"].items()} == pytest.approx(
        {name: value for name, value in trained.summary.metrics.items() if name.startswith("val/")}, abs=1e-5
    )
    assert "green" in Path(result["report"]).read_text(encoding="utf-8")


def test_classes_are_matched_by_name_and_not_by_their_order(trained, evaluate, tmp_path):
    shutil.copytree(trained.folder / "val" / "red", tmp_path / "some" / "red")
    predictor = orchestrator.load("colours", workspace=trained.workspace)
    assert predictor.classes.index("red") == 2
    loss = -np.log(predictor.predict(tmp_path / "some").scores[:, 2]).mean()
    assert evaluate(tmp_path / "some", out=tmp_path / "report")["metrics"]["loss"] == pytest.approx(loss, abs=1e-5)
    assert len((tmp_path / "report" / "predictions.csv").read_text().splitlines()) == 4


def test_an_unknown_class_or_no_labels_is_an_error(trained, evaluate, tmp_path):
    (tmp_path / "list.txt").write_text("red/0.png red\nred/1.png purple\n")
    with pytest.raises(InputError, match=r"list\.txt:2: .*purple"):
        evaluate(tmp_path / "list.txt", root=trained.folder / "val")
    np.savez(tmp_path / "bare.npz", data=np.zeros((2, 3, 12, 17), np.uint8))
    with pytest.raises(InputError, match="label"):
        evaluate(tmp_path / "bare.npz")


def test_damaged_images_are_named_together_or_left_out(trained, evaluate, tmp_path):
    shutil.copytree(trained.folder / "val", tmp_path / "val")
    for name in ("blue", "red"):
        (tmp_path / "val" / name / "bad.png").write_text("junk")
    with pytest.raises(InputError, match=r"(?s)blue/bad\.png.*red/bad\.png.*on_error=skip"):
        evaluate(tmp_path / "val")
    result = evaluate(tmp_path / "val", data_keys=["on_error=skip"])
    assert result["samples"] == 9
    assert result["metrics"]["loss"] == pytest.approx(trained.summary.metrics["val/loss"], abs=1e-5)


def test_pixels_that_were_scaled_already_are_refused(evaluate, tmp_path):
    np.savez(tmp_path / "unit.npz", data=np.full((2, 3, 12, 17), 0.5), label=["red", "blue"])
    with pytest.raises(InputError, match="trained on bytes"):
        evaluate(tmp_path / "unit.npz")


def test_regression_on_arrays_with_other_names(evaluate, tmp_path):
    model = make_model(LINEAR, (4,), LabelMap(task="regress", shape=(2,)), dtype="float32")
    model.save(tmp_path / "model")
    rows = np.random.default_rng(0).normal(0, 99, (5, 4))
    np.savez(tmp_path / "new.npz", X=rows, y=Predictor(model).predict(rows).scores + 0.5)
    result = evaluate(tmp_path / "new.npz", tmp_path / "model", data_keys=["keys.data=X", "keys.label=y"])
    assert result["metrics"]["mae"] == pytest.approx(0.5, abs=1e-5)
    np.savez(tmp_path / "wide.npz", data=np.zeros((5, 6)), label=np.zeros((5, 2)))
    with pytest.raises(InputError, match="row 0: this sample is 6, and the model takes 4"):
        evaluate(tmp_path / "wide.npz", tmp_path / "model")


def test_a_tables_columns_are_found_by_the_names_that_training_read(tmp_path):
    (tmp_path / "train.csv").write_text("a,b,price\n" + "".join(f"{i},{i * i % 7},{i / 9}\n" for i in range(16)))
    (tmp_path / "new.csv").write_text("b,shop,a\n5,1,2\n")
    data = {"train": "train.csv", "val": 0, "task": "regress", "columns": {"label": "price"}}
    content = {"data": data, "network": {"layers": LINEAR}, "solver": {"max_iter": 1, "batch_size": 4}}
    run_here(write_pipeline(tmp_path / "prices.yaml", content), until="train")
    predictor = orchestrator.load("prices", workspace=tmp_path / "workspace", snapshot=1)
    assert predictor.predict(tmp_path / "new.csv").labels == predictor.predict([2, 5]).labels


def test_data_flags_are_validated_like_the_pipeline_file():
    given = data_settings(None, ["data.layout=NHWC", "columns.label=x, y"])
    assert given == {"layout": "nhwc", "columns": {"label": ("x", "y")}}
    for wrong, message in [("layot=nhwc", "`layout`"), ("columns.lable=x", "`label`"), ("keys=X", "keys.data=X")]:
        with pytest.raises(InputError, match=message):
            data_settings(None, [wrong])


def deep_pictures(folder):
    """16-bit files of a dark and a bright class, and the same pictures as bytes."""
    random, classes = np.random.default_rng(0), np.repeat([0, 1], 20)
    pictures = ((random.random((40, 1, 8, 8)) * 0.5 + 0.4 * classes[:, None, None, None]) * 65535).astype(np.uint16)
    for number, (picture, label) in enumerate(zip(pictures, classes, strict=True)):
        save_image(folder / "photos" / str(label) / f"{number}.png", picture)
    np.savez(folder / "new.npz", data=(pictures >> 8).astype(np.uint8), label=classes)
    return {"data": {"train": "photos", "val": "new.npz"}, "convert": {"depth": 16}}


def five_channels(folder):
    values = np.random.default_rng(0).random((24, 5, 12, 12), np.float32)
    np.savez(folder / "new.npz", data=values, label=np.arange(24) % 2)
    return {"data": {"train": "new.npz", "val": "new.npz"}, "convert": {"resize": 8}}


@pytest.mark.parametrize("write_data", [deep_pictures, five_channels])
def test_validation_evaluate_and_predict_decode_alike(evaluate, tmp_path, write_data):
    content = write_data(tmp_path) | {"network": {"layers": LINEAR}, "solver": {"max_iter": 40}}
    summary = run_here(write_pipeline(tmp_path / "job.yaml", content))
    model, labels = summary.stages["export"].path, np.load(tmp_path / "new.npz")["label"]
    scores = orchestrator.load(model).predict(tmp_path / "new.npz").scores
    loss = -np.log(scores[np.arange(len(labels)), labels]).mean()
    assert summary.metrics["val/loss"] == pytest.approx(loss, abs=1e-5) and loss < 0.5
    assert evaluate(tmp_path / "new.npz", model)["metrics"]["loss"] == pytest.approx(loss, abs=1e-5)
