"""Starting from an earlier model."""

import pytest

from orchestrator.config.document import read_document
from orchestrator.labels import LabelMap
from orchestrator.pipeline.plan import make_plan
from orchestrator.workspace.layout import Workspace
from orchestrator.workspace.observer import Observer
from tests.inference.making import make_model
from tests.support import SMALL_NET, write_project


@pytest.mark.parametrize(
    ("earlier", "classes", "fresh"),
    [
        (("cat", "dog", "fox"), ["cat", "dog", "fox"], []),
        (("0", "1", "2"), ["cat", "dog", "fox"], []),
        (("cat", "dog", "fox"), ["ant", "bee", "fly"], ["fc2"]),
        (("cat", "dog", "fox"), ["dog", "cat", "fox"], ["fc2"]),
    ],
)
def test_a_head_of_the_same_size_is_kept_only_for_the_same_classes(tmp_path, earlier, classes, fresh):
    labels = LabelMap(task="classify", labels=("0", "1", "2"), names=earlier)
    make_model(SMALL_NET, (1, 8, 8), labels).save(tmp_path / "earlier")
    file = write_project(tmp_path, data={"classes": classes}, network={"weights": "earlier"})
    plan = make_plan(read_document(file), Workspace.at(tmp_path / "workspace"), Observer(), writable=False)
    assert plan.start.pretrained.fresh == fresh
    assert "fc1" in plan.start.pretrained.loaded
