import pytest
from pydantic import ValidationError

from orchestrator.errors import InputError
from orchestrator.transforms.options import TransformOptions


@pytest.mark.parametrize(("crop", "shape"), [(None, (3, 8, 12)), (0, (3, 8, 12)), (8, (3, 8, 8)), (5, (3, 5, 5))])
def test_only_the_crop_changes_the_shape(crop, shape):
    assert TransformOptions(crop_size=crop, pad=2, rotate=10, resized_crop=0.5).output_shape((3, 8, 12)) == shape


def test_all_that_is_too_large_for_the_images_is_named_at_once():
    with pytest.raises(InputError) as raised:
        TransformOptions(crop_size=9, pad=8, cutout=8).output_shape((3, 8, 12))
    assert [problem.key[1] for problem in raised.value.problems] == ["crop_size", "pad", "cutout"]
    assert "a crop of 9 is larger than the images, which are 8×12" in str(raised.value)


def test_vectors_can_only_be_scaled():
    assert TransformOptions(scale="1/255").output_shape((7,)) == (7,)
    with pytest.raises(InputError, match="`mirror` works on images, but each sample is 7 values"):
        TransformOptions(mirror=True).output_shape((7,))


@pytest.mark.parametrize("wrong", [{"scale": 0}, {"pad": -1}, {"resized_crop": 0}, {"rotate": 181}, {"cutout": True}])
def test_values_without_a_meaning_are_refused(wrong):
    with pytest.raises(ValidationError):
        TransformOptions(**wrong)


def test_only_geometry_moves_pixels():
    assert not TransformOptions(scale=2, colour_jitter=0.2, cutout=2).moves_pixels
    assert TransformOptions(vertical_flip=True).moves_pixels
