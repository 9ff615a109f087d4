"""The example notebook, in a real kernel."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.conftest import ROOT


@pytest.mark.slow
def test_the_example_runs_and_each_cell_keeps_one_output(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "train_from_arrays.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    cells = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    assert [len(outputs) for outputs in cells] == [0, 1, 1, 1, 1, 1, 1]
    training, summary, history, sweeping, trials, predictions = (outputs[0].data for outputs in cells[1:])

    assert re.search(r'<progress value="(\d+)" max="\1">', training["text/html"])
    assert "val/accuracy" in training["text/plain"] and "Ranked by val/accuracy" in sweeping["text/html"]
    assert float(re.search(r"val/accuracy +(\S+)", summary["text/plain"])[1]) > 0.9
    assert "<img" in summary["text/html"] and "val/loss" in history["text/html"]
    assert trials["text/html"].count("finished") == trials["text/plain"].count("finished") == 4
    said, true = (re.findall(r"\d", part) for part in predictions["text/plain"].split("array"))
    assert sum(one == other for one, other in zip(said, true, strict=True)) >= 4
