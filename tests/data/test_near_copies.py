import cv2
import numpy as np
import pytest
from PIL import Image

from orchestrator.data.audit.near_copies import find_copies
from orchestrator.data.audit.neighbours import ClusterTree, unit_length
from orchestrator.data.audit.pool import Pool
from orchestrator.data.columns import Field
from tests.data.pictures import saved_again, scene, stored

pytestmark = pytest.mark.filterwarnings("error")


class Pictures:
    def __init__(self, pictures):
        self.values = np.stack([np.atleast_3d(each) for each in pictures]).transpose(0, 3, 1, 2)
        self.fields = {"data": Field(self.values.shape[1:], self.values.dtype.name)}

    def only(self, fields):
        return self

    def __len__(self):
        return len(self.values)

    def take(self, rows):
        return {"data": self.values[rows]}


def pairs_in(train, val=()):
    splits = {name: Pictures(own) for name, own in (("train", train), ("val", val)) if len(own)}
    return set(map(tuple, find_copies(Pool(splits)).pairs.tolist()))


CHANGES = [
    {"quality": 50},
    {"zoom": 0.6},
    {"zoom": 2},
    {"cut": (0.05,) * 4},
    {"cut": (0.1, 0, 0, 0.03), "zoom": 0.8},
    {"cut": (0, 0.08, 0.02, 0.08)},
]


@pytest.mark.parametrize(
    "as_stored",
    [
        lambda rgb: rgb,
        lambda rgb: rgb[..., 1],
        lambda rgb: rgb / np.float32(255),
        lambda rgb: rgb[..., [0, 1, 2, 0, 1]],
    ],
    ids=["colour", "grey", "floats", "bands"],
)
def test_copies_are_found_and_nothing_else(as_stored):
    train = [scene(seed) for seed in range(40)]
    copies = [stored(saved_again(train[at], **change)) for at, change in enumerate(CHANGES)]
    assert pairs_in([*map(as_stored, train)], [*map(as_stored, copies)]) == {
        (40 + at, at) for at in range(len(CHANGES))
    }


def test_the_cropped_one_may_come_first_and_the_splits_may_differ_in_size():
    train = [stored(saved_again(scene(0), cut=(0.06,) * 4)), *map(scene, range(1, 9))]
    assert pairs_in(train, [stored(saved_again(scene(0)), 80), scene(99, 80)]) == {(9, 0)}


def test_a_leak_is_found_though_each_side_has_a_nearer_copy_of_its_own():
    whole, cut = scene(0), stored(saved_again(scene(0), cut=(0.04,) * 4))
    train = [whole, stored(saved_again(whole)), *map(scene, range(1, 30))]
    found = pairs_in(train, [cut, stored(saved_again(cut))])
    assert {later for later, earlier in found if earlier < 2} == {1, 31, 32}


@pytest.mark.parametrize(("size", "noise"), [(32, 40), (96, 20)])
def test_one_shape_on_other_noise_is_no_copy(size, noise):
    random, pictures = np.random.default_rng(0), []
    for _ in range(120):
        centre = random.integers(size // 2 - 2, size // 2 + 2, 2).tolist()
        pictures.append(
            cv2.circle(random.integers(0, noise, (size, size, 3), np.uint8), centre, size // 4, [220] * 3, -1)
        )
    assert pairs_in(pictures[:90], pictures[90:]) == set()


def test_blank_and_equal_pictures_make_no_pairs():
    blank = [np.full((32, 32, 3), level, np.uint8) for level in (0, 0, 9, 255)]
    copies = find_copies(Pool({"train": Pictures([*blank, scene(0, 32), scene(0, 32)])}))
    assert (copies.same.tolist(), len(copies.pairs)) == ([0, 0, 2, 3, 4, 4], 0)
    assert pairs_in([scene(0)]) == set()


def test_among_real_photos_with_several_shots_of_one_display(samples):
    paths = sorted((samples / "photos/fruit").glob("*/Lemon/*.jpg"))
    photos = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    copies = [stored(saved_again(photos[9 * at], **change), 128) for at, change in enumerate(CHANGES)]
    found = pairs_in([cv2.resize(each, (128, 128)) for each in photos], copies)
    assert found == {(len(photos) + at, 9 * at) for at in range(len(CHANGES))}


@pytest.mark.parametrize("spread", [1, 0], ids=["scattered", "all equal"])
def test_the_comparisons_for_a_query_do_not_grow_with_the_points(spread):
    random = np.random.default_rng(0)
    for count in (3000, 30_000):
        points, everyone = unit_length(1 - spread + spread * random.normal(size=(count, 16))), np.arange(count)
        leaves = list(ClusterTree(points, everyone, random).leaves(points, everyone))
        assert sum(len(asked) for asked, _ in leaves) == count
        assert sum(len(asked) * len(members) for asked, members in leaves) <= 768 * count
        assert not spread or all(np.isin(asked, members).all() for asked, members in leaves)
