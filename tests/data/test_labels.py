import numpy as np
import pytest

from orchestrator.data.columns import Field
from orchestrator.data.samples import group_hashes
from orchestrator.formats.datum import decode_datum
from orchestrator.formats.lmdb_store import reading_lmdb
from orchestrator.rows import SparseRows
from tests.data.making import converted, findings, manifest_of, refusal, scanned, write_list


def indices(manifest, split="train"):
    return manifest.labelling.targets[split].values.tolist()


def stored(path):
    with reading_lmdb(path) as (_, records):
        return [decode_datum(value) for _, value, _ in records]


def arrays(folder, label):
    np.savez(folder / "arrays.npz", data=np.arange(len(label) * 3.0).reshape(-1, 3), label=label)
    return folder / "arrays.npz"


@pytest.mark.parametrize(
    ("labels", "expected", "classes"),
    [
        ([2, 0, 1], [2, 0, 1], None),
        ([3, 1, 2], [2, 0, 1], ("1", "2", "3")),
        ([10, -1, 2], [2, 0, 1], ("-1", "2", "10")),
        (["v10", "cat", "v9"], [2, 0, 1], ("cat", "v9", "v10")),
    ],
)
def test_labels_that_are_not_indices_are_numbered_in_order_and_the_run_says_so(tmp_path, labels, expected, classes):
    manifest = manifest_of(write_list(tmp_path, labels))
    assert indices(manifest) == expected
    assert manifest.labels.names == (classes or ("0", "1", "2"))
    assert ("renumbered" in findings(manifest)) == bool(classes)


def test_stores_hold_the_users_numbers_and_splits_give_indices(tmp_path):
    result = converted(tmp_path / "out", write_list(tmp_path, [3, 1, 2]))
    assert [record.label for record in stored(result.folder / "train_lmdb")] == [3, 1, 2]
    assert result.all("label").tolist() == result.splits["train"].labels.tolist() == [2, 0, 1]


def test_without_renumbering_labels_are_indices_as_in_caffe(tmp_path):
    manifest = manifest_of(write_list(tmp_path, [3, 1]), renumber=False)
    assert (indices(manifest), len(manifest.labels.names)) == ([3, 1], 4)
    assert "train.txt:2:" in refusal(manifest_of, write_list(tmp_path, [3, -1]), renumber=False)


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        ([1, 0], "cat\ndog\n"),
        ([2, 1], "cat\ndog"),
        ([7, 3], "\ufeffcat\r\n\r\n# wolf\r\n'dog'\r\n"),
        (["dog", "cat"], "cat\ndog\n"),
        ([1, 0], "0 cat\n1 dog\n"),
        ([1, 0], "1: dog\n0: cat\n"),
        ([1, 0], "1. cat\n2. dog\n"),
        ([5, 2], "id,name\n2,cat\n5,dog\n"),
        ([1, 0], "dog\t1\ncat\t0\n"),
        (["dog", "cat"], "0 cat\n1 dog\n"),
        ([1, 0], "n01440764 cat\nn01443537 dog\n"),
        (["n01443537", "n01440764"], "n01440764 cat\nn01443537 dog\n"),
    ],
)
def test_class_files_in_every_form_name_the_same_classes(tmp_path, labels, text):
    (tmp_path / "classes.txt").write_text(text)
    manifest = manifest_of(write_list(tmp_path, labels), classes=tmp_path / "classes.txt")
    assert (manifest.labels.names, indices(manifest)) == (("cat", "dog"), [1, 0])


@pytest.mark.parametrize(
    "names", [("golden retriever", "tabby cat"), ("iphone 11", "iphone 12"), ("class 0", "class 1")]
)
def test_names_of_several_words_stay_whole(tmp_path, names):
    (tmp_path / "classes.txt").write_text("\n".join(names))
    assert manifest_of(write_list(tmp_path, [0, 1]), classes=tmp_path / "classes.txt").labels.names == names


def test_a_label_beyond_the_classes_is_an_error_with_its_line(tmp_path):
    message = refusal(manifest_of, write_list(tmp_path, [0, 1, 2]), classes=["a", "b"])
    assert "train.txt:3: 2.png: the label `2` is not one of the 2 classes" in message
    assert "did you mean `dog`" in refusal(manifest_of, write_list(tmp_path, ["cat", "dogs"]), classes=["cat", "dog"])


def test_a_class_that_validation_lacks_shifts_no_number(tmp_path):
    result = scanned(write_list(tmp_path, "abc"), val=write_list(tmp_path, "ca", "val.txt", first=3))
    assert indices(result.manifest, "val") == [2, 0]
    assert "No sample in val is of b" in findings(result)["missing_class"].message


def test_a_class_that_only_validation_has_is_an_error(tmp_path):
    val = write_list(tmp_path, "az", "val.txt", first=3)
    assert "val.txt:2:" in refusal(manifest_of, write_list(tmp_path, "abc"), val=val)


