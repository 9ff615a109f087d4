from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from orchestrator.data.columns import ArrayColumn
from orchestrator.errors import InputError
from orchestrator.formats.arrays import MemoryArray
from orchestrator.formats.images import ImageReading
from orchestrator.inference.predictor import Predictor
from tests.inference.making import LINEAR, make_model, picture


def predictor_of(channels=3, depth=8):
    reading = ImageReading(size=(12, 16), channels=channels, depth=depth, whole=True)
    dtype, scale = ("uint8", 1 / 128) if depth == 8 else ("float32", 1 / 30000)
    return Predictor(make_model(LINEAR, (channels, 12, 16), dtype=dtype, reading=reading, transform={"scale": scale}))


@pytest.fixture(scope="module", params=[1, 3])
def predictor(request):
    return predictor_of(request.param)


def same(predictor, given, expected, tolerance=0):
    found, wanted = (predictor.features(each, "fc") for each in (given, expected))
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_an_image_scores_as_its_file(predictor, mode, tmp_path):
    image = Image.fromarray(picture(channels=4)).convert(mode)
    image.save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as opened:
        same(predictor, [image, opened], [tmp_path / "a.png"] * 2)


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "HSV", "LAB", "RGBX", "RGBa", "La", "PA", "I", "F"])
def test_a_mode_that_png_lacks_scores_as_its_colours(predictor, mode):
    usual = {"RGBa": "RGBA", "La": "LA", "PA": "RGBA", "I": "L", "F": "L"}.get(mode, "RGB")
    image = Image.fromarray(picture(channels=4)).convert(usual).convert(mode)
    same(predictor, image, image.convert(usual))


def test_a_photo_is_turned_upright_and_left_as_it_is(predictor, tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(picture()).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as image:
        same(predictor, pd.Series([image, image.convert("RGB")]), [tmp_path / "a.jpg"] * 2, 0.02)
        assert image.size == (37, 23) and image.getexif()[0x0112] == 6


def test_a_frame_gives_its_column_of_pictures_or_paths(predictor, tmp_path):
    images, paths = [Image.fromarray(picture(seed=seed)) for seed in (1, 2)], [tmp_path / "1.png", tmp_path / "2.png"]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    for cells in (images, paths):
        same(predictor, pd.DataFrame({"age": [3.5, 4], "photo": cells, "label": ["cat", "dog"]}), paths)


def test_deep_images_keep_their_values(tmp_path):
    values = picture(dtype=np.uint16)[..., 0]
    Image.fromarray(values).save(tmp_path / "a.png")
    images = [Image.fromarray(values.astype(dtype)) for dtype in ("<u2", ">u2", "i4")]
    same(predictor_of(1, 16), images, [tmp_path / "a.png"] * 3)
    Image.fromarray(floats := values.astype(np.float32) - 0.5).save(tmp_path / "a.tif")
    same(predictor_of(1, 32), Image.fromarray(floats), tmp_path / "a.tif")


def test_an_image_that_has_no_pixels_is_named(predictor, tmp_path):
    (sound := Image.fromarray(picture())).save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as closed:
        pass
    given = [closed, sound, Image.new("RGB", (0, 0)), Image.new("F", (0, 0))]
    assert predictor.predict(given, on_error="skip").inputs == ["inputs[1]"]
    with pytest.raises(InputError, match=r"inputs\[0\]: .*closed"):
        predictor.predict(given)


@pytest.mark.parametrize("white", [True, np.uint8(255)])
def test_a_mask_scores_alike_as_booleans_and_as_a_picture(white):
    masks = np.random.default_rng(0).random((4, 12, 16)) > 0.5
    model = make_model(LINEAR, (1, 12, 16), reading=ImageReading(size=(12, 16), channels=1, whole=True))
    kind, column = model.data.kind, ArrayColumn(MemoryArray(masks * white, "masks"), is_input=True)
    kinds = {"data": kind.model_copy(update=kind.fit(column, np.arange(4)))}
    predictor = Predictor(replace(model, data=replace(model.data, kinds=kinds)))
    same(predictor, [*map(Image.fromarray, masks)], masks * white)
    same(predictor, masks, masks * white)
    same(predictor, pd.DataFrame({"e": list(masks * white), "label": 0}), masks * white)
    if white is True:
        with pytest.raises(InputError, match="reach 255, and the model was trained on masks of 0 and 1"):
            predictor.predict(Image.fromarray(masks[0]).convert("L"))
