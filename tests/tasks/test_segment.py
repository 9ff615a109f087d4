"""A mask's way into the network and back, its loss and its metrics."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import accuracy_score, f1_score, jaccard_score

from orchestrator.data.kinds.image import Image as ImageKind
from orchestrator.data.masks.legend import IGNORED, Legend
from orchestrator.formats.images import ImageReading
from orchestrator.formats.masks import Ink
from orchestrator.inference.feed import graph_inputs
from orchestrator.labels import LabelMap
from orchestrator.network.build import build_network
from orchestrator.network.executor import run_graph
from orchestrator.network.options import NetworkOptions
from orchestrator.randomness import Randomness
from orchestrator.tasks.task import added_up, task_of
from orchestrator.tf import tf
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.preprocessing import Preprocessing
from tests.data.making import refusal

SIDES = st.integers(8, 40)
FITS = st.sampled_from(["squash", "crop", "pad"])


def segmenting(classes, size=(8, 8), fit="squash"):
    """Each class's value is its index."""
    inks, names = list(map(Ink, range(classes))), tuple(map(str, range(classes)))
    legend = Legend(inks=[(ink, ink.value) for ink in inks], written=inks).model_dump(mode="json")
    labels = LabelMap(task="segment", labels=names, names=names, learned={"legend": legend, "usual_size": size})
    image = ImageKind.of(ImageReading(size=size, fit=fit, depth=32))
    return task_of(labels).beside(image), image


def as_file(pixels):
    Image.fromarray(pixels).save(content := io.BytesIO(), "png")
    return content.getvalue()


@settings(max_examples=60)
@given(
    own=st.tuples(SIDES, SIDES),
    size=st.tuples(SIDES, SIDES),
    fit=FITS,
    moves=st.fixed_dictionaries(
        {"mirror": st.booleans(), "vertical_flip": st.booleans()},
        optional={
            "crop_size": st.integers(5, 8),
            "pad": st.integers(1, 4),
            "rotate": st.floats(1, 180),
            "resized_crop": st.floats(0.2, 1),
        },
    ),
    seed=st.integers(0, 99),
)
def test_no_resize_crop_pad_or_rotation_makes_a_value_or_parts_a_mask_from_its_image(own, size, fit, moves, seed):
    """The image's channels are each pixel's row, its column, and 1. One mask holds the rows, and one the columns."""
    task, image = segmenting(200, size, fit)
    places = np.indices(own)
    stored = image.decode(np.float32([*places, np.ones(own)]))
    preprocessing = Preprocessing(
        TransformOptions(**moves), stored.shape, "float32", pictures={"label": (1, *size)}, ignored_label=IGNORED
    )
    for axis, place in enumerate(places):
        mask = task.label_kind().decode(as_file(np.uint8(5 * place)))
        np.testing.assert_array_equal(mask[0] == IGNORED, stored[2] == 0)
        batch = {"data": tf.constant([stored] * 3), "label": tf.constant([mask] * 3)}
        moved = graph_inputs(batch, preprocessing, Randomness(seed, tf.constant(seed, tf.int64)))
        pixels, labels = moved["data"].numpy(), moved["label"].numpy()[..., 0]
        assert set(np.unique(labels)) <= {*np.unique(5 * place), IGNORED}
        is_inside, is_padding = pixels[..., 2] > 0.9999, pixels[..., 2] < 0.0001
        assert (labels[is_padding] == IGNORED).all() and (labels[is_inside] != IGNORED).all()
        # Picking is off by up to half a pixel: of the file, and then of the stored image if that is turned or resized.
        shrunk = 1.15 * max(np.divide(own, size)) * bool({"rotate", "resized_crop"} & moves.keys())
        assert np.abs(labels / 5 - pixels[..., axis])[is_inside].max(initial=0) <= 0.51 + shrunk / 2