@pytest.mark.parametrize("label", [[1, 0, 2], [[1.0], [0.0], [2.0]], np.eye(3)[[1, 0, 2]], ["b", "a", "c"]])
def test_array_labels_may_be_columns_floats_one_hot_or_text(tmp_path, label):
    manifest = manifest_of(arrays(tmp_path, label))
    assert (indices(manifest), manifest.fields["label"]) == ([1, 0, 2], Field((), "int32"))


def test_several_labels_under_classify_get_a_store_of_their_own(tmp_path):
    result = converted(tmp_path / "out", write_list(tmp_path, ["1 2 3", "3 3 1"]))
    assert (result.scan.manifest.labels.shape, result.splits["train"].labels) == ((3,), None)
    assert result.all("label").tolist() == [[0, 1, 2], [2, 2, 0]]
    assert stored(result.folder / "train_label_lmdb")[1].content.ravel().tolist() == [3, 3, 1]


@pytest.mark.parametrize("labels", [["1 0 1", "0 0 0", "0 1 0"], ["a c", "", "b"], ["c;a", "", "b"], ["0 2", "", "1"]])
def test_multilabel_takes_flags_or_names(tmp_path, labels):
    manifest = manifest_of(write_list(tmp_path, labels), task="multilabel")
    assert (indices(manifest), manifest.labels.shape) == ([[1, 0, 1], [0, 0, 0], [0, 1, 0]], (3,))


@pytest.mark.parametrize(
    "text", ['path,tags\n0.png,"fire truck, sky"\n1.png,sky\n', "path,fire truck,sky\n0.png,TRUE,1\n1.png,0,1.0\n"]
)
def test_multilabel_tables_name_their_classes(tmp_path, text):
    write_list(tmp_path, [0, 0])
    (tmp_path / "tags.csv").write_text(text)
    manifest = manifest_of(tmp_path / "tags.csv", task="multilabel")
    assert (manifest.labels.names, indices(manifest)) == (("fire truck", "sky"), [[1, 1], [0, 1]])


def test_blank_targets_become_nan(tmp_path):
    write_list(tmp_path, [0, 0])
    (tmp_path / "points.csv").write_text("path,x,y\n0.png,0.25,\n1.png,NA,-3e2\n")
    result = converted(tmp_path / "out", tmp_path / "points.csv", task="regress")
    assert result.scan.manifest.labels.names == ("x", "y")
    np.testing.assert_array_equal(result.all("label"), np.float32([[0.25, np.nan], [np.nan, -300]]))


def test_image_shaped_targets_are_read_in_place_with_their_blanks(tmp_path):
    label = np.random.default_rng(0).random((2, 1, 20, 20), np.float32)
    label[0, 0, 0] = np.nan
    result = converted(tmp_path / "out", arrays(tmp_path, label), task="regress")
    np.testing.assert_array_equal(result.all("label"), label)


@pytest.mark.parametrize(
    ("task", "labels"),
    [
        ("classify", [0.5, 1.25]),
        ("classify", ["1 2", "1", "2 0"]),
        ("classify", ["a;b", "a"]),
        ("multilabel", [0, 1, 2]),
        ("multilabel", [0.5, 1]),
        ("multilabel", ["1 0 1", "0 1"]),
        ("regress", ["cat", "dog"]),
        ("custom", ["cat", "dog"]),
    ],
)
def test_listed_labels_that_do_not_fit_the_task_name_the_key(tmp_path, task, labels):
    assert "data.task" in refusal(manifest_of, write_list(tmp_path, labels), task=task)


@pytest.mark.parametrize(
    ("task", "label"), [("classify", [0.5, 1]), ("classify", np.ones((2, 4, 4))), ("multilabel", [[0, 2], [1, 0]])]
)
def test_array_labels_that_do_not_fit_the_task_name_the_key(tmp_path, task, label):
    assert "data.task" in refusal(manifest_of, arrays(tmp_path, label), task=task)


def test_custom_labels_are_as_stored_or_absent(tmp_path):
    assert indices(manifest_of(write_list(tmp_path, [7, -1]), task="custom")) == [7, -1]
    assert manifest_of(arrays(tmp_path, [[0.5], [2]]), task="custom").fields["label"] == Field((1,), "float32")
    assert list(manifest_of(write_list(tmp_path, ["", ""]), task="custom").fields) == ["data"]


def test_synsets_name_labels_that_count_from_one(tmp_path):
    (tmp_path / "synsets.txt").write_text("n01440764 tench\nn01443537 goldfish\n")
    labels = manifest_of(write_list(tmp_path, [2, 1]), classes=tmp_path / "synsets.txt").labels
    assert (labels.labels, labels.names) == (("1", "2"), ("tench", "goldfish"))


def numbered_list(folder, labels, classes=None):
    if classes:
        (folder / "classes.txt").write_text(classes, encoding="utf-8")
    return manifest_of(write_list(folder, labels), classes=folder / "classes.txt" if classes else None)


