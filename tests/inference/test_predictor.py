import itertools
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

from orchestrator.errors import InputError
from orchestrator.formats.images import ImageReading
from orchestrator.inference.predictor import Predictor
from orchestrator.labels import LabelMap
from orchestrator.network.build import build_network
from orchestrator.network.options import NetworkOptions
from orchestrator.network.weights import initial_weights
from orchestrator.tasks.task import task_of
from tests.inference.making import FULLY_CONVOLUTIONAL, LINEAR, PETS, make_model, picture, write_picture


def close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def linear(model, values):
    weight, bias = model.weights.values()
    return values.reshape(len(values), -1) @ weight.T + bias


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def predictor():
    return Predictor(make_model(transform={"crop_size": 9}))


def test_a_file_is_resized_cropped_and_centred_in_bgr(tmp_path):
    model = make_model(LINEAR, transform={"crop_size": 9, "mirror": True})
    bgr = cv2.resize(picture()[..., ::-1], (16, 12)).transpose(2, 0, 1)
    expected = softmax(linear(model, (bgr - model.preprocessing.mean)[None, :, 1:10, 3:12] / 128))
    path = write_picture(tmp_path / "a.png", picture())
    (prediction,) = Predictor(model).predict(path)
    close(prediction.scores, expected[0])
    assert (prediction.input, prediction.label) == (str(path), PETS.names[expected.argmax()])


def test_every_way_of_giving_the_same_pictures_gives_the_same_scores(predictor, tmp_path):
    batch = np.stack([picture(seed=seed) for seed in range(2)])
    paths = [write_picture(tmp_path / "photos" / f"{index}.png", rgb) for index, rgb in enumerate(batch)]
    (tmp_path / "list.txt").write_text("photos/0.png\nphotos/1.png\n")
    np.save(tmp_path / "batch.npy", batch)
    np.savez(tmp_path / "batch.npz", data=batch.transpose(0, 3, 1, 2))
    expected = predictor.predict(paths).scores
    assert np.abs(expected[0] - expected[1]).max() > 1e-3
    for given in (
        *(tmp_path / name for name in ("photos", "list.txt", "batch.npy", "batch.npz")),
        map(str, paths),
        pd.Series([str(path) for path in paths]),
        [path.read_bytes() for path in paths],
        [paths[0], batch[1]],
        batch,
        batch.transpose(0, 3, 1, 2),
        batch.astype(np.float64),
        batch.tolist(),
        np.pad(batch, [(0, 0)] * 3 + [(0, 1)], constant_values=255),
    ):
        close(predictor.predict(given).scores, expected)


def test_a_grey_model_takes_grey_and_colour_arrays_singly_or_in_batches():
    predictor = Predictor(make_model(shape=(1, 12, 16)))
    for size in ((12, 16), (20, 30)):
        grey = picture(*size, channels=1)[..., 0]
        expected = predictor.predict(cv2.imencode(".png", grey)[1].tobytes()).scores
        for one in (grey, grey[None], grey[..., None], grey[None, None], np.dstack([grey] * 3)):
            close(predictor.predict(one).scores, expected)
        close(predictor.predict(np.stack([grey] * 5)).scores, expected.repeat(5, axis=0))


def test_arrays_are_read_in_the_colour_order_that_was_trained_on():
    rgb, bgr = (Predictor(make_model(data={"colour": colour})) for colour in ("rgb", "bgr"))
    close(bgr.predict(picture()[..., ::-1]).scores, rgb.predict(picture()).scores)


def test_sixteen_bits_are_kept(tmp_path):
    reading = ImageReading(size=(12, 16), channels=1, depth=16)
    model = make_model(LINEAR, (1, 12, 16), dtype="float32", reading=reading, mean=None)
    faint = picture(12, 16, 1).astype(np.uint16)
    for given in (write_picture(tmp_path / "faint.png", faint), faint):
        close(Predictor(model).predict(given).scores, softmax(linear(model, faint[None] / 128)))


def test_five_channels_come_as_arrays_and_not_as_files(tmp_path):
    model = make_model(LINEAR, (5, 4, 6), dtype="float32", mean=None, std=np.arange(1, 6, dtype=np.float32))
    batch = np.random.default_rng(0).normal(0, 100, (2, 5, 4, 6))
    expected = softmax(linear(model, batch / np.arange(1, 6)[:, None, None] / 128))
    predictor = Predictor(model)
    close(predictor.predict(batch).scores, expected)
    close(predictor.predict(batch.transpose(0, 2, 3, 1)).scores, expected)
    with pytest.raises(InputError, match="takes 5×4×6 values, which an image file cannot give"):
        predictor.predict(write_picture(tmp_path / "a.png", picture()))
    with pytest.raises(InputError, match="this sample is 5×8×8, and the model takes 5×4×6"):
        predictor.predict(np.zeros((5, 8, 8)))


@pytest.mark.parametrize("shape", [(4,), (4, 1, 1), (3, 1, 1), (1, 1, 4)])
def test_vectors_regress_to_numbers(shape):
    model = make_model(LINEAR, shape, LabelMap(task="regress", shape=(2,)), dtype="float32", mean=None)
    rows = np.arange(5 * np.prod(shape)).reshape(5, -1)
    predictor = Predictor(model)
    close(predictor.predict(rows.reshape(5, *shape)).labels, linear(model, rows / 128))
    close(predictor.predict(pd.DataFrame(rows)).labels, linear(model, rows / 128))
    close(predictor.predict(rows[0].tolist()).scores, linear(model, rows[:1] / 128))


