"""Awkward data, through the whole product."""

import numpy as np
import pytest

from tests.data.making import write_datums
from tests.support import run_here, write_pipeline


@pytest.mark.slow
def test_vectors_sorted_by_class_in_a_leveldb_are_learned(tmp_path):
    for name, count in (("train", 500), ("val", 10)):
        labels = np.arange(8).repeat(count)
        vectors = [np.full((256, 1, 1), 8 * label, np.uint8) for label in labels]
        write_datums(tmp_path / name, vectors, labels.tolist(), leveldb=True)
    content = {"data": {"train": "train", "val": "val"}, "network": {"preset": "mlp"}, "solver": {"max_iter": 500}}
    summary = run_here(write_pipeline(tmp_path / "job.yaml", content), until="evaluate")
    assert summary.metrics["val/accuracy"] >= 0.99
    assert {finding.kind: finding.count for finding in summary.findings}["leak"] == 80
