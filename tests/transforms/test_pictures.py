"""A label that is a picture moves with its image."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orchestrator
from orchestrator.inference.feed import graph_inputs
from orchestrator.inference.model import Model
from orchestrator.pipeline.evaluation import score_data
from orchestrator.randomness import Randomness
from orchestrator.tf import tf
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.pictures import pictures_among
from orchestrator.transforms.preprocessing import Preprocessing
from orchestrator.workspace.observer import Observer
from tests.data.making import refusal
from tests.inference.making import LINEAR
from tests.released.spread import plan_of
from tests.support import write_pipeline

IMAGES = np.random.default_rng(0).integers(1, 9, (6, 1, 10, 12)).astype(np.float32)
MOVES = st.fixed_dictionaries(
    {},
    optional={
        "crop_size": st.integers(5, 10),
        "mirror": st.just(True),
        "vertical_flip": st.just(True),
        "pad": st.integers(1, 3),
        "rotate": st.floats(1, 180),
        "resized_crop": st.floats(0.2, 1),
    },
)


def moved(options, label, training=True, **keys):
    pictures = pictures_among({"data": IMAGES.shape[1:], "label": label.shape[1:]}, IMAGES.shape[1:], options)
    preprocessing = Preprocessing(options, IMAGES.shape[1:], "float32", pictures=pictures, **keys)
    randomness = Randomness(3, tf.constant(5, tf.int64)) if training else None
    inputs = graph_inputs({"data": tf.constant(IMAGES), "label": tf.constant(label)}, preprocessing, randomness)
    return inputs["data"].numpy()[..., 0], inputs["label"].numpy()


@settings(max_examples=40)
@given(MOVES, st.booleans())
def test_amounts_are_where_the_image_has_them_and_blank_outside_it(moves, training):
    image, label = moved(TransformOptions(**moves), IMAGES, training, blends_label=True, ignored_label=np.nan)
    known = ~np.isnan(label[..., 0])
    np.testing.assert_allclose(label[..., 0][known], image[known], atol=0.02)
    assert not known[image == 0].any() and known.mean() > 0.2


@settings(max_examples=40)
@given(MOVES, st.sampled_from([None, 255]))
def test_classes_are_never_blended(moves, ignored):
    image, label = moved(TransformOptions(**moves), IMAGES[:, 0], ignored_label=ignored)
    assert set(np.unique(label)) <= {*range(1, 9), ignored}
    if not moves.keys() & {"rotate", "resized_crop"}:
        np.testing.assert_array_equal(label[image > 0], image[image > 0])
        assert ignored is None or (label[image == 0] == ignored).all()


def test_a_picture_of_another_size_is_flipped_and_its_crop_refused():
    doubled = IMAGES[:, 0].repeat(2, axis=1).repeat(2, axis=2)
    image, label = moved(TransformOptions(mirror=True, vertical_flip=True), doubled)
    np.testing.assert_array_equal(label[:, ::2, ::2], image)
    assert (label != doubled).any()
    assert "which part of the label `crop_size`" in refusal(moved, TransformOptions(crop_size=8), doubled)


def test_a_small_grid_is_flipped_and_a_picture_in_another_layout_refused():
    mirror, image = TransformOptions(mirror=True), (3, 8, 8)
    assert pictures_among({"data": image, "label": (1, 4, 4)}, image, mirror) == {"label": (1, 4, 4)}
    for label in ((8, 8, 1), (64,), (192, 1, 1)):
        fields = {"data": image, "label": label}
        assert "store it as channels × 8 × 8" in refusal(pictures_among, fields, image, mirror)
        assert not pictures_among(fields, image, TransformOptions())


def test_a_table_of_points_is_no_picture():
    points = IMAGES[:, 0, :, :2]
    np.testing.assert_array_equal(moved(TransformOptions(mirror=True, crop_size=8), points)[1], points)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(images, labels, **sections):
        np.savez("a.npz", data=images, label=labels)
        sections["data"] = {"train": "a.npz", "task": "regress", **sections.get("data", {})}
        return write_pipeline(Path("job.yaml"), sections)

    return write


@pytest.mark.parametrize("task", ["regress", "classify"])
def test_a_preset_moves_no_pixels_under_labels_that_may_be_positions_unless_the_file_asks(job, task):
    images, labels = (
        np.random.default_rng(0).integers(0, 255, (12, 3, 8, 8), np.uint8),
        np.arange(24).reshape(12, 2) % 3,
    )

    def planned(**transform):
        plan = plan_of(job(images, labels, data={"task": task}, network={"preset": "resnet18"}, transform=transform))
        return plan.pipeline.convert.resize, plan.pipeline.transform.crop_size, plan.pipeline.transform.mirror

    assert planned() == ((224, 224), 0, False)
    assert planned(mirror=True) == ((224, 224), 0, True)
    assert planned(crop_size=200) == ((256, 256), 200, False)


def test_a_preset_s_crop_stays_only_where_it_moves_nothing(job):
    images, labels = np.random.default_rng(0).integers(0, 255, (12, 3, 8, 8), np.uint8), np.arange(12.0)
    network = {"preset": "resnet18"}
    assert plan_of(job(images, labels, network=network, convert={"resize": 224})).pipeline.transform.crop_size == 224
    network["layers"] = {"fc": {"num_output": 1}, "loss": {"type": "EuclideanLoss", "input": ["fc", "label"]}}
    assert not plan_of(job(images, labels, network=network, data={"task": "custom"})).pipeline.transform.moves_pixels


def test_conversion_may_not_crop_an_image_away_from_its_label(job):
    pipeline = job(IMAGES, IMAGES, convert={"resize": 8, "fit": "crop"}, network={"layers": LINEAR})
    assert "`fit: crop` changes what the image shows" in refusal(plan_of, pipeline)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regress", "custom"])
def test_a_rule_for_each_pixel_is_learned_under_crops_and_flips(job, task):
    images = np.random.default_rng(0).choice(np.float32([-1, 1]), (40, 1, 20, 20))
    layers = {"conv": {"type": "Convolution", "num_output": 1 if task == "regress" else 2, "kernel_size": 1}}
    layers |= {"loss": {"type": "SoftmaxWithLoss", "ignore_label": 255}} if task == "custom" else {}
    transform = {"crop_size": 12, "mirror": True, "vertical_flip": True, "pad": 3}
    sections = {"transform": transform, "network": {"layers": layers}, "solver": {"max_iter": 100, "base_lr": 0.1}}
    labels = 2 * images if task == "regress" else (images[:, 0] > 0).astype(np.uint8)
    summary = orchestrator.run(job(images, labels, data={"task": task}, **sections))
    assert summary.metrics["val/loss"] < 0.02

    scored = score_data(Model.load(Path(summary.stages["export"].path)), Path("a.npz"), {}, Observer())
    assert scored.metrics["loss"] < 0.02