@given(own=st.tuples(SIDES, SIDES), fit=st.sampled_from(["squash", "pad"]), seed=st.integers(0, 99))
def test_a_prediction_goes_back_to_where_its_mask_was(own, fit, seed):
    task, _ = segmenting(4, (200, 240), fit)
    mask = np.random.default_rng(seed).integers(0, 4, own).astype(np.uint8)
    scores = np.float32(task.label_kind().decode(mask) == np.arange(4)[:, None, None])
    np.testing.assert_array_equal(task.painter.classes(scores, own), mask)


@pytest.mark.parametrize("batch", [1, 4])
def test_the_metrics_are_scikit_learns_over_all_pixels_at_the_masks_own_sizes(batch):
    (task, _), random = segmenting(5), np.random.default_rng(0)
    logits = random.normal(size=(7, 5, 8, 8)) - np.array([0, 0, 0, 0, 99])[:, None, None]  # No pixel is of the last.
    scores = np.float32(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True))
    masks = [random.choice(np.uint8([0, 1, 2, IGNORED]), random.integers(3, 30, 2)) for _ in scores]
    masks[2][:] = IGNORED
    parts = (slice(at, at + batch) for at in range(0, 7, batch))
    counts = added_up(task.count(*task.compared(scores[own], scores[own], lambda own=own: masks[own])) for own in parts)

    enlarged = (tf.image.resize(own.transpose(1, 2, 0), mask.shape) for own, mask in zip(scores, masks, strict=True))
    said, true = np.concatenate([np.argmax(own, 2).ravel() for own in enlarged]), np.concatenate(masks, axis=None)
    pair = true[true != IGNORED], said[true != IGNORED]
    expected = {"miou": jaccard_score(*pair, average="macro"), "dice": f1_score(*pair, average="macro")}
    assert task.conclude(counts) == pytest.approx(expected | {"pixel_accuracy": accuracy_score(*pair)})
    each = {f"iou/{index}": iou for index, iou in enumerate(jaccard_score(*pair, average=None))}
    assert task.details(counts) == pytest.approx(each) and len(each) == 4


def built(layers, classes=2, size=(8, 8)):
    return build_network(NetworkOptions(layers=layers), {"data": (classes, *size)}, segmenting(classes, size)[0], 2)


def loss_and_gradient(scores, labels):
    layers = {"scale": {"type": "Scale"}}
    network, scores = built(layers, size=labels.shape[1:]), tf.constant(scores, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(scores)
        inputs = {"data": scores, "label": np.float32(labels[..., None])}
        loss = run_graph(network.train, dict.fromkeys(network.parameters, tf.ones(2)), inputs).blob("loss")
    return float(loss), tape.gradient(loss, scores).numpy()


def test_masks_that_are_all_ignored_give_no_nan_and_change_nothing():
    random = np.random.default_rng(0)
    scores, labels = random.normal(size=(2, 8, 8, 2)), random.integers(0, 2, (2, 8, 8))
    labels[1] = IGNORED
    loss, gradient = loss_and_gradient(scores, labels)
    assert loss == pytest.approx(loss_and_gradient(scores[:1], labels[:1])[0]) and not gradient[1].any()
    loss, gradient = loss_and_gradient(scores[1:], labels[1:])
    assert loss == 0 and not gradient.any()


def test_missing_a_small_class_costs_much():
    labels = np.zeros((1, 100, 100), int)
    labels[0, :3, :3] = 1
    found, missed = (loss_and_gradient(10 * np.eye(2)[said], labels)[0] for said in (labels, 0 * labels))
    assert found < 0.05 and missed > 0.5  # The cross-entropy alone would be 0.009.


def test_scores_must_lie_over_the_mask():
    def convolution(**keys):
        return {"score": {"type": "Convolution", "num_output": "classes", **keys}}

    assert built(convolution(kernel_size=4, stride=4)).deploy.shapes["prob"] == (2, 8, 8)
    assert "do not lie over the masks' 8×8" in refusal(built, convolution(kernel_size=3))
    assert "preset: unet" in refusal(built, {"fc": {"type": "InnerProduct", "num_output": "classes"}})
    assert "each of 3 classes" in refusal(built, convolution(kernel_size=1, num_output=2), 3)
