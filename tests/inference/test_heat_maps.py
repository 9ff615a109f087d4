"""Networks that are wired to look for a bright or a dark patch, and whether their heat maps find it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from orchestrator.cli.model_commands import predict
from orchestrator.errors import InputError
from orchestrator.formats.images import ImageReading
from orchestrator.inference.deployed import Deployed
from orchestrator.labels import LabelMap
from tests.inference.making import FULLY_CONVOLUTIONAL, LINEAR, make_model, write_picture

PATCHES = LabelMap(task="classify", labels=("bright", "dark"), names=("bright", "dark"))
FIND = {"find": {"type": "Convolution", "num_output": 2, "kernel_size": 3}, "relu": {"type": "ReLU"}}
AVERAGE = {"type": "Pooling", "pool": "AVE", "global_pooling": True}
TOKENS = {
    "find": {"type": "Convolution", "num_output": 2, "kernel_size": 3, "stride": 3},
    "relu": {"type": "ReLU"},
    "tokens": {"type": "Tokens", "grid": 16},
    "attn": {"type": "Attention", "num_heads": 1},
}
NETWORKS = {
    "pooled": FIND | {"pool": AVERAGE},
    "coarse": FIND | {"coarse": {"type": "Pooling", "pool": "MAX", "kernel_size": 16, "stride": 16}},
    "mean token": TOKENS
    | {"sum": {"type": "Eltwise", "input": ["tokens", "attn"]}, "pool": {"type": "TokenPooling", "pool": "AVE"}},
    "class token": TOKENS | {"pool": {"type": "TokenPooling", "pool": "CLASS"}},
}


def wired(name="pooled", labels=PATCHES, shape=(1, 48, 48), **more):
    """The first channel is above 0 where it is bright, the second where it is dark, and each class sums its own."""
    model = make_model(NETWORKS[name] | LINEAR, shape, labels, mean=np.full((shape[0], 1, 1), 128, np.float32), **more)
    weights = {key: np.zeros_like(values) for key, values in model.weights.items()}
    weights["find/weight"] += np.float32([1, -1])[:, None, None, None] / weights["find/weight"][0].size
    weights["find/bias"] -= 0.4
    weights["fc/weight"] += (
        np.eye(2).repeat(weights["fc/weight"].shape[1] // 2, axis=1)[: len(weights["fc/weight"])] * 50
    )
    if "attn/weight" in weights:
        weights["attn/weight"][4:] = np.tile(np.eye(2), (2, 1))  # Values pass through, and every token is heeded alike.
    return replace(model, weights=weights)


def patched(*patches, size=(48, 48), side=8):
    pixels = np.random.default_rng(0).integers(108, 148, size, np.uint8)
    for level, top, left in patches:
        pixels[top : top + side, left : left + side] = level
    return pixels


def is_hottest_in(heat, top, left, side=8):
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    return top <= row < top + side and left <= column < left + side


@pytest.mark.parametrize("name", NETWORKS)
def test_the_map_finds_what_speaks_for_the_answer_and_not_what_speaks_against_it(name):
    images = np.stack([patched((255, 4, 36), (50, 30, 8)), patched((205, 4, 36), (0, 30, 8))])[:, None]
    deployed = Deployed(wired(name))
    assert deployed.run(images, [deployed.output])[0].argmax(axis=1).tolist() == [0, 1]
    bright, dark = deployed.heat({"data": images})
    assert is_hottest_in(bright, 4, 36) and is_hottest_in(dark, 30, 8)
    assert bright.max() == 1 and bright[24:].max() < 0.05


def test_a_crop_leaves_the_map_in_its_place():
    (heat,) = Deployed(wired(transform={"crop_size": 32})).heat({"data": patched((255, 10, 28))[None, None]})
    assert heat.shape == (48, 48) and is_hottest_in(heat, 10, 28) and not heat[:8].any()


@pytest.mark.parametrize(
    "labels", [LabelMap(task="regress", shape=(1,)), LabelMap(task="multilabel", names=("a", "b"), shape=(2,))]
)
def test_other_tasks_have_maps_too(labels):
    assert is_hottest_in(Deployed(wired(labels=labels)).heat({"data": patched((255, 30, 8))[None, None]})[0], 30, 8)


@pytest.fixture
def explain(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(model, *inputs, into="maps"):
        model.save(tmp_path / "model")
        predict("model", list(map(Path, inputs)), explain=into and Path(into))
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("fit", ["squash", "crop", "pad"])
def test_the_file_has_the_image_s_own_size_and_is_red_on_the_patch(explain, fit):
    photo = patched((255, 30, 220), size=(240, 360), side=50)
    write_picture(Path("in/a.png"), np.dstack([photo] * 3))
    model = wired(shape=(3, 48, 48), reading=ImageReading(size=(48, 48), fit=fit))
    model.weights["find/weight"][1] = 0  # The padding is dark.
    assert explain(model, "in") == explain(model, "in", into=None)
    drawn = np.asarray(Image.open("maps/a.png")).astype(int)
    assert drawn.shape == (240, 360, 3) and is_hottest_in(drawn[..., 0] - drawn[..., 1], 30, 220, 50)
    assert (drawn[140:] == photo[140:, :, None]).all()


def test_every_input_gets_a_file_of_its_own_and_no_one_s_picture_is_replaced(explain):
    for name in ("in/cat/1.png", "in/dog/1.png", "in/dog/1.bmp", "in/dog/A.png", "in/eel/a.png"):
        write_picture(Path(name), np.dstack([patched()] * 3))
    np.save("batch.npy", np.stack([patched(), patched()])[:, None])
    for _ in range(2):
        explain(wired(), "in", "batch.npy")
        stems = {path.stem for path in Path("maps").iterdir()}
        assert stems == {"1", "dog_1", "in_dog_1", "A", "eel_a", "batch.npy[0]", "batch.npy[1]"}
    assert Image.open("maps/eel_a.png").info["Source"] == "in/eel/a.png"
    with pytest.raises(InputError, match="pictures that are not heat maps"):
        explain(wired(), "in/dog", into="in/cat")
    for given, into in (("in", "in/maps"), ("maps", "maps"), ("maps/1.png", "maps")):
        with pytest.raises(InputError, match="among the inputs"):
            explain(wired(), given, into=into)


@pytest.mark.parametrize(
    ("layers", "shape", "labels"),
    [(LINEAR, (4,), PATCHES), (FULLY_CONVOLUTIONAL, (1, 8, 8), LabelMap(task="regress", shape=(1, 8, 8)))],
)
def test_a_model_without_a_few_answers_for_an_image_is_refused(layers, shape, labels):
    with pytest.raises(InputError, match="heat maps are for a model that"):
        Deployed(make_model(layers, shape, labels)).require_heat_maps()
