"""Arrays and data frames as sources. Equal keys mean equal samples, labels, splits and weights."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

import orchestrator
from orchestrator.data.manifest import make_manifest
from orchestrator.data.memory import InMemory
from orchestrator.data.options import ConvertOptions, DataOptions
from orchestrator.tasks.task import task_named

RANDOM = np.random.default_rng(0)
COUNT = 30
GREY = RANDOM.integers(0, 256, (COUNT, 6, 6), np.uint8)
COLOUR = RANDOM.integers(0, 256, (COUNT, 6, 6, 3), np.uint8)
VECTORS = RANDOM.normal(size=(COUNT, 4))
CLASSES = np.arange(COUNT) % 3
NAMES = np.array(["cat", "dog", "émeu"])[CLASSES]
FRAME = pd.DataFrame(
    {
        "area": np.where(CLASSES == 1, np.nan, VECTORS[:, 0]),
        "rooms": pd.array([None, *RANDOM.integers(1, 5, COUNT - 1)], "Int64"),
        "district": pd.Categorical(RANDOM.choice(["Hill", "Harbour", None], COUNT)),
        "garden": VECTORS[:, 1] > 0,
        "sold": pd.to_datetime("2024-01-01") + pd.to_timedelta(RANDOM.integers(0, 500, COUNT), "D"),
    },
    RANDOM.permutation(COUNT) // 2 + 100,
)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(train, overrides=None, **data):
    network = {"layers": {"fc": {"type": "InnerProduct", "num_output": "classes"}}}
    pipeline = {"data": {"train": train, **data}, "network": network, "solver": {"max_iter": 4}}
    return orchestrator.run(pipeline, {"dry_run": True, **(overrides or {})})


def training(*arguments, **data):
    summary = plan(*arguments, **data)
    return summary.stages["train"].path, summary.classes, summary.samples


def with_blank(values, blank):
    return [*values[:7], blank, *values[8:]]


@pytest.mark.parametrize(
    ("given", "inputs", "labels", "data"),
    [
        ((GREY, CLASSES), GREY, CLASSES, {}),
        ([GREY, CLASSES.tolist()], GREY, CLASSES, {}),
        ((list(GREY), pd.Series(CLASSES, dtype="Int64")), GREY, CLASSES, {}),
        ((pd.Series(list(GREY)), NAMES.tolist()), GREY, NAMES, {}),
        ((COLOUR, pd.Categorical(NAMES)), COLOUR, NAMES, {"layout": "nhwc"}),
        ((COLOUR.transpose(0, 3, 1, 2), pd.Series(NAMES, FRAME.index)), COLOUR, NAMES, {"layout": "nhwc"}),
        ((GREY[::-1, ::2] / 255, CLASSES > 0), GREY[::-1, ::2] / 255, CLASSES > 0, {}),
        ((np.asfortranarray(VECTORS), np.eye(3)[CLASSES]), VECTORS, CLASSES, {}),
        ((VECTORS.tolist(), pd.get_dummies(pd.Series(NAMES))), VECTORS, NAMES, {}),
        ((VECTORS.astype(object), NAMES.astype(object)), VECTORS, NAMES, {}),
        ({"data": GREY, "label": CLASSES}, GREY, CLASSES, {}),
    ],
)
def test_arrays_plan_the_training_of_their_npz(given, inputs, labels, data):
    np.savez("saved.npz", data=inputs, label=labels)
    assert training(given) == training("saved.npz", **data)


def test_a_dicts_entries_are_fields_unless_keys_pick_some():
    arrays = {"data": VECTORS, "side": GREY, "label": CLASSES, "group": np.arange(COUNT) // 5}
    np.savez("saved.npz", **arrays)
    assert training(arrays) == training("saved.npz", keys={"side": "side"}) != training("saved.npz")
    assert training(({name: arrays[name] for name in ("data", "side", "group")}, CLASSES)) == training(arrays)
    bunch = {"X": VECTORS, "y": CLASSES, "names": ["a", "b"], "DESCR": "Three classes."}
    assert training(bunch, keys={"data": "X", "label": "y"}) == training((VECTORS, CLASSES))


def test_lists_of_classes_are_several_labels():
    present = RANDOM.random((COUNT, 3)) < 0.5
    listed = [[name for name, has in zip("abc", row, strict=True) if has] for row in present]
    frame = pd.DataFrame(present, columns=list("abc"))
    assert training((VECTORS, listed), task="multilabel") == training((VECTORS, frame), task="multilabel")
    assert training((VECTORS, listed), task="multilabel")[0] == training((VECTORS, present), task="multilabel")[0]


@pytest.mark.parametrize(("task", "labels"), [("classify", NAMES), ("regress", VECTORS[:, 2])])
def test_a_frame_plans_the_training_of_its_files(task, labels):
    whole, before = FRAME.assign(answer=labels), FRAME.copy()
    whole.to_csv("saved.csv", index=False)
    whole.to_parquet("saved.parquet", index=False)
    named = {"task": task, "columns": {"label": "answer"}}
    expected = training("saved.parquet", **named)
    assert training(whole, **named) == training(whole.to_dict("list"), **named) == expected
    assert training("saved.csv", **named) == expected
    assert training((FRAME, pd.Series(labels, name="answer")), task=task) == expected
    assert training((FRAME, labels), **named) == expected
    pd.testing.assert_frame_equal(FRAME, before)


def test_a_frame_may_have_numbers_for_titles_and_for_categories():
    frame = pd.DataFrame(VECTORS).assign(code=CLASSES * 10).rename(columns={"code": 4})
    expected = training((frame, pd.Series(NAMES, name=0)))
    assert training(frame.join(pd.Series(NAMES, name=5)), columns={"label": 5}) == expected
    as_category = training((frame.astype({4: "category"}), NAMES))
    assert as_category == training((frame, NAMES), columns={"types": {4: "category"}}) != expected


def test_pictures_and_their_paths_plan_the_training_of_their_list(tmp_path):
    images = [Image.fromarray(pixels).resize((6 + row % 2, 6)) for row, pixels in enumerate(COLOUR)]
    paths = [f"{row}.png" for row in range(COUNT)]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    (tmp_path / "train.txt").write_text("".join(f"{path} {name}\n" for path, name in zip(paths, NAMES, strict=True)))
    resize = {"convert.resize": 6}
    for given in (
        (images, NAMES),
        ([tmp_path / path for path in paths], NAMES),
        pd.DataFrame({"file": paths, "label": NAMES}),
        pd.DataFrame({"picture": images, "label": NAMES}),
    ):
        assert training(given, resize) == training("train.txt", resize)


def test_keys_follow_the_content_and_a_dry_run_writes_nothing(tmp_path):
    inputs, labels = GREY.copy(), CLASSES.copy()
    first = plan((inputs, labels)).stages
    assert plan((GREY, CLASSES)).stages == first
    inputs[17, 2, 3] ^= 1
    second = plan((inputs, labels)).stages
    labels[4] = 0
    assert len({each["train"].path for each in (first, second, plan((inputs, labels)).stages)}) == 3
    assert list(tmp_path.iterdir()) == []


def test_every_split_takes_them_and_test_needs_no_labels():
    overrides = {"data.val": (GREY[20:], CLASSES[20:]), "data": {"test": GREY[:4]}}
    assert plan((GREY[:20], CLASSES[:20]), overrides).samples == {"train": 20, "val": 10, "test": 4, "skipped": 0}
    assert plan((FRAME, NAMES), val=(FRAME[:9], NAMES[:9]), test=FRAME[:2]).samples["test"] == 2


def test_a_large_array_is_not_copied():
    inputs = RANDOM.random((4000, 64, 64))
    tracemalloc.start()
    plan((inputs, np.arange(4000) % 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * inputs.nbytes


def truncated():
    Image.fromarray(COLOUR[0]).save(content := io.BytesIO(), "PNG")
    return Image.open(io.BytesIO(content.getvalue()[:60]))


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ((GREY, CLASSES[1:]), r"`labels` has the shape \(29,\), and `inputs` has \(30, 6, 6\)"),
        ((FRAME, CLASSES[1:]), "30 rows of inputs, and 29 in `labels`"),
        ((GREY[:0], CLASSES[:0]), "no samples"),
        (([], []), "no samples"),
        (FRAME[:0], "it is empty"),
        ((with_blank(GREY, GREY[0, 1:]), CLASSES), r"`inputs\[7\]` has the shape \(5, 6\)"),
        ((VECTORS, with_blank([[1, 0]] * COUNT, [1])), r"`labels\[7\]` has the shape \(1,\)"),
        (list(zip(GREY, CLASSES, strict=True)), r"tuple\(zip"),
        ((GREY, CLASSES, CLASSES), "not a pair"),
        (GREY, r"no labels\n  fix: give \(inputs, labels\)"),
        ({"x": GREY, "y": CLASSES}, "no array named `data`; it has x, y"),
        ({"data": GREY, "label": "labels.npy"}, "`label` is of the type str, not an array"),
        ((sparse.csr_array(VECTORS), CLASSES), "toarray"),
        (iter(GREY), "not an array"),
        ((VECTORS.astype(complex), CLASSES), "`inputs` holds complex128"),
        ((FRAME.to_numpy(), CLASSES), "`inputs` holds object"),
        ((np.ma.masked_greater(VECTORS, 2), CLASSES), r"row \d+: the sample holds NaN"),
        ((VECTORS, with_blank(NAMES.tolist(), np.nan)), "row 7: the label is missing"),
        ((FRAME, FRAME["district"]), "`district` is the label, and also a column"),
        ((with_blank([Image.new("L", (6, 6))] * COUNT, 3), CLASSES), r"`inputs\[7\]` is of the type int"),
        (([truncated()] * COUNT, CLASSES), r"`inputs\[0\]`: .*damaged"),
    ],
)
def test_mistakes_speak_of_the_users_own_values(given, said):
    with pytest.raises(orchestrator.InputError, match=f"(?s)^data.train: .*{said}"):
        plan(given)


def test_samples_under_another_key_are_refused_briefly():
    for key, value in {"data.trian": (GREY, CLASSES), "data.train.data": GREY, "data": FRAME}.items():
        with pytest.raises(orchestrator.InputError, match=r"data\.train, data\.val, data\.test") as caught:
            plan((GREY, CLASSES), {key: value})
        assert len(str(caught.value)) < 200


def test_layers_that_an_override_puts_behind_the_head_are_refused():
    layers = {"h": {"type": "InnerProduct", "num_output": 8}, "r": {"type": "ReLU"}}
    with pytest.raises(orchestrator.InputError, match="`h` lands after `fc`"):
        plan((VECTORS, CLASSES), {"network": {"layers": layers}})


@pytest.mark.parametrize(
    ("pixels", "scaled"),
    [
        (COLOUR, COLOUR / 255),
        (GREY.astype(float), (GREY - 128.0) / 64),
        (GREY.reshape(COUNT, -1), GREY.reshape(COUNT, -1) / 255),
        ([*map(Image.fromarray, GREY)], GREY / 255),
        ([*map(Image.fromarray, GREY > 99)], GREY > 99),
    ],
)
def test_splits_on_different_scales_are_refused(pixels, scaled):
    for train, val in [(pixels, scaled), (scaled, pixels)]:
        with pytest.raises(orchestrator.InputError, match=r"^data.val: the val inputs are .*, and train's are"):
            plan((train, CLASSES), val=(val, CLASSES))


def test_files_on_different_scales_are_refused_and_splits_that_only_differ_are_not():
    np.savez("train.npz", data=GREY, label=CLASSES)
    np.savez_compressed("test.npz", data=GREY / 255)
    with pytest.raises(orchestrator.InputError, match=r"test.npz: the test inputs are fractions from 0 to 1"):
        plan("train.npz", test="test.npz")
    with pytest.raises(orchestrator.InputError, match=r"train's are whole numbers from 0 to 65,535"):
        plan(((GREY > 99) * np.uint16(65535), CLASSES), test="test.npz")
    for train, val in [(GREY, GREY // 64), (GREY, GREY * 0.9), (GREY / 3, GREY / 255), (VECTORS, GREY[:, 0, :4])]:
        assert plan((train, CLASSES), val=(val, CLASSES)).samples["val"] == COUNT


@pytest.mark.parametrize("inputs", [COLOUR, GREY, GREY / 255, VECTORS])
def test_a_frames_column_of_arrays_plans_the_training_of_those_arrays(inputs):
    frame = pd.DataFrame({"e": list(inputs), "label": CLASSES})
    assert training(frame) == training((frame[["e"]], CLASSES)) == training((inputs, CLASSES))


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"e": list(VECTORS), "z": VECTORS[:, 0]}, "cells of `e` are arrays"),
        ({"e": list(GREY), "f": list(GREY)}, "cells of `e`, `f` are arrays"),
        ({"e": with_blank(list(GREY), GREY[0, 1:])}, "differ in shape: 6×6, 5×6"),
        ({"e": with_blank(list(GREY), None)}, "a blank is not 36 numbers"),
        ({"e": list(GREY), "label": list(GREY)}, "label `label` holds arrays"),
    ],
)
def test_arrays_that_a_frame_cannot_give_are_refused_as_such(columns, said):
    with pytest.raises(orchestrator.InputError, match=said):
        plan(pd.DataFrame({"label": CLASSES} | columns))


def test_a_text_in_memory_is_a_label_and_not_a_blank():
    labels = ["EU", "NA", "null"] * (COUNT // 3)
    for given in [(FRAME, labels), FRAME.assign(label=labels), (VECTORS, labels)]:
        assert plan(given).classes == ["EU", "NA", "null"]
    assert plan((VECTORS, [[each, "EU"] for each in labels]), task="multilabel").classes == ["EU", "NA", "null"]
    assert plan((FRAME, labels), missing=["NA"]).classes == ["EU", "null"]
    assert plan((FRAME, with_blank(labels, None)), val=0).samples["train"] == COUNT - 1


def test_a_frames_category_named_na_is_kept_apart_from_its_blanks():
    frame = pd.DataFrame({"region": ["NA", None, "EU"] * (COUNT // 3), "label": CLASSES})
    manifest = make_manifest(DataOptions(train=InMemory(frame)), ConvertOptions(), task_named("classify"))
    encoding = manifest.kinds["data"].fit(manifest.sources["train"].columns["data"], np.arange(COUNT))["encoding"]
    np.testing.assert_equal(encoding.indices(0, ["NA", "", "N/A"]), [3, np.nan, np.nan])
