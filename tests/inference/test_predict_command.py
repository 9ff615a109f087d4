import csv
import io
import json
import os

import numpy as np
import pytest

from orchestrator.cli.model_commands import predict as command
from orchestrator.errors import InputError
from orchestrator.inference.predictor import Predictor
from orchestrator.labels import LabelMap
from tests.inference.making import FULLY_CONVOLUTIONAL, PETS, make_model, picture, write_picture


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Saves a model, and gives what the command prints for two pictures."""
    monkeypatch.chdir(tmp_path)
    paths = [write_picture(tmp_path / name, picture(seed=seed)) for seed, name in enumerate(("=1+1.png", "猫, 2.png"))]

    def run(model=None, inputs=None, **options):
        (model or make_model()).save(tmp_path / "model")
        command("model", inputs or [path.relative_to(tmp_path) for path in paths], **options)
        return capsys.readouterr().out

    run.expected = lambda model=None: Predictor(model or make_model()).predict(paths)
    return run


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def test_csv_has_the_label_and_its_score_and_text_stays_text(predict):
    header, *body = rows(predict())
    assert header == ["input", "label", "score"]
    assert [row[0] for row in body] == ["'=1+1.png", "猫, 2.png"]
    for (_, label, score), expected in zip(body, predict.expected(), strict=True):
        assert (label, np.float32(score)) == (expected.label.replace("=", "'="), expected.scores.max())


@pytest.mark.parametrize(("name", "as_json"), [("new/rows.CSV", False), ("rows.jsonl", True)])
def test_out_holds_what_would_be_printed_and_replaces_only_predictions(predict, tmp_path, name, as_json):
    out, printed = tmp_path / name, predict(as_json=as_json, top=2)
    assert predict(out=out) == predict(out=out, top=2) == ""
    assert out.read_text(encoding="utf-8") == printed
    with pytest.raises(InputError, match="was not written"):
        predict(inputs=[tmp_path / "missing.png"], out=out)
    assert out.read_text(encoding="utf-8") == printed
    out.write_text(labelled := '{"input": "a.png", "label": "cat"}\n' if as_json else "input,label\na.png,cat\n")
    with pytest.raises(InputError, match="would be written over"):
        predict(out=out)
    assert out.read_text() == labelled


def test_a_threshold_marks_unsure_answers_and_changes_nothing_else(predict):
    plain, sure = rows(predict()), predict.expected().scores.max(axis=1)
    marked = rows(predict(threshold=float(sure.mean())))
    assert [row[:-1] for row in marked] == plain
    assert [row[-1] for row in marked] == ["unsure", *("true" if each == sure.min() else "false" for each in sure)]
    assert [json.loads(line)["unsure"] for line in predict(threshold=0, as_json=True).splitlines()] == [False, False]


@pytest.mark.parametrize(
    ("labels", "threshold", "said"),
    [
        (PETS, 80, "from 0 to 1"),
        (PETS, float("nan"), "from 0 to 1"),
        (LabelMap(task="regress", shape=(1,)), 0.5, "classes"),
    ],
)
def test_a_threshold_that_can_mean_nothing_is_refused(predict, labels, threshold, said):
    with pytest.raises(InputError, match=said):
        predict(make_model(labels=labels), threshold=threshold)


def test_top_adds_the_runners_up_and_stops_at_the_last_class(predict):
    header, first, _ = rows(predict(top=9))
    assert header == ["input", "label", "score", "label_2", "score_2", "label_3", "score_3"]
    scores = predict.expected().scores[0]
    assert [name.lstrip("'") for name in first[1::2]] == [PETS.names[index] for index in np.argsort(-scores)]
    assert np.float32(first[2::2]).tolist() == sorted(scores, reverse=True)


def test_json_has_every_score(predict):
    for line, expected in zip(predict(as_json=True).splitlines(), predict.expected(), strict=True):
        found = json.loads(line)
        assert list(found) == ["input", "label", "scores"]
        assert (found["label"], np.float32(found["scores"]).tolist()) == (expected.label, expected.scores.tolist())
    found = json.loads(predict(as_json=True, top=1).splitlines()[0])
    assert found["top"] == [{"label": found["label"], "score": max(found["scores"])}]


def test_regression_has_a_column_for_each_target(predict):
    model = make_model(labels=LabelMap(task="regress", names=("x", "y"), shape=(2,)))
    header, *body = rows(predict(model))
    assert header == ["input", "x", "y"]
    np.testing.assert_array_equal(np.float32([row[1:] for row in body]), predict.expected(model).scores)
    with pytest.raises(InputError, match="--top ranks the classes"):
        predict(model, top=2)


def test_an_unreadable_file_is_reported_the_rest_are_predicted_and_the_command_fails(predict, tmp_path, capsys):
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    (tmp_path / "list.txt").write_text("gone.png 1\n=1+1.png 2\nbroken.jpg 1\n猫, 2.png 1\n", encoding="utf-8")
    with pytest.raises(InputError, match="2 input"):
        predict(inputs=[tmp_path / "list.txt"])
    out, err = capsys.readouterr()
    assert len(rows(out)) == 3
    assert "gone.png" in err and "broken.jpg: the file is truncated" in err


def test_a_name_that_is_not_utf8_is_predicted(tmp_path, capsysbinary):
    make_model().save(tmp_path / "model")
    write_picture(tmp_path / "photos" / os.fsdecode(b"caf\xe9.png"), picture())
    command(str(tmp_path / "model"), [tmp_path / "photos"])
    assert len(capsysbinary.readouterr().out.splitlines()) == 2


def test_layers_are_saved_under_their_names_over_many_batches(predict, tmp_path):
    batch = np.stack([picture(12, 16, seed=seed) for seed in range(300)])
    np.save(tmp_path / "many.npy", batch)
    assert predict(inputs=[tmp_path / "many.npy"], layer=["pool", "fc"], out=tmp_path / "new" / "f.npz") == ""
    with np.load(tmp_path / "new" / "f.npz") as saved:
        assert saved.files == ["pool", "fc", "inputs"]
        np.testing.assert_allclose(saved["pool"], Predictor(make_model()).features(batch, "pool"), atol=1e-5)
        assert saved["inputs"][299].endswith("many.npy[299]")


def test_a_map_is_saved_and_not_printed(predict, tmp_path):
    model = make_model(FULLY_CONVOLUTIONAL, labels=LabelMap(task="regress", shape=(1, 12, 16)))
    with pytest.raises(InputError, match=r"1×12×16 values for each input.*\n.*--out FILE\.npz"):
        predict(model)
    predict(model, out=tmp_path / "maps.npz")
    with np.load(tmp_path / "maps.npz") as saved:
        assert saved["conv"].shape == (2, 1, 12, 16)


def test_flags_that_do_not_go_together_are_explained(predict, tmp_path):
    for options, message in [
        ({"layer": ["fc"]}, "--layer needs a file"),
        ({"out": tmp_path / "predictions.txt"}, "name a FILE.csv"),
        ({"out": tmp_path / "predictions.csv", "as_json": True}, "FILE.jsonl"),
        ({"out": tmp_path / "predictions.csv", "layer": ["fc"]}, "--layer needs a file"),
        ({"mean": "1,2,3"}, "are for a deploy prototxt"),
        ({"weights": tmp_path / "w.caffemodel"}, "--weights goes with the path of a deploy prototxt"),
        ({"snapshot": "best"}, "no snapshots"),
    ]:
        with pytest.raises(InputError, match=message):
            predict(**options)
