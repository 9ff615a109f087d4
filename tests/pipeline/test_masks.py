"""From folders of images and masks to predicted masks, by every way there is to train and to predict."""

import base64
import contextlib
import csv
import io
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score

import orchestrator
from orchestrator.cli.model_commands import evaluate, export, predict
from tests.data.making import refusal
from tests.data.masks import COLOURS, FORMS, classes_of, image_of, save, write_pairs
from tests.support import command, run_command, run_here, write_pipeline

pytestmark = pytest.mark.slow

NAMES = ("soil", "=crop", "<b>weed")
LAYERS = {
    "conv": {"type": "Convolution", "num_output": 8, "kernel_size": 3, "pad": 1},
    "relu": {"type": "ReLU"},
    "score": {"type": "Convolution", "num_output": "classes", "kernel_size": 1},
}
SOLVER = {"type": "Adam", "base_lr": 0.03, "batch_size": 4, "max_iter": 60, "test_interval": 30, "snapshot": 30}
FCN = """
layer { name: "data" type: "Data" top: "data" top: "label" data_param { source: "absent" batch_size: 4 } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param { num_output: 8 kernel_size: 3 stride: 2 pad: 3 weight_filler { type: "xavier" } } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "up" type: "Deconvolution" bottom: "conv" top: "up"
  convolution_param { num_output: 21 kernel_size: 4 stride: 2 weight_filler { type: "xavier" } } }
layer { name: "score" type: "Crop" bottom: "up" bottom: "data" top: "score" crop_param { offset: 3 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "score" bottom: "label" top: "loss" loss_param { %s } }
"""


def project(folder, form="rgb", **sections):
    """Validation has images of several sizes, and in its last mask the two discs' classes are swapped."""
    write_pairs(folder / "train", [form], count=12)
    for number, size in enumerate([(40, 56), (61, 47), (30, 70), (40, 56)]):
        save(folder / f"val/images/{number}.jpg", image_of(classes := classes_of(50 + number, size=size)), quality=95)
        save(
            folder / f"val/masks/{number}.png",
            FORMS.get(form, form)(-classes.astype(int) % 3 if number == 3 and form == "rgb" else classes),
        )
    listed = [f"{name},{red},{green},{blue}" for name, (red, green, blue) in zip(NAMES, COLOURS, strict=False)]
    content = {
        "data": {"train": "train", "val": "val", "task": "segment"} | ({"classes": listed} if form == "rgb" else {}),
        "convert": {"resize": [32, 48]},
        "transform": {"mirror": True},
        "network": {"layers": LAYERS},
        "solver": SOLVER,
    }
    for name, section in sections.items():
        content[name] = section if name == "network" else content[name] | section
    return write_pipeline(folder / "job.yaml", content)


@pytest.fixture(scope="module", params=["squash", "pad", "crop"])
def trained(request, tmp_path_factory):
    """With `pad` it also trains on crops, and so has another size in training than afterwards."""
    folder, moves = tmp_path_factory.mktemp("masks"), {"crop_size": 24, "rotate": 20} if request.param == "pad" else {}
    summary = run_here(project(folder, convert={"fit": request.param}, transform=moves, data={"test": "val/images"}))
    model, workspace = summary.stages["export"].path, folder / "workspace"
    found = orchestrator.load(model).predict(folder / "val/images")
    return SimpleNamespace(folder=folder, summary=summary, model=str(model), workspace=workspace, found=found)


def indices_of(colours):
    return (np.asarray(colours)[..., None, :] == COLOURS).all(axis=-1).argmax(axis=-1)


def test_the_masks_that_predict_writes_are_those_that_validation_and_evaluate_score(trained, tmp_path, capfd):
    predict(trained.model, [trained.folder / "val/images"], out=tmp_path / "out")
    rows = list(csv.reader(io.StringIO(capfd.readouterr().out)))
    assert rows[0] == ["input", "mask", "soil", "'=crop", "<b>weed"]
    said, true = [], []
    for number, (row, own) in enumerate(zip(rows[1:], trained.found, strict=True)):
        written, given = Image.open(row[1]), Image.open(trained.folder / f"val/masks/{number}.png")
        assert (Path(row[1]).name, written.mode, written.size) == (f"{number}.png", "RGB", given.size)
        np.testing.assert_array_equal(written, own.mask)
        said.append(indices_of(written).ravel())
        true.append(indices_of(given).ravel())
        shares = np.bincount(said[-1], minlength=3) / said[-1].size
        assert list(map(float, row[2:])) == pytest.approx(shares, abs=1e-6) == list(own.shares.values())
    ious, metrics = jaccard_score(np.concatenate(true), np.concatenate(said), average=None), trained.summary.metrics
    assert metrics["val/miou"] == pytest.approx(ious.mean(), abs=1e-3) and ious[0] > 0.9
    assert [metrics[f"val/iou/{name}"] for name in NAMES] == pytest.approx(ious, abs=1e-3)
    evaluate(trained.model, trained.folder / "val", as_json=True, out=tmp_path / "report")
    again = json.loads(capfd.readouterr().out)["metrics"]
    assert {f"val/{name}": value for name, value in again.items()} == pytest.approx(
        {name: value for name, value in metrics.items() if name.startswith("val/")}, abs=1e-4
    )


