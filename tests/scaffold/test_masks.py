"""Images and masks as people download them: each gets its own mask, and the rest is named."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from orchestrator.data.dataset import Dataset
from orchestrator.scaffold.backbone import backbone_names
from tests.data.making import manifest_of, refusal, write_datums
from tests.data.masks import COLOURS, FORMS, classes_of, image_of, save, write_pairs
from tests.scaffold.test_layouts import here, text, understood  # noqa: F401 - `here` is a fixture.

COUNTS = {"train": 11, "val": 3}


def write(images, masks):
    """Names may have {split}, {group} and {n}. Where they have a group, two images share each number."""
    rows = []
    for seed, (split, row) in enumerate((split, row) for split, count in COUNTS.items() for row in range(count)):
        number = seed // 2 if "{group}" in images else seed
        names = [each.format(split=split, group=seed % 2, n=number) for each in (images, masks)]
        save(Path("set", names[0]), image_of(classes := classes_of(seed), row))
        save(Path("set", names[1]), FORMS["indices"](classes))
        rows.append((split, *names))
    return rows


def assert_paired(found, counts=COUNTS):
    plan = found.plan
    assert plan.labels.task == "segment" and found.counts == counts
    for name, split in plan.scan.splits.items():
        batch = Dataset(plan.manifest, name, split).take(np.arange(len(split)))
        if "label" in batch:
            shown = COLOURS[batch["label"][:, 0]].transpose(0, 3, 1, 2)[:, ::-1] + 25
            assert (np.abs(batch["data"].astype(int) - shown).max(axis=1) > 80).mean(axis=(1, 2)).max() < 0.02


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images/{n}.jpg", "masks/{n}_mask.png"),
        ("{n}.png", "{n}_mask.png"),
        ("{n}.jpg", "{n}.png"),
        ("a/{n}.png", "b/{n}.png"),
        ("{n}_sat.jpg", "{n}_mask.png"),
        ("{n}.jpg", "masks/{n}.png"),
        ("Images/IMG_{n}.JPG", "Ground Truth/img_{n}.PNG"),
        ("scans/img_{n:03d}.png", "labels/seg_{n}.tif"),
        ("photos/{n}.jpg", "gt/{n}.jpg.png"),
        ("images/wine_label_{n}.png", "masks/wine_label_{n}.png"),
        ("Tile {group}/images/part_{n}.jpg", "Tile {group}/masks/part_{n}.png"),
        ("case{group}/slice_{n}.tif", "case{group}/slice_{n}_mask.tif"),
        ("{n}/image.png", "{n}/mask.png"),
        ("eye{group}_{n}_l.png", "eye{group}_{n}_l_mask.png"),
        ("{split}/images/{n}_{split}.tif", "{split}/1st_manual/{n}_manual1.gif"),
        ("{split}/images/{n}.jpg", "{split}/masks/{n}.png"),
        ("{split}/{n}.jpg", "{split}/{n}_segmentation.png"),
        ("archive/data/images/{split}/{n}.jpg", "archive/data/annotations/{split}/{n}.png"),
        ("{split}/{n}.png", "{split}annot/{n}.png"),
        ("{split}/{n}.png", "{split}_labels/{n}_L.png"),
        ("{split}_images/{n}.png", "{split}_masks/{n}.gif"),
        ("leftImg8bit/{split}/c{group}/c_{n}_leftImg8bit.png", "gtFine/{split}/c{group}/c_{n}_gtFine_labelIds.png"),
        ("site{group}/{split}/images/{n}.png", "site{group}/{split}/masks/{n}.png"),
    ],
)
def test_each_image_gets_the_mask_of_its_name(images, masks):
    write(images, masks)
    assert_paired(understood(), COUNTS if "{split}" in images else {"train": 14})


def test_what_has_no_partner_is_listed_and_shifts_nothing(capsys):
    write("images/{n}.jpg", "masks/{n}_mask.png")
    Path("set/images/1.jpg").unlink()
    Path("set/masks/12_mask.png").unlink()
    assert_paired(found := understood(), {"train": 12})
    (finding,) = (each for each in found.plan.findings if each.kind == "unpaired")
    assert finding.files == ("images/12.jpg", "masks/1_mask.png") and "masks/1_mask.png" in capsys.readouterr().out


def test_names_that_do_not_match_are_never_paired_by_position():
    write("images/a{n}.jpg", "masks/b9{n}.png")
    assert "no image has a mask of its name" in refusal(understood, data_keys=["task=segment"])
    assert "no image has a mask of its name" in refusal(understood)


def test_a_word_for_other_masks_in_a_pairs_name_does_not_part_it():
    write("images/{group}/{n}.png", "masks/{group}/{n}.png")
    for side in ("images", "masks"):
        Path("set", side, "0").rename(f"set/{side}/objects")
    assert_paired(understood(), {"train": 14})


def test_no_image_gets_a_mask_of_another_split():
    write_pairs("set/train", count=8)
    Path("set/train/images/3.png").unlink()
    for number in (2, 3):
        save(f"set/test/images/{number}.png", image_of(classes_of(90 + number)))
    assert_paired(found := understood(), {"train": 7, "test": 2})
    assert not found.plan.scan.labelled("test")


def test_label_chooses_among_folders_of_masks():
    write("images/{n}_eye.png", "manual/{n}_manual1.png")
    for number in range(14):
        save(f"set/mask/{number}_eye_mask.png", FORMS["white"](classes_of(0, 2)))
    assert "init set --label manual" in refusal(understood)
    assert_paired(understood("set", "manual"), {"train": 14})


def test_a_table_of_classes_comes_before_masks_unless_those_are_asked_for(capsys):
    rows = write("images/{n}.png", "masks/{n}.png")
    text("labels.csv", ["file,label", *(f"{row[1]},{'ab'[at % 2]}" for at, row in enumerate(rows))])
    assert understood().classes == ("a", "b") and "--data task=segment" in capsys.readouterr().out
    Path("job.yaml").unlink()
    assert_paired(understood(data_keys=["task=segment"]), {"train": 14})


def test_masks_may_be_arrays_beside_image_files():
    for _, _, name in write("images/{n}.png", "masks/{n}.png"):
        np.save((path := Path("set", name)).with_suffix(".npy"), np.asarray(Image.open(path), np.int64))
        path.unlink()
    assert_paired(understood(), {"train": 14})


def test_a_class_file_that_does_not_suit_is_named(capsys):
    write_pairs("set")
    text("classes.txt", ["1 soil", "2 crop", "3 weed"])
    assert understood().classes == ("0", "1", "2") and "classes.txt does not name the" in capsys.readouterr().out


def test_two_masks_of_one_image_are_refused_unless_one_is_of_instances():
    write("JPEGImages/{n}.jpg", "SegmentationClass/{n}.png")
    write("JPEGImages/{n}.jpg", "masks/{n}.png")
    assert "each of SegmentationClass, masks could hold the masks" in refusal(understood)
    assert "it is not clear which two of" in refusal(manifest_of, Path("set").absolute(), task="segment")
    Path("set/masks").rename("set/SegmentationObject")
    text("ImageSets/Segmentation/train.txt", map(str, range(11)))
    text("ImageSets/Segmentation/val.txt", ["11", "12", "13"])
    text("ImageSets/Main/train.txt", map(str, range(10, 90)))
    assert_paired(found := understood())
    assert all("SegmentationClass" in name for name in found.plan.manifest.sources["train"].columns["label"].files())


@pytest.mark.parametrize("given", ["set", "set/train"])
def test_a_test_folder_without_masks_is_predicted_and_a_class_file_is_found(given):
    write("{split}/images/{n}.jpg", "{split}/masks/{n}.png")
    save("set/test/images/0.jpg", image_of(classes_of(99)))
    text("classes.csv", ["class,value", "soil,0", "crop,1", "weed,2"])
    assert_paired(found := understood(given), COUNTS | {"test": 1})
    assert found.classes == ("soil", "crop", "weed") and not found.plan.scan.labelled("test")


@pytest.mark.parametrize("between", [" ", "\t", ",", " ; "])
def test_lists_pair_what_they_name(between):
    rows = write("my photos/a {n}.jpg", "other/{n}7.png")
    for split in COUNTS:
        text(f"{split}.txt", (between.join(names) for own, *names in rows if own == split))
    assert_paired(understood())
    Path("set/other/37.png").unlink()
    Path("job.yaml").unlink()
    assert "train.txt:4: my photos/a 3.jpg: its mask other/37.png: the file is missing" in refusal(understood)


@pytest.mark.parametrize(("titles", "order"), [("set,image,mask", 1), ("Mask Path,Image Path,set", -1), ("set,x,y", 1)])
def test_a_table_has_a_column_of_each(titles, order):
    text("pairs.csv", [titles, *(",".join(row[::order]) for row in write("a/{n}.jpg", "b/{n}7.png"))])
    assert_paired(understood())


def test_a_column_of_ids_is_not_taken_for_the_images():
    rows = write("a/{n}.jpg", "b/{n}.png")
    text(
        "pairs.csv", ["image_id,split,sat_path,mask_path", *(",".join([str(at), *row]) for at, row in enumerate(rows))]
    )
    assert_paired(understood())


def test_a_table_may_hold_the_files_themselves():
    rows = write("a/{n}.jpg", "b/{n}.png")
    cells = [[{"bytes": Path("set", row[at]).read_bytes(), "path": None} for row in rows] for at in (1, 2)]
    pq.write_table(pa.table(dict(zip(("image", "annotation"), cells, strict=True))), "pairs.parquet")
    assert_paired(understood("pairs.parquet"), {"train": 14})


def test_arrays_of_few_values_are_masks_and_others_are_not():
    classes = np.array([classes_of(seed) for seed in range(8)])
    images = np.array([image_of(own) for own in classes])
    np.savez("pairs.npz", images=images, masks=classes)
    assert_paired(understood("pairs.npz"), {"train": 8})
    Path("job.yaml").unlink()
    Path("set").mkdir()
    np.save("set/X_train.npy", images)
    np.save("set/y_train.npy", classes[..., None])
    assert_paired(understood(), {"train": 8})
    Path("job.yaml").unlink()
    shutil.rmtree("set")
    Path("set").mkdir()
    write_datums(Path("set/train_images_lmdb"), list(images.transpose(0, 3, 1, 2)[:, ::-1]))
    write_datums(Path("set/train_labels_lmdb"), list(classes[:, None]))
    assert_paired(understood(), {"train": 8})
    Path("job.yaml").unlink()
    np.savez("bands.npz", x=images.repeat(3, axis=3), y=classes)
    assert understood("bands.npz").shape == (9, *classes.shape[1:])
    Path("job.yaml").unlink()
    np.savez("depths.npz", x=images, y=classes / 3)
    assert "data.task: regress" in refusal(understood, "depths.npz")


@pytest.mark.parametrize("preset", [None, "unet", *backbone_names()])
def test_every_backbone_gets_a_decoder_whose_features_are_kept(preset):
    for number in range(3):
        save(f"set/images/{number}.png", image_of(classes := classes_of(number, size=(150, 190))))
        save(f"set/masks/{number}.png", FORMS["rgb"](classes))
    plan = understood(preset=preset).plan
    assert plan.pipeline.network.preset == (preset or "dinov2_small") and plan.monitor == "val/miou"
    assert plan.network.deploy.shapes[plan.network.output] == (3, *plan.manifest.fields["data"].shape[1:])
    assert (plan.keeping.part is None) == (preset == "unet") and not plan.network.notes


def test_a_preset_must_suit_the_labels():
    write_pairs("set")
    assert "`lenet` gives no class for each pixel" in refusal(understood, preset="lenet")
    assert "`unet` is for masks" in refusal(understood, "set", "folder", preset="unet")
