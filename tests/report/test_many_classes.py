"""Of very many classes only the deciding scores are kept, and the report counts the same."""

import re

import numpy as np
import pytest

from orchestrator.data.columns import Field
from orchestrator.inference.scoring import Scorer
from orchestrator.labels import LabelMap
from orchestrator.report.write import Report, write_report
from orchestrator.rows import SparseRows
from tests.inference.making import LINEAR, make_model

CLASSES, COUNT = 300, 60


class Arrays:
    def __init__(self, **arrays):
        self.arrays, self.names = arrays, [str(row) for row in range(COUNT)]
        self.fields = {name: Field(values.shape[1:], values.dtype.name) for name, values in arrays.items()}

    def __len__(self):
        return COUNT

    def take(self, rows):
        return {name: values[rows] for name, values in self.arrays.items()}


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classify", "multilabel"])
def test_the_report_equals_that_from_all_scores(tmp_path, monkeypatch, task):
    random, names = np.random.default_rng(0), tuple(map(str, range(CLASSES)))
    labels = LabelMap(task=task, labels=names, names=names, shape=() if task == "classify" else (CLASSES,))
    truth = random.integers(0, CLASSES, COUNT, np.int32)
    truth = truth if task == "classify" else np.eye(CLASSES, dtype=np.uint8)[truth]
    model = make_model(LINEAR, (4,), labels, dtype="float32", transform={"scale": 1})
    weights = model.weights | {"fc/bias": np.full(CLASSES, -1.5, np.float32)}
    data = Arrays(data=random.normal(size=(COUNT, 4)).astype(np.float32), label=truth)

    def report(name):
        result = Scorer(model.network, model.preprocessing).score(weights, model.task, data, 16)
        write_report(tmp_path / name, Report("many", model.task, {"val": result}))
        return result.scores, [(tmp_path / name / file).read_text() for file in ("report.html", "predictions.csv")]

    kept, from_few = report("few")
    monkeypatch.setattr(f"orchestrator.tasks.{task}.WIDE", CLASSES)
    assert isinstance(kept, SparseRows) and kept.matrix.nnz < COUNT * CLASSES / 5
    from_all = report("all")[1]
    if task == "multilabel":  # Curves over all thresholds end at the lowest score that every sample has kept.
        from_few[0], from_all[0] = (
            re.sub(r"(?s)<span>Average precision.*?<span>Loss|Precision and recall.*?Setting unsure", "", each[0])
            for each in (from_few, from_all)
        )
    assert from_few == from_all
