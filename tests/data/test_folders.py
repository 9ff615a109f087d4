import os

import numpy as np

from orchestrator.data.mean import measure
from orchestrator.formats.lmdb_store import reading_lmdb
from orchestrator.workspace.observer import Observer
from tests.data.making import converted, findings, manifest_of, pixels, refusal, save_image, scanned


def fill(folder, *names):
    for number, name in enumerate(names):
        save_image(folder / "made.png", pixels(number))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "made.png").rename(folder / name)
    return folder


def test_classes_and_files_sort_as_numbers(tmp_path):
    result = scanned(fill(tmp_path, "10/a.png", "2/x10.png", "2/x9.png", "1/deep/er/a.png"))
    assert result.manifest.labels.names == ("1", "2", "10")
    assert list(result.splits["train"].names) == ["1/deep/er/a.png", "2/x9.png", "2/x10.png", "10/a.png"]


def test_results_show_folders_as_they_are_spelled_and_an_empty_one_is_named(tmp_path):
    (fill(tmp_path, "007/a.png", "010/a.png") / "011").mkdir()
    found = manifest_of(tmp_path)
    assert (found.labels.names, findings(found)["ignored"].files) == (("007", "010"), ("011",))
    assert "would be one class" in refusal(manifest_of, fill(tmp_path, "7/a.png"))


def test_what_systems_leave_behind_is_not_data_and_other_files_are_named(tmp_path):
    fill(tmp_path, "a/1.JPG", "b/scan", "a/.2.png", ".cache/3.png", "__MACOSX/a/1.png", "b/Thumbs.db", "loose.png")
    fill(tmp_path, "workspace/scan/x.png", "workspace/locks/clean")
    (tmp_path / "b/notes.txt").write_text("notes")
    result = scanned(tmp_path)
    assert list(result.splits["train"].names) == ["a/1.JPG", "b/scan"]
    assert findings(result)["ignored"].files == ("b/notes.txt", "loose.png")


def test_links_are_followed_and_loops_are_not(tmp_path):
    fill(tmp_path, "data/a/1.png", "elsewhere/2.png")
    (tmp_path / "data/b").symlink_to(tmp_path / "elsewhere")
    for name, target in {"here": ".", "up": "..", "above": "../..", "itself": "itself"}.items():
        (tmp_path / "data/a" / name).symlink_to(target)
    assert list(scanned(tmp_path / "data").splits["train"].names) == ["a/1.png", "b/2.png"]


def test_a_name_that_is_not_utf8_is_read(tmp_path):
    folder = fill(tmp_path / "data", os.fsdecode(b"\xff/\xfe.png"), "b/1.png")
    result = converted(tmp_path / "out", folder)
    result.scan.save(tmp_path)
    assert list(result.splits["train"].names) == ["b/1.png", "\\xff/\\xfe.png"]
    assert (result.all()[1] == pixels(0)).all()


def test_a_folder_of_splits_is_not_taken_for_two_classes(tmp_path):
    assert "are splits, not classes" in refusal(manifest_of, fill(tmp_path, "train/a/1.png", "val/a/1.png"))


def test_a_list_a_table_and_folders_give_the_same_stores_and_mean(tmp_path):
    names = [f"{kind}/{number}.png" for kind in ("cat", "dog") for number in range(12)]
    root = fill(tmp_path / "images", *names)
    (tmp_path / "list.txt").write_text("".join(f"{name} {name[0] == 'd':d}\n" for name in names))
    (tmp_path / "table.csv").write_text("path,label\n" + "".join(f"{name},{name[:3]}\n" for name in names))
    seen = []
    for number, source in enumerate([root, tmp_path / "list.txt", tmp_path / "table.csv"]):
        result = converted(tmp_path / f"out{number}", source, root=root, val=0.25)
        with (
            reading_lmdb(result.folder / "train_lmdb") as (_, train),
            reading_lmdb(result.folder / "val_lmdb") as (_, val),
        ):
            records = [(key, value) for key, value, _ in (*train, *val)]
        seen.append(
            (result.folder.name, records, np.ravel(measure(result.splits["train"], False, Observer())[0]).tolist())
        )
    assert len(seen[0][1]) == 24
    assert seen[0] == seen[1] == seen[2]