def test_the_report_shows_the_worst_first_with_a_legend(trained):
    folder = Path(trained.summary.stages["evaluate"].path)
    page = (folder / "report.html").read_text(encoding="utf-8")
    val, test = page.split('<section id="val">')[1].split('<section id="test">')
    first = val.split("<figure>")[1]
    assert "3.jpg" in first and re.findall(r">(\w+)</label>", first) == ["image", "true", "predicted"]
    assert 'rgb(30 200 30)"></i>&lt;b&gt;weed' in val and "<b>weed" not in page
    assert re.findall(r">(\w+)</label>", test) == ["image", "predicted"] * 4
    assert pd.read_csv(folder / "predictions.csv")["miou"].idxmin() == 3


def test_an_export_gives_the_same_mask_by_its_own_note(trained, tmp_path):
    names = {"squash": ("savedmodel", "litert"), "pad": ("onnx",), "crop": ("savedmodel",)}
    for name in names[orchestrator.load(trained.model).task.painter.fit]:
        export(trained.model, tmp_path / name, name)
        shutil.copy(trained.folder / "val/images/1.jpg", tmp_path / name / "photo.jpg")
        with contextlib.chdir(tmp_path / name):
            exec("\n".join(re.findall(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)), found := {})
        np.testing.assert_allclose(found["scores"][0], trained.found.scores[1], atol=1e-4)
        assert (found["mask"] != trained.found.masks[1]).mean() < 1e-3


only_one = pytest.mark.parametrize("trained", ["squash"], indirect=True)


@only_one
def test_the_logged_model_answers_with_the_same_mask(trained):
    (logged,) = (path.parent for path in trained.workspace.rglob("model/MLmodel"))
    image = (trained.folder / "val/images/1.jpg").read_bytes()
    answer = mlflow.pyfunc.load_model(str(logged)).predict(pd.DataFrame({"image": [image]})).iloc[0]
    np.testing.assert_array_equal(Image.open(io.BytesIO(base64.b64decode(answer["mask"]))), trained.found.masks[1])
    assert answer["shares"] == list(trained.found.shares[1].values()) and answer["label"].startswith("soil;")


@only_one
def test_an_int8_export_is_scored_by_its_mean_iou(trained, tmp_path):
    export(trained.model, tmp_path / "small", "onnx", "int8", workspace=trained.workspace)
    mark = json.loads((tmp_path / "small/export.json").read_bytes())
    assert mark["metric"] == "miou"
    assert mark["original"]["score"] == pytest.approx(trained.summary.metrics["val/miou"], abs=0.05)


@only_one
def test_no_mask_takes_the_place_of_another_or_of_the_users_own(trained, tmp_path):
    inputs = [trained.folder / name for name in ("val/images/1.jpg", "train/images/1.png")]
    for given in (inputs, inputs, inputs[1:]):
        predict(trained.model, given, out=tmp_path / "out")
    sizes = {path.name: Image.open(path).size for path in (tmp_path / "out").iterdir()}
    assert sizes == {"1.png": (47, 61), "images_1.png": (56, 40)}
    assert "not predicted masks" in refusal(predict, trained.model, inputs[:1], out=trained.folder / "val/masks")
    assert orchestrator.load(trained.model).predict(trained.folder / "val").inputs == trained.found.inputs
    predict(trained.model, inputs, out=tmp_path / "scores.npz")
    np.testing.assert_allclose(np.load(tmp_path / "scores.npz")["prob"][0], trained.found.scores[1], atol=1e-5)


@only_one
def test_evaluate_matches_masks_of_another_form_to_the_models_classes(trained, tmp_path, capfd):
    scores = []
    for form in ("rgb", "shuffled_palette"):
        write_pairs(tmp_path / form, [form], classes=2)
        evaluate(trained.model, tmp_path / form, as_json=True, out=tmp_path / "report")
        scores.append(json.loads(capfd.readouterr().out)["metrics"])
    assert scores[0] == scores[1] and scores[0]["iou/=crop"] > 0.8
    write_pairs(tmp_path / "other", ["rgb"], classes=4)
    assert "#1e1ec8" in refusal(evaluate, trained.model, tmp_path / "other", out=tmp_path / "report")


