"""Data as people download it: what `init` understands, says and refuses."""

import itertools
import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from orchestrator.cli.main import init
from orchestrator.config.document import read_document
from orchestrator.formats.images import encode_image
from orchestrator.pipeline.plan import make_plan
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.data.making import pixels, refusal, save_image

KINDS = ("fern", "moss", "reed")
SIZES = {"train": 18, "val": 6, "test": 3}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def image(path):
    save_image(Path("set", path), pixels([*str(path).encode()]))


def text(path, lines):
    Path("set", path).parent.mkdir(parents=True, exist_ok=True)
    Path("set", path).write_text("\n".join(lines) + "\n")


def each(*splits):
    """The split, a number and a class for each sample."""
    numbers = itertools.count(100)
    return [(split, next(numbers), KINDS[row % 3]) for split in splits or SIZES for row in range(SIZES[split])]


def understood(given="set", *labels, **more):
    init(Path(given), Path("job.yaml"), list(labels), **more)
    plan = make_plan(read_document(Path("job.yaml")), Workspace.at("workspace"), Observer(), writable=False)
    counts = {split: len(samples) for split, samples in plan.manifest.sources.items()}
    return SimpleNamespace(
        counts=counts, classes=plan.labels.names, plan=plan, shape=plan.manifest.fields["data"].shape
    )


def wrapped_folders():
    for split, number, kind in each():
        image(f"archive/data/seg_{split}/seg_{split}/{kind}/{number}.png")


def splits_in_classes():
    for split, number, kind in each():
        image(f"{kind}/{split}/{number}.png")


def labels_in_names():
    for split, number, kind in each():
        image(f"{split.title()}Images/{kind}.{number}.png")


def labels_after_numbers():
    for split, number, kind in each():
        image(f"{split}/{number}_{kind}.png")


def metadata():
    for split in SIZES:
        text(
            f"{split}/metadata.jsonl",
            [json.dumps({"file_name": f"{n}.png", "label": [kind]}) for _, n, kind in each(split)],
        )
        for _, number, _ in each(split):
            image(f"{split}/{number}.png")


def one_hot_tables():
    for split in SIZES:
        rows = [f"{n}.png, " + ", ".join(str(int(kind == other)) for other in KINDS) for _, n, kind in each(split)]
        text(f"{split}/_classes.csv", ["filename, fern, moss, reed", *rows])
        for _, number, _ in each(split):
            image(f"{split}/{number}.png")


def ids_for_each_split():
    for split in SIZES:
        text(f"{split}.csv", ["image_id,kind", *(f"{number},{kind}" for _, number, kind in each(split))])
        for _, number, _ in each(split):
            image(f"{split}_images/{number:06}.png")


def ids_in_several_folders():
    text("metadata.csv", ["photo,kind,set", *(f"p{number},{kind},{split}" for split, number, kind in each())])
    for _, number, _ in each():
        image(f"part_{number % 2}/p{number}.png")


def one_table_over_split_folders():
    text("labels.csv", ["file,kind", *(f"{number}.png,{kind}" for _, number, kind in each())])
    for split, number, _ in each():
        image(f"{split}/{number}.png")


def lists_of_names():
    for split in SIZES:
        text(f"meta/{split}.txt", [f"{kind}/{number}" for own, number, kind in each() if own == split])
    for _, number, kind in each():
        image(f"images/{kind}/{number}.png")


def further_columns():
    for split, number, kind in each():
        image(f"train/{kind}/images/{number}.png" if split == "train" else f"{split}/images/{number}.png")
    text("val/val_annotations.txt", [f"{n}.png\t{kind}\t0\t{n % 7}\t8" for split, n, kind in each() if split == "val"])


def joined_tables():
    text("images.txt", [f"{number} {kind}/{number}.png" for _, number, kind in each()])
    text("image_class_labels.txt", [f"{number} {KINDS.index(kind) + 1}" for _, number, kind in each()])
    text("split.txt", [f"{number} {list(SIZES).index(split)}" for split, number, _ in each()])
    text("classes.txt", [f"{number} {kind}" for number, kind in enumerate(KINDS, 1)])
    for _, number, kind in each():
        image(f"images/{kind}/{number}.png")


def hub_parquet():
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": KINDS, "_type": "ClassLabel"}}}})}
    Path("set/data").mkdir(parents=True)
    for split in SIZES:
        rows = [
            {
                "img": {"bytes": encode_image(pixels(n), "png"), "path": None},
                "label": -1 if split == "test" else KINDS.index(kind),
            }
            for own, n, kind in each()
            if own == split
        ]
        for shard in range(2):
            table = pa.Table.from_pylist(rows[shard::2]).replace_schema_metadata(about)
            pq.write_table(table, f"set/data/{split}-{shard:05}-of-00002.parquet")


