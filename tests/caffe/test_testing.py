"""caffe test and caffe time."""

import re
from pathlib import Path

import pytest

from tests.caffe.projects import edit, write_project, write_store, write_weights

pytestmark = pytest.mark.slow

TEST = "test -model net.prototxt -weights start.caffemodel"


def figures(log):
    found = re.findall(r"caffe\.cpp:\d+\] (.*?)(?: =|:) ([-\d.e]+)(?: \(\* .* loss\))?$", log, re.MULTILINE)
    return [name for name, _ in found], [float(value) for _, value in found]


@pytest.fixture
def ten_samples():
    write_project()
    write_weights()
    write_store("ten", [0, 1, 2, 2, 1] * 2)
    edit("net.prototxt", "test_db", "ten")


def test_iterations_wrap_around_and_print_every_output_as_caffe_does(ours, real, ten_samples):
    with Path("net.prototxt").open("a") as net:
        net.write('layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" include { stage: "more" } }')
    command = f"{TEST} -iterations 4 -stage more"
    (names, values), (their_names, their_values) = figures(ours(command)), figures(real(f"caffe {command}"))
    assert names == [name for name in their_names if name != "Initial loss"]
    assert len(names) == 5 * 14 + 1
    assert values == pytest.approx(their_values, rel=1e-4)


def test_without_iterations_each_sample_counts_once_and_is_not_mirrored(ours, real, ten_samples):
    exact = figures(real(f"caffe {TEST} -iterations 5"))[1][-3:]
    edit("net.prototxt", "scale: 0.01", "scale: 0.01 mirror: true")
    assert figures(ours(TEST))[1][-3:] == pytest.approx(exact, rel=1e-4)
    assert figures(ours(f"{TEST} -iterations 5"))[1][-1] != pytest.approx(exact[-1], rel=1e-4)


@pytest.mark.parametrize("deploy", [False, True])
def test_time_prints_caffes_summary(ours, samples, deploy):
    write_project()
    model = samples / "mtcnn" / "det1.prototxt" if deploy else "net.prototxt"
    log = ours(f"time -model {model} -iterations 3 -phase {'TEST' if deploy else 'TRAIN'}")
    times = dict(re.findall(r"\] ([A-Za-z -]+): ([\d.e-]+) ms\.", log))
    assert list(times) == ["Average Forward pass", "Average Backward pass", "Average Forward-Backward", "Total Time"]
    assert float(times["Total Time"]) == pytest.approx(3 * float(times["Average Forward-Backward"]), rel=1e-3)
    assert log.count("forward-backward time") == 3