def test_multilabel_and_several_labels_give_lists_of_names():
    tags = Predictor(make_model(labels=PETS.model_copy(update={"task": "multilabel", "shape": (3,)}))).predict(
        picture()
    )
    assert tags.labels == [list(itertools.compress(PETS.names, tags.scores[0] > 0.5))]
    captcha = Predictor(make_model(labels=PETS.model_copy(update={"shape": (4,)}))).predict(picture())
    assert captcha.scores.shape == (1, 3, 4)
    assert captcha.labels == [[PETS.names[index] for index in captcha.scores[0].argmax(axis=0)]]


@pytest.mark.parametrize("ending", ["Softmax", "HingeLoss"])
def test_a_net_with_its_own_ending_is_a_classifier_of_its_indices(ending):
    layers = {"fc": {"type": "InnerProduct", "num_output": 4}, "end": {"type": ending}}
    predictor = Predictor(make_model(layers, labels=LabelMap(task="custom")))
    (prediction,) = predictor.predict(picture())
    assert (predictor.classes, prediction.label) == (["0", "1", "2", "3"], str(prediction.scores.argmax()))


def test_all_unreadable_inputs_are_raised_together_or_skipped(predictor, tmp_path):
    (tmp_path / "junk.png").write_text("junk")
    np.save(tmp_path / "objects.npy", np.array([{}]))
    good = write_picture(tmp_path / "good.png", picture())
    given = [tmp_path / "junk.png", good, tmp_path / "absent.png", tmp_path / "objects.npy", good]
    with pytest.raises(InputError, match=r"(?s)junk\.png: .*absent\.png.*objects\.npy: .*never loaded"):
        predictor.predict(given)
    predictions = predictor.predict(given, on_error="skip")
    assert (predictions.inputs, len(predictions.skipped)) == ([str(good)] * 2, 3)
    assert predictor.predict([]).scores.shape == (0, 3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (picture() / 255, "trained on bytes from 0 to 255"),
        (picture() - 128.0, "go from -128 to 126"),
        (np.full((12, 16, 3), np.nan), "NaN"),
        (np.zeros(7), r"has the shape \(7,\), and the model takes images of 12×16"),
        (np.zeros((0, 3, 12, 16)), "empty"),
        ([[1, 2], [3]], "rows differ in length"),
        (7, "int cannot be predicted"),
    ],
)
def test_a_doubtful_array_is_explained(predictor, given, message):
    with pytest.raises(InputError, match=message):
        predictor.predict(given)


def test_an_endless_stream_is_predicted_as_it_comes(predictor):
    taken = itertools.count()
    endless = (picture(12, 16) for _ in taken)
    assert next(predictor.stream(endless, pytest.fail)).inputs[:2] == ["inputs[0][0]", "inputs[1][0]"]
    assert next(taken) < 5000


def test_features_have_channels_first_and_a_wrong_layer_gets_the_nearest_name(predictor):
    assert predictor.features([picture()] * 2, "conv").shape == (2, 4, 7, 7)
    close(softmax(predictor.features(picture(), "fc")), predictor.predict(picture()).scores)
    with pytest.raises(InputError, match="did you mean `conv`"):
        predictor.features(picture(), "conv1")


def test_an_image_to_image_net_keeps_the_size_of_an_array():
    labels = LabelMap(task="regress", shape=(1, 12, 16))
    predictor = Predictor(make_model(FULLY_CONVOLUTIONAL, labels=labels, mean=np.float32([[[9]], [[99]], [[199]]])))
    large, small = predictor.predict(picture(30, 41)).scores, predictor.predict(picture(30, 41)[:12, :16]).scores
    assert large.shape == (1, 1, 30, 41)
    close(large[..., :11, :15], small[..., :11, :15])
    with pytest.raises(InputError, match="predict inputs of different sizes separately"):
        predictor.predict([picture(30, 41), picture(12, 16)])


def test_arrays_can_be_fed_as_they_are_at_any_size_that_the_net_allows():
    predictor = Predictor(make_model(), arrays_as_they_are=True)
    values = np.random.default_rng(0).normal(size=(2, 3, 12, 16)).astype(np.float32)
    close(predictor.features(values, "data"), values)
    assert predictor.predict(np.zeros((3, 13, 17))).scores.shape == (1, 3)  # Pooling rounds to the same size.
    with pytest.raises(InputError, match=r"inputs\[0\]: the network cannot take 3×30×30: layer `fc`"):
        predictor.predict(np.zeros((3, 30, 30)))


def test_a_net_with_two_inputs_takes_an_array_for_each(tmp_path):
    layers = {"both": {"type": "Concat", "input": ["data", "age"]}, **LINEAR}
    network = build_network(NetworkOptions(layers=layers), {"data": (4,), "age": (1,)}, task_of(PETS), 4)
    model = replace(make_model(LINEAR, (4,), dtype="float32"), network=network, weights=initial_weights(network, 0))
    data, age = np.arange(8).reshape(2, 4), np.float32([[0.5], [2]])
    np.savez(tmp_path / "people.npz", data=data, age=age)
    predictor = Predictor(model)
    close(predictor.predict(tmp_path / "people.npz").scores, softmax(linear(model, np.hstack([data / 128, age]))))
    with pytest.raises(InputError, match="this network reads data, age"):
        predictor.predict(data)
