"""Folds hold each sample once, keep shares, groups and copies together, and are views of one conversion."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.config.validation import validate
from orchestrator.config.yaml_file import scalar
from orchestrator.data.convert import conversion_settings
from orchestrator.data.folds import dealt
from orchestrator.data.memory import InMemory
from orchestrator.data.options import ConvertOptions, DataOptions
from tests.data.making import converted, findings, pixels, refusal, scanned, write_datums, write_list


def folds_of(train, count=3, convert=None, **data):
    return scanned(train, convert, fold=f"1/{count}", **data).folds


def arrays(values, labels, groups=None):
    fields = {"data": np.array(values, np.float32)[:, None] * [1, 2], "label": np.array(labels)}
    return InMemory(fields | ({} if groups is None else {"group": np.array(groups)}))


def are_together(folds, units):
    return len(set(zip(units, folds, strict=True))) == len(set(units))


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 4)), min_size=2, max_size=80), st.data())
def test_units_stay_whole_and_no_fold_is_empty_in_any_order(samples, data):
    units, classes = np.array([(0, 0), (1, 0), *samples], np.uint64).T
    count, seed = data.draw(st.integers(2, len(set(units)))), data.draw(st.integers(0, 3))
    everyone = np.arange(len(units))
    folds = dealt(units, everyone, classes, count, seed)
    assert are_together(folds, units) and set(folds) == set(range(count))
    order = np.random.default_rng(seed).permutation(len(units))
    assert (dealt(units[order], everyone, classes[order], count, seed) == folds[order]).all()


@given(st.lists(st.integers(0, 6), min_size=10, max_size=200), st.integers(2, 10), st.integers(0, 3))
def test_single_samples_give_sizes_and_shares_within_one(classes, count, seed):
    everyone = np.arange(len(classes))
    table = pd.crosstab(classes, dealt(everyone.astype(np.uint64), everyone, np.array(classes), count, seed))
    assert table.shape[1] == count
    assert np.ptp(table.sum().to_numpy()) <= 1 and np.ptp(table.to_numpy(), axis=1).max() <= 1


def test_groups_of_any_size_are_levelled_and_follow_the_seed():
    groups = np.repeat(np.arange(30), np.arange(10, 40))
    classes, source = groups % 3, arrays(range(len(groups)), groups % 3, groups)
    cuts = [folds_of(source, 5, keys={"group": "group"}, split_seed=seed) for seed in (0, 1)]
    for folds in cuts:
        assert are_together(folds, groups)
        assert np.abs(pd.crosstab(classes, folds).to_numpy() - len(groups) / 15).max() < 15
        assert np.abs(np.bincount(folds) - len(groups) / 5).max() < 20
    assert not are_together(*cuts)


def test_copies_stay_together_whatever_their_labels_and_tie_their_groups():
    values, labels = [*range(24), 0, 9], [0, 1] * 12 + [1, 0]
    for seed in range(5):
        assert are_together(folds_of(arrays(values, labels), split_seed=seed), values)
        groups = [*np.repeat(range(8), 3), 7, 7]
        result = scanned(arrays(values, labels, groups), fold="2/3", keys={"group": "group"}, split_seed=seed)
        assert are_together(result.folds, values) and are_together(result.folds, groups)
        assert "leak" not in findings(result)


def test_copies_that_tie_all_groups_leave_the_groups_whole_and_are_reported():
    values, groups = [0, 1, 0, 2, 0, 3, 0, 4], [1, 1, 2, 2, 3, 3, 4, 4]
    result = scanned(arrays(values, [0, 1] * 4, groups), fold="1/2", keys={"group": "group"})
    assert are_together(result.folds, groups) and np.bincount(result.folds).tolist() == [4, 4]
    assert findings(result)["leak"].count == 4


def test_more_folds_than_groups_or_distinct_samples_are_refused():
    said = refusal(folds_of, arrays(range(6), [0, 1] * 3, [1, 1, 1, 2, 2, 2]), keys={"group": "group"})
    assert "2 groups, which is too few for 3 folds" in said and "at most 2" in said
    assert "2 distinct samples" in refusal(folds_of, arrays([1, 2] * 5, [0, 1] * 5))


def test_several_labels_and_amounts_keep_their_shares():
    random = np.random.default_rng(0)
    flags = (random.random((200, 6)) < [0.5, 0.3, 0.2, 0.1, 0.05, 0.03]).astype(int)
    folds = folds_of(arrays(range(200), flags), 4, task="multilabel")
    assert np.ptp(pd.DataFrame(flags).groupby(folds).sum().to_numpy(), axis=0).max() <= 2
    assert np.ptp(np.bincount(folds)) <= 2
    prices = random.lognormal(size=200)
    folds = folds_of(arrays(range(200), prices), 5, task="regress")
    assert (pd.crosstab(pd.qcut(prices, 10), folds) == 4).all(axis=None)


@pytest.mark.parametrize("source", ["arrays", "list", "lmdb"])
def test_a_caffe_nets_own_labels_keep_their_shares(tmp_path, source):
    labels = np.arange(45) % 3
    make = {
        "arrays": lambda: arrays(range(45), labels),
        "list": lambda: write_list(tmp_path, labels),
        "lmdb": lambda: write_datums(tmp_path / "db", [pixels(seed) for seed in range(45)], labels.tolist()),
    }
    assert (pd.crosstab(labels, folds_of(make[source](), 5, task="custom")) == 3).all(axis=None)


def test_all_folds_have_all_classes_and_one_audit():
    source = arrays(range(15), [0, 1] * 6 + [2, 2, 3])
    first, *others = (scanned(source, fold=f"{number}/3") for number in (1, 2, 3))
    assert all(each.findings == first.findings and each.manifest.labels == first.manifest.labels for each in others)
    said = findings(first)["missing_class"].message
    assert "All samples of 3 lie in one fold" in said and "no sample of 2 to validate" in said
    assert set(first.splits["train"].targets.values) == {0, 1, 2, 3}


def test_other_columns_sizes_and_orders_get_the_same_folds(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=[*"abc"]).assign(label=[*"xyz"] * 10)
    frame.to_csv(table := tmp_path / "rows.csv")
    folds = folds_of(table)
    assert (folds_of(table, columns={"ignore": "b"}) == folds).all()
    frame[::-1].reset_index(drop=True).to_csv(table)
    assert (folds_of(table)[::-1] == folds).all()
    assert (folds_of(InMemory(frame), columns={"ignore": "b"}) == folds_of(InMemory(frame))).all()
    images = write_list(tmp_path, [0, 1] * 6)
    assert (folds_of(images, convert={"resize": 4}) == folds_of(images)).all()


def test_a_split_columns_val_and_test_rows_are_in_no_fold(tmp_path):
    sets = ["train"] * 12 + ["val"] * 3 + ["test"] * 4
    frame = pd.DataFrame({"a": np.random.default_rng(0).random(19), "split": sets, "label": [*"xy" * 9, "x"]})
    result = scanned(InMemory(frame), val=0.2, fold="1/3")
    assert result.counts == {"train": 8, "val": 4, "test": 4}
    assert findings(result)["unused_val"].count == 3


@pytest.mark.parametrize("form", ["lmdb", "hdf5", "encoded", "in place"])
def test_folds_are_views_of_the_conversion_without_validation(tmp_path, form):
    source, readable = write_list(tmp_path, [0, 1, 2] * 4), {*range(12)} - {4}
    (tmp_path / "4.png").write_bytes((tmp_path / "4.png").read_bytes()[:60])
    convert = {"hdf5": {"backend": "hdf5"}, "encoded": {"encoded": True}}.get(form)
    if form == "in place":
        source, readable = write_datums(tmp_path / "lmdb", list(map(pixels, range(12))), [0, 1, 2] * 4), {*range(12)}
    number_of, validated = {pixels(number).tobytes(): number for number in range(12)}, []
    options = ConvertOptions(**convert or {})
    whole = conversion_settings(scanned(source, convert, on_error="skip"), options)
    for fold in ("1/3", "2/3", "3/3"):
        done = converted(tmp_path / fold[0], source, convert, fold=fold, val=source, on_error="skip")
        assert conversion_settings(done.scan.stored, options) == whole
        held = {name: [number_of[each.tobytes()] for each in done.all(split=name)] for name in ("train", "val")}
        assert sorted(held["train"] + held["val"]) == sorted(readable)
        assert all(done.all("label", name).tolist() == [n % 3 for n in held[name]] for name in held)
        validated += held["val"]
    assert sorted(validated) == sorted(readable)


@pytest.mark.parametrize("typed", ["2/5", "2 / 5", "02/05", "2 of 5", [2, 5]])
def test_a_fold_is_taken_as_people_type_it(tmp_path, typed):
    assert DataOptions(train=tmp_path, fold=scalar(typed) if isinstance(typed, str) else typed).fold == "2/5"


@pytest.mark.parametrize(
    ("written", "fix"),
    [
        ({"fold": 5}, "`folds=5`"),
        ({"fold": 0.4}, "write 2/5"),
        ({"fold": "0/5"}, "from 1/5 to 5/5"),
        ({"fold": "5/2"}, "from 1/2 to 2/2"),
        ({"fold": "1/1"}, "write 2/5"),
        ({"folds": 10}, "add `folds=10` to the command"),
    ],
)
def test_what_is_no_fold_is_refused(tmp_path, written, fix):
    (problem,) = validate(DataOptions, {"train": tmp_path, **written}, ("data",))[1]
    assert problem.key == ("data", *written) and fix in problem.fix
