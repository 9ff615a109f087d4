"""Starting from an earlier model."""

import pytest

from orchestrator.config.document import read_document
from orchestrator.labels import LabelMap
from orchestrator.pipeline.plan import make_plan
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.inference.making import make_model
from tests.support import SMALL_NET, Listener, run_here, write_project


def plan_from(folder, earlier, classes, weights="earlier"):
    labels = LabelMap(task="classify", labels=tuple(map(str, range(len(earlier)))), names=earlier)
    make_model(SMALL_NET, (1, 8, 8), labels).save(folder / "earlier")
    file = write_project(folder, data={"classes": classes}, network={"weights": weights})
    return make_plan(read_document(file), Workspace.at(folder / "workspace"), Observer(), writable=False)


@pytest.mark.parametrize(
    ("earlier", "classes", "fresh"),
    [
        (("cat", "dog", "fox"), ["cat", "dog", "fox"], []),
        (("0", "1", "2"), ["cat", "dog", "fox"], []),
        (("cat", "dog", "fox"), ["ant", "bee", "fly"], ["fc2"]),
        (("cat", "dog", "fox"), ["dog", "cat", "fox"], []),
    ],
)
def test_a_head_of_the_same_size_is_fresh_only_if_it_knew_none_of_the_classes(tmp_path, earlier, classes, fresh):
    plan = plan_from(tmp_path, earlier, classes)
    assert plan.start.pretrained.fresh == fresh
    assert "fc1" in plan.start.pretrained.loaded


def test_the_training_key_tells_apart_starts_that_differ_only_in_their_rows(tmp_path):
    """The weights file is the same each time. Where no row moves, the identity is its hash, as it always was."""
    choices = [["cat", "dog", "fox"], ["ant", "bee", "fly"], ["dog", "cat", "fox"], ["cat", "bee", "fox"]]
    plans = [plan_from(tmp_path / str(index), ("cat", "dog", "fox"), each) for index, each in enumerate(choices)]
    assert len({plan.train_key for plan in plans}) == len(choices)
    assert plans[1].start.identity == 2 * plans[0].start.identity


def test_a_later_file_for_these_very_classes_has_the_last_word(tmp_path):
    labels = LabelMap(task="classify", labels=("0", "1", "2"), names=("ant", "cat", "dog"))
    make_model(SMALL_NET, (1, 8, 8), labels).save(tmp_path / "later")
    assert not plan_from(tmp_path, ("cat", "dog"), list(labels.names), ["earlier", "later"]).start.pretrained.carried


@pytest.mark.slow
def test_a_run_with_one_more_class_knows_the_others_at_once_and_learns_the_new_one(tmp_path):
    workspace, listener = tmp_path / "workspace", Listener()
    run_here(write_project(tmp_path / "first", labels=(0, 2, 3)), workspace=workspace)
    file = write_project(tmp_path / "second", labels=(0, 1, 2, 3), network={"weights": "job"})
    file = file.rename(file.with_name("more.yaml"))
    untouched = run_here(file, listener, solver={"max_iter": 1, "base_lr": 1e-9}, workspace=workspace, until="train")
    assert untouched.metrics["val/accuracy"] == pytest.approx(10 / 13)  # All but the three of the new class.
    assert "kept: 0, 2, 3; new: 1" in listener.text
    assert run_here(file, workspace=workspace, until="train").metrics["val/accuracy"] == 1
