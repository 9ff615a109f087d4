import itertools
import subprocess

import numpy as np
import pytest

from orchestrator.randomness import Randomness
from orchestrator.tf import tf
from orchestrator.transforms.options import TransformOptions
from orchestrator.transforms.preprocessing import Preprocessing

SHAPE = (3, 7, 10)
IMAGE = np.random.default_rng(0).integers(1, 256, SHAPE, dtype=np.uint8)
MEAN = np.random.default_rng(1).uniform(0, 255, SHAPE).astype(np.float32)
AUGMENTATIONS = {
    "crop_size": 6,
    "mirror": True,
    "pad": 2,
    "resized_crop": 0.3,
    "vertical_flip": True,
    "rotate": 20,
    "colour_jitter": 0.4,
    "cutout": 3,
}


def preprocessing(image=IMAGE, mean=None, std=None, **options):
    return Preprocessing(TransformOptions(**options), image.shape, image.dtype.name, mean, std)


def validated(image=IMAGE, **settings):
    return preprocessing(image, **settings).apply(image[None]).numpy()[0].transpose(2, 0, 1)


def trained(count, image=IMAGE, seed=0, position=0, **settings):
    batch = np.repeat(image[None], count, axis=0)
    result = preprocessing(image, **settings).apply(batch, Randomness(seed, tf.constant(position, tf.int64)))
    return result.numpy().transpose(0, 3, 1, 2)


def windows(image, height, width):
    corners = itertools.product(range(image.shape[1] - height + 1), range(image.shape[2] - width + 1))
    return [image[:, top : top + height, left : left + width] for top, left in corners]


def distinct(images):
    return {np.ascontiguousarray(image, np.float32).tobytes() for image in images}


def test_validation_crops_the_image_and_the_mean_at_the_centre_rounded_down():
    expected = (IMAGE - MEAN)[:, 1:5, 3:7] * 0.5
    np.testing.assert_array_equal(validated(mean=MEAN, crop_size=4, scale=0.5), expected)


def test_validation_is_never_augmented():
    np.testing.assert_array_equal(validated(**AUGMENTATIONS), validated(crop_size=6))


def test_training_gives_every_crop_and_its_mirror_image_with_the_mean_moved_along():
    crops = windows((IMAGE - MEAN) * np.float32(0.5), 6, 6)
    seen = trained(400, mean=MEAN, crop_size=6, mirror=True, scale=0.5)
    assert distinct(seen) == distinct(crops + [crop[:, :, ::-1] for crop in crops])


CAFFE_DATA_LAYER = """
import sys, caffe, numpy as np
net = caffe.Net("net.prototxt", caffe.TRAIN if sys.argv[1] == "train" else caffe.TEST)
np.save("seen.npy", net.forward()["data"])
"""


@pytest.mark.slow
def test_crop_mean_scale_and_mirror_are_caffes(caffe_home, tmp_path):
    from orchestrator.formats.caffe_schema import BlobProto
    from orchestrator.formats.images import encode_image

    (tmp_path / "image.png").write_bytes(encode_image(IMAGE, "png"))
    (tmp_path / "list.txt").write_text("image.png 0\n")
    blob = BlobProto(num=1, channels=3, height=7, width=10, data=MEAN.ravel())
    (tmp_path / "mean.binaryproto").write_bytes(blob.SerializeToString())

    def caffe_sees(phase, mirror):
        (tmp_path / "net.prototxt").write_text(f"""layer {{ name: "data" type: "ImageData" top: "data" top: "label"
            image_data_param {{ source: "list.txt" batch_size: 600 }}
            transform_param {{ crop_size: 6 scale: 0.3 mean_file: "mean.binaryproto" mirror: {mirror} }} }}""")
        command = [caffe_home / "bin" / "python", "-c", CAFFE_DATA_LAYER, phase]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        return distinct(np.load(tmp_path / "seen.npy"))

    settings = {"mean": MEAN, "crop_size": 6, "scale": 0.3, "mirror": True}
    assert caffe_sees("train", "true") == distinct(trained(600, **settings))
    assert caffe_sees("test", "false") == distinct([validated(**settings)])


def test_each_of_five_channels_is_divided_by_its_deviation_and_a_constant_one_stays_zero():
    image = np.random.default_rng(2).normal(size=(5, 3, 4)).astype(np.float32)
    image[4] = 7
    mean = np.broadcast_to(np.float32([1, 2, 3, 4, 7])[:, None, None], image.shape)
    result = validated(image, mean=mean, std=np.float32([2, 4, 8, 16, 0]), scale=3)
    np.testing.assert_allclose(result, (image - mean) * 3 / np.float32([2, 4, 8, 16, 1])[:, None, None], rtol=1e-6)


def test_vectors_are_normalised_feature_by_feature():
    vector = np.float32([1, 20, 300])
    result = preprocessing(vector, mean=np.float32([0, 10, 100]), std=np.float32([1, 5, 50])).apply(vector[None])
    np.testing.assert_allclose(result, [[1, 2, 4]], rtol=1e-6)


