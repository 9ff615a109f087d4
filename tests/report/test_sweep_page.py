"""A sweep's page."""

import math
import re
from xml.etree import ElementTree

import pytest

from orchestrator.config.overrides import Override
from orchestrator.report.chart import AxisScale
from orchestrator.sweeps.interval import Interval
from orchestrator.workspace.layout import Workspace
from tests.report.sweeps import grid, page_of, trial
from tests.tracking.test_ui import SCRIPT, browsing

RATE, BATCH = "solver.base_lr", "solver.batch_size"
DIVERGED = {"diverged": True, "reason": "training diverged at iteration 3"}


@pytest.fixture
def workspace(tmp_path):
    return Workspace.at(tmp_path)


def section(path, name):
    found = re.search(f'<section id="{name}">.*?</section>', path.read_text(), re.DOTALL)
    return found and found[0]


def charts(path, name):
    figures = map(ElementTree.fromstring, re.findall("<figure.*?</figure>", section(path, name), re.DOTALL))
    return {figure.findtext("h3"): figure for figure in figures}


def places(chart, look, axis="cx"):
    return [float(dot.get(axis).rstrip("%")) for dot in chart.iter("circle") if dot.get("class") == look]


def cells(path):
    return [re.findall(r"<td[^>]*>([\w.]+)", row) for row in section(path, "map").split("<tr>")[3:]]


def rate_by_batch(workspace, more=None):
    """The rate 1 diverges. The others score better as all their values rise."""
    return [
        trial(workspace, values, None, "failed", **DIVERGED)
        if values[RATE] == 1
        else trial(workspace, values, sum(values.values()) / 100)
        for values in grid({RATE: [1, 0.01, 0.1], BATCH: [64, 16]} | (more or {}))
    ]


def test_a_grid_has_its_verdict_first_and_a_map_and_each_failures_reason(workspace):
    path = page_of(workspace, rate_by_batch(workspace), remarks=["It may be luck."], commands={"Next": "run a=1"})
    page = path.read_text()
    assert "<title>job sweep</title>" in page
    assert page.index("base_lr=0.1 batch_size=64") < page.index("luck") < page.index("run a=1") < page.index("<table")
    assert cells(path) == [["0.1601", "0.6401"], ["0.1610", "0.6410"], ["diverged", "diverged"]]
    assert re.findall("<li>([^<]*)", section(path, "failures")) == [
        "base_lr=1 batch_size=64",
        "base_lr=1 batch_size=16",
    ]
    assert DIVERGED["reason"] in section(path, "failures")


def test_with_a_third_key_a_cell_is_the_best_over_it_and_with_seeds_their_mean(workspace):
    path = page_of(workspace, rate_by_batch(workspace, {"solver.iter_size": [1, 2, 3, 4], "seed": [0, 2]}))
    assert cells(path)[0] == ["0.2101", "0.6901"]
    assert "mean val/accuracy of its best setting over iter_size" in section(path, "map")


def test_curves_of_different_batch_sizes_end_together_and_the_winners_is_on_top(workspace):
    chart = charts(page_of(workspace, rate_by_batch(workspace)), "curves")["val/accuracy"]
    lines = list(chart.iter("polyline"))
    assert chart.findtext("figcaption/span") == "epoch"
    assert len(lines) == 4 and len({line.get("points").split()[-1].partition(",")[0] for line in lines}) == 1
    assert "best" in lines[-1].get("class") and lines[-1].findtext("title") == "base_lr=0.1 batch_size=64"


def test_a_search_is_drawn_on_its_interval_with_pruned_and_diverged_trials_marked(workspace):
    trials = [
        trial(workspace, {RATE: 0.01, BATCH: 16}, 0.9),
        trial(workspace, {RATE: 1e-4, BATCH: 64}, 0.2, "pruned"),
        trial(workspace, {RATE: 0.9, BATCH: 16}, None, "failed", **DIVERGED),
    ]
    path = page_of(workspace, trials, [[Override(RATE, Interval(1e-4, 1, log=True))]])
    chart = charts(path, "settings")["base_lr"]
    assert (places(chart, "pruned"), places(chart, "first best")) == ([4], [50])
    assert chart.find(".//text[@class='sign diverged']") is not None
    looks = [line.get("class") for line in charts(path, "curves")["train/loss"].iter("polyline")]
    assert looks == ["diverged", "pruned", "first best"]
    assert not section(path, "map") and "pruned" not in section(path, "failures")


