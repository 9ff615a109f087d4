import shutil

import numpy as np

from orchestrator.data.split import held_out
from tests.data.making import findings, pixels, refusal, save_image, scanned, write_list


def val_names(result):
    return set(result.splits["val"].names)


def test_sound_data_has_no_findings(tmp_path):
    assert scanned(write_list(tmp_path, [0, 1] * 10), val=0.2).findings == []


def test_a_fraction_is_a_threshold_so_new_files_move_no_old_ones(tmp_path):
    before = scanned(write_list(tmp_path, [0, 1] * 100), val=0.2)
    after = scanned(write_list(tmp_path, [0, 1] * 120), val=0.2)
    assert val_names(after) & {f"{number}.png" for number in range(200)} == val_names(before)
    assert val_names(scanned(tmp_path / "train.txt", val=0.2, split_seed=1)) != val_names(after)


def test_the_share_held_out_is_the_fraction_whatever_the_seed():
    units = np.arange(20_000, dtype=np.uint64)
    shares = [held_out(units, np.zeros(len(units), int), 0.2, seed, grouped=False).mean() for seed in range(5)]
    np.testing.assert_allclose(shares, 0.2, atol=0.01)


def test_copies_stay_together_and_every_class_is_on_both_sides():
    units = np.random.default_rng(0).integers(0, 2**63, 400).astype(np.uint64).repeat(3)
    classes = np.arange(200).repeat(6)
    in_val = held_out(units, classes, 0.2, seed=0, grouped=False)
    assert (in_val.reshape(-1, 3) == in_val[::3, None]).all()
    assert (in_val.reshape(200, 6).sum(axis=1) == 3).all()


def test_a_class_of_copies_is_split_anyway_and_reported_as_a_leak(tmp_path):
    path = write_list(tmp_path, [0] * 10 + [1] * 10)
    for number in range(10):
        save_image(tmp_path / f"{number}.png", pixels(0))
    assert findings(scanned(path, val=0.2))["leak"].files == ("8.png", "9.png")


def test_single_samples_cannot_be_split(tmp_path):
    assert "nothing can be held out" in refusal(scanned, write_list(tmp_path, [0, 1]), val=0.2)


def test_a_leak_counts_validation_samples_whose_content_is_in_train(tmp_path):
    train, val = write_list(tmp_path, [0, 1] * 3), write_list(tmp_path, [0, 0, 1, 1], "val.txt", first=10)
    for copy, original in ((10, 0), (11, 0), (12, 3)):
        shutil.copy(tmp_path / f"{original}.png", tmp_path / f"{copy}.png")
    leak = findings(scanned(train, val=val))["leak"]
    assert (leak.count, leak.files) == (3, ("10.png", "11.png", "12.png"))


def test_duplicates_and_conflicts_name_their_files(tmp_path):
    path = write_list(tmp_path, [0, 1] * 4)
    shutil.copy(tmp_path / "0.png", tmp_path / "2.png")
    shutil.copy(tmp_path / "4.png", tmp_path / "5.png")
    found = findings(scanned(path))
    assert (found["duplicate"].count, found["duplicate"].files) == (2, ("2.png", "5.png"))
    assert (found["conflict"].count, found["conflict"].files) == (1, ("4.png", "5.png"))


def test_imbalance_and_order_are_found(tmp_path):
    found = findings(scanned(write_list(tmp_path, ["cat"] * 20 + ["dog"] * 2)))
    assert "cat has 20 samples, and dog has 2" in found["imbalance"].message and "sorted" in found


def test_a_caffe_projects_order_is_audited_too(tmp_path):
    assert list(findings(scanned(write_list(tmp_path, [7] * 5 + [-1] * 5), task="custom"))) == ["sorted"]


def test_keys_follow_content_and_not_the_place(tmp_path):
    first = scanned(write_list(tmp_path / "a", [0, 1] * 2))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert scanned(tmp_path / "b/train.txt").stored_key == first.stored_key
    (tmp_path / "b/0.png").rename(tmp_path / "b/00.png")
    (tmp_path / "b/train.txt").write_text("0" + (tmp_path / "a/train.txt").read_text())
    renamed = scanned(tmp_path / "b/train.txt")
    assert renamed.stored_key != first.stored_key
    assert renamed.fingerprints == first.fingerprints
    save_image(tmp_path / "a/1.png", pixels(99))
    assert scanned(tmp_path / "a/train.txt").fingerprints != first.fingerprints
