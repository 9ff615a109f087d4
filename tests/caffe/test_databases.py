"""convert_imageset and compute_image_mean."""

import re
from pathlib import Path

import numpy as np
import pytest

from orchestrator.caffe.databases import pixels_of, records
from orchestrator.formats.datum import decode_datum
from orchestrator.formats.mean_file import read_mean_file
from tests.conftest import need_plyvel
from tests.data.making import pixels, save_image

SIZE = "--resize_height 20 --resize_width=24"


def content(name):
    return {key: (decode_datum(value).label, pixels_of(Path(name), key, value)) for key, value in records(Path(name))}


def write_images(count=4):
    for number in range(count):
        save_image(Path(f"images/a {number}.png"), pixels(number))
    Path("list.txt").write_text("".join(f"a {number}.png {number}\n" for number in range(count)))


@pytest.mark.parametrize(
    "flags", ["", "--gray", SIZE, f"--gray {SIZE} --backend leveldb", "--encoded", f"--encode_type=png {SIZE}"]
)
@pytest.mark.slow
def test_keys_pixels_and_mean_are_caffes_on_every_kind_of_png(ours, real, samples, flags):
    if "leveldb" in flags:
        need_plyvel()
    names = sorted(path.name for path in (samples / "pngsuite").glob("*.png"))
    lines = [f"{name} {number % 7 - 1}" for number, name in enumerate(names)]
    Path("list.txt").write_text("\n".join([*lines[:5], "missing.png 1", *lines[5:]]) + "\n")
    real(f"convert_imageset {flags} {samples}/pngsuite/ list.txt theirs")
    log = ours(f"convert_imageset {flags} {samples}/pngsuite/ list.txt ours")

    mine, theirs = content("ours"), content("theirs")
    assert list(mine) == list(theirs)
    assert len(mine) == len(names)
    assert [key for key in mine if not all(map(np.array_equal, mine[key], theirs[key]))] == []
    assert f"1 of the {len(names) + 1} images could not be read" in log
    if SIZE in flags:
        backend = "--backend=leveldb" * ("leveldb" in flags)
        logs = (
            real(f"compute_image_mean {backend} ours theirs.mean"),
            ours(f"compute_image_mean {backend} theirs ours.mean"),
        )
        np.testing.assert_allclose(read_mean_file(Path("ours.mean")), read_mean_file(Path("theirs.mean")), atol=1e-3)
        wanted, found = (list(map(float, re.findall(r"mean_value channel \[\d\]: (\S+)", log))) for log in logs)
        assert found == pytest.approx(wanted, abs=1e-2)


def test_a_shuffle_numbers_the_keys_anew_and_keeps_two_lists_in_step(ours):
    write_images(12)
    ours("convert_imageset --shuffle images/ list.txt first")
    ours("convert_imageset --shuffle --gray images/ list.txt second")
    keys = list(content("first"))
    assert [key[:8] for key in keys] == [b"%08d" % number for number in range(12)]
    assert [label for label, _ in content("first").values()] != list(range(12))
    assert list(content("second")) == keys


@pytest.mark.parametrize(
    ("old", "new"), [(".png ", ".png\t"), (".png ", ".png  "), ("\n", " \r\n"), (".png ", ".png,")]
)
def test_lists_that_spoil_caffes_paths_and_a_root_without_its_slash(ours, old, new):
    write_images()
    ours("convert_imageset images/ list.txt clean")
    Path("list.txt").write_text(Path("list.txt").read_text().replace(old, new), encoding="utf-8-sig")
    ours("convert_imageset images list.txt typed")
    assert list(records(Path("typed"))) == list(records(Path("clean")))


@pytest.mark.parametrize(
    ("line", "flags", "message"),
    [
        ("a 0.png 0.5", "", "list.txt:5: a database holds a whole number"),
        ("large.png", "", "list.txt:5: `large.png` has no label"),
        ("large.png 1", "--check_size", "list.txt:5: large.png is 3×9×9"),
        ("", "--encode_type=doc", "not an image format"),
    ],
)
def test_a_refused_list_leaves_no_database(refusal, line, flags, message):
    write_images()
    save_image(Path("images/large.png"), pixels(0, (3, 9, 9)))
    Path("list.txt").write_text(Path("list.txt").read_text() + line)
    assert message in refusal(f"convert_imageset {flags} images/ list.txt db")
    assert not list(Path().glob("db*"))


def test_other_refusals(ours, refusal):
    write_images()
    assert "none of these images could be read" in refusal("convert_imageset elsewhere/ list.txt db")
    save_image(Path("images/a 2.png"), pixels(0, (3, 9, 9)))
    assert "differ in size" in ours("convert_imageset images/ list.txt db")
    assert "exists already" in refusal("convert_imageset images/ list.txt db")
    assert "00000002_a 2.png is 3×9×9" in refusal("compute_image_mean db mean")
    assert "add --backend=lmdb" in refusal("compute_image_mean -backend leveldb db")
    assert "not an LMDB" in refusal("compute_image_mean images")