@pytest.mark.parametrize(
    "write",
    [
        *(wrapped_folders, splits_in_classes, labels_in_names, labels_after_numbers, metadata, one_hot_tables),
        *(ids_for_each_split, ids_in_several_folders, one_table_over_split_folders, lists_of_names, further_columns),
        *(joined_tables, hub_parquet),
    ],
)
def test_every_split_and_class_is_found_and_the_rest_is_named(write, capsys):
    write()
    text("README.md", ["A made-up set."])
    text("papers/notes.pdf", ["%PDF"])
    found = understood()
    assert (found.counts, found.classes, found.shape) == (SIZES, KINDS, (3, 6, 8))
    assert found.plan.task.has_one_class
    out = capsys.readouterr().out
    assert "train 18, val 6, test 3" in out and "Left out: papers/." in out


def test_a_competition_has_an_unlabelled_test_folder_and_a_submission_that_is_no_data(capsys):
    for split, number, _ in each("train", "test"):
        image(f"{split}/a{number}.png")
    text("labels.csv", ["id,breed", *(f"a{number},{kind}" for _, number, kind in each("train"))])
    text("sample_submission.csv", ["id,fern,moss,reed", *(f"a{number},0,0,0" for number in (118, 119, 120))])
    for given in ("set", "set/labels.csv"):
        found = understood(given)
        assert (found.counts, found.plan.scan.labelled("test")) == ({"train": 18, "test": 3}, False)
        Path("job.yaml").unlink()
    assert "sample_submission.csv (a sample submission)" in capsys.readouterr().out


def test_the_label_is_what_the_test_table_lacks_and_its_companions_are_ignored():
    rows = [f"{row},{row % 7}.5,{row % 4},{row * 37 % 101}" for row in range(40)]
    text("train.csv", ["id,heat,casual,count", *rows])
    text("test.csv", ["id,heat", "50,1.5", "51,2.5"])
    text("sampleSubmission.csv", ["id,count", "50,0", "51,0"])
    found = understood()
    assert (found.plan.labels.task, found.classes, found.shape) == ("regress", ("count",), (1,))
    assert found.plan.pipeline.network.preset == "tabular"


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        (["yes", "no"], "classify"),
        ([3, 4, 5], "classify"),
        ([3000 + 25 * step for step in range(30)], "regress"),
        (["$5", "$10"], "regress"),
        ([0.5, 1], "regress"),
        (["a;b", "a", ""], "multilabel"),
        (["sun rain", "sun", "rain"], "multilabel"),
        (["0 2 5", "0 4 6 7", "25 100"], "multilabel"),
        (["red fox", "red deer", "owl"], "classify"),
    ],
)
def test_the_task_follows_from_the_named_label(cells, task):
    text("t.csv", ["size,answer", *(f"{row % 11}.5,{cells[row % len(cells)]}" for row in range(120))])
    assert understood("set/t.csv", "answer").plan.labels.task == task


def commands_in(message):
    return [shlex.split(line)[2:] for line in message.splitlines() if line.strip().startswith("orchestrator init")]


def test_a_label_that_is_not_plain_gets_a_command_for_each_candidate():
    text("t.csv", ["name,Body mass,kind", *(f"n{row},{row % 9}.5,{KINDS[row % 3]}" for row in range(30))])
    found = commands_in(refusal(understood, "set/t.csv"))
    assert found == [["set/t.csv", "--label", title, "--out", "job.yaml"] for title in ("kind", "Body mass")]


def test_a_suggested_command_keeps_the_preset():
    text("t.csv", ["mass,kind", *(f"{row % 9}.5,{KINDS[row % 3]}" for row in range(30))])
    assert commands_in(refusal(lambda: understood("set/t.csv", preset="mlp")))[0][3:5] == ["--preset", "mlp"]


def test_an_open_decimal_mark_gets_a_command_for_each_reading():
    text("t.csv", ["weight;label", "1.234;a", "950;b", "12.000;a", "7;b"])
    assert [words[1:3] for words in commands_in(refusal(understood, "set/t.csv"))] == [
        ["--data", f"decimal={mark}"] for mark in ("point", "comma")
    ]
    column = understood("set/t.csv", data_keys=["decimal=comma"]).plan.manifest.sources["train"].columns["data"]
    assert column.values.ravel().tolist() == [1234, 950, 12000, 7]


def test_two_training_sets_get_a_command_each():
    for size in ("large", "small"):
        for split, number, kind in each():
            image(f"{size}/{split}/{kind}/{number}.png")
    assert [words[0] for words in commands_in(refusal(understood))] == ["set/large", "set/small"]
    assert understood("set/small").counts == SIZES


def test_two_parts_of_a_name_get_a_command_each():
    for _, number, kind in each("train"):
        image(f"{number % 2}_{kind}_{number}.png")
    assert [words[1:3] for words in commands_in(refusal(understood))] == [["--label", "1"], ["--label", "2"]]
    assert understood("set", "2").classes == KINDS


