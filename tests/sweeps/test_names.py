"""What trials are called."""

import pytest
from rich.cells import set_cell_size

from orchestrator.config.document import Document
from orchestrator.config.overrides import Override
from orchestrator.pipeline.run_options import RunOptions
from orchestrator.sweeps.names import COLUMN, numbered_title, titles
from orchestrator.sweeps.trials import Candidate
from tests.report.sweeps import grid

LONG = "/data/projects/2024/experiments"


def candidate(values):
    return Candidate(tuple(Override(*each) for each in values.items()), Document.of("job", {}), RunOptions())


def titles_of(axes):
    return titles([candidate(values) for values in grid(axes)])


@pytest.mark.parametrize(
    ("axes", "first"),
    [
        ({"solver.base_lr": [0.1, 0.01], "solver.batch_size": [32, 64]}, "0.1 32 (base_lr, batch_size)"),
        ({"solver.momentum": [0.8500000000000001, 0.9]}, "0.85 (momentum)"),
        ({"a.fc1.num_output": [8, 16], "a.fc2.num_output": [8, 16]}, "8 8 (fc1.num_output, fc2.num_output)"),
        ({"data.train": [f"{LONG}/cats/train.txt", f"{LONG}/dogs/train.txt"]}, f"cats (train={LONG}/cats/train.txt)"),
        ({"convert.resize": [[32, 32], [64, 48]], "data.fold": ["1/2", "2/2"]}, "[32,32] 1/2 (resize, fold)"),
        ({"data.root": ["averylongsharedwordA", "averylongsharedwordB"]}, "…dA (root=averylongsharedwordA)"),
        ({}, "job"),
    ],
)
def test_a_name_has_the_values_first_and_then_what_they_are(axes, first):
    assert titles_of(axes)[0] == first


@pytest.mark.parametrize(
    "axes",
    [
        {"solver.base_lr": [1e-5, 1e-4], "solver.weight_decay": [0.0001, 0.0005], "seed": [0, 1]},
        {f"key{number}": [10, 20] for number in range(9)},
        {"solver.base_lr": [0.1234567890123, 0.1234567890124]},
        {"data.root": ["数据集数据集数据集甲", "数据集数据集数据集乙", "别的"]},
        {"data.root": [LONG, f"{LONG}/more", f"{LONG}/more/", ""]},
        {"solver.stepvalue": [[1000, 2000, 3000], [1000, 2000, 4000], [5], None]},
        {"seed": [123456789012345678, 123456789012345679]},
    ],
)
def test_names_differ_within_the_column_whatever_the_order_of_the_values(axes):
    names = titles_of(axes)
    assert len({set_cell_size(name, COLUMN) for name in names}) == len(names)
    assert titles_of({key: values[::-1] for key, values in axes.items()}) == names[::-1]


def test_the_folds_of_a_searchs_trial_differ_right_after_its_number():
    trial = candidate({"solver.base_lr": 0.00012345, "network.weights": f"{LONG}/a.h5", "data.fold": "2/5"})
    assert numbered_title(7, trial) == f"7: 2/5 0.00012345 a.h5 (fold, base_lr, weights={LONG}/a.h5)"


def test_no_name_shows_a_password():
    assert "s3cret" not in " ".join(titles_of({"data.root": ["http://ann:s3cret@host/a", "http://ann:s3cret@host/b"]}))
