import csv

import numpy as np
import pytest

from orchestrator.data.readers.folders import visible
from orchestrator.errors import Finding
from orchestrator.labels import LabelMap
from orchestrator.report.plots import drawable
from orchestrator.report.write import Report, write_report
from orchestrator.tasks.section import ScoredSplit
from orchestrator.tasks.task import task_named, task_of
from orchestrator.training.range_test import RangeTest
from orchestrator.workspace.journal import Event
from tests.network.making import build
from tests.report.pages import Page
from tests.tracking.test_ui import browsing

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(0)
EVENTS = [
    *(Event("train", step, {"train/loss": 2 / (1 + step), "train/accuracy": 0.7, "lr": 0.1}) for step in range(60)),
    Event("val", 60, {"val/loss": 0.1, "val/accuracy": 0.7}),
]


def written(folder, labels, scores, truth, names=None, pixels=None, split="val", **more):
    names = names or [f"{row}.png" for row in range(len(scores))]
    arrays = (None if values is None else np.asarray(values) for values in (scores, truth))
    scored = ScoredSplit(names, {"loss": 0.25}, *arrays, pixels)
    write_report(folder, Report(more.pop("title", "job"), task_of(labels), {split: scored}, **more))
    with (folder / "predictions.csv").open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        return Page(folder), list(csv.reader(file))


def test_the_page_has_every_part_and_needs_no_other_file(tmp_path):
    blue = np.zeros((4, 3, 6, 6), np.uint8)
    blue[:, 0] = 255
    page, rows = written(
        tmp_path,
        LabelMap(task="classify", names=("cat", "dog")),
        [[0.9, 0.1], [0.4, 0.6], [0.2, 0.8], [0.3, 0.7]],
        [0, 0, 0, 1],
        pixels=lambda indices: blue[indices],
        events=EVENTS,
        findings=[Finding("leak", 1, "1 sample is also in `data.train`", ("copy.png",))],
        network=build("fc: {type: InnerProduct, num_output: 2}", shape=(608,), classes=2),
        samples=RANDOM.normal(size=(5, 6, 6, 3)),
        class_counts=[30, 10],
        settings={"solver": {"base_lr": 0.1}},
    )
    for part in (
        "Accuracy 50.0% 95% confidence interval 15.0% to 85.0% Majority-class baseline 75.0% always answering cat",
        "cat dog cat 1 2 dog 1",
        "cat 30 3 100.0% 33.3% 50.0%",
        "The most confident mistakes dog 80% sure true: cat 2.png dog 60% sure true: cat 1.png",
        "leak 1 sample is also in data.train Files (1) copy.png",
        "fc InnerProduct data 2 1,218 1,216",
        "base_lr: 0.1",
    ):
        assert part in page.text
    mistake, _other, _samples = page.pictures()
    assert mistake.getpixel((0, 0)) == (0, 0, 255)
    links = [value for _, attributes in page.tags for name, value in attributes.items() if name in {"src", "href"}]
    assert all(link.startswith("data:") for link in links)
    assert {path.name for path in tmp_path.glob("*.png")} == {"converge.png", "confusion.png", "samples.png"}
    assert rows[:3] == [
        ["split", "input", "label", "predicted", "confidence", "correct"],
        ["val", "0.png", "cat", "cat", "0.9", "1"],
        ["val", "1.png", "cat", "dog", "0.6", "0"],
    ]


def test_the_plot_of_a_range_test_is_never_taken_for_a_sample(tmp_path):
    test = RangeTest(rate=0.1, untrained=1, tried=[(0.1, 0.5), (1, None)])
    write_report(tmp_path, Report("auto", task_named("classify"), range_test=test))
    assert (tmp_path / "range_test.png").exists() and visible(tmp_path) == []


def test_users_text_stays_text(tmp_path):
    script, attribute = "<script>alert(1)</script>", '" onload="alert(1)'
    page, rows = written(
        tmp_path,
        LabelMap(task="classify", names=(script, attribute, r"$\nope$", "=cmd")),
        np.eye(4)[[1, 0, 3]],
        [0, 1, 2],
        names=["=1+1.png", script, "not utf-8 \udcff.png"],
        pixels=lambda indices: np.zeros((len(indices), 1, 4, 4), np.uint8),
        title=script,
        findings=[Finding(script, 1, f"`{script}` {script}", (script,))],
        network=build({script: {"type": "InnerProduct", "num_output": 3}}),
        settings={script: script},
    )
    assert script in page.text
    assert not [tag for tag, attributes in page.tags if tag == "script" or "onload" in attributes]
    assert (rows[1][1], rows[3][1], rows[3][3]) == ("'=1+1.png", "not utf-8 \udcff.png", "'=cmd")