def test_padding_shifts_the_image_and_fills_with_the_mean():
    padded = np.pad(IMAGE - MEAN, [(0, 0), (1, 1), (1, 1)])
    assert distinct(trained(200, mean=MEAN, pad=1)) == distinct(windows(padded, 7, 10))


def test_the_two_flips_are_independent_and_even():
    seen = trained(1000, mirror=True, vertical_flip=True)
    for flipped in (IMAGE, IMAGE[:, ::-1], IMAGE[:, :, ::-1], IMAGE[:, ::-1, ::-1]):
        assert 200 < (seen == flipped).all(axis=(1, 2, 3)).sum() < 300


COORDINATES = np.mgrid[:40, :60].astype(np.float32) + 1
"""An image whose pixels tell where they came from."""


def test_a_resized_crop_is_an_even_grid_over_a_part_of_the_stated_area():
    seen = trained(300, COORDINATES, resized_crop=0.25, crop_size=20)
    down, across = np.diff(seen[:, 0, :, 0]), np.diff(seen[:, 1, 0, :])
    np.testing.assert_allclose(down - down[:, :1], 0, atol=1e-4)
    heights, widths = down[:, 0] * 20 / 40, across[:, 0] * 20 / 60
    assert 0.25 <= (heights * widths).min() < 0.27 and 0.98 < (heights * widths).max() <= 1.0001
    assert 0.749 < (widths / heights).min() < 0.8 and 1.25 < (widths / heights).max() < 1.334
    assert seen.min() >= 1


def test_a_rotation_is_rigid_about_the_centre_within_the_stated_angle_and_fills_with_the_mean():
    seen = trained(200, COORDINATES, rotate=30)
    np.testing.assert_allclose(seen[:, :, 19:21, 29:31].mean(axis=(2, 3)), [[20.5, 30.5]] * 200, atol=1e-4)
    across, down = seen[:, :, 20, 31] - seen[:, :, 20, 30], seen[:, :, 21, 30] - seen[:, :, 20, 30]
    np.testing.assert_allclose(np.hypot(*across.T), 1, atol=1e-4)
    np.testing.assert_allclose(down, across[:, ::-1] * [1, -1], atol=1e-4)
    degrees = np.degrees(np.arctan2(*across.T))
    assert -30.01 < degrees.min() < -28 and 28 < degrees.max() < 30.01
    assert not seen[np.abs(degrees) > 5, :, 0, 0].any()


def test_colour_jitter_changes_brightness_by_the_stated_share_and_keeps_grey_grey():
    seen = trained(300, np.full(SHAPE, 100, np.uint8), colour_jitter=0.2)
    assert 80 <= seen.min() < 81 and 119 < seen.max() <= 120
    np.testing.assert_allclose(np.ptp(seen, axis=(1, 2, 3)), 0, atol=1e-3)


def test_colour_jitter_changes_contrast_and_saturation_apart_from_brightness():
    image = np.float32([[100, 100], [50, 100], [80, 100]])[:, None]  # A coloured pixel and a grey one.
    seen = trained(300, image, colour_jitter=0.2)[:, :, 0]
    luma = np.einsum("ncp,c->np", seen, [0.114, 0.587, 0.299])
    contrast = (luma[:, 1] - luma[:, 0]) / luma.mean(axis=1)
    saturation = (seen[:, 0, 0] - seen[:, 1, 0]) / (luma[:, 1] - luma[:, 0])
    for amount in (contrast, saturation):
        assert amount.max() / amount.min() == pytest.approx(1.2 / 0.8, rel=0.02)


def test_colour_jitter_keeps_bytes_in_range_and_leaves_floats_free():
    assert trained(50, colour_jitter=0.9).max() == 255
    assert trained(50, IMAGE.astype(np.float32), colour_jitter=0.9).max() > 255


def test_cutout_hides_one_square_anywhere_and_nothing_else():
    seen = trained(500, cutout=3)
    hidden = seen[:, 0] == 0
    np.testing.assert_array_equal(seen, IMAGE * ~hidden[:, None])
    assert set(hidden.sum(axis=(1, 2))) == {4, 6, 9}
    assert hidden.any(axis=0).all()


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_each_transform_depends_on_the_seed_and_the_position_but_not_on_the_batch(name):
    option = {name: AUGMENTATIONS[name]}
    whole = trained(24, **option)
    np.testing.assert_allclose(trained(14, position=10, **option), whole[10:], atol=1e-3)
    assert not np.allclose(trained(24, seed=1, **option), whole)
    assert not np.allclose(trained(24, position=24, **option), whole)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_everything_compiles_for_a_batch_of_unknown_size(jit_compile):
    everything = preprocessing(mean=MEAN, **AUGMENTATIONS)

    @tf.function(input_signature=[tf.TensorSpec((None, *SHAPE), tf.uint8)], jit_compile=jit_compile)
    def transform(batch):
        result = everything.apply(batch, Randomness(0, tf.constant(0, tf.int64)))
        assert result.shape.as_list() == [None, 6, 6, 3]
        return tf.transpose(result, (0, 3, 1, 2))

    np.testing.assert_allclose(transform([IMAGE] * 5), trained(5, mean=MEAN, **AUGMENTATIONS), atol=0.01)
