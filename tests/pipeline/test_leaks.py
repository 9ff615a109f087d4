"""Nothing that is held out has a part in training, or the run says so."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import orchestrator
from orchestrator.cli.model_commands import export
from orchestrator.labels import Units
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.records import all_runs, read_run
from tests.inference.making import LINEAR
from tests.released.spread import plan_of
from tests.support import write_pipeline


def test_targets_are_scaled_from_training_samples_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values, prices = np.random.default_rng(0).normal(size=(50, 3)), np.linspace(100, 200, 50)
    job = write_pipeline(
        Path("job.yaml"), {"data": {"train": "a.npz", "task": "regress"}, "network": {"layers": LINEAR}}
    )
    np.savez("a.npz", data=values, label=prices)
    before = plan_of(job)
    prices[before.scan.splits["val"].rows] = 1e6
    np.savez("a.npz", data=values, label=prices)
    units = plan_of(job).network.definition["units"]
    assert units == before.network.definition["units"]
    assert Units(*units).centre[0] == pytest.approx(prices[before.scan.splits["train"].rows].mean(), abs=0.1)


def write_photos(folder, seed):
    random = np.random.default_rng(seed)
    for number in range(40):
        Path(folder, "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 255, (8, 8, 3), np.uint8)).save(f"{folder}/{'ab'[number % 2]}/{number}.png")


def run(*overrides):
    return orchestrator.run("job.yaml", overrides)


def split_of(summary, split):
    rows = Path(summary.stages["scan"].path, "samples.csv").read_text().splitlines()
    return {Path(row.split(",")[1]).stem for row in rows if row.startswith(f"{split},")}


def leaked(summary):
    return {Path(name).stem for finding in summary.findings if finding.kind == "leak" for name in finding.files}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("trained"))
        write_photos("photos", 0)
        write_pipeline(
            Path("job.yaml"), {"data": {"train": "photos"}, "network": {"layers": LINEAR}, "solver": {"max_iter": 2}}
        )
        return folder, split_of(run(), "train")


@pytest.fixture
def seen(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained[0], tmp_path / "copy"))
    return trained[1]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["seed", "optimised", "jpeg", "moved and optimised"])
def test_validation_samples_that_the_starting_weights_saw_are_a_leak(seen, change):
    for path in Path().glob("photos/*/*.png") if change != "seed" else ():
        image = Image.open(path).copy()
        path.unlink()
        other = path.parent / "new" / path.name if change.startswith("moved") else path
        other.parent.mkdir(exist_ok=True)
        image.save(other.with_suffix(".jpg") if change == "jpeg" else other, optimize=True, quality=90)
    tuned = run("network.weights=job", "until=convert", *["data.split_seed=1"] * (change == "seed"))
    assert leaked(tuned) == split_of(tuned, "val") & seen != set()


@pytest.mark.slow
def test_the_same_split_or_other_pictures_under_the_same_names_are_none(seen):
    assert not leaked(run("network.weights=job", "until=convert"))
    write_photos("photos", 1)
    assert not leaked(run("network.weights=job", "until=convert"))


@pytest.mark.slow
def test_a_leak_is_followed_through_an_export_and_through_a_run_on_other_data(seen):
    write_photos("others", 2)
    run("network.weights=job", "data.train=others")
    export("job", Path("exported"), "caffe")
    tuned = run("network.weights=exported", "data.split_seed=1", "until=scan")
    assert leaked(tuned) == split_of(tuned, "val") & seen != set()


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["early", "early/weights.caffemodel"])
def test_a_leak_is_followed_through_an_export_of_any_snapshot(seen, weights):
    run("solver.max_iter=4")
    export("job", Path("early"), "caffe", snapshot="2")
    shutil.rmtree(Path("workspace/runs", all_runs(Workspace.at("workspace"))[0].key))
    tuned = run(f"network.weights={weights}", "data.split_seed=1", "until=scan")
    assert leaked(tuned) == split_of(tuned, "val") & seen != set()


@pytest.mark.slow
def test_weights_that_another_run_only_started_from_have_seen_nothing(seen):
    export("job", Path("foreign"), "caffe")
    shutil.rmtree("workspace")
    run("network.weights=foreign/weights.caffemodel")
    assert not leaked(run("network.weights=foreign/weights.caffemodel", "data.split_seed=1", "until=scan"))


@pytest.mark.slow
def test_a_leak_is_followed_through_a_record_of_release_1_0(seen):
    write_photos("others", 2)
    second = run("network.weights=job", "data.train=others")
    workspace = Workspace.at("workspace")
    read_run(workspace, second.run_key).model_copy(update={"started_from": {}, "uses": []}).save(workspace)
    assert leaked(run(f"network.weights={second.run_key}", "data.split_seed=1", "until=scan"))
    assert run("network.weights=job", "data.train=others").run_key == second.run_key


def test_a_copy_in_another_format_is_a_leak(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos("photos", 0)
    write_photos("held", 1)
    Image.open("photos/a/0.png").save("held/a/again.bmp")
    shutil.copy("photos/a/2.png", "held/a/copy.png")
    write_pipeline(Path("job.yaml"), {"data": {"train": "photos", "val": "held"}, "network": {"layers": LINEAR}})
    summary = run("until=convert")
    assert leaked(summary) == {"again", "copy"}
    assert [finding.count for finding in summary.findings if finding.kind == "leak"] == [2]