def test_names_that_a_chart_cannot_draw_are_numbered_there_and_whole_on_the_page(tmp_path):
    names = ("猫", "Straße", "кошка")
    page, rows = written(tmp_path, LabelMap(task="classify", names=names), np.eye(3), [0, 1, 1])
    assert drawable(names) == ["#0", "Straße", "кошка"]
    assert "猫 Straße кошка" in page.text
    assert rows[1][2] == "猫"


@pytest.mark.slow
def test_a_thousand_classes_show_their_worst_first_on_a_small_page(tmp_path):
    truth = np.arange(3000) % 1000
    predicted = np.where(truth == 777, 5, truth)
    labels = LabelMap(task="classify", names=tuple(f"class{index}" for index in range(1000)))
    page, _ = written(tmp_path, labels, np.eye(1000, dtype=np.float32)[predicted], truth)
    assert "Of its class class777 class5 3 100.0%" in page.text
    assert "weakest classes Class Samples Precision Recall F1 class777 3 – 0.0% 0.0% class5" in page.text
    assert "The other 980" in page.text
    assert (tmp_path / "report.html").stat().st_size < 600_000


def test_regression_shows_each_target_beside_its_baseline(tmp_path):
    labels = LabelMap(task="regress", names=("price", "面积"), shape=(2,))
    page, rows = written(tmp_path, labels, [[1.5, 7.0], [3.0, 9.0]], [[1.0, np.nan], [3.0, np.nan]])
    assert "#0 price 2 0.25 0.3536 1 0.875 #1 面积 0 – – – –" in page.text
    assert "The largest errors Sample True Predicted 0.png 1, blank 1.5, 7 off by 0.5" in page.text
    assert rows[:2] == [
        ["split", "input", "label price", "predicted price", "label 面积", "predicted 面积", "error"],
        ["val", "0.png", "1.0", "1.5", "", "7.0", "0.5"],
    ]


def test_samples_without_labels_are_predicted(tmp_path):
    labels = LabelMap(task="multilabel", names=("sea", "sky"), shape=(2,))
    page, rows = written(tmp_path, labels, [[0.9, 0.8], [0.1, 0.6]], None, split="test")
    assert "sky 2 sea 1" in page.text and "The least confident predictions Sample Predicted 1.png sky 60%" in page.text
    assert rows[1] == ["test", "0.png", "", "sea;sky", "0.8", ""]


@pytest.mark.parametrize(
    ("task", "shape", "scores", "truth"),
    [
        ("classify", (4,), RANDOM.random((5, 3, 4)), RANDOM.integers(0, 3, (5, 4))),
        ("classify", (4, 4), RANDOM.random((5, 3, 4, 4)), RANDOM.integers(0, 3, (5, 4, 4))),
        ("classify", (1,), RANDOM.random((5, 3)), RANDOM.integers(0, 3, (5, 1))),
        ("multilabel", (3,), RANDOM.random((5, 3)), np.zeros((5, 3), np.float32)),
        ("regress", (), RANDOM.random(5), RANDOM.random(5)),
        ("regress", (1,), RANDOM.random((5, 1)), None),
        ("regress", (1, 4, 4), RANDOM.random((5, 1, 4, 4)), RANDOM.random((5, 1, 4, 4))),
        ("custom", (), np.full((5, 4), 0.25), np.ones(5, np.float32)),
        ("custom", (1, 1, 1), np.full((5, 4), 0.25), np.ones((5, 1, 1, 1), np.float32)),
        ("custom", (), RANDOM.random((5, 2)), RANDOM.random(5)),
        ("custom", (), RANDOM.random((5, 2, 3, 3)), None),
    ],
)
def test_every_kind_of_label_gives_a_page_and_a_row_for_each_sample(tmp_path, task, shape, scores, truth):
    five_channels = RANDOM.normal(size=(5, 5, 6, 6)).astype(np.float32)
    labels = LabelMap(task=task, names=("a", "b", "c") if task in {"classify", "multilabel"} else (), shape=shape)
    page, rows = written(tmp_path, labels, scores, truth, pixels=lambda indices: five_channels[indices])
    assert "Loss 0.25" in page.text
    assert [len(row) for row in rows[1:]] == [len(rows[0])] * 5