def test_a_list_with_further_numbers_gets_a_command_for_each_reading():
    text("list.txt", ["#Image CLASS-ID SPECIES BREED ID", *(f"p{n} {n % 6 + 1} {n % 2 + 1}" for _, n, _ in each())])
    for _, number, _ in each():
        image(f"images/p{number}.png")
    assert len(commands_in(refusal(understood))) == 3
    found = understood("set", "2")
    assert (len(found.classes), found.shape) == (6, (3, 6, 8))


@pytest.mark.parametrize(
    "names",
    [["only/1.png", "only/2.png"], ["IMG_1.png", "IMG_2.png", "DSC_3.png"] * 3, ["train/a/1.png", "test/a/2.png"]],
)
def test_one_class_or_none_is_never_written(names):
    for name in names:
        image(name)
    assert "label" in refusal(understood)
    assert not list(Path().glob("job*"))


def test_faces_with_and_without_masks_are_classes():
    for folder, number in itertools.product(("mask", "plain"), range(6)):
        save_image(Path(f"set/{folder}/{number}.png"), pixels([number, len(folder)], (3, 24, 24)))
    assert understood().classes == ("mask", "plain")


@pytest.mark.parametrize("header", [True, False])
def test_a_column_for_each_pixel_is_an_image(header):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 256, (12, 256))).add_prefix("pixel")
    frame.insert(0, "label", np.arange(12) % 3)
    text("train.csv", [frame.to_csv(index=False, header=header)])
    text("test.csv", [frame.drop(columns="label")[:4].to_csv(index=False, header=header)])
    found = understood()
    assert (found.counts, found.shape, found.classes) == ({"train": 12, "test": 4}, (1, 16, 16), ("0", "1", "2"))


@pytest.mark.parametrize(
    ("title", "folder"), [("age", "photos"), ("education-num", "photos"), ("id", "workspace/digits")]
)
def test_a_table_s_numbers_do_not_name_the_images_that_happen_to_lie_near(title, folder):
    for number in range(40):
        image(f"{folder}/{number:04}.png")
    text("workspace/locks/examples", [])
    values = range(30) if title == "id" else [row % 22 + 18 for row in range(30)]
    text(
        "people.csv", [f"{title},size,kind", *(f"{value},{row}.5,{KINDS[row % 3]}" for row, value in enumerate(values))]
    )
    assert len(understood("set/people.csv", "kind").shape) == 1


@pytest.mark.parametrize(("title", "times"), [("specimen", 1), ("image_id", 2)])
def test_numbers_name_images_if_each_has_its_own_or_the_title_says_so(title, times, capsys):
    for number in range(30):
        image(f"photos/{number}.png")
    text("plants.csv", [f"{title},kind", *(f"{row},{KINDS[row % 3]}" for row in [*range(30), *[0] * (times - 1)])])
    assert len(understood("set/plants.csv", "kind").shape) == 3
    assert f"`{title}` is taken to name the images in set/photos." in capsys.readouterr().out


def test_an_id_that_two_files_share_is_explained():
    for name in ("a.png", "a.jpg", "b.png"):
        image(name)
    text("train.txt", ["a 0", "b 1"])
    message = refusal(understood, "set/train.txt")
    assert "write the extension" in message and "data.root" not in message


def test_inputs_and_labels_in_two_tables_are_joined_by_their_id():
    text("train_values.csv", ["id,size", *(f"r{row},{row % 3}.5" for row in range(30))])
    text("train_labels.csv", ["id,kind", *(f"r{row},{KINDS[row % 3]}" for row in reversed(range(30)))])
    text("test_values.csv", ["id,size", "r40,1.5"])
    found = understood()
    assert (found.counts, found.classes) == ({"train": 30, "test": 1}, KINDS)
    assert found.plan.manifest.labelling.targets["train"].values.tolist() == [0, 1, 2] * 10


def test_a_nested_copy_and_a_folder_to_predict_are_no_classes():
    for _, number, kind in each("train"):
        for folder in (f"cells/{kind}", f"cells/cells/{kind}", f"scans/{kind}", "scans/pred"):
            image(f"{folder}/{number}.png")
    assert understood("set/cells").classes == KINDS
    Path("job.yaml").unlink()
    found = understood("set/scans")
    assert (found.classes, found.counts) == (KINDS, {"train": 18, "test": 18})


def test_an_experiments_groups_are_an_input():
    text(
        "t.csv",
        ["group,dose,outcome", *(f"{('control', 'treated')[row % 2]},{row % 7},{row % 3}" for row in range(30))],
    )
    assert understood("set/t.csv").plan.manifest.kinds["data"].titles == ["group", "dose"]
