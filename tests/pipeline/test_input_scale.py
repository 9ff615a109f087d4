"""Settings that cannot work are refused before training."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from orchestrator.data.kinds.image import Image
from orchestrator.data.new_data import DataSpec
from orchestrator.formats.images import ImageReading, encode_image
from orchestrator.inference.predictor import Predictor
from orchestrator.pipeline import estimates
from tests.data.making import refusal
from tests.inference.making import CONVOLUTIONAL, LINEAR, make_model
from tests.released.spread import plan_of
from tests.support import run_here, write_pipeline

RANDOM = np.random.default_rng(0)
PHOTOS = RANDOM.normal(115, 55, (12, 3, 12, 16)).clip(0, 255).astype(np.uint8)
RESNET = {"preset": "resnet18", "weights": "timm.safetensors"}


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shapes = {"conv1.weight": (64, 3, 7, 7), "layer1.0.conv1.weight": (64, 64, 3, 3)}
    shapes |= {f"bn1.{name}": (64,) for name in ("weight", "bias", "running_mean", "running_var")}
    save_file({name: np.ones(shape, np.float32) for name, shape in shapes.items()}, "timm.safetensors")

    def plan(images=PHOTOS, **sections):
        np.savez("a.npz", data=images, label=np.arange(len(images)) % 3)
        return plan_of(write_pipeline(Path("job.yaml"), {"data": {"train": "a.npz"}, **sections}))

    return plan


@pytest.mark.parametrize(
    "sections",
    [
        {"transform": {"scale": "1/255"}},
        {"transform": {"scale": 1}},
        {"mean": {"kind": "none"}},
        {"mean": {"values": [0.485, 0.456, 0.406]}},
        {"images": PHOTOS / 255, "mean": {"values": 120}},
        {"images": PHOTOS / 255, "mean": {"kind": "none"}},
    ],
    ids=["leftover scale", "no scale", "no mean", "mean for floats", "mean for bytes", "plain floats"],
)
def test_an_input_far_from_what_imagenet_s_weights_expect_is_refused(planned, sections):
    assert "the starting weights expect about 0 and 1" in refusal(planned, network=RESNET, **sections)
    planned(network={"preset": "resnet18"}, **sections)


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"images": PHOTOS // 16},
        {"images": PHOTOS // 16, "mean": {"kind": "channel", "std": True}},
        {"mean": {"kind": "image"}},
        {"mean": {"values": 127.5}, "transform": {"scale": "1/128"}},
        {"images": PHOTOS / 255},
        {"images": PHOTOS * 1.0, "transform": {"scale": 0.017}},
        {"images": PHOTOS / 255, "mean": {"values": 0.45}, "transform": {"scale": 4.4}},
    ],
)
def test_dark_photos_and_other_sound_choices_are_not(planned, sections):
    assert planned(network=RESNET, **sections).start.pretrained.expects


def test_a_preset_s_mean_for_bytes_is_not_taken_from_floats(planned):
    mean = planned(PHOTOS / 255, network={"preset": "resnet18"}).pipeline.mean
    assert (mean.values, mean.std) == (None, True)
    leftover = {"network": {"preset": "resnet18"}, "transform": {"scale": "1/255"}}
    assert "the preset's mean is for values from 0 to 255" in refusal(planned, PHOTOS / 255, **leftover)


def test_a_model_s_own_preparation_is_what_its_weights_expect(planned):
    make_model(transform={"scale": 1 / 255}).save(Path("model"))
    network = {"layers": CONVOLUTIONAL, "weights": "model"}
    assert "`transform.scale: 0.00392157`" in refusal(planned, network=network)
    planned(network=network, transform={"scale": 0.00392157})
    for images, scale in ((PHOTOS / 255, 1 / 255), (PHOTOS / 1, 1)):
        assert "values that span 1" in refusal(planned, images, network=network, transform={"scale": scale})
    planned(PHOTOS / 255, network=network, transform={"scale": 1})


def test_a_caffemodel_under_caffenet_needs_its_scale_stated(planned):
    Path("net.caffemodel").touch()
    network = {"preset": "caffenet", "weights": "net.caffemodel"}
    assert "`transform.scale: 1`" in refusal(planned, network=network)
    assert "`transform.scale: 1`" not in refusal(planned, network=network, transform={"scale": 1})


def test_a_model_of_floats_from_0_to_1_refuses_an_ordinary_image():
    def trained_up_to(largest):
        kind = Image.of(ImageReading(size=(12, 16), depth=32), largest=largest)
        return Predictor(replace(make_model(LINEAR, dtype="float32"), data=DataSpec({"data": kind})))

    file = encode_image(PHOTOS[0], "png")
    for given in (file, PHOTOS[0]):
        assert "trained on floats up to about 1" in refusal(trained_up_to(1).predict, given)
    assert len(trained_up_to(1).predict(PHOTOS[0] / 255)) == 1
    assert len(trained_up_to(255).predict(file)) == 1


def test_batch_norm_must_see_more_than_one_value(planned):
    def network(first, **norm):
        return {"layers": {"first": first, "norm": {"type": "BatchNorm", **norm}, **LINEAR}}

    dense, convolution = (
        {"type": "InnerProduct", "num_output": 4},
        {"type": "Convolution", "num_output": 4, "kernel_size": 1},
    )
    one = {"batch_size": 1, "iter_size": 8}
    assert "`norm` sees one value for each channel in a batch of 1" in refusal(
        planned, network=network(dense), solver=one
    )
    assert "in predicting one sample" in refusal(planned, network=network(dense, use_global_stats=False))
    planned(network=network(convolution), solver=one)
    planned(network=network(dense, use_global_stats=True), solver=one)
    planned(network=network(dense), solver={"batch_size": 2})


def test_the_memory_counts_the_batch_itself_and_one_that_cannot_fit_is_refused_before_any_work(planned):
    plan = planned(network={"layers": LINEAR}, solver={"batch_size": 10**10})
    assert estimates.memory_bytes(plan) > 10**10 * PHOTOS[0].size * 4
    assert "lower `batch_size`" in refusal(run_here, Path("job.yaml"))
    assert not Path("workspace/convert").exists()