def test_a_run_with_no_validation_or_no_scores_still_has_its_curves(tmp_path):
    write_report(tmp_path / "none", Report("job", task_named("classify"), events=EVENTS[:1]))
    assert "Too short to judge" in Page(tmp_path / "none").text
    page, rows = written(tmp_path, LabelMap(task="custom"), None, None, names=["a"], events=EVENTS)
    assert "Training Loss train val" in page.text and len(rows) == 1


@pytest.mark.parametrize(
    ("predicted", "said"),
    [
        (
            [[220_000], [380_000]],
            "The model beats guessing the mean. Its root mean square error is 120,000, and always answering the mean "
            "would give 200,000: 40% less error, and an R² of 0.640.",
        ),
        ([[500_000], [100_000]], "The model does not beat guessing the mean. Its root mean square error is 400,000"),
    ],
)
def test_a_regression_leads_with_whether_it_beats_the_mean_in_whole_figures(tmp_path, predicted, said):
    labels = LabelMap(task="regress", names=("price",), shape=(1,))
    page, _ = written(tmp_path, labels, np.float32(predicted), np.float32([[100_000], [500_000]]), events=EVENTS)
    assert page.text.startswith(f"job job regress 60 iterations {said}") and "e+0" not in page.text


def test_notes_are_listed_and_not_counted_as_warnings(tmp_path):
    findings = [Finding("renumbered", 2, "So it goes.")]
    page, _ = written(tmp_path, LabelMap(task="custom"), None, None, ["a"], findings=findings, notes={"renumbered"})
    assert "nothing doubtful. renumbered So it goes." in page.text and "warning" not in page.text


@pytest.mark.slow
def test_every_kind_of_page_fits_a_phone_and_mlflow_s_pane_and_follows_the_dark_theme(tmp_path, chromium):
    names, pixels = (
        tuple(f"A_rather_long_name_{at}" for at in range(30)),
        RANDOM.integers(0, 255, (60, 3, 9, 9), np.uint8),
    )
    whole = {
        "names": [f"a_folder_with_a_long_name/and_a_longer_one_for_file_{at}.png" for at in range(60)],
        "events": EVENTS,
        "network": build("a_layer_with_a_long_name: {type: InnerProduct, num_output: 2}", shape=(608,), classes=2),
        "findings": [Finding("leak", 1, "x" * 200, ("y" * 200,))],
        "class_counts": [100_000] * 30,
    }
    pages = {
        "10 classes": (LabelMap(task="classify", names=names[:10]), RANDOM.dirichlet([1] * 10, 60), np.arange(60) % 10),
        "tags": (
            LabelMap(task="multilabel", names=names, shape=(30,)),
            RANDOM.random((60, 30)),
            np.eye(30)[np.arange(60) % 30],
        ),
        "amounts": (LabelMap(task="regress", names=names[:2], shape=(2,)), *RANDOM.uniform(0, 1e9, (2, 60, 2))),
    }
    sticking_out = """[...document.querySelectorAll('table, figure, img, .plot text')]
        .filter(each => each.checkVisibility() && each.getBoundingClientRect().right > innerWidth - 8).length"""
    brightness = "+getComputedStyle(document.querySelector('section')).backgroundColor.match(/\\d+/)"
    with browsing(chromium, "about:blank") as page:
        for name, scored in pages.items():
            written(tmp_path / name, *scored, pixels=pixels.__getitem__ if name == "tags" else None, **whole)
            page.goto((tmp_path / name / "report.html").as_uri())
            for width, theme in ((390, "dark"), (514, "light")):
                page.set_viewport_size({"width": width, "height": 800})
                page.emulate_media(color_scheme=theme)
                assert (page.evaluate("document.documentElement.scrollWidth"), page.evaluate(sticking_out)) == (
                    width,
                    0,
                )
                assert (page.evaluate(brightness) < 50) == (theme == "dark")
                assert page.locator("#curves text").first.bounding_box()["height"] >= 11
