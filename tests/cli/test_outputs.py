"""No output takes the place of an input, or of a file that the command was not asked to write."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import orchestrator
from orchestrator.cli.model_commands import evaluate, export, predict
from orchestrator.cli.run_command import run_command
from tests.data.making import refusal
from tests.inference.making import make_model, picture, write_picture
from tests.support import write_project


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_model().save(Path("model"))
    for name in ("cat", "鳗"):
        write_picture(Path("photos", name, "a.png"), picture())


@pytest.mark.parametrize("name", ["job.yaml", "train.txt", "val/3.png", "classes.txt", "linked.json"])
@pytest.mark.parametrize("sweep", [[], ["-m", "seed=1,2"]], ids=["run", "sweep"])
def test_a_summary_may_not_be_an_input(folder, name, sweep):
    write_project(Path(), data={"classes": "classes.txt"})
    Path("classes.txt").write_text("a\nb\nc\n")
    Path("linked.json").symlink_to("val.txt")
    before = everything()
    assert "inputs" in refusal(run_command, [*sweep, "pipeline=job.yaml", "dry_run=true", f"summary={name}"])
    assert everything() == before


def test_a_summary_replaces_any_other_file_that_it_is_given(folder):
    Path("out.json").write_text("{}")
    pipeline = write_project(Path("project"))
    for _ in range(2):
        orchestrator.run(pipeline, ["dry_run=true", "summary=out.json"])
        assert "planned" in Path("out.json").read_text()


def test_predictions_may_not_replace_the_arrays_that_they_are_of(folder):
    np.savez("x.npz", data=picture()[None])
    before = everything()
    assert "inputs" in refusal(predict, "model", [Path("x.npz")], out=Path("photos/../x.npz"))
    assert everything() == before


def test_an_export_may_not_replace_the_model_that_it_is_of(folder):
    export("model", Path("exported"), "caffe")
    before = everything()
    assert "inputs" in refusal(export, "exported", Path("exported"), "caffe")
    weights = Path("exported/weights.caffemodel")
    assert "inputs" in refusal(export, "exported/deploy.prototxt", Path("exported"), "caffe", weights=weights)
    assert everything() == before


@pytest.mark.parametrize("name", ["predictions.csv", "report.html", "confusion_test.png"])
def test_a_report_replaces_only_an_earlier_one(folder, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert name in refusal(evaluate, "model", Path("photos"), out=Path("out"))
    assert Path("out", name).read_text() == "mine"


@pytest.mark.slow
def test_a_report_beside_the_classes_is_no_class_and_its_table_is_no_output(folder, capsys):
    for _ in range(2):
        evaluate("model", Path("photos"), out=Path("photos/report"))
        assert "samples: 2" in capsys.readouterr().out
    shutil.move("photos/report", "report")
    columns = ["columns.path=input", "columns.label=label"]
    table = Path("report/predictions.csv")
    assert "inputs" in refusal(evaluate, "model", table, out=Path("report"), root=Path("photos"), data_keys=columns)


def test_unfinished_work_takes_no_name_that_a_user_might_have(folder):
    Path("x.npz.partial").write_text("mine")
    predict("model", [Path("photos")], out=Path("x.npz"))
    assert Path("x.npz.partial").read_text() == "mine" and Path("x.npz").exists()