@pytest.mark.parametrize(
    ("lines", "labels", "names"),
    [
        ("7 Up\n5 Alive\n3 Musketeers", [0, 1, 2], ("7 Up", "5 Alive", "3 Musketeers")),
        ("Sprite\n7 Up\n5 Alive", [0, 1, 2], ("Sprite", "7 Up", "5 Alive")),
        ("1 star\n2 stars\n3 stars", [0, 1, 2], ("1 star", "2 stars", "3 stars")),
        ("0 7 Up\n1 5 Alive", [0, 1], ("7 Up", "5 Alive")),
        ("7 Up\n5 Alive", [5, 7], ("Alive", "Up")),
        ("1 cat\n2 dog", [0, 1], ("cat", "dog")),
    ],
)
def test_a_number_in_a_class_file_is_a_label_only_where_the_data_bears_that_out(tmp_path, lines, labels, names):
    assert numbered_list(tmp_path, labels, lines).labels.names == names


def test_numbers_that_are_only_some_of_the_labels_are_ambiguous(tmp_path):
    assert "only some of the data's labels" in refusal(numbered_list, tmp_path, [0, 1, 2], "7 Up\n2 Unlimited\n1 Way")


@pytest.mark.parametrize("lines", [("10 year return", "5 year return"), ("iphone 11", "galaxy 9")])
def test_without_labels_to_go_by_names_keep_their_numbers_and_their_order(tmp_path, lines):
    (tmp_path / "names.txt").write_text("\n".join(lines))
    found = manifest_of(write_list(tmp_path, ["1 2", "3 4"]), task="regress", classes=tmp_path / "names.txt")
    assert found.labels.names == lines


@pytest.mark.parametrize("typed", ["wet moss.", "WET MOSS", "Wet moss", "ｗｅｔ ｍｏｓｓ", "wet_moss", "wet-moss。"])
@pytest.mark.parametrize("task", ["classify", "multilabel"])
def test_a_label_typed_in_another_way_is_the_same_class(tmp_path, typed, task):
    def read(odd):
        rows = (f"{row},{label}\n" for row, label in enumerate(["fern", "wet moss", "wet moss", odd]))
        (tmp_path / "t.csv").write_text("x,label\n" + "".join(rows) + "9,a;b\n" * (task == "multilabel"), "utf-8")
        return scanned(tmp_path / "t.csv", task=task)

    found, clean = read(typed), read("wet moss")
    assert (found.manifest.labels, found.fingerprints) == (clean.manifest.labels, clean.fingerprints)
    assert findings(found)["lookalike"].count == 1


def test_labels_that_only_look_alike_stay_apart_or_have_to_be_listed(tmp_path):
    apart = [".-", ".-.", ".-..", "A", "A+", "A-", "C", "C#", "C++", "a", "t-1", "t_1", "x2", "x²"]
    assert sorted(numbered_list(tmp_path, apart).labels.names) == apart
    assert numbered_list(tmp_path, ["no", "No", "yes", "YES", "no", "yes"]).labels.names == ("no", "yes")
    for pair in (["Co", "CO"], ["AaBb", "Aabb"], ["CM7", "Cm7"], ["A_letter", "a_letter"]):
        assert "could be one class or several" in refusal(numbered_list, tmp_path, pair)
        assert numbered_list(tmp_path, pair, "\n".join(pair)).labels.names == tuple(pair)
    assert numbered_list(tmp_path, ["cat", "Dog", "dog."], "Cat\nDog").labels.names == ("Cat", "Dog")


@pytest.mark.parametrize(
    ("typed", "classes"),
    [
        (["T-shirt", "t-shirt", "t_shirt", "t shirt", "hat"], 2),
        (["class_1", "class 1", "class 2"], 2),
        (["men's", "men’s", "Bird Of Prey", "bird of prey"], 2),
        (["M", "F", "m", "f", "M"], 2),
        (["A", "a", "B", "b"], 4),
    ],
)
def test_what_typing_varies_makes_no_class(tmp_path, typed, classes):
    rows = "".join(f"{row},{label}\n" for row, label in enumerate(typed))
    (tmp_path / "t.csv").write_text(f"x,label\n{rows}", "utf-8")
    assert len(scanned(tmp_path / "t.csv").manifest.labels.names) == classes


def test_a_group_typed_in_another_case_stays_on_one_side():
    assert len(set(group_hashes(["P01", "p01", "P01.", "P02"]))) == 2


def test_very_many_tags_are_stored_and_keyed_as_a_plain_table_of_flags_is(tmp_path, monkeypatch):
    rows = (f"{row},t{row % 300};t{7 * row % 300}\n" for row in range(900))
    (tmp_path / "t.csv").write_text("x,tags\n" + "".join(rows))
    sparse = converted(tmp_path / "sparse", tmp_path / "t.csv", task="multilabel", val=0.2)
    monkeypatch.setattr("orchestrator.tasks.multilabel.WIDE", 300)
    plain = converted(tmp_path / "plain", tmp_path / "t.csv", task="multilabel", val=0.2)
    assert isinstance(sparse.scan.splits["val"].targets.values, SparseRows)
    assert (sparse.scan.fingerprints, sparse.folder.name) == (plain.scan.fingerprints, plain.folder.name)
    np.testing.assert_array_equal(sparse.all("label", "val"), plain.all("label", "val"))
    stored = [(each.folder / "val_label_lmdb/data.mdb").read_bytes() for each in (sparse, plain)]
    assert stored[0] == stored[1]
