"""Which class each value and colour of a mask is, and what is said about that."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFilter

from orchestrator.data.masks.class_file import read_mask_classes
from orchestrator.data.masks.pairing import out_of_step
from orchestrator.data.options import DataOptions
from orchestrator.formats.masks import Ink
from orchestrator.tasks.task import task_of
from tests.data.making import converted, refusal
from tests.data.masks import COLOURS, FORMS, GREYS, SIZE, classes_of, image_of, save, with_palette, write_pairs

RGB_FILE = "class,red,green,blue\nsoil,0,0,0\ncrop,200,30,30\nweed,30,200,30\n"


@pytest.fixture
def read(tmp_path):
    def read(train="set", classes=None, convert=None, **data):
        if isinstance(classes, str):
            (tmp_path / "classes.csv").write_text(classes, encoding="utf-8")
            classes = tmp_path / "classes.csv"
        train = tmp_path / train if isinstance(train, str) else train
        return converted(tmp_path / "out", train, convert, **{"task": "segment", "val": 0, "classes": classes} | data)

    return read


def masks(found):
    return found.all("label")[:, 0]


def names(found):
    return found.scan.manifest.labels.names


def told(found, kind="mask_values"):
    return next(finding for finding in found.scan.findings if finding.kind == kind)


@pytest.mark.parametrize(
    ("forms", "listed"),
    [
        *(([form], None) for form in ("indices", "deep", "greys", "deep_greys", "palette", "grey_palette")),
        (["indices", "deep", "indices_in_rgb", "palette", "rgb", "rgba", "on_nothing"], None),
        (["greys", "deep_greys", "grey_palette"], None),
        (["indices", "grey_palette"], None),
        (["rgb", "rgba", "on_nothing", "palette", "shuffled_palette"], RGB_FILE),
        (["indices", "deep", "rgb", "palette", "shuffled_palette"], RGB_FILE),
        (["greys", "rgb"], "0,soil,0,0,0\n100,crop,200,30,30\n200,weed,30,200,30"),
        (["greys"], "0 soil\n1 crop\n2 weed"),
        (["palette"], "soil\ncrop\nweed"),
    ],
)
def test_masks_in_any_mix_of_forms_give_the_same_classes(tmp_path, read, forms, listed):
    expected = write_pairs(tmp_path / "set", forms, count=14)
    found = read(classes=listed)
    np.testing.assert_array_equal(masks(found), expected)
    assert len(names(found)) == 3 and (not listed or names(found) == ("soil", "crop", "weed"))


@pytest.mark.parametrize("listed", [None, "ground,0\nthing,255", "ground,0\nthing,1", "ground\nthing"])
@pytest.mark.parametrize(
    "forms", [["white"], ["bits"], ["alpha"], ["deep_white"], ["white", "deep_white", "bits", "alpha", "indices"]]
)
def test_only_black_and_white_are_two_classes(tmp_path, read, forms, listed):
    expected = write_pairs(tmp_path / "set", forms, count=10, classes=2)
    found = read(classes=listed)
    np.testing.assert_array_equal(masks(found), expected)
    assert "one of them is ignored" in told(found).message


def test_palettes_that_disagree_are_read_by_colour(tmp_path, read):
    expected = write_pairs(tmp_path / "set", ["palette", "shuffled_palette"])
    found = read()
    assert names(found) == ("0", "#1ec81e", "#c81e1e") and "palettes disagree" in told(found).message
    np.testing.assert_array_equal(masks(found), np.array([0, 2, 1])[expected])


def test_a_palette_of_one_colour_is_read_by_index(tmp_path, read):
    expected = write_pairs(tmp_path / "set", [lambda classes: with_palette(classes, np.zeros((256, 3), int))])
    np.testing.assert_array_equal(masks(read()), expected)


def test_indices_beside_colours_need_a_class_file(tmp_path, read):
    write_pairs(tmp_path / "set", ["indices", "rgb"])
    assert "nothing says which is which" in refusal(read)


def outlined(classes):
    return Image.fromarray(np.where(np.arange(SIZE[1]) < 4, np.uint8(255), classes))


@pytest.mark.parametrize(
    ("asked", "kept", "said"),
    [
        ((), [0, 1, 2], "Beside those, 255 is ignored"),
        ("none", [0, 1, 2, 255], "Ignored: nothing"),
        ([0, 255], [1, 2], "Ignored: 0, 255"),
        (2, [0, 1, 255], "Ignored: 2. That key replaces the default, so 255 is a class"),
        ([255, 7], [0, 1, 2], "No mask holds 7"),
    ],
)
def test_255_beside_small_indices_is_ignored_unless_the_key_says_otherwise(tmp_path, read, asked, kept, said):
    values = np.array([outlined(own) for own in write_pairs(tmp_path / "set", [outlined])])
    found = read(ignore_label=asked)
    table = np.full(256, 255)
    table[kept] = range(len(kept))
    np.testing.assert_array_equal(masks(found), table[values])
    assert names(found) == tuple(map(str, kept)) and said in told(found).message


@pytest.mark.parametrize(("name", "count"), [("building", 4), ("Void", 3), ("unlabelled", 3)])
def test_255_in_a_class_file_is_a_class_unless_its_name_says_otherwise(tmp_path, read, name, count):
    write_pairs(tmp_path / "set", [outlined])
    assert names(read(classes=f"soil,0\ncrop,1\nweed,2\n{name},255")) == ("soil", "crop", "weed", name)[:count]


def test_specks_and_near_whites_leave_black_and_white_two_classes(tmp_path, read):
    expected = write_pairs(tmp_path / "set", ["white"], count=12, classes=2)
    odd = expected[0] * np.uint8(254)
    odd[0, 0] = 1
    save(tmp_path / "set/masks/0.png", Image.fromarray(odd))
    np.testing.assert_array_equal(masks(found := read()), expected)
    assert "0 and 1 as 0, 255 and 254 as 255" in told(found).message


@pytest.mark.parametrize("alphas", [(255, 127, 127), (0, 255, 100)])
def test_a_faint_area_is_a_class(tmp_path, read, alphas):
    colours = np.column_stack([COLOURS[:3], alphas]).astype(np.uint8)
    expected = write_pairs(tmp_path / "set", [lambda classes: Image.fromarray(colours[classes])])
    np.testing.assert_array_equal(masks(read(classes=RGB_FILE)), expected)


def test_an_outline_is_a_class_and_the_run_says_so(tmp_path, read):
    def lined(classes):
        white = FORMS["white"](classes)
        return Image.fromarray(np.maximum(white, np.minimum(white.filter(ImageFilter.MaxFilter(3)), 128)))

    write_pairs(tmp_path / "set", [lined], classes=2)
    assert names(found := read()) == ("0", "128", "255") and "128 only lines the edges" in told(found).message


def test_lists_that_are_read_in_step_must_be_in_one_order(tmp_path, read):
    expected, lists = write_pairs(tmp_path), {"data": tmp_path / "images.txt", "label": tmp_path / "masks.txt"}
    for path in lists.values():
        path.write_text("".join(f"{path.stem}/{number}.png\n" for number in range(6)))
    np.testing.assert_array_equal(masks(read(lists)), expected)
    lists["label"].write_text("".join(f"masks/{number}.png\n" for number in (0, 1, 3, 2, 4, 5)))
    assert "the image images/2.png stands beside the mask masks/3.png" in refusal(read, lists)
    assert out_of_step(["00000000_a.jpg", "00000001_b.jpg"], ["00000000_b.png", "00000001_a.png"])


def test_255_among_greys_is_a_class_and_a_mask_of_nothing_else_is_no_second_white(tmp_path, read):
    write_pairs(tmp_path / "greys", [lambda classes: Image.fromarray(np.uint8([0, 128, 255])[classes])])
    assert names(read("greys")) == ("0", "128", "255")
    write_pairs(tmp_path / "set", ["indices", lambda classes: Image.fromarray(0 * classes + 255)], classes=2)
    assert (masks(read())[1::2] == 255).all()


@pytest.mark.parametrize("word", ["weed", "WEED", "#1ec81e"])
def test_a_class_is_ignored_by_its_name_or_colour(tmp_path, read, word):
    expected = write_pairs(tmp_path / "set", ["rgb"])
    np.testing.assert_array_equal(masks(read(classes=RGB_FILE, ignore_label=word)), np.array([0, 1, 255])[expected])
    assert "did you mean `weed`" in refusal(read, classes=RGB_FILE, ignore_label="wed")


def test_scores_are_compared_only_where_the_same_is_ignored(tmp_path, read):
    write_pairs(tmp_path / "set", [outlined])
    usual, *others = (read(val=0.5, ignore_label=asked).scan.validation for asked in ((), 255, "none", [2, 255]))
    assert [each == usual for each in others] == [True, False, False]


def test_one_map_serves_all_splits_and_indices_can_keep_their_places(tmp_path, read):
    write_pairs(tmp_path / "set", [lambda classes: Image.fromarray(np.uint8([0, 7, 7])[classes])])
    val = write_pairs(tmp_path / "val", [lambda classes: Image.fromarray(np.uint8([0, 3, 7])[classes])], first=9)
    found = read(val=tmp_path / "val")
    assert names(found) == ("0", "3", "7") and set(np.unique(masks(found))) == {0, 2}
    np.testing.assert_array_equal(found.all("label", "val")[:, 0], val)
    assert "No pixel in train is of 3" in told(found, "missing_class").message
    assert set(np.unique(masks(read(renumber=False)))) == {0, 7}


def test_a_few_pixels_that_the_classes_lack_are_ignored_and_counted_and_many_are_refused(tmp_path, read):
    write_pairs(tmp_path / "set", ["rgb"])
    pixels = COLOURS[classes_of(2)]
    pixels[0, :7] = COLOURS[3]
    save(tmp_path / "set/masks/2.png", Image.fromarray(pixels))
    found = read(classes=RGB_FILE)
    finding = told(found, "unknown_label")
    assert (finding.count, finding.files) == (7, ("images/2.png",)) and "#1e1ec8" in finding.message
    assert (masks(found) == 255).sum() == 7
    assert "#1ec81e (" in refusal(read, classes=RGB_FILE.rpartition("weed")[0])
    assert names(read(classes=RGB_FILE.replace("soil,0,0,0\n", ""))) == ("background", "crop", "weed")


def as_jpeg(image, quality=75):
    image.save(content := io.BytesIO(), "jpeg", quality=quality)
    return Image.open(content)


BLURS = {
    "gauss": lambda image: image.filter(ImageFilter.GaussianBlur(1)),
    "resized": lambda image: image.resize((28, 20), Image.Resampling.BOX).resize(SIZE[::-1], Image.Resampling.BILINEAR),
    "lanczos": lambda image: image.resize((83, 61)).resize(SIZE[::-1], Image.Resampling.LANCZOS),
    "once_a_jpeg": as_jpeg,
    "jpg": lambda image: image,
}


@pytest.mark.parametrize("form", ["white", "rgb"])
@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("blur", BLURS)
def test_blurred_masks_of_two_classes_are_snapped_and_counted(tmp_path, read, blur, every, form):
    expected, odd = write_pairs(tmp_path / "set", [form], classes=2), 0
    for number in range(0, 6, every):
        (path := tmp_path / f"set/masks/{number}.png").unlink()
        save(path := path.with_suffix(".jpg" if blur == "jpg" else ".png"), BLURS[blur](FORMS[form](expected[number])))
        odd += np.isin(Image.open(path), (0, 255), invert=True).sum()
    found = read()
    assert len(names(found)) == 2 and (masks(found) != expected).mean() < 0.01
    finding = told(found, "snapped")
    assert len(finding.files) == 6 // every and (form == "rgb" or finding.count == odd)


@pytest.mark.parametrize("listed", [None, RGB_FILE])
@pytest.mark.parametrize("every", [1, 6])
@pytest.mark.parametrize("blur", BLURS)
def test_blurred_masks_of_more_classes_are_refused_by_file(tmp_path, read, blur, every, listed):
    form = "rgb" if listed else "greys"
    expected = write_pairs(tmp_path / "set", [form])
    for number in range(0, 6, every):
        (path := tmp_path / f"set/masks/{number}.png").unlink()
        save(path.with_suffix(".jpg" if blur == "jpg" else ".png"), BLURS[blur](FORMS[form](expected[number])))
    message = refusal(read, classes=listed)
    assert message.count("cannot be snapped") == 6 // every and "its mask masks/0." in message
    if every > 1:
        np.testing.assert_array_equal(masks(read(classes=listed, on_error="skip")), expected[1:])


def test_blurred_indices_never_pass_for_crisp_ones_or_for_background(tmp_path, read):
    def enlarged(classes):
        return Image.fromarray(classes[::2, ::2]).resize(SIZE[::-1], Image.Resampling.BILINEAR)

    write_pairs(tmp_path / "set", [enlarged])
    assert refusal(read).count("is blurred or anti-aliased, with 3 values") == 6
    assert told(read(classes=["soil", "crop", "weed"]), "blurred").count == 6
    write_pairs(tmp_path / "jpegs", classes=2, names=("images/{}.png", "masks/{}.jpg"))
    assert refusal(read, "jpegs").count("is a JPEG") == 6


def test_thin_classes_and_noise_are_not_taken_for_blur(tmp_path, read):
    def lanes(classes):
        lines = np.zeros(SIZE, np.uint8)
        lines[:, 3:40:9], lines[30:] = np.arange(1, 6), 6
        return Image.fromarray(lines)

    write_pairs(tmp_path / "set", [lanes])
    assert len(names(read())) == 7
    write_pairs(
        tmp_path / "noise", [lambda own: Image.fromarray(np.uint8(np.random.default_rng(0).integers(0, 9, SIZE)))]
    )
    assert len(names(read("noise"))) == 9


def test_sizes_are_compared_after_exif_rotation(tmp_path, read):
    expected, turned = write_pairs(tmp_path / "set"), Image.Exif()
    turned[274] = 6
    (tmp_path / "set/images/1.png").unlink()
    save(tmp_path / "set/images/1.jpg", image_of(np.rot90(expected[1])), exif=turned)
    save(tmp_path / "set/masks/2.png", Image.fromarray(np.rot90(expected[2])), exif=turned)
    np.testing.assert_array_equal(masks(read()), expected)
    save(tmp_path / "set/masks/1.png", Image.fromarray(np.rot90(expected[1])))
    save(tmp_path / "set/masks/3.png", Image.fromarray(expected[3][::2, ::2]))
    (tmp_path / "set/masks/4.png").write_bytes(b"junk")
    message = refusal(read)
    assert "images/1.jpg: its mask masks/1.png is 56×40, and the image 40×56, as if it was drawn before" in message
    assert "masks/3.png is 20×28, and the image 40×56\n" in message and "masks/4.png: the file is truncated" in message


@pytest.mark.parametrize(
    "stored",
    [
        lambda classes: classes,
        lambda classes: classes[:, None].astype(np.int64),
        lambda classes: classes[..., None].astype(np.float32),
        lambda classes: GREYS[classes],
        lambda classes: np.eye(3, dtype=bool)[classes],
        lambda classes: np.eye(5, dtype=np.float32)[classes].transpose(0, 3, 1, 2),
    ],
)
@pytest.mark.parametrize("backend", ["lmdb", "hdf5"])
def test_arrays_are_masks_as_files_are(tmp_path, read, stored, backend):
    expected = np.array([classes_of(seed) for seed in range(4)])
    np.savez(tmp_path / "set.npz", data=[image_of(own) for own in expected], label=stored(expected))
    np.testing.assert_array_equal(masks(read("set.npz", convert={"backend": backend}, layout="nhwc")), expected)


@pytest.mark.parametrize("form", ["indices", "deep_greys", "palette", "rgb", "greys"])
def test_classes_are_written_as_the_masks_had_them(tmp_path, read, form):
    write_pairs(tmp_path / "set", [form])
    found = read()
    painter, given = task_of(found.scan.manifest.labels).painter, Image.open(tmp_path / "set/masks/0.png")
    written = painter.image(painter.painted(masks(found)[0]))
    assert written.mode == given.mode
    for mode in (given.mode, "RGB"):
        np.testing.assert_array_equal(written.convert(mode), given.convert(mode))


COLOURED = [("dry soil", Ink(None, 0)), ("crop", Ink(None, 0xC81E0A))]
VALUED = [("dry soil", Ink(0)), ("crop", Ink(255))]
BOTH = [("dry soil", Ink(0, 0)), ("crop", Ink(3, 0xC81E0A))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name,r,g,b\ndry soil,0,0,0\ncrop,200,30,10", COLOURED),
        ("Classes of 2024\n\nClass;Blue;Green;Red\ndry soil;0;0;0\n;;;\ncrop;10;30;200\n", COLOURED),
        ("0 0 0\tdry soil\n200 30 10\t\tcrop", COLOURED),
        ("dry soil 0 0 0\ncrop 200 30 10", COLOURED),
        ("# label:color_rgb:parts:actions\ndry soil:0,0,0::\ncrop:200,30,10::", COLOURED),
        ('class,rgb\ndry soil,"(0, 0, 0)"\ncrop,"(200, 30, 10)"', COLOURED),
        ("dry soil (0, 0, 0)\ncrop (200, 30, 10)", COLOURED),
        ("#000000 dry soil\n#C81E0A crop", COLOURED),
        ("name,r,g,b,alpha\ndry soil,0,0,0,255\ncrop,200,30,10,255", COLOURED),
        ("class,value\ndry soil,0\ncrop,255.0", VALUED),
        ("dry soil,0.0e+00\ncrop,2.55E+02\nTotal,255", VALUED),
        ("0: dry soil\n255: crop", VALUED),
        ("0 - dry soil\n255 - crop", VALUED),
        ("dry soil 0\ncrop 255", VALUED),
        ("id,name,value\n0,dry soil,0\n1,crop,255", VALUED),
        ("Pixel Value, Class\n0, dry soil\n255, crop", VALUED),
        ("id,name,r,g,b\n0,dry soil,0,0,0\n3,crop,200,30,10", BOTH),
        ("name,r,g,b,index\ndry soil,0,0,0,0\ncrop,200,30,10,3", BOTH),
        ("0,dry soil,#000000\n3,crop,#c81e0a", BOTH),
        ("class 1\nclass 2", [("class 1", None), ("class 2", None)]),
        ("background\nroad\nlane 2", [("background", None), ("road", None), ("lane 2", None)]),
        ("zone 1,0\nzone 2,255", [("zone 1", Ink(0)), ("zone 2", Ink(255))]),
        ("__ignore__\n_background_\ncat", [("_background_", None), ("cat", None)]),
        ('{"0": "dry soil", "255": "crop"}', VALUED),
        ('{"dry soil": 0, "crop": 255}', VALUED),
        ('{"dry soil": [0, 0, 0], "crop": [200, 30, 10]}', COLOURED),
        ('{"classes": [{"title": "dry soil", "color": "#000000"}, {"title": "crop", "color": "#C81E0A"}]}', COLOURED),
        ('[{"id": 0, "name": "dry soil", "rgb": [0, 0, 0]}, {"id": 3, "name": "crop", "rgb": [200, 30, 10]}]', BOTH),
        ('["dry soil", "crop"]', [("dry soil", None), ("crop", None)]),
    ],
)
def test_a_class_file_is_read_as_people_write_it(tmp_path, text, expected):
    (path := tmp_path / f"classes.{'json' if text[0] in '[{' else 'csv'}").write_text(text, encoding="utf-8")
    assert read_mask_classes(DataOptions(train=path, classes=path)) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a,0\nb,1\nc,1", ":3: 1 is listed twice"),
        ("a,0,0,0\nb,9,9\nc,1,2,3", ":2: this line lacks"),
        ("a,,0,0\nb,9,9,9\nc,1,2,3", ":1: this line lacks"),
    ],
)
def test_a_wrong_line_of_a_class_file_is_named(tmp_path, text, said):
    (path := tmp_path / "classes.csv").write_text(text, encoding="utf-8")
    assert said in refusal(read_mask_classes, DataOptions(train=path, classes=path))