@pytest.mark.parametrize(
    ("values", "gaps", "is_log"),
    [
        ([0.001, 0.01, 1], [1, 2], True),
        ([0.5, 0.6, 0.8], [1, 2], False),
        ([0, 1e-4, 0.1], [1, 1], False),
        (["auto", 0.1, 0.2], [1, 1], False),
    ],
)
def test_a_keys_axis_suits_its_values(workspace, values, gaps, is_log):
    trials = [trial(workspace, {RATE: value}, 0.5 + place / 10, trained=False) for place, value in enumerate(values)]
    chart = charts(page_of(workspace, trials), "settings")["base_lr"]
    left, middle, right = sorted(places(chart, "setting") + places(chart, "first best"))
    assert (right - middle) / (middle - left) == pytest.approx(gaps[1] / gaps[0], rel=0.02)
    assert ("log scale" in chart.findtext("figcaption/span")) == is_log


def test_folds_show_each_score_the_mean_and_the_spread_and_no_fold_wins(workspace):
    scores = {"1/3": 0.7, "2/3": 0.9, "3/3": 0.8}
    path = page_of(workspace, [trial(workspace, {"data.fold": fold}, score) for fold, score in scores.items()])
    assert re.findall(r"<td>(0\.\d+)", section(path, "ranking")) == ["0.7000", "0.9000", "0.8000", "0.8000", "0.1000"]
    first, second, third = places(charts(path, "settings")["fold"], "setting", "cy")
    assert second < third < first and "best" not in path.read_text().partition("<body>")[2]


def test_trials_that_were_validated_on_different_samples_have_no_best(workspace):
    everything = grid({"data.val": ["a", "b"], RATE: [0.1, 0.2]})
    path = page_of(workspace, [trial(workspace, each, each[RATE], validation=each["data.val"]) for each in everything])
    assert "best" not in path.read_text().partition("<body>")[2]


def test_a_loss_that_blew_up_is_off_the_scale(workspace):
    losses = {0.01: 0.4, 0.1: 0.2, 1: 1e30}
    trials = [trial(workspace, {RATE: rate}, loss, monitor="train/loss") for rate, loss in losses.items()]
    chart = charts(page_of(workspace, trials, monitor="train/loss", maximise=False), "settings")["base_lr"]
    assert (places(chart, "setting", "cy"), places(chart, "first best", "cy")) == ([4], [96])
    assert chart.findtext(".//text[@class='sign above']") == "↑"


def test_a_sweep_whose_trials_all_failed_before_training_gives_their_reasons(workspace):
    trials = [trial(workspace, {RATE: rate}, None, "failed", trained=False, reason=f"no {rate}") for rate in (1, 2)]
    path = page_of(workspace, trials)
    assert "No trial ended with" in path.read_text() and "<svg" not in path.read_text()
    assert "no 1" in section(path, "failures") and "no 2" in section(path, "failures")


def test_a_thousand_trials_are_all_listed_on_a_small_page(workspace):
    everything = grid({RATE: [round(1.2**-power, 7) for power in range(50)], BATCH: list(range(1, 21))})
    trials = [
        trial(workspace, each, math.sin(place) ** 2, trained=place < 100) for place, each in enumerate(everything)
    ]
    path = page_of(workspace, trials)
    assert section(path, "ranking").count("<code>") == 1000 and path.stat().st_size < 500_000


@pytest.mark.parametrize("ends", [(0, 0), (0.5, 0.5), (-3, 2), (1e-9, 1e30), (0.98611, 0.98612), (0.02, 0.9), (1, 9)])
def test_every_scale_has_a_few_different_ticks(ends):
    ticks = AxisScale.around(ends).ticks
    assert 2 <= len({label for _, label in ticks}) == len(ticks) <= 8 and all(0 <= at <= 100 for at, _ in ticks)


@pytest.mark.slow
def test_the_page_fits_a_phone_follows_the_dark_theme_and_keeps_text_as_text(workspace, chromium):
    values = [SCRIPT, "猫" * 200, "http://ann:s3cret@host/\udcff"]
    trials = [trial(workspace, each, each[RATE]) for each in grid({"data.root": values, RATE: [0.1, 0.2]})]
    trials.append(trial(workspace, {"data.root": SCRIPT, RATE: 1}, None, "failed", reason=SCRIPT))
    path = page_of(workspace, trials, name=SCRIPT, remarks=[SCRIPT], commands={SCRIPT: SCRIPT * 9}, overrides=[SCRIPT])
    assert "<script" not in path.read_text() and "s3cret" not in path.read_text()
    with browsing(chromium, path.as_uri()) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.title() == SCRIPT and page.evaluate("document.documentElement.scrollWidth") == 390
        brightness = "+getComputedStyle(document.querySelector('section')).backgroundColor.match(/\\d+/)"
        light = page.evaluate(brightness)
        page.emulate_media(color_scheme="dark")
        assert page.evaluate(brightness) < 50 < 200 < light