@pytest.mark.parametrize("size", [(5, 7), (1, 6)])
def test_tiles_keep_the_scale_of_training(trained, size):
    classes = np.block([[classes_of(row + column) for column in range(size[1])] for row in range(size[0])])[9:, :-5]
    model = orchestrator.load(trained.model)
    tiled, shrunk = (model.predict(image_of(classes), tiles=tiles) for tiles in (True, False))
    wrong = [np.mean(indices_of(each[0].mask) != classes) for each in (tiled, shrunk)]
    assert wrong[0] < min(0.02, wrong[1]) and [each.kind for each in shrunk.findings] == ["large"]
    np.testing.assert_array_equal(model.predict(np.array(image_of(classes)), tiles=True)[0].mask, tiled[0].mask)


def with_void(value):
    return lambda classes: Image.fromarray(np.where(np.arange(classes.shape[1]) < 4, np.uint8(value), classes))


@pytest.mark.parametrize(
    ("void", "keys"), [(255, "ignore_label: 255 normalize: false"), (255, ""), (11, "ignore_label: 11")]
)
def test_a_caffe_fcn_trains_on_the_same_folders(tmp_path, void, keys, capfd):
    net = FCN if keys else re.sub('"Data"(.*)data_param.*', r'"Python"\1python_param { module: "voc_layers" } }', FCN)
    (tmp_path / "fcn.prototxt").write_text(net % keys)
    sections = {"network": {"prototxt": "fcn.prototxt"}, "transform": {"scale": 0.01}, "solver": {"max_iter": 150}}
    metrics = run_here(project(tmp_path, with_void(void), **sections)).metrics
    assert metrics["val/miou"] > 0.8 and "spoils" not in capfd.readouterr().err
    assert [name for name in metrics if "/iou/" in name] == ["val/iou/0", "val/iou/1", "val/iou/2"]


def test_a_run_goes_on_exactly_and_two_devices_give_what_one_does(tmp_path):
    pipeline = project(tmp_path, transform={"rotate": 30, "pad": 2}, solver={"type": "SGD", "batch_size": 5})
    save(tmp_path / "train/masks/0.png", FORMS["rgb"](np.full((40, 56), 4)))
    pipeline.write_text(pipeline.read_text().replace("  classes:\n", "  ignore_label: 155\n  classes:\n"))
    run_here(pipeline, solver={"max_iter": 30})
    resumed, whole = run_here(pipeline), run_here(pipeline, workspace=tmp_path / "other")
    assert resumed.resumed_from == 30 and resumed.weights_sha256 == whole.weights_sha256
    shared = run_command(tmp_path, "pipeline=job.yaml", "device=cpu:2", "workspace=two")
    assert shared["metrics"]["val/loss"] == pytest.approx(whole.metrics["val/loss"], rel=1e-3)


def test_folds_of_a_sweep_share_kept_features_and_the_audit_finds_copies(tmp_path):
    layers = {"stem": {"type": "Convolution", "num_output": 6, "kernel_size": 1}, **LAYERS}
    pipeline = project(tmp_path, network={"layers": layers, "freeze": "stem"}, transform={"views": 2})
    shutil.copy(tmp_path / "train/images/0.png", tmp_path / "train/images/1.png")
    overrides = {"workspace": tmp_path / "workspace", "folds": 2, "mean.values": 60, "transform.scale": 0.02}
    trials = orchestrator.sweep(pipeline, {"solver.base_lr": [1e-6, 0.03]}, overrides)
    assert trials[0].settings["solver.base_lr"] == 0.03 and trials[0].metrics["val/miou"] > 0.6
    assert len(list((tmp_path / "workspace/features").iterdir())) == 1
    assert {"duplicate", "conflict"} <= {finding.kind for finding in trials[0].findings}


def test_python_gives_images_and_masks_as_pictures(tmp_path):
    classes = [classes_of(seed, size=(30 + seed, 40)) for seed in range(10)]
    data = {"train": (list(map(image_of, classes)), list(map(FORMS["palette"], classes))), "task": "segment"}
    content = {"data": data, "convert": {"resize": 32}, "network": {"layers": LAYERS}, "solver": SOLVER}
    summary = orchestrator.run(content, {"workspace": tmp_path})
    (found,) = orchestrator.load(summary.stages["export"].path).predict(image_of(classes[3]))
    assert np.mean(found.mask == classes[3]) > 0.95 and found.label[0] == "0"


def test_the_bundled_example_learns_and_its_copy_has_every_layer(tmp_path):
    assert run_command(tmp_path, "pipeline=shapes")["metrics"]["val/miou"] > 0.85
    assert command(tmp_path, "orchestrator", "copy", "shapes", "--out", "mine.yaml", "--expand").returncode == 0
    assert "up_0_larger" in command(tmp_path, "orchestrator", "show", "mine.yaml").stdout
